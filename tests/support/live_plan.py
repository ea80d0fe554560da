"""Compares `muster plan` with a sandbox that is given the same manifests. Its nodes are simulated.

No framework's operator runs there. So a kind that needs one gets a minimal CRD, and its pods are made from what its
adapter expects of the operator: for those kinds, only what happens once the pods exist is compared.
"""

from collections import Counter

import msgspec

from muster.infra.kube import ApiError
from muster.pipeline.accounting.requests import pod_requests
from muster.proto import labels
from muster.proto.k8s.meta import Kind
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.tools import plan
from muster.tools.manifests import manifests_of
from muster.tools.plan.controllers import StartOrder, with_condition_taints
from muster.tools.plan.loader import load
from muster.tools.plan.snapshot import take_snapshot
from muster.workloads.kinds import POD_OWNER_KINDS, RunaiJob
from tests.support.frameworks import install
from tests.support.manifests import NOW_MS
from tests.support.waiting import eventually

_OPERATED_GROUPS = {each.KIND.group for each in POD_OWNER_KINDS if "." in each.KIND.group and each is not RunaiJob}
_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", namespaced=True)


def read(documents):
    return manifests_of(("the test", msgspec.json.decode(msgspec.json.encode(each))) for each in documents)


async def snapshot(kube):
    saved, _ = await take_snapshot(kube, "", labels.SCHEDULER_NAMES)
    return msgspec.json.decode(msgspec.json.encode(saved))


def planned(cluster, workloads, earlier=()):
    """The pods that plan says will exist, and the names of those that would be refused. `cluster` has the `earlier`."""
    documents, workloads = [*cluster, *workloads], [*earlier, *workloads]
    namespaces = _namespaces(workloads)
    loaded = load(read(documents), labels.SCHEDULER_NAMES, NOW_MS)
    fates = {(each.namespace, each.name): each for each in plan.plan(read(documents), NOW_MS).pods}
    pods = Counter()
    for pod in (pod for pod in loaded.pods if pod.metadata.namespace in namespaces):
        fate = fates[pod.metadata.namespace, pod.metadata.name]
        if (fate.node or fate.explanation) and (pod.metadata.controller or not fate.evictions):
            pods[_described(pod, workloads, fate.node, fate.node and fate.queue, len(fate.devices))] += 1
    return pods, {pod.metadata.name for pod, _ in loaded.refused}


def _namespaces(documents):
    return {each["metadata"].get("namespace") for each in documents} - {None, ""}


def _described(pod, workloads, node, queue, shared_gpus):
    """Controllers give pods random names, so a pod goes by the workload whose name it starts with."""
    spec, names = pod.spec, (each["metadata"]["name"] for each in workloads)
    return (
        max((name for name in names if pod.metadata.name.startswith(name)), key=len, default=pod.metadata.name),
        *(node, queue, shared_gpus, spec.scheduler_name),
        (spec.priority_class_name, spec.priority, spec.preemption_policy or "PreemptLowerPriority"),
        tuple(sorted(pod_requests(pod).items())),
        tuple(sorted(spec.node_selector.items())),
        tuple(sorted(map(repr, spec.tolerations))),
    )


def _by_node(pods):
    """The pods on each node, whichever node that is: of equal nodes, work gets the one whose victims exit first."""
    nodes = {}
    for (name, node, *rest), count in pods.items():
        nodes.setdefault(node, set()).add((name, bool(node), *rest, count))
    return Counter(map(frozenset, nodes.values()))


