"""Works out the answer of `muster why` from the Kubernetes objects of one namespace."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Literal

import msgspec
from kubernetes_asyncio.config.kube_config import list_kube_config_contexts

from muster.cli.options import scheduler_names
from muster.infra.kube import ApiError, Client
from muster.pipeline.gangs import Grouper
from muster.pipeline.queues.resource_quotas import QuotaWait
from muster.proto import labels
from muster.proto.gangs import EvictionRecord, Gang
from muster.proto.k8s.meta import Kind, Object
from muster.proto.k8s.pods import Pod
from muster.proto.reasons import Explanation
from muster.proto.resources import PodGroup
from muster.proto.resources.pod_groups import PodGroupStatus
from muster.proto.units import format_time, to_ms
from muster.tools.plan.owners import list_workloads, read_owners
from muster.tools.text import some
from muster.workloads.kinds import POD_OWNER_KINDS, REGISTRY, Job, RunaiJob, Workload

Target = Workload | PodGroup | Pod
State = Literal["waiting", "running", "finished", "suspended", "empty", "foreign", "evicted"]

MAX_NODES_SHOWN = 8
_KINDS: dict[str, type[Target]] = {kind.KIND.name.lower(): kind for kind in reversed(POD_OWNER_KINDS)}
_KINDS |= {"podgroup": PodGroup, "pg": PodGroup, "pod": Pod, "po": Pod}
_HEADLINES = {
    "waiting": "is waiting",
    "running": "is running",
    "finished": "has finished",
    "suspended": "is suspended",
    "empty": "has no pod that runs or waits",
    "foreign": "is not scheduled by Muster",
    "evicted": "was evicted, and is gone",
}


class NotFoundError(Exception):
    """There is no such workload."""


class EvictionEvent(Object, kw_only=True):
    KIND = Kind("v1", "Event", "events", namespaced=True)
    message: str = ""
    last_timestamp: datetime


class WorkloadStatus(msgspec.Struct, rename="camel", kw_only=True):
    kind: str
    namespace: str
    name: str
    state: State
    queue: str = ""
    pool: str = ""
    pending: int = 0
    nodes: dict[str, int] = {}
    """Its running pods, by node."""
    message: str = ""
    explanation: Explanation | None = None
    last_eviction: EvictionRecord | None = None
    below_minimum_since_ms: int | None = None
    """Set only for a gang that will be evicted if that lasts."""


async def read_status(kubeconfig: str, namespace: str, workload: str) -> WorkloadStatus:
    async with Client(kubeconfig, timeout_seconds=15) as kube:
        _, current = list_kube_config_contexts(kubeconfig)
        namespace = namespace or (current["context"].get("namespace") if current else "") or "default"
        try:
            pod_groups = await kube.list(PodGroup, namespace)
        except ApiError as error:
            if error.status == 404:
                raise NotFoundError("Muster is not installed in this cluster: it has no PodGroups") from None
            raise
        pods, workloads = await kube.list(Pod, namespace), []
        for kind in dict.fromkeys([RunaiJob, Job, kind_named(workload)]):
            if kind and issubclass(kind, Workload):
                workloads += await list_workloads(kube, kind.KIND.api_version, kind.KIND.name, namespace)
        workloads += await read_owners(kube, namespace, [*workloads, *pods], scheduler_names())
        try:
            return status_of(workload, namespace, [*workloads, *pod_groups, *pods], scheduler_names())
        except NotFoundError:
            if kind_named(workload) in (None, Pod) and (evicted := await _evicted_pod(kube, namespace, workload)):
                return evicted
            raise


async def _evicted_pod(kube: Client, namespace: str, wanted: str) -> WorkloadStatus | None:
    """Only its Event is left of it, for as long as Kubernetes keeps that."""
    name = wanted.rpartition("/")[2]
    fields = f"involvedObject.kind=Pod,involvedObject.name={name},reason=Evicted,source=muster"
    with suppress(ApiError):
        if events := await kube.list(EvictionEvent, namespace, fields=fields):
            last = max(events, key=lambda event: event.last_timestamp)
            eviction = EvictionRecord(at_ms=to_ms(last.last_timestamp), demand=0, message=last.message)
            return WorkloadStatus(kind="Pod", namespace=namespace, name=name, state="evicted", last_eviction=eviction)
    return None


def status_of(
    wanted: str, namespace: str, objects: Sequence[Target], scheduler_names: Collection[str]
) -> WorkloadStatus:
    target = _find(wanted, namespace, objects)
    meta = target.metadata
    grouper = Grouper(scheduler_names, REGISTRY)
    for obj in objects:
        grouper.put(obj)
    gangs = [gang for gang in grouper.changes().values() if gang]
    gang, pods = _gang_and_pods(target, gangs, objects)
    live = [pod for pod in pods if not pod.finished and not pod.metadata.deletion_timestamp]
    waiting = [pod for pod in live if not pod.spec.node_name]
    result = WorkloadStatus(
        kind=target.KIND.name,
        namespace=namespace,
        name=meta.name,
        state="waiting" if waiting else "running" if live else _state_without_pods(target, pods),
        pending=len(waiting),
        nodes=dict(sorted(Counter(pod.spec.node_name for pod in live if pod.spec.node_name).items())),
    )
    specs = [pod.spec for pod in pods] or ([target.spec.template.spec] if isinstance(target, Job) else [])
    # In a project's namespace only the pods are given Muster's name, so a Job without any is known by its annotations.
    routed = not pods and not meta.annotations.keys().isdisjoint((labels.RECORD, labels.WAITS_FOR_QUOTA))
    if specs and not routed and all(spec.scheduler_name not in scheduler_names for spec in specs):
        result.state = "foreign"
        result.message = f"Its schedulerName is {specs[0].scheduler_name}, not one of {', '.join(scheduler_names)}."
    elif gang:
        status = _status(gang, objects)
        charged = next(filter(None, (pod.metadata.annotations.get(labels.BOUND_QUEUE) for pod in live)), "")
        pool, _, queue = charged.partition("/")
        result.queue, result.pool = status.queue or queue or gang.queue, status.pool or pool
        result.last_eviction = gang.state.eviction
        if result.nodes and (gang.broken_grace_ms or 0) >= 0:
            result.below_minimum_since_ms = gang.state.broken_ms
        if waiting:
            result.explanation = status.explanation
            result.message = status.message or _condition_message(waiting) or "Muster has not reported on it yet."
        elif result.state == "empty" and isinstance(target, Job):
            result.message = gang.problem or f"Its controller has made none; see `kubectl describe job {meta.name}`."
    if result.state == "suspended":
        wait = QuotaWait.of(meta)
        result.message = str(wait.reason) if wait.reason else meta.annotations.get(labels.STOP_REASON, "")
    return result


def describe(result: WorkloadStatus) -> str:
    """Plain text. Control characters are dropped, since much of it comes from other people's objects."""
    s, explanation = result, result.explanation
    where = f" in queue {s.queue}" * bool(s.queue) + f" of pool {s.pool}" * bool(s.queue and s.pool)
    rows: list[tuple[str, object]] = []
    if s.nodes:
        nodes = some([f"{node} ({pods})" for node, pods in s.nodes.items()], MAX_NODES_SHOWN)
        rows.append(("Running", f"{_pods(sum(s.nodes.values()))} on {nodes}"))
    if s.pending:
        rows.append(("Waiting", _pods(s.pending)))
    if explanation:
        rows += [("" if index else "Why", reason) for index, reason in enumerate(explanation.reasons)]
        estimate = explanation.start_estimate_ms
        rows += [
            ("Position", explanation.position and f"{explanation.position} in its queue"),
            ("To start it", explanation.remedy),
            ("Estimated start", estimate and f"by {format_time(min(max(estimate, 0), 2**47))}"),
        ]
    else:
        rows.append(("Why", s.message))
    if (since_ms := s.below_minimum_since_ms) is not None:
        rows.append(("Below minimum", f"since {format_time(since_ms)}, and evicted if that outlasts its grace period"))
    if s.last_eviction:
        rows.append(("Last displaced", f"{format_time(s.last_eviction.at_ms)}: {s.last_eviction.message}"))
    lines = [f"{s.kind} {s.namespace}/{s.name} {_HEADLINES[s.state]}{where}."]
    lines += [f"  {label:<16} {text}" for label, text in rows if text]
    return "\n".join("".join(filter(str.isprintable, line)) for line in lines)


