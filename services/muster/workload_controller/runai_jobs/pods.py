"""The state of a RunaiJob's pod, and whether its end counts as a failure or as a disruption."""

from dataclasses import dataclass
from typing import Literal

from muster.proto.k8s.meta import Condition
from muster.workload_controller.slim_pod import PodWithExits, StatusWithExits

RESTART = "muster.dev/restart"
"""An annotation: its job's `status.restarts` when the pod was made."""

State = Literal["pending", "running", "succeeded", "failed", "lost"]
"""A pod is lost if it was evicted, preempted or deleted before it ended, whatever its exit code."""


@dataclass(slots=True, kw_only=True)
class JobPod:
    name: str
    uid: str = ""
    """Empty for a pod that we have made and the watch has yet to show."""
    restart: int = 0
    state: State = "pending"
    bound: bool = False
    cause: str = ""
    """Why it failed."""
    leaving: bool = False
    gone: bool = False
    """It no longer exists, but its ending is yet to be recorded."""
    unreachable: bool = False
    """Its node has gone silent."""
    abandoned_at: float | None = None
    """When its grace period ends, if it is being deleted from a node that cannot confirm that."""

    @property
    def live(self) -> bool:
        return self.state in ("pending", "running")

    @classmethod
    def of(cls, pod: PodWithExits, before: "JobPod | None") -> "JobPod":
        meta, status = pod.metadata, pod.status
        holding = {condition.type: condition for condition in status.conditions if condition.status == "True"}
        disruption, deleted_at = holding.get("DisruptionTarget"), meta.deletion_timestamp
        state: State = "running" if status.phase == "Running" else "pending"
        if before and before.state in ("succeeded", "failed"):
            state = before.state
        elif deleted_at or (disruption and status.phase in ("Succeeded", "Failed")):
            state = "lost"
        elif status.phase in ("Succeeded", "Failed"):
            state = "succeeded" if status.phase == "Succeeded" else "failed"
        abandoned = disruption and disruption.reason == "DeletionByTaintManager"
        restart = meta.annotations.get(RESTART, "")
        return cls(
            name=meta.name,
            uid=meta.uid,
            restart=int(restart) if restart.isdecimal() and len(restart) < 10 else 0,
            state=state,
            bound=bool(pod.spec.node_name),
            cause=_cause(status) if state == "failed" else "",
            leaving=deleted_at is not None,
            # The node controller withdraws Ready from a silent node's pods, and leaves their other conditions.
            unreachable=state == "running" and _only_ready_is_withdrawn(status.conditions),
            abandoned_at=deleted_at.timestamp() if deleted_at and abandoned else None,
        )


def _only_ready_is_withdrawn(conditions: list[Condition]) -> bool:
    said = {(condition.type, condition.status) for condition in conditions}
    gated = any(condition.reason == "ReadinessGatesNotReady" for condition in conditions)
    return {("Ready", "False"), ("ContainersReady", "True")} <= said and not gated


def _cause(status: StatusWithExits) -> str:
    if status.reason:
        return status.reason
    for container in (*status.init_container_statuses, *status.container_statuses):
        if (ended := container.state.terminated) and ended.exit_code:
            detail = "" if ended.reason in ("", "Error") else f" ({ended.reason})"
            return f"container {container.name} exited with code {ended.exit_code}{detail}"
    return "no cause given"
