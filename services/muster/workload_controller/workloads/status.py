"""Computes a workload's phase and report from its top owner, its gangs' reports and its pods. Pure."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace

from muster.pipeline.accounting.cost import NodeGpus
from muster.pipeline.gangs.options import SHIPPED_PRIORITIES
from muster.proto import labels
from muster.proto.gangs import EvictionRecord, WorkloadRef
from muster.proto.message import Amounts
from muster.proto.reasons import Explanation, Invalid
from muster.proto.reports import GangReport
from muster.proto.units import to_ms
from muster.proto.workload_types import TYPES
from muster.proto.workloads import ENDED_PHASES, RUNNING_PHASES, Phase, PodExit, WorkloadReport
from muster.workload_controller.workloads.pods import WorkloadPod
from muster.workload_controller.workloads.record import Record
from muster.workloads.kinds import POD_OWNER_KINDS, Workload
from muster.workloads.kinds.suspend import waits_for_quota

MAX_IMAGES = 16

_KNOWN_KINDS = frozenset((kind.KIND.group, kind.KIND.name) for kind in POD_OWNER_KINDS)


class WorkloadObjects(NamedTuple):
    """Everything of one workload."""

    ref: WorkloadRef
    namespace: str
    owner: Workload | None
    """None if it has been deleted, or if its kind cannot be read."""
    gangs: Sequence[GangReport]
    """The eldest first."""
    pods: Sequence[WorkloadPod]
    deleted: bool = False
    quota_wait: Explanation | None = None
    """Set while a ResourceQuota lets it have no pods."""

    @property
    def problem(self) -> str:
        """What is wrong with it as written, if anything."""
        for gang in self.gangs:
            first = gang.explanation.reasons[0] if gang.explanation and gang.explanation.reasons else None
            if problem := gang.problem or (first.detail if isinstance(first, Invalid) else ""):
                return problem
        return ""


def after_outage(
    record: Record, parts: WorkloadObjects, exits: Mapping[str, PodExit], last_led_ms: int, now_ms: int
) -> Record:
    """With its time Running corrected for runs that ended while no workload-controller led.

    Its pods' exits and its eviction say when. Without either, it ran until the last leader was last heard of.
    """
    if (since_ms := record.running_since_ms) is None:
        missed_ms = _ended_runs_ms(parts, exits, max(last_led_ms, record.phase_since_ms))
        return replace(record, earlier_running_ms=record.earlier_running_ms + missed_ms)
    ends = [exit_.at_ms for pod in parts.pods if (exit_ := exits.get(pod.meta.uid)) and exit_.at_ms]
    ends += (gang.state.eviction.at_ms for gang in parts.gangs if gang.state.eviction)
    known_ms = max((ms for ms in ends if ms >= max(since_ms, last_led_ms)), default=None)
    phase = _phase(parts, record)
    starts = (pod.started_ms for pod in parts.pods if pod.live and pod.phase == "Running")
    if phase in RUNNING_PHASES and not (known_ms and min(starts) > known_ms):
        return record
    until_ms = min(known_ms or last_led_ms or now_ms, now_ms)
    return replace(
        record,
        earlier_running_ms=record.earlier_running_ms + max(until_ms - since_ms, 0),
        running_since_ms=None,
        ended_ms=until_ms if known_ms and phase in ENDED_PHASES else None,
    )


def advanced(record: Record, parts: WorkloadObjects, now_ms: int, *, watched: bool) -> Record:
    """If the workload was not `watched` until now and is found running, its pods say since when."""
    phase = _phase(parts, record)
    had_started = record.phase == "Initializing" or (watched and record.phase in RUNNING_PHASES)
    if phase in ("Creating", "Pending") and had_started and _awaits_outcome(parts):
        phase = record.phase
    if phase in RUNNING_PHASES and not watched:
        now_ms = min(now_ms, max(pod.started_ms for pod in parts.pods) or now_ms)
    record = record.entering(phase, now_ms)
    if not parts.gangs:
        bindings = filter(None, (pod.meta.annotations.get(labels.BOUND_QUEUE) for pod in parts.pods))
        pool, _, queue = next(bindings, "").partition("/")
        return record if record.pool or not pool else replace(record, pool=pool, queue=queue)
    gang = next((gang for gang in parts.gangs if gang.running_pods), parts.gangs[0])
    evictions = filter(None, (record.last_eviction, *(gang.state.eviction for gang in parts.gangs)))
    return replace(
        record,
        workload_type=gang.workload_type,
        queue=gang.queue,
        pool=gang.pool,
        priority=gang.priority,
        preemptible=gang.preemptible,
        last_eviction=max(evictions, key=_recency, default=None),
    )


def report(parts: WorkloadObjects, record: Record, project: str, nodes: Mapping[str, NodeGpus]) -> WorkloadReport:
    """`record` has been advanced. `nodes` has what to assume for an unbound pod under the empty name."""
    owner, ended = parts.owner, record.phase in ENDED_PHASES
    created = owner and owner.metadata.creation_timestamp
    gangs = () if ended else parts.gangs
    live = [] if ended else [pod for pod in parts.pods if pod.live]
    # A pod that is being deleted still holds what it was given.
    placed = [] if ended else [pod for pod in parts.pods if pod.node and not pod.finished]
    running = sum(pod.phase == "Running" for pod in live)
    # The scheduler's report may be older than the pods, as it is while NATS is down.
    succeeded = bool(parts.pods) and all(pod.phase == "Succeeded" for pod in parts.pods)
    waiting = None if succeeded else next((gang for gang in gangs if gang.explanation), None)
    explanation = waiting.explanation if waiting else None if ended else parts.quota_wait
    requested, allocated = _total(live, nodes), _total(placed, nodes)
    if has_claims := any(pod.has_claims for pod in placed):  # Only the scheduler knows how many GPUs a claim is for.
        allocated = replace(allocated, gpu_milli=max(allocated.gpu_milli, sum(g.allocated.gpu_milli for g in gangs)))
    return WorkloadReport(
        workload=parts.ref,
        namespace=parts.namespace,
        created_ms=to_ms(created) if created else parts.gangs[0].created_ms if parts.gangs else 0,
        phase=record.phase,
        phase_since_ms=record.phase_since_ms,
        attempt=record.attempt,
        message=_stop_reason(parts) if ended else str(explanation or parts.problem),
        explanation=explanation,
        named_explanation=waiting.named_explanation if waiting else None,
        project=project,
        queue=record.queue or project,
        pool=record.pool,
        workload_type=record.workload_type or (owner.workload_type if owner else "training"),
        priority=record.priority,
        priority_class=_priority_class(parts, record),
        preemptible=record.preemptible,
        submitted_by=owner.metadata.annotations.get(labels.SUBMITTED_BY, "")[:256] if owner else "",
        images=tuple(sorted({image for pod in parts.pods for _, image in pod.containers})[:MAX_IMAGES]),
        started_ms=record.started_ms,
        ended_ms=record.ended_ms,
        earlier_running_ms=record.earlier_running_ms,
        running_since_ms=record.running_since_ms,
        run_created_ms=_eldest_ms(live) if owner and owner.IS_RECURRING else 0,
        pending_pods=len(live) - running,
        running_pods=running,
        requested_pods=len(live) or sum(gang.min_pods for gang in gangs if not gang.pod_uids),
        requested=replace(requested, gpu_milli=max(requested.gpu_milli, allocated.gpu_milli * has_claims)),
        allocated=allocated,
        requested_gpu_memory_mib=sum(pod.asked_memory_mib for pod in live),
        allocated_gpu_memory_mib=sum(pod.gpu_memory_mib(nodes) for pod in placed),
        nodes=tuple(sorted({pod.node for pod in placed})),
        last_eviction=record.last_eviction,
    )


def _ended_runs_ms(parts: WorkloadObjects, exits: Mapping[str, PodExit], since_ms: int) -> int:
    """For how long any pod ran that started after `since_ms` and ended before those that run now."""
    live_since_ms = min((pod.started_ms for pod in parts.pods if pod.live and pod.started_ms), default=None)
    total_ms, until_ms = 0, since_ms
    for pod in sorted(parts.pods, key=lambda pod: pod.started_ms):
        if pod.started_ms >= since_ms and (end := exits.get(pod.meta.uid)) and end.at_ms and pod.started_ms:
            ended_ms = min(end.at_ms, live_since_ms or end.at_ms)
            total_ms += max(ended_ms - max(pod.started_ms, until_ms), 0)
            until_ms = max(until_ms, ended_ms)
    return total_ms


def _recency(eviction: EvictionRecord) -> tuple[int, bool]:
    """A copy that was read back from an annotation has lost another namespace's names."""
    return eviction.at_ms, bool(eviction.by)


