"""How long a workload's GPUs have been idle, and when an idle limit warns or stops it. Pure.

Idle time is what the node-agents have measured. No clock is read here, so it cannot grow while an agent is silent.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from muster.proto.reports import GpuReport
from muster.workload_controller.workloads.pods import WorkloadPod

WARN_AT = 0.75
"""Of the limit."""


class IdleMeasurements:
    def __init__(self) -> None:
        self._idle: dict[str, dict[str, list[int]]] = {}  # Each idle device's time, by node and pod UID.

    def put(self, node: str, report: GpuReport | None) -> set[str]:
        """Returns the UIDs of the pods that are idle, or were."""
        idle = defaultdict(list)
        for use in report.uses if report else ():
            if use.idle_ms > 0:
                idle[use.pod_uid].append(use.idle_ms)
        before = self._idle.pop(node, {})
        if idle:
            self._idle[node] = idle
        return before.keys() | idle.keys()

    def idle_ms(self, pods: Iterable[WorkloadPod]) -> int:
        """Zero unless the pods have GPUs, and every one of those is known to be idle."""
        times = []
        for pod in pods:
            if pod.live and pod.node and pod.devices:
                measured = self._idle.get(pod.node, {}).get(pod.meta.uid, [])
                if len(measured) < pod.devices:
                    return 0
                times += measured
        return min(times, default=0)


class IdlePeriod:
    """One unbroken time of idleness. Nothing is stopped without a warning, even if the limit is new and long past."""

    def __init__(self, since_ms: int) -> None:
        self.since_ms = since_ms
        self.idle_ms = 0
        self._warned_at_ms: int | None = None

    def left_ms(self, limit_ms: int) -> int:
        notice_ms = round(limit_ms * (1 - WARN_AT))
        return max(limit_ms, (self._warned_at_ms or self.idle_ms) + notice_ms) - self.idle_ms

    def action(self, limit_ms: int) -> Literal["warn", "stop"] | None:
        if self.idle_ms < limit_ms * WARN_AT:
            return None
        if self._warned_at_ms is None:
            self._warned_at_ms = self.idle_ms
            return "warn"
        return "stop" if self.left_ms(limit_ms) <= 0 else None
