"""The simulated workloads and pods, and the interface that a scheduler implements to be replayed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from muster.proto.plans import Plan
from muster.tools.simulate.trace import Job


@dataclass(slots=True, eq=False)
class Workload:
    """A job from its submission on."""

    id: str
    job: Job
    pods: list[Pod] = field(default_factory=list)
    unbound: int = 0
    """Pods that are pending or leaving. It runs only while there are none."""
    running_since_ms: int | None = None
    saved_ms: int = 0
    """The work that its last checkpoint holds."""
    ran_ms: int = 0
    """Over all its runs, lost work included."""
    interruptions: int = 0
    finished_ms: int | None = None


@dataclass(slots=True, eq=False)
class Pod:
    uid: str
    workload: Workload
    index: int
    """Its place in the workload, which its replacement inherits."""
    gpu_milli: int
    node: str = ""
    devices: tuple[str, ...] = ()
    leaving: bool = False


class Scheduler(Protocol):
    def put(self, workload: Workload, pending: list[Pod], now_ms: int) -> None:
        """A workload has new pods: all of them when it is submitted, and later replacements."""

    def update(self, pod: Pod, now_ms: int) -> None:
        """A pod has been bound, or has begun to leave."""

    def remove(self, pod: Pod, now_ms: int) -> None:
        """A pod is gone."""

    def finish(self, workload: Workload) -> None:
        """A workload has completed, and its pods are gone."""

    def decide(self, now_ms: int) -> tuple[list[Plan], int | None]:
        """What to do now, and when to be asked again even if nothing changes."""
