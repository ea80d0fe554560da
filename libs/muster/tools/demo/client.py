"""The demo's Kubernetes client, which submits Jobs as a user would and waits for their status."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from muster.infra.kube import Client
from muster.pipeline.accounting.requests import node_allocatable
from muster.pipeline.queues import Organisation
from muster.proto.k8s.meta import Kind
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.labels import DEFAULT_POOL, GPU, LAST_EVICTION
from muster.proto.resources import NodePool, PodGroup
from muster.tools.manifests.gpu_requests import pod_asks_for_gpus
from muster.tools.text import some
from muster.workloads.kinds import Job

NODES, GPUS_PER_NODE = ("node-0", "node-1"), 8
TEAMS = ("team-a", "team-b")

T = TypeVar("T")

_LABEL = "muster.dev/demo"
_SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", namespaced=True)
_TIMEOUT_SECONDS = 90


class DemoError(Exception):
    """Something is in the story's way, or something that it waited for did not happen."""


@dataclass
class JobView:
    team: str
    name: str
    pods: int
    gpus_per_pod: int
    nodes: Counter[str] = field(default_factory=Counter)
    """Its running pods, by node."""
    reason: str = ""
    """What a pending pod of it says."""
    evicted: bool = False

    @property
    def running(self) -> bool:
        return self.nodes.total() == self.pods


class DemoClient:
    def __init__(self, kube: Client) -> None:
        self._kube = kube

    async def check_room(self) -> None:
        """Raises `DemoError` if a user's workload or node would change the story, or the story could evict it."""
        pools = Organisation(node_pools=await self._kube.list(NodePool))
        found = {_owner(pod) for pod in await self._kube.list(Pod, labels=f"!{_LABEL}") if _competes(pod)}
        for node in await self._kube.list(Node):
            usable = node_allocatable(node).get(GPU) and not (node.spec.taints or node.spec.unschedulable)
            if usable and node.metadata.name not in NODES and pools.pool_of_node(node.metadata.labels) == DEFAULT_POOL:
                found.add(f"Node {node.metadata.name}")
        if found:
            raise DemoError(
                f"the demo needs the pool {DEFAULT_POOL} to itself. Delete what is in its way: {some(sorted(found))}. "
                "Or run it in another sandbox, with `muster demo --dir FOLDER`"
            )

    async def clear(self) -> None:
        """Remove the Jobs of an earlier demo."""
        for job in await self._kube.list(Job, labels=_LABEL):
            await self._kube.delete(Job, job.metadata.key)

        async def empty() -> bool:
            return not await self._kube.list(Pod, labels=_LABEL)

        await _until(empty, "the last demo's pods to go")

    async def add_project(self, name: str, spec: dict[str, Any]) -> None:
        await self._kube.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        project = {"apiVersion": "run.ai/v1", "kind": "Project", "metadata": {"name": name}}
        await self._kube.apply(project | {"spec": spec})

        async def takes_pods() -> bool:
            return bool(await self._kube.list(_SERVICE_ACCOUNT, name, fields="metadata.name=default"))

        await _until(takes_pods, f"namespace {name}")

    async def submit(self, team: str, name: str, *, pods: int, gpus_per_pod: int) -> None:
        spec, labelled = job_spec(pods, gpus_per_pod), {"labels": {_LABEL: "true"}}
        spec["template"]["metadata"] = labelled
        metadata = {"namespace": team, "name": name, **labelled}
        await self._kube.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})

    async def cancel(self, team: str, name: str) -> None:
        await self._kube.delete(Job, f"{team}/{name}")

    async def wait(self, what: str, condition: Callable[[dict[str, JobView]], object]) -> list[JobView]:
        """The Jobs, once `condition` holds for them by name."""

        async def holds() -> list[JobView]:
            await self.check_room()
            jobs = await self._read_jobs()
            return list(jobs.values()) if condition(jobs) else []

        return await _until(holds, what)

    async def wait_for_pods(self, count: int, teams: Collection[str]) -> None:
        """Until that many of the teams' pods have a node. It is no failure if not: a user may have been here."""

        async def placed() -> bool:
            pods = await self._kube.list(Pod, fields="spec.nodeName!=")
            return sum(pod.metadata.namespace in teams for pod in pods) >= count

        with suppress(DemoError):
            await _until(placed, "the pods", _TIMEOUT_SECONDS / 4)

    async def _read_jobs(self) -> dict[str, JobView]:
        views = {}
        for job in sorted(await self._kube.list(Job, labels=_LABEL), key=lambda job: job.metadata.key):
            gpus = int(job.spec.template.spec.containers[0].resources.limits[GPU])
            views[job.metadata.uid] = JobView(job.metadata.namespace, job.metadata.name, job.spec.parallelism, gpus)
        for pod in await self._kube.list(Pod, labels=_LABEL):
            owner = pod.metadata.controller
            if owner and (view := views.get(owner.uid)) and not pod.metadata.deletion_timestamp:
                if pod.status.phase == "Running":
                    view.nodes[pod.spec.node_name] += 1
                waits = (c for c in pod.status.conditions if (c.type, c.status) == ("PodScheduled", "False"))
                said = (c.message for c in waits if c.reason != "GangIncomplete")  # That one passes by itself.
                view.reason = view.reason or next(said, "")
        for group in await self._kube.list(PodGroup):
            for owner in group.metadata.owner_references:
                if owner.uid in views:
                    views[owner.uid].evicted = LAST_EVICTION in group.metadata.annotations
        return {view.name: view for view in views.values()}


def _competes(pod: Pod) -> bool:
    """Whether it holds GPUs on the story's nodes, or waits for GPUs in one of its projects."""
    nearby = pod.spec.node_name in NODES if pod.spec.node_name else pod.metadata.namespace in TEAMS
    return nearby and not (pod.finished or pod.metadata.deletion_timestamp) and pod_asks_for_gpus(pod)


def _owner(pod: Pod) -> str:
    meta, owner = pod.metadata, pod.metadata.controller
    return f"{owner.kind} {meta.namespace}/{owner.name}" if owner else f"Pod {meta.key}"


async def _until(read: Callable[[], Awaitable[T]], what: str, seconds: float = _TIMEOUT_SECONDS) -> T:
    deadline = time.monotonic() + seconds
    while not (found := await read()):
        if time.monotonic() > deadline:
            raise DemoError(f"gave up waiting for {what}")
        await asyncio.sleep(0.1)
    return found


def job_spec(pods: int, gpus_per_pod: float) -> dict[str, Any]:
    """An Indexed Job is a gang. Its failure policy keeps an eviction from counting as a failure."""
    container = {"name": "main", "image": "pytorch/pytorch", "resources": {"limits": {GPU: str(gpus_per_pod)}}}
    return {
        "completionMode": "Indexed",
        "completions": pods,
        "parallelism": pods,
        "podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]},
        "template": {"spec": {"schedulerName": "muster", "restartPolicy": "Never", "containers": [container]}},
    }