class Live:
    """What it creates is deleted with the site, except for namespaces and projects."""

    def __init__(self, site):
        self._site, self._kube = site, site.kube
        self._refused, self._submitted = set(), []

    async def set_up(self, cluster):
        for each in cluster:
            lasts = each["kind"] in ("Namespace", "Project")
            await (self._kube.apply(each) if lasts else self._apply(each))
        self._submitted.clear()
        for each in cluster:
            await eventually(lambda each=each: self._is_ready(each))

    async def submit(self, workload):
        if workload["apiVersion"].partition("/")[0] in _OPERATED_GROUPS:
            await self._operate(workload)
            return
        try:
            await self._apply(workload)
        except ApiError as error:
            if error.status not in (400, 403, 422):
                raise
            self._refused.add(workload["metadata"]["name"])

    async def agrees(self, cluster, workloads, earlier=()):
        """Wait until every pod runs or says why not, just as plan has it."""
        (expected, refused), workloads = planned(cluster, workloads, earlier), [*earlier, *workloads]

        async def same():
            pods = Counter()
            for pod in await self._pods(workloads):
                name, node, annotations = pod.metadata.name, pod.spec.node_name or None, pod.metadata.annotations
                assert not pod.metadata.deletion_timestamp, f"{name} is leaving"
                assert pod.status.phase == "Running" if node else pod.status.conditions, f"{name} is not judged yet"
                queue = node and annotations[labels.BOUND_QUEUE].partition("/")[2]
                shared = sum(key.startswith(labels.GPU_GROUP) for key in pod.metadata.labels)
                pods[_described(pod, workloads, node, queue, shared)] += 1
            alike = _by_node(pods) == _by_node(expected) if earlier else pods == expected
            assert alike, f"only in the cluster: {pods - expected}; only in the plan: {expected - pods}"
            assert self._refused == refused, f"the cluster refused {self._refused}, and the plan {refused}"
            return True

        await eventually(same)

    async def withdraw(self, workloads):
        """Delete the workloads and wait for their pods to go, which they could not do without their nodes."""
        for kind, key in reversed(self._submitted):
            await self._kube.delete(kind, key)

        async def is_empty():
            return not await self._pods(workloads)

        await eventually(is_empty)

    async def _pods(self, workloads):
        pods = [pod for namespace in _namespaces(workloads) for pod in await self._kube.list(Pod, namespace)]
        return [pod for pod in pods if not pod.finished]

    async def _apply(self, manifest):
        body = {key: value for key, value in manifest.items() if key not in ("apiVersion", "kind", "metadata")}
        meta = manifest["metadata"]
        made = await self._site.apply(manifest["apiVersion"], manifest["kind"], meta["name"], meta, **body)
        kind = await self._kube.discover(manifest["apiVersion"], manifest["kind"])
        self._submitted.append((kind, f"{meta.get('namespace', '')}/{meta['name']}".lstrip("/")))
        return made

    async def _is_ready(self, manifest):
        name = manifest["metadata"]["name"]
        match manifest["kind"]:
            case "Node":
                expected = with_condition_taints(msgspec.convert(manifest, Node)).spec.taints
                taints = (await self._kube.get(Node, name)).spec.taints
                return {each for each in taints if "unschedulable" not in each.key} == set(expected)
            case "PersistentVolume" | "Project":
                kind = await self._kube.discover(manifest["apiVersion"], manifest["kind"])
                status = (await self._kube.get(kind, name)).get("status", {})
                return status.get("namespace") or status.get("phase") == "Available"
            case "Namespace":
                return await self._kube.list(_ACCOUNT, name)
        return True

    async def _operate(self, manifest):
        """Like an operator, it makes the later pods once the first ones run."""
        manifests = read([manifest])
        (top,) = manifests.workloads()
        uids, leaves = {}, []

        def pods_of(obj):
            return (
                [obj] if isinstance(obj, Pod) else [pod for each in obj.expand(manifests.get) for pod in pods_of(each)]
            )

        async def make(obj, written=None):
            if is_operated := obj.KIND.group in _OPERATED_GROUPS:
                await install(self._kube, obj.KIND)
            made = await self._apply(written or _manifest(obj, uids))
            uids[obj.metadata.uid] = made["metadata"]["uid"]
            for child in obj.expand(manifests.get) if is_operated else ():
                if child.KIND.group in _OPERATED_GROUPS:
                    await make(child)
                else:
                    leaves.append(child)

        async def all_run():
            return all(pod.status.phase == "Running" for pod in await self._pods([manifest]))

        await make(top, manifest)
        held = StartOrder(top.start_order([], pods_of(top))).held()
        for is_late in (False, True):
            for leaf in leaves:
                if any(pod.metadata.uid in held for pod in pods_of(leaf)) == is_late:
                    await make(leaf)
            await eventually(all_run)


def _manifest(obj, uids):
    """With the fields that Kubernetes requires and Muster does not read."""
    manifest = {"apiVersion": obj.KIND.api_version, "kind": obj.KIND.name, **msgspec.to_builtins(obj)}
    meta, spec = manifest["metadata"], manifest["spec"]
    del meta["uid"]
    for owner in meta["ownerReferences"]:
        owner["uid"] = uids[owner["uid"]]
    template = spec.get("template", {"spec": spec})
    for container in template["spec"].get("containers", ()):
        container["image"] = "none"
    if obj.KIND.api_version == "batch/v1":
        template["spec"]["restartPolicy"] = "OnFailure"
    elif obj.KIND.api_version == "apps/v1":
        spec["selector"] = {"matchLabels": template["metadata"]["labels"]}
    return manifest
