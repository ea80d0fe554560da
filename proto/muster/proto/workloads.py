"""Workloads as their users see them: one top owner, with everything below it summed up."""

from typing import Literal

from muster.proto.gangs import EvictionMark, Purpose, WorkloadRef
from muster.proto.message import Amounts, Message
from muster.proto.reasons import Explanation

Phase = Literal[
    "Creating", "Pending", "Initializing", "Running", "Degraded", "Stopped", "Deleting", "Completed", "Failed"
]
RUNNING_PHASES: tuple[Phase, ...] = ("Running", "Degraded")
"""Time in these counts as time Running."""
ENDED_PHASES: tuple[Phase, ...] = ("Stopped", "Completed", "Failed")


class WorkloadReport(Message, kw_only=True, frozen=True):
    """Where a workload stands. Nothing in it changes with the mere passing of time."""

    workload: WorkloadRef
    namespace: str
    created_ms: int
    phase: Phase
    message: str = ""
    """Why it waits or was stopped."""
    explanation: Explanation | None = None
    project: str = ""
    queue: str = ""
    pool: str = ""
    purpose: Purpose = "training"
    priority: int | None = None
    """Unknown until it has had a gang."""
    preemptible: bool = True
    submitted_by: str = ""
    images: tuple[str, ...] = ()
    started_ms: int | None = None
    """When it first ran."""
    ended_ms: int | None = None
    """When it stopped, completed or failed."""
    earlier_running_ms: int = 0
    """Time Running before `running_since_ms`. A resume sets it back to 0."""
    running_since_ms: int | None = None
    idle_since_ms: int | None = None
    """Since when all its GPUs have been measured and found idle."""
    pending_pods: int = 0
    running_pods: int = 0
    requested_pods: int = 0
    requested: Amounts = Amounts()
    allocated: Amounts = Amounts()
    requested_gpu_memory_mib: int = 0
    """Only what pods ask for by memory."""
    allocated_gpu_memory_mib: int = 0
    nodes: tuple[str, ...] = ()
    last_eviction: EvictionMark | None = None

    def running_ms(self, now_ms: int) -> int:
        return self.earlier_running_ms + (0 if self.running_since_ms is None else now_ms - self.running_since_ms)
