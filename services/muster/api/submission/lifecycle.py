"""Suspends, resumes, updates and deletes a top owner. Each write checks its UID, in case the name has been reused."""

import asyncio
from dataclasses import replace

import msgspec

from muster.api.assets.copies import copy_to_namespace
from muster.api.cluster import Cluster
from muster.api.history.lookup import Workload, pods_of
from muster.api.submission.context import with_request_lookups
from muster.api.submission.creation import check_pods
from muster.api.submission.resolver import SpecResolver
from muster.api.web import ProblemError
from muster.api.web.kube_objects import delete_by_uid, find, merge_patch
from muster.infra import clock
from muster.infra.kube import ApiError, Client, Manifest, suppress_status
from muster.infra.kube.events import timestamp
from muster.proto import labels
from muster.proto.api.submission import InferenceSpec, InferenceUpdateSpec
from muster.proto.k8s.meta import Kind
from muster.proto.k8s.pods import Pod
from muster.proto.labels import POD_GROUP
from muster.proto.resources import PodGroup
from muster.proto.units import format_time
from muster.tools.suspend import suspend_dependents
from muster.workloads import specs
from muster.workloads.kinds import REGISTRY, adapter_for
from muster.workloads.kinds import Workload as Adapter
from muster.workloads.kinds.knative import KnativeService

TRIES = 8
"""Controllers write to a top owner too, so an update may have to start again."""
DELETIONS_AT_ONCE = 16

_GROUP_KINDS = {POD_GROUP: PodGroup.KIND} | {
    each.name_tag: each.kind.KIND if each.kind else None for each in REGISTRY.schemes
}
"""By the tag that names a group, in order of precedence: the kind of the object that describes it, if there is one."""


async def read_owner(kube: Client, workload: Workload) -> Adapter | None:
    """None if it is gone, or of a kind without an adapter."""
    if not (adapter := adapter_for(workload.ref.api_version, workload.ref.kind)):
        return None
    try:
        return msgspec.convert(manifest, adapter) if (manifest := await _read(kube, adapter.KIND, workload)) else None
    except msgspec.ValidationError as error:
        raise ProblemError(409, f"{workload.ref.kind} {workload.name} is malformed: {error}") from None


async def set_suspended(kube: Client, workload: Workload, *, suspended: bool) -> None:
    found = await read_owner(kube, workload)
    if not found and (workload.deleted or adapter_for(workload.ref.api_version, workload.ref.kind)):
        raise _gone(workload)
    if not found or (patch := found.suspend_patch(timestamp()) if suspended else found.resume_patch()) is None:
        kind = f"{workload.ref.kind} in {workload.ref.api_version}"
        raise ProblemError(409, f"a {kind} cannot be suspended or resumed, only deleted")
    if found.outcome:
        raise ProblemError(409, f"{workload.name} has {found.outcome.lower()}; submit it again")
    patch["metadata"] = patch.get("metadata", {}) | {"uid": workload.id}
    if not suspended and labels.STOP_REASON in found.metadata.annotations:
        patch["metadata"].setdefault("annotations", {})[labels.RESUME] = format_time(clock.now_ms())
    await suspend_dependents(kube, found, suspend=suspended)
    await kube.merge_patch(found.KIND, found.metadata.key, patch)


async def delete(cluster: Cluster, workload: Workload) -> None:
    kube = cluster.kube
    kind = await kube.discover(workload.ref.api_version, workload.ref.kind)
    # A pod may name anything as its owner, and the API may also delete Projects, Services and claims.
    if not kind.namespaced or (not kind.group and kind.name != "Pod"):
        raise ProblemError(409, f"Muster does not delete a {kind.name} as a workload; use kubectl")
    if not await _read(kube, kind, workload):
        raise _gone(workload)
    # The owner goes last, so that a request that is cut short can be repeated.
    await _delete_pods(kube, [pod for pod in await _bare_pods_of(cluster, workload) if pod.metadata.uid != workload.id])
    await kube.delete(kind, f"{workload.namespace}/{workload.name}", uid=workload.id)


