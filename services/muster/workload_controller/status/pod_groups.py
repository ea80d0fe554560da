"""Creates each gang's PodGroup, and keeps its status and its annotations of gang state current.

Nothing here depends on the clock, and a write leaves nothing more to write. So gang state that comes back through
the pod-grouper and the scheduler is already right, and causes no further write.
"""

import msgspec
from msgspec.structs import replace

from muster.infra.kube import Manifest
from muster.pipeline.gangs import STATE_ANNOTATIONS, annotations_from_state, state_from_annotations
from muster.proto import labels
from muster.proto.gangs import GangState, WorkloadRef
from muster.proto.k8s.meta import ObjectMeta, OwnerReference
from muster.proto.reports import GangReport
from muster.proto.resources import PodGroup
from muster.proto.resources.pod_groups import PodGroupStatus
from muster.workload_controller.status.write_queue import Urgency
from muster.workload_controller.status.writer import Writer

GangKey = tuple[str, str]
"""A namespace and a gang id. With the namespace, no PodGroup can stand in for another tenant's."""


def urgency(report: GangReport | None, pod_group: PodGroup | None) -> Urgency | None:
    """How soon the PodGroup should be written, if at all."""
    if pod_group is None:
        if report is None or not _needs_pod_group(report):
            return None
        state = report.state
        return Urgency.IMMEDIATE if state.eviction or state.reservation or state.surge else Urgency.GANG
    if stale := state_patch(report, pod_group):
        urgent = stale.keys() & {labels.LAST_EVICTION, labels.RESERVED_NODES, labels.SURGE}
        return Urgency.IMMEDIATE if urgent else Urgency.GANG
    if _is_left_over(report, pod_group):
        return Urgency.REFRESH  # Not at once: the gang may be back as soon as its pods are recreated.
    wanted = status(report)
    if wanted == pod_group.status:
        return None
    return Urgency.REFRESH if _summary(wanted) == _summary(pod_group.status) else Urgency.GANG


def generated(report: GangReport) -> PodGroup:
    """It goes when what the gang was made from goes."""
    pod = WorkloadRef(api_version="v1", kind="Pod", name=report.name, uid=report.id)
    source = report.made_from or (pod if report.id in report.pod_uids else report.workload)
    owner = OwnerReference(api_version=source.api_version, kind=source.kind, name=source.name, uid=source.uid)
    return PodGroup(
        metadata=ObjectMeta(
            name=f"{report.name[:200].rstrip('.-')}-{report.id[:8]}",
            namespace=report.namespace,
            labels={labels.GENERATED_FOR: report.id},
            annotations=_annotations(report.state, report.namespace),
            owner_references=[owner],
        )
    )


def state_patch(report: GangReport | None, pod_group: PodGroup) -> Manifest:
    """The annotations to change. Without a report the state is unknown, and loses only other namespaces' names."""
    namespace, present = pod_group.metadata.namespace, pod_group.metadata.annotations
    state = report.state if report else state_from_annotations(present)
    wanted, before = _annotations(state, namespace), present if report else annotations_from_state(state)
    return {key: wanted.get(key) for key in STATE_ANNOTATIONS if wanted.get(key) != before.get(key)}


def _annotations(state: GangState, namespace: str) -> dict[str, str]:
    if state.eviction:
        state = replace(state, eviction=state.eviction.redacted(namespace))
    return annotations_from_state(state)


def status(report: GangReport | None) -> PodGroupStatus:
    if report is None:
        return PodGroupStatus()
    phase = "Pending" if report.pending_pod_uids else ""
    if report.running_pods:
        phase = "Running" if report.state.broken_ms is None else "Degraded"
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
    return waits or report.running_pods > 1 or report.state != GangState(started_ms=report.state.started_ms)


def _is_left_over(report: GangReport | None, pod_group: PodGroup) -> bool:
    return not report and labels.GENERATED_FOR in pod_group.metadata.labels and pod_group.status == PodGroupStatus()


def _summary(of: PodGroupStatus) -> tuple[object, ...]:
    return of.phase, of.pool, of.queue, of.explanation.cause if of.explanation else ()


class PodGroups:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._kube = writer, writer.kube
        self._reports: dict[GangKey, GangReport] = {}
        self._pod_groups: dict[GangKey, PodGroup] = {}
        self._gang_of: dict[str, GangKey] = {}  # By the UID of a PodGroup.

    def change_report(self, before: GangReport | None, report: GangReport | None) -> None:
        if report:
            self._reports[report.namespace, report.id] = report
            self._writer.enqueue(self, (report.namespace, report.id))
        elif before:
            del self._reports[before.namespace, before.id]
            self._writer.enqueue(self, (before.namespace, before.id))

    def put(self, pod_group: PodGroup) -> None:
        meta = pod_group.metadata
        self.delete(meta.key, meta.uid)
        key = self._gang_of[meta.uid] = meta.namespace, meta.labels.get(labels.GENERATED_FOR) or meta.uid
        self._pod_groups[key] = pod_group
        self._writer.enqueue(self, key)

    def delete(self, _key: str, uid: str) -> None:
        """It is made again only when the report changes, or we would race the garbage collector for ever."""
        if key := self._gang_of.pop(uid, None):
            self._pod_groups.pop(key, None)

    def urgency(self, key: GangKey) -> Urgency | None:
        return urgency(self._reports.get(key), self._pod_groups.get(key))

    def namespace(self, key: GangKey) -> str:
        return key[0]

    async def write(self, key: GangKey) -> None:
        report, pod_group, rate_limited = self._reports.get(key), self._pod_groups.get(key), self._writer.rate_limited
        if pod_group and _is_left_over(report, pod_group):
            await rate_limited(self._kube.delete(PodGroup, pod_group.metadata.key, uid=pod_group.metadata.uid))
            return
        if report and not pod_group:
            pod_group = msgspec.convert(await rate_limited(self._kube.create(generated(report))), PodGroup)
        elif pod_group and (annotations := state_patch(report, pod_group)):
            patch = {"metadata": {"uid": pod_group.metadata.uid, "annotations": annotations}}
            await rate_limited(self._kube.merge_patch(PodGroup, pod_group.metadata.key, patch))
        if pod_group and (wanted := status(self._reports.get(key))) != pod_group.status:
            await rate_limited(self._kube.replace_status(pod_group, wanted))
            if current := self._pod_groups.get(key):  # The watch may be a moment behind.
                current.status = wanted
