"""What a waiting pod should say: its PodScheduled condition, and the Event that goes with a new cause."""

from dataclasses import dataclass

from muster.kube import Manifest
from muster.proto.k8s.pods import Pod
from muster.proto.reasons import Explanation
from muster.workload_controller.backlog import Urgency

MAX_EVENT_MESSAGE = 1024


@dataclass(frozen=True, slots=True)
class Verdict:
    """An explanation as it is written, worked out once for all the pods of a gang."""

    reason: str
    message: str
    cause: tuple[str, ...]

    @classmethod
    def of(cls, explanation: Explanation) -> "Verdict":
        """Autoscalers buy nodes for pods that are Unschedulable, so only those that lack nodes are."""
        reason = "Unschedulable" if explanation.lacks_nodes else explanation.reasons[0].code
        return cls(reason, str(explanation), explanation.cause)


@dataclass(slots=True)
class WaitingPod:
    namespace: str
    name: str
    uid: str
    version: str
    reason: str
    message: str
    cause: tuple[str, ...] | None
    """The cause behind `message`. Unknown after a restart, until the scheduler says the same again."""

    @classmethod
    def of(cls, pod: Pod, before: "WaitingPod | None") -> "WaitingPod":
        meta = pod.metadata
        said = [(c.reason, c.message) for c in pod.status.conditions if (c.type, c.status) == ("PodScheduled", "False")]
        reason, message = said[0] if said else ("", "")
        cause = before.cause if before else None
        return cls(meta.namespace, meta.name, meta.uid, meta.resource_version, reason, message, cause)

    def urgency(self, verdict: Verdict) -> Urgency | None:
        if (verdict.reason, verdict.message) == (self.reason, self.message):
            self.cause = verdict.cause
            return None
        same_cause = verdict.reason == self.reason and self.cause in (None, verdict.cause)
        return Urgency.FIGURES if same_cause else Urgency.POD

    def condition_patch(self, verdict: Verdict, now: str) -> Manifest:
        """The resourceVersion makes it fail if the pod has been bound meanwhile."""
        condition = {"type": "PodScheduled", "status": "False", "reason": verdict.reason, "message": verdict.message}
        if not self.reason:
            condition["lastTransitionTime"] = now
        return {"metadata": {"resourceVersion": self.version}, "status": {"conditions": [condition]}}

    def event(self, verdict: Verdict, now: str) -> Manifest:
        involved = {"apiVersion": "v1", "kind": "Pod", "namespace": self.namespace, "name": self.name, "uid": self.uid}
        return {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"generateName": f"{self.name[:50].rstrip('.-')}-", "namespace": self.namespace},
            "involvedObject": involved,
            "type": "Warning",
            "reason": "FailedScheduling" if verdict.reason == "Unschedulable" else verdict.reason,
            "message": verdict.message[:MAX_EVENT_MESSAGE],
            "source": {"component": "muster"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
