"""What a gang's PodGroup should say, and the requests that make it so. Pure.

Nothing here depends on the clock, and a write leaves nothing more to write. So marks that come back through the
pod-grouper and the scheduler are already right, and end there.
"""

from muster.grouping import MARK_ANNOTATIONS, annotations_from_marks
from muster.kube import Manifest
from muster.proto import labels
from muster.proto.gangs import Marks
from muster.proto.k8s.meta import ObjectMeta, OwnerReference
from muster.proto.reports import GangReport
from muster.proto.resources import PodGroup
from muster.proto.resources.pod_groups import PodGroupStatus
from muster.workload_controller.backlog import Urgency


def urgency(report: GangReport | None, pod_group: PodGroup | None) -> Urgency | None:
    """How soon the PodGroup should be written, if at all."""
    if pod_group is None:
        if report is None or not _needs_pod_group(report):
            return None
        return Urgency.MARKS if report.marks.eviction or report.marks.reservation else Urgency.GANG
    if stale := marks_patch(report, pod_group):
        return Urgency.MARKS if labels.LAST_EVICTION in stale or labels.RESERVED_NODES in stale else Urgency.GANG
    wanted = status(report)
    if wanted == pod_group.status:
        return None
    return Urgency.FIGURES if _gist(wanted) == _gist(pod_group.status) else Urgency.GANG


def generated(report: GangReport) -> PodGroup:
    """It goes when what the gang was made from goes: the workload, or the pod if the workload has many gangs."""
    workload = report.workload
    owner = OwnerReference(api_version="v1", kind="Pod", name=report.name, uid=report.id)
    if workload.uid == report.id:
        owner = OwnerReference(api_version=workload.api_version, kind=workload.kind, name=workload.name, uid=report.id)
    return PodGroup(
        metadata=ObjectMeta(
            name=f"{report.name[:200].rstrip('.-')}-{report.id[:8]}",
            namespace=report.namespace,
            labels={labels.GENERATED_FOR: report.id},
            annotations=annotations_from_marks(report.marks),
            owner_references=[owner],
        )
    )


def marks_patch(report: GangReport | None, pod_group: PodGroup) -> Manifest:
    """The annotations to change. Without a report the marks are unknown, and stay."""
    if report is None:
        return {}
    wanted, present = annotations_from_marks(report.marks), pod_group.metadata.annotations
    return {key: wanted.get(key) for key in MARK_ANNOTATIONS if wanted.get(key) != present.get(key)}


def status(report: GangReport | None) -> PodGroupStatus:
    if report is None:
        return PodGroupStatus()
    phase = "Pending" if report.pending_pod_uids else ""
    if report.running_pods:
        phase = "Running" if report.marks.broken_ms is None else "Degraded"
    return PodGroupStatus(
        phase=phase,
        pool=report.pool,
        queue=report.queue,
        minimum=report.min_pods,
        running=report.running_pods,
        pending=len(report.pending_pod_uids),
        message=str(report.explanation or ""),
        explanation=report.explanation,
    )


def _needs_pod_group(report: GangReport) -> bool:
    """A lone pod carries its own start time. A gang that names a PodGroup gets no other, even if that is missing."""
    if report.pod_group:
        return False
    waits = report.explanation is not None and bool(report.pending_pod_uids)
    return waits or report.running_pods > 1 or report.marks != Marks(started_ms=report.marks.started_ms)


def _gist(of: PodGroupStatus) -> tuple[object, ...]:
    return of.phase, of.pool, of.queue, of.explanation.cause if of.explanation else ()
