"""Queues' usage during the time when no recorder was leading, worked out from the gangs that still run. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

from muster.proto.reports import GangReport, PoolReport
from muster.recorder.usage.queue_tables import Span

MAX_SPANS = 100
"""For one queue, however long the gap."""
SHORTEST_SPAN_MS = 60_000

QueueKey = tuple[str, str]
"""A pool and a queue."""


class Gap:
    """Takes the first report of each pool and gang that a new process sees."""

    def __init__(self, started_ms: int) -> None:
        self._started_ms = started_ms
        self._pools: dict[str, tuple[int, dict[str, str]]] = {}  # When metering began, and each queue's parent.
        self._gangs: dict[str, GangReport] = {}

    def put_pool(self, pool: str, report: PoolReport, now_ms: int) -> None:
        if pool not in self._pools:
            self._pools[pool] = now_ms, {queue.name: queue.parent for queue in report.queues}

    def put_gang(self, report: GangReport) -> None:
        if report.running_pods and 0 < (report.state.started_ms or 0) < self._started_ms:
            self._gangs.setdefault(report.id, report)

    def queues(self) -> dict[QueueKey, list[GangReport]]:
        """The gangs of each queue, and of those below it."""
        found = defaultdict(list)
        for gang in self._gangs.values():
            parents, queue, seen = self._pools.get(gang.pool, (0, {}))[1], gang.queue, set()
            while queue in parents and queue not in seen:
                found[gang.pool, queue].append(gang)
                seen.add(queue)
                queue = parents[queue]
        return found

    def spans(self, last_ends: Mapping[QueueKey, int]) -> Iterator[Span]:
        """They run from each queue's last recorded moment until this process began to meter it."""
        for (pool, queue), gangs in self.queues().items():
            starts = [max(gang.state.started_ms or 0, gang.created_ms) for gang in gangs]
            until_ms = self._pools[pool][0]
            since_ms = max(last_ends.get((pool, queue), until_ms), min(starts))
            step_ms = max(SHORTEST_SPAN_MS, (until_ms - since_ms) // MAX_SPANS + 1)
            for start_ms, end_ms in pairwise([*range(since_ms, until_ms, step_ms), until_ms]):
                span = Span(pool, queue, start_ms, end_ms)
                for gang, began_ms in zip(gangs, starts, strict=True):
                    span = span.plus(gang.allocated, max(end_ms - max(start_ms, began_ms), 0) / 1000)
                yield span