async def update(
    cluster: Cluster,
    workload: Workload,
    change: InferenceUpdateSpec,
    context: specs.SubmitContext,
    resolver: SpecResolver,
) -> tuple[Manifest, InferenceSpec]:
    """The whole spec is checked again, so nobody puts their own image into a pod that they could not have submitted."""
    kube = cluster.kube
    kind = await kube.discover(workload.ref.api_version, workload.ref.kind)
    context = replace(context, selectors={})  # Its labels stay, and a Service may have been made for them since.
    for attempt in range(TRIES):
        if not (current := await _read(kube, kind, workload)):
            raise _gone(workload)
        spec = resolver.spec(specs.updated_inference(_spec_of(current), change))
        context = await with_request_lookups(kube, context, {"spec": msgspec.to_builtins(spec)})
        wanted = specs.inference(spec, context, on_knative=kind == KnativeService.KIND)
        if wanted.owner["kind"] != kind.name:
            raise ProblemError(
                400, "spec.autoscaling: it was submitted with a fixed size; submit it again to autoscale"
            )
        await check_pods(kube, wanted)
        await copy_to_namespace(cluster, resolver.assets_to_copy(wanted), workload.namespace)
        patch = _patch(current, wanted.owner, resizes=change.autoscaling is not None)
        with suppress_status(409):
            return await kube.merge_patch(kind, f"{workload.namespace}/{workload.name}", patch), spec
        await asyncio.sleep(0.02 * attempt)
    raise ProblemError(409, f"{workload.name} keeps changing; try again")


def _spec_of(owner: Manifest) -> InferenceSpec:
    try:
        return msgspec.json.decode(owner["metadata"].get("annotations", {})[specs.SPEC_ANNOTATION], type=InferenceSpec)
    except (KeyError, msgspec.DecodeError):
        raise ProblemError(409, "it was not submitted through the API, so change it with kubectl") from None


def _patch(current: Manifest, wanted: Manifest, *, resizes: bool) -> Manifest:
    """The template is replaced. A size that someone has set since stays, unless this update is about size."""
    meta, spec = wanted["metadata"], dict(wanted["spec"])
    annotations = {key: meta["annotations"].get(key) for key in (specs.SPEC_ANNOTATION, labels.NODE_POOLS)}
    spec["template"] = merge_patch(current["spec"].get("template") or {}, spec["template"])
    if (replicas := spec.pop("replicas", None)) and resizes:
        if current["spec"].get("replicas"):
            spec["replicas"] = replicas
        else:
            annotations[labels.STOPPED_REPLICAS] = str(replicas)
    version = current["metadata"]["resourceVersion"]
    return {
        "metadata": {"resourceVersion": version, "labels": meta["labels"], "annotations": annotations},
        "spec": spec,
    }


async def _read(kube: Client, kind: Kind, workload: Workload) -> Manifest | None:
    try:
        found = await find(kube, kind, f"{workload.namespace}/{workload.name}")
    except ApiError as error:
        if error.status != 403:
            raise
        entry = f"{{group: {kind.group}, resource: {kind.plural}}}"
        raise ProblemError(
            409,
            f"Muster has no rights over {kind.name} {workload.name}; use kubectl, or ask an administrator to add "
            f"{entry} to extraWorkloadKinds in the chart's values",
        ) from None
    return found if found and found["metadata"]["uid"] == workload.id else None


def _gone(workload: Workload) -> ProblemError:
    return ProblemError(404, f"{workload.name} has been deleted")


async def _bare_pods_of(cluster: Cluster, workload: Workload) -> list[Pod]:
    """Pods that share a group name but have no owner to delete them, including any that history has not heard of."""
    ref, known = workload.ref, await pods_of(cluster, workload)
    groups = {
        (tag, ref.name)
        for tag, kind in _GROUP_KINDS.items()
        if kind and (kind.group, kind.name) == (ref.api_version.rpartition("/")[0], ref.kind)
    }
    known = [pod for pod in known if not pod.metadata.controller]
    if groups := groups | set(filter(None, map(_group_of, known))):
        pods = await cluster.kube.list(Pod, workload.namespace)
        ours = (pod for pod in pods if pod.spec.scheduler_name in cluster.scheduler_names)
        known += [pod for pod in ours if not pod.metadata.controller and _group_of(pod) in groups]
    return list({pod.metadata.uid: pod for pod in known}.values())


async def _delete_pods(kube: Client, pods: list[Pod]) -> None:
    for first in range(0, len(pods), DELETIONS_AT_ONCE):
        batch = [pod.metadata for pod in pods[first : first + DELETIONS_AT_ONCE]]
        await asyncio.gather(*(delete_by_uid(kube, Pod.KIND, meta.key, meta.uid) for meta in batch))


def _group_of(pod: Pod) -> tuple[str, str] | None:
    tags = pod.metadata.annotations | pod.metadata.labels
    return next(((tag, tags[tag]) for tag in _GROUP_KINDS if tags.get(tag)), None)
