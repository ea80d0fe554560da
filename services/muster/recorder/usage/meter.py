"""Turns the scheduler's reports into spans of queue usage and runs of gangs. Pure: the time is an argument.

A row holds totals, never increments, and is written again as it grows. So a repeated write changes nothing, and a
new process, whose spans start when it does, cannot count what an earlier one counted.
"""

from collections import OrderedDict
from collections.abc import Mapping

from msgspec.structs import replace

from muster.proto.message import Amounts
from muster.proto.queues import UsageWindow
from muster.proto.reports import GangReport, PoolReport
from muster.recorder.usage.queue_tables import Run, Span

MAX_UNWRITTEN = 200_000
LONGEST_SPAN_MS = 3_600_000
SPANS_PER_WINDOW = 100

_IDLE = Amounts()


class Meter:
    def __init__(self) -> None:
        self.windows: Mapping[str, UsageWindow] = {}
        self.unwritten: OrderedDict[tuple[object, ...], Span | Run] = OrderedDict()
        self.dropped = 0
        self._allocated: dict[str, dict[str, Amounts]] = {}
        self._spans: dict[tuple[str, str], Span] = {}
        self._runs: dict[str, Run] = {}

    def put_pool(self, pool: str, report: PoolReport | None, now_ms: int) -> None:
        before = self._allocated.pop(pool, {})
        after = {queue.name: queue.allocated for queue in report.queues if queue.allocated != _IDLE} if report else {}
        for queue in before.keys() | after.keys():
            if before.get(queue) != after.get(queue):
                self._extend(pool, queue, before.get(queue, _IDLE), now_ms)
        if after:
            self._allocated[pool] = after

    def put_gang(self, gang_id: str, report: GangReport | None, now_ms: int) -> None:
        run = self._runs.get(gang_id)
        if report and report.running_pods:
            run = run or _start(report, now_ms)
            gpu_milli, pods = max(run.gpu_milli, report.allocated.gpu_milli), max(run.pods, report.running_pods)
            if (gpu_milli, pods) != (run.gpu_milli, run.pods):
                self._runs[gang_id] = replace(run, gpu_milli=gpu_milli, pods=pods)
                self.keep(self._runs[gang_id])
        elif run:
            self.keep(replace(self._runs.pop(gang_id), ended_ms=max(now_ms, run.started_ms)))

    def advance(self, now_ms: int) -> None:
        """Count every allocation up to now."""
        for pool, queues in self._allocated.items():
            for queue, allocated in queues.items():
                self._extend(pool, queue, allocated, now_ms)
        self._spans = {
            (pool, queue): span
            for (pool, queue), span in self._spans.items()
            if queue in self._allocated.get(pool, ()) or now_ms - span.started_ms < self._span_ms(pool)
        }

    def written(self, rows: list[Span | Run]) -> None:
        """Forget these rows, except those that have changed since they were handed to the database."""
        for row in rows:
            if self.unwritten.get(row.key) is row:
                del self.unwritten[row.key]

    def _extend(self, pool: str, queue: str, allocated: Amounts, now_ms: int) -> None:
        """Bring a queue's open span up to now, given what the queue has held since the span's end."""
        span = self._spans.get((pool, queue))
        if span:
            now_ms = max(now_ms, span.ended_ms)
            span = replace(span, ended_ms=now_ms).plus(allocated, (now_ms - span.ended_ms) / 1000)
            if allocated != _IDLE:
                self.keep(span)
        if not span or now_ms - span.started_ms >= self._span_ms(pool):
            span = Span(pool, queue, now_ms, now_ms)
        self._spans[pool, queue] = span

    def _span_ms(self, pool: str) -> int:
        """Short enough that the window's edge and the half-life cut through little."""
        if not (window := self.windows.get(pool)):
            return LONGEST_SPAN_MS
        reach_ms = min(window.window_ms, 10 * (window.half_life_ms or window.window_ms))
        return max(1, min(LONGEST_SPAN_MS, reach_ms // SPANS_PER_WINDOW))

    def keep(self, row: Span | Run) -> None:
        self.unwritten[row.key] = row
        if len(self.unwritten) > MAX_UNWRITTEN:
            self.unwritten.popitem(last=False)
            self.dropped += 1


def _start(report: GangReport, now_ms: int) -> Run:
    return Run(
        gang_id=report.id,
        started_ms=report.state.started_ms or now_ms,
        submitted_ms=report.created_ms,
        namespace=report.namespace,
        name=report.name,
        pool=report.pool,
        queue=report.queue,
        priority=report.priority,
    )