def kind_named(wanted: str) -> type[Target] | None:
    """The kind in `KIND/NAME`, singular or plural, with or without its group."""
    word = wanted.rpartition("/")[0]
    kind = _KINDS.get(word.lower().partition(".")[0].removesuffix("s"))
    if word and not kind:
        raise NotFoundError(f"{word!r} is not a kind to ask about; use one like job/ or pod/, and -n for a namespace")
    return kind


def _find(wanted: str, namespace: str, objects: Sequence[Target]) -> Target:
    """A bare name means a top owner before anything of the same name that it has made."""
    kind, name = kind_named(wanted), wanted.rpartition("/")[2]
    found = [obj for obj in objects if obj.metadata.name == name and (not kind or obj.KIND.name == kind.KIND.name)]
    if not found:
        what = kind.KIND.name if kind else "workload, PodGroup or pod"
        hint = "choose another with -n" + ", or write KIND/NAME if it has no pods yet" * (not kind)
        raise NotFoundError(f"there is no {what} {name!r} in namespace {namespace}; {hint}")
    return min(found, key=lambda obj: (not isinstance(obj, Workload), bool(obj.metadata.controller)))


def _gang_and_pods(target: Target, gangs: list[Gang], objects: Sequence[Target]) -> tuple[Gang | None, list[Pod]]:
    """Of several gangs, the first that waits."""
    own = {_gang_id(target) if isinstance(target, PodGroup) else target.metadata.uid}
    own |= {uid for gang in gangs if gang.id in own for group in gang.groups for uid in group.pod_uids}
    if isinstance(target, Pod):
        objects = [target]
    while more := {o.metadata.uid for o in objects if (by := o.metadata.controller) and by.uid in own} - own:
        own |= more
    pods = [obj for obj in objects if isinstance(obj, Pod) and obj.metadata.uid in own]
    unbound = {pod.metadata.uid for pod in pods if not pod.spec.node_name}

    def has(gang: Gang, uids: set[str]) -> bool:
        return gang.id in uids or any(not uids.isdisjoint(group.pod_uids) for group in gang.groups)

    return next((gang for uids in (unbound, own) for gang in gangs if has(gang, uids)), None), pods


def _gang_id(pod_group: PodGroup) -> str:
    return pod_group.metadata.labels.get(labels.GENERATED_FOR) or pod_group.metadata.uid


def _status(gang: Gang, objects: Sequence[Target]) -> PodGroupStatus:
    found = (obj.status for obj in objects if isinstance(obj, PodGroup) and _gang_id(obj) == gang.id)
    return next(found, PodGroupStatus(message=gang.problem))


def _state_without_pods(target: Target, pods: list[Pod]) -> State:
    if isinstance(target, Workload):
        return "finished" if target.outcome else "suspended" if target.suspended else "empty"
    return "finished" if pods and all(pod.finished for pod in pods) else "empty"


def _condition_message(pods: list[Pod]) -> str:
    conditions = (condition for pod in pods for condition in pod.status.conditions)
    return next((c.message for c in conditions if (c.type, c.status) == ("PodScheduled", "False")), "")


def _pods(count: int) -> str:
    return f"{count} pod{'s' * (count != 1)}"