def _eldest_ms(pods: Sequence[WorkloadPod]) -> int:
    return min((to_ms(created) for pod in pods if (created := pod.meta.creation_timestamp)), default=0)


def _phase(parts: WorkloadObjects, record: Record) -> Phase:
    owner, live = parts.owner, [pod for pod in parts.pods if pod.live]
    if parts.deleted or (owner and owner.metadata.deletion_timestamp):
        return "Deleting"
    if owner and owner.outcome:
        return "Stopped" if owner.outcome == "Failed" and _ended_by_us(parts) else owner.outcome
    if owner and waits_for_quota(owner):
        return "Pending"
    if owner and owner.suspended and not (owner.IS_RECURRING and live):  # What a CronJob has started runs on.
        return "Stopped"
    if live:
        return _live_phase(parts, live)
    if ending := _ending(parts, record):
        return ending
    waits = record.started_ms or parts.problem or parts.quota_wait or (owner and owner.IS_RECURRING)
    return "Pending" if waits or record.phase == "Pending" else "Creating"


def _awaits_outcome(parts: WorkloadObjects) -> bool:
    """Whether all its pods have succeeded, so that its controller is about to complete it or make the next."""
    owner = parts.owner
    if not (owner and owner.TEMPLATE_PATHS) or owner.IS_RECURRING or owner.suspended:
        return False
    return not (parts.quota_wait or parts.problem) and {pod.phase for pod in parts.pods} == {"Succeeded"}


