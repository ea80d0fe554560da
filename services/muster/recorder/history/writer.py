"""Writes the log of workload changes, the view of workloads and Kubernetes' Events to PostgreSQL, in batches.

The log gives what happened. The view gives the figures in between, and whatever the log has lost.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

from prometheus_client import Counter

from muster.infra.bus import LogReader, ViewCache
from muster.infra.database import Pool
from muster.infra.database.batches import write_batch
from muster.infra.database.connection import Connection
from muster.infra.database.workloads import Row
from muster.infra.kube import Watch
from muster.infra.runtime import Runtime
from muster.proto.subjects import WORKLOAD_CHANGES, WORKLOADS
from muster.proto.workloads import WorkloadChange, WorkloadReport
from muster.recorder.history.events import PUT_EVENT, Event
from muster.recorder.history.tables import write_changes
from muster.recorder.jobs import Jobs

CONSUMER = "history"
"""The durable consumer of the log. Under another name, the log would be read again from its start."""
BATCH = 500
GATHER_SECONDS = 0.25
RETRY_SECONDS = 1
MAX_WAITING_EVENTS = 100_000

T = TypeVar("T")

DROPPED_EVENTS = Counter("muster_api_events_dropped", "Events that were not recorded, since too many waited")


class HistoryWriter:
    def __init__(self, runtime: Runtime, jobs: Jobs, database: Pool, cluster_id: str) -> None:
        self.view = ViewCache(runtime.bus, WORKLOADS, self.enqueue)
        self._jobs, self._database, self._cluster_id = jobs, database, cluster_id
        self._unwritten: dict[str, WorkloadReport] = {}
        self._events: dict[str, Row] = {}
        runtime.spawn(self.view.run())
        runtime.spawn(LogReader(runtime.bus, WORKLOAD_CHANGES, CONSUMER, self._store_changes).run())
        runtime.spawn(Watch(runtime.kube, Event, self._put_event, lambda _key, _uid: None).run())
        jobs.every(GATHER_SECONDS, "reports and Events", self._write_pending)

    def enqueue(self, uid: str, report: WorkloadReport | None) -> None:
        """Have a report of the view written. None withdraws the one that waits."""
        if report:
            self._unwritten[uid] = report
        else:
            self._unwritten.pop(uid, None)

    def _put_event(self, event: Event) -> None:
        if len(self._events) >= MAX_WAITING_EVENTS:
            DROPPED_EVENTS.inc()
        elif event.involved_object.uid and event.involved_object.kind != "Node":
            self._events[event.metadata.uid] = event.row(self._cluster_id)

    async def _write_pending(self, _at_ms: int) -> None:
        while self._unwritten or self._events:
            reports = [self._unwritten.pop(uid) for uid in list(islice(self._unwritten, BATCH))]
            events = [self._events.pop(uid) for uid in sorted(islice(self._events, BATCH))]
            await self._store_changes([WorkloadChange(at_ms=each.changed_ms, report=each) for each in reports])
            await self._persist(events, lambda sql, part: sql.executemany(PUT_EVENT, part))

    async def _store_changes(self, changes: Sequence[WorkloadChange]) -> None:
        await self._persist(changes, lambda sql, part: write_changes(sql, self._cluster_id, part))

    async def _persist(self, items: Sequence[T], write: Callable[[Connection, Sequence[T]], Awaitable[object]]) -> None:
        async def commit() -> None:
            async with self._database.transaction() as sql:
                await write_batch(sql, items, partial(write, sql))

        while items and not await self._jobs.attempt("history", commit()):  # noqa: ASYNC110
            await asyncio.sleep(RETRY_SECONDS)
