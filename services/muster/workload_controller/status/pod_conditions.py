"""Writes a waiting pod's PodScheduled condition, and an Event whenever the cause of its wait changes."""

import time
from dataclasses import dataclass

from muster.infra.kube import Manifest
from muster.infra.kube.events import timestamp, warning
from muster.proto.gangs import WorkloadRef
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.reasons import Explanation
from muster.proto.reports import GangReport
from muster.workload_controller.slim_pod import SlimPod
from muster.workload_controller.status.write_queue import Urgency
from muster.workload_controller.status.writer import Writer


@dataclass(frozen=True, slots=True)
class PodCondition:
    """An explanation as it is written, worked out once for all the pods of a gang."""

    reason: str
    message: str
    cause: tuple[str, ...]

    @classmethod
    def of(cls, explanation: Explanation) -> "PodCondition":
        """Autoscalers buy nodes for pods that are Unschedulable, so only those that lack nodes are."""
        reason = "Unschedulable" if explanation.lacks_nodes else explanation.reasons[0].code
        return cls(reason, str(explanation), explanation.cause)


@dataclass(slots=True)
class WaitingPod:
    meta: ObjectMeta
    reason: str
    message: str
    cause: tuple[str, ...] | None
    """The cause behind `message`. Unknown after a restart, until the scheduler says the same again."""

    @classmethod
    def of(cls, pod: SlimPod, before: "WaitingPod | None") -> "WaitingPod":
        current = [
            (c.reason, c.message) for c in pod.status.conditions if (c.type, c.status) == ("PodScheduled", "False")
        ]
        reason, message = current[0] if current else ("", "")
        return cls(pod.metadata, reason, message, before.cause if before else None)

    def urgency(self, wanted: PodCondition) -> Urgency | None:
        if (wanted.reason, wanted.message) == (self.reason, self.message):
            self.cause = wanted.cause
            return None
        same_cause = wanted.reason == self.reason and self.cause in (None, wanted.cause)
        return Urgency.REFRESH if same_cause else Urgency.POD

    def condition_patch(self, wanted: PodCondition, now: str) -> Manifest:
        """The resourceVersion makes it fail if the pod has been bound meanwhile."""
        condition = {"type": "PodScheduled", "status": "False", "reason": wanted.reason, "message": wanted.message}
        if not self.reason:
            condition["lastTransitionTime"] = now
        return {"metadata": {"resourceVersion": self.meta.resource_version}, "status": {"conditions": [condition]}}

    def event(self, wanted: PodCondition) -> Manifest:
        about = WorkloadRef(api_version="v1", kind="Pod", name=self.meta.name, uid=self.meta.uid)
        reason = "FailedScheduling" if wanted.reason == "Unschedulable" else wanted.reason
        return warning(self.meta.namespace, about, reason, wanted.message)


class PodConditions:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._pods: dict[str, WaitingPod] = {}
        self._wanted: dict[str, tuple[str, PodCondition]] = {}  # With the id of the gang, by the UID of a pod.

    def change_report(self, before: GangReport | None, report: GangReport | None) -> None:
        uids = before.pending_pod_uids if before else ()
        for uid in uids:
            if before and uid in self._wanted and self._wanted[uid][0] == before.id:
                del self._wanted[uid]
        if report and report.explanation and report.explanation.reasons:
            self._wanted |= dict.fromkeys(report.pending_pod_uids, (report.id, PodCondition.of(report.explanation)))
            uids += report.pending_pod_uids
        for uid in dict.fromkeys(uids):
            self._writer.enqueue(self, uid)

    def put(self, pod: SlimPod) -> None:
        meta, spec = pod.metadata, pod.spec
        before = self._pods.pop(meta.uid, None)
        if before and spec.node_name:
            self._writer.limiter.bind(time.monotonic())
        # A gated pod already says so, and whoever gated it may be reading that.
        if not (spec.node_name or spec.scheduling_gates or meta.deletion_timestamp):
            self._pods[meta.uid] = WaitingPod.of(pod, before)
        if meta.uid in self._wanted:
            self._writer.enqueue(self, meta.uid)

    def delete(self, uid: str) -> None:
        if self._pods.pop(uid, None):
            self._writer.enqueue(self, uid)

    def urgency(self, uid: str) -> Urgency | None:
        return self._pods[uid].urgency(self._wanted[uid][1]) if uid in self._pods and uid in self._wanted else None

    def namespace(self, uid: str) -> str:
        return self._pods[uid].meta.namespace

    async def write(self, uid: str) -> None:
        pod, (_, wanted), writer = self._pods[uid], self._wanted[uid], self._writer
        is_new_cause = pod.urgency(wanted) == Urgency.POD
        patch = pod.condition_patch(wanted, timestamp())
        await writer.rate_limited(writer.kube.strategic_patch(SlimPod, pod.meta.key, patch, subresource="status"))
        if current := self._pods.get(uid):
            current.reason, current.message, current.cause = wanted.reason, wanted.message, wanted.cause
            writer.enqueue(self, uid)
            if is_new_cause:
                await writer.rate_limited(writer.kube.create(pod.event(wanted)))