def _live_phase(parts: WorkloadObjects, live: Sequence[WorkloadPod]) -> Phase:
    running, placed = sum(pod.phase == "Running" for pod in live), sum(bool(pod.node) for pod in live)
    if not placed:
        return "Pending"
    if running and any(gang.state.broken_ms is not None for gang in parts.gangs):
        return "Degraded"
    needed = min((gang.min_pods for gang in parts.gangs), default=1)
    succeeded = sum(pod.phase == "Succeeded" for pod in parts.pods)
    if not running or (running < placed and running + succeeded < needed):
        return "Initializing"
    lacks_replica = placed < len(live) and any(
        gang.workload_type == "inference" and gang.explanation and not gang.running_pods for gang in parts.gangs
    )
    return "Degraded" if lacks_replica else "Running"


def _ending(parts: WorkloadObjects, record: Record) -> Phase | None:
    """A bare pod, a PodGroup or an unknown kind says nothing of how it ended, so its pods do."""
    if (parts.ref.api_version.rpartition("/")[0], parts.ref.kind) in _KNOWN_KINDS:
        return None
    if not parts.pods:
        return record.phase if record.phase in ENDED_PHASES else None
    if _ended_by_us(parts):
        return "Stopped"
    if any(pod.meta.deletion_timestamp for pod in parts.pods):  # Evicted, perhaps, and to be replaced.
        return record.phase if record.phase in ENDED_PHASES else None
    return "Completed" if all(pod.phase == "Succeeded" for pod in parts.pods) else "Failed"


def _ended_by_us(parts: WorkloadObjects) -> bool:
    return any(pod.stop_reason and pod.phase == "Failed" for pod in parts.pods)


def _priority_class(parts: WorkloadObjects, record: Record) -> str:
    """The class that it names, or else the default one if that explains its priority."""
    labelled = parts.owner and parts.owner.metadata.labels.get(labels.PRIORITY_CLASS)
    in_pods = (pod.meta.labels.get(labels.PRIORITY_CLASS) or pod.priority_class for pod in parts.pods)
    defaults = (TYPES[record.workload_type or "training"].priority_class, TYPES["training"].priority_class)
    fitting = (name for name in defaults if SHIPPED_PRIORITIES[name] == record.priority)
    return labelled or next(filter(None, in_pods), "") or next(fitting, "")


def _stop_reason(parts: WorkloadObjects) -> str:
    own = parts.owner.metadata.annotations.get(labels.STOP_REASON, "") if parts.owner else ""
    return (own or next((pod.stop_reason for pod in parts.pods if pod.stop_reason), ""))[:1024]


def _total(pods: Sequence[WorkloadPod], nodes: Mapping[str, NodeGpus]) -> Amounts:
    gpu_milli = ceil(sum(pod.gpu_milli(nodes) for pod in pods))
    return Amounts(gpu_milli, sum(pod.size.cpu_milli for pod in pods), sum(pod.size.memory_bytes for pod in pods))
