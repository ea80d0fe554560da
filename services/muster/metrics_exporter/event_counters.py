"""Counters of finished waits and evictions by queue, from the public events since this process started."""

import time
from bisect import bisect_left
from collections import Counter, OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import get_args

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

from muster.metrics_exporter.queues import Labels, Queues
from muster.proto.events import Event, WorkloadFacts
from muster.proto.plans import Cause
from muster.proto.reports import PoolReport

WAIT_BUCKETS = (1, 5, 30, 120, 600, 1800, 3600, 4 * 3600, 24 * 3600)
REMEMBERED_EVENTS = 100_000
"""An event can be published again, as by a new leader. It counts once if its id is among this many of the latest."""
EARLY_EVENTS, EARLY_SECONDS = 10_000, 60
"""A new queue's first events can come before the report that lists it. So many wait for it, for so long."""


@dataclass
class _Counts:
    waits: list[int] = field(default_factory=lambda: [0] * (len(WAIT_BUCKETS) + 1))
    waited_seconds: float = 0
    evictions: Counter[str] = field(default_factory=Counter)


class EventCounters:
    def __init__(self) -> None:
        self._parents: dict[str, dict[str, str]] = {}  # By pool and queue.
        self._counts: dict[tuple[str, str], _Counts] = {}
        self._seen: OrderedDict[int, None] = OrderedDict()
        self._early: deque[tuple[float, str, WorkloadFacts]] = deque(maxlen=EARLY_EVENTS)

    def put_pool(self, name: str, report: PoolReport | None) -> None:
        """The counts of a queue that is gone go with it."""
        parents = {queue.name: queue.parent for queue in report.queues} if report else {}
        for queue in self._parents.pop(name, {}).keys() - parents.keys():
            self._counts.pop((name, queue), None)
        if parents:
            self._parents[name] = parents
        for _ in range(len(self._early)):
            if (early := self._early.popleft())[0] > time.monotonic():
                self._add(*early)

    def count(self, event: Event) -> None:
        facts, kind = event.data, event.kind
        if not isinstance(facts, WorkloadFacts) or kind not in ("workload.scheduled", "workload.preempted"):
            return
        if not self._is_repeat(event):
            self._add(time.monotonic() + EARLY_SECONDS, kind, facts)

    def _add(self, deadline: float, kind: str, facts: WorkloadFacts) -> None:
        parents, queue = self._parents.get(facts.pool, {}), facts.queue
        if queue not in parents:
            self._early.append((deadline, kind, facts))
        while queue in parents:
            counts = self._counts.setdefault((facts.pool, queue), _Counts())
            if kind == "workload.preempted":
                counts.evictions[(facts.preemption and facts.preemption.cause) or "unknown"] += 1
            elif facts.waited_seconds is not None:
                counts.waits[bisect_left(WAIT_BUCKETS, facts.waited_seconds)] += 1
                counts.waited_seconds += max(facts.waited_seconds, 0)
            queue = parents[queue]

    def _is_repeat(self, event: Event) -> bool:
        if (key := hash(event.id)) in self._seen:
            return True
        self._seen[key] = None
        if len(self._seen) > REMEMBERED_EVENTS:
            self._seen.popitem(last=False)
        return False

    def metrics(self, queues: Queues) -> Iterator[Metric]:
        """Every queue's series begin at zero, so that `increase()` sees its first event."""
        waits = HistogramMetricFamily("muster_queue_wait_seconds", "Waits that ended in a start", labels=Labels._fields)
        evictions = CounterMetricFamily(
            "muster_queue_evictions", "Times that a workload lost pods to Muster", labels=[*Labels._fields, "cause"]
        )
        bounds = [*(str(float(bound)) for bound in WAIT_BUCKETS), "+Inf"]
        for labels in queues.reports:
            counts = self._counts.get((labels.pool, labels.queue)) or _Counts()
            waits.add_metric(labels, list(zip(bounds, accumulate(counts.waits), strict=True)), counts.waited_seconds)
            for cause in (*get_args(Cause), "unknown"):
                evictions.add_metric([*labels, cause], counts.evictions[cause])
        yield from (waits, evictions)
