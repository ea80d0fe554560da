"""Records what the scheduler charges each queue, for fair share, and each run of a gang, for `muster usage export`."""

import asyncio
from contextlib import suppress
from itertools import islice

from prometheus_client import Gauge

from muster.infra.bus import ViewCache, ViewReader
from muster.infra.clock import now_ms
from muster.infra.database import Pool, StoreError
from muster.infra.runtime import Runtime
from muster.pipeline.queues.watch import OrganisationWatch
from muster.proto.message import Amounts
from muster.proto.reports import GangReport, PoolReport
from muster.proto.subjects import GANG_REPORTS, POOL_REPORTS
from muster.recorder.usage.gap import Gap
from muster.recorder.usage.meter import LONGEST_SPAN_MS, Meter
from muster.recorder.usage.queue_tables import end_runs_unseen_since, last_ends, write_rows

BATCH_ROWS = 2000
LAST_WRITE_SECONDS = 2

UNWRITTEN = Gauge("muster_usage_rows_unwritten", "Rows of usage that wait for PostgreSQL")
DROPPED = Gauge("muster_usage_rows_dropped", "Rows of usage lost to a full buffer since this process started")


class QueueUsageRecorder:
    def __init__(self, runtime: Runtime, database: Pool, organisation: OrganisationWatch) -> None:
        self._database, self._organisation = database, organisation
        self._meter = meter = Meter()
        self._started_ms = now_ms()
        self._has_inherited_runs = True
        self._gap: Gap | None = Gap(self._started_ms)
        self._pools = ViewCache(runtime.bus, POOL_REPORTS, self._put_pool)
        self._gangs = ViewReader(runtime.bus, GANG_REPORTS, self._put_gang, self._put_gang)
        self._update_windows()
        runtime.spawn(self._pools.run())
        runtime.spawn(self._gangs.run())
        UNWRITTEN.set_function(lambda: len(meter.unwritten))
        DROPPED.set_function(lambda: meter.dropped)

    @property
    def offered(self) -> dict[str, Amounts]:
        """What each pool's nodes offer. Empty while the scheduler's reports are incomplete."""
        return {} if self._pools.problem else {pool: report.offered for pool, report in self._pools.values.items()}

    @property
    def needed_ms(self) -> int:
        """Spans must stay while a pool's fair-share window reaches them, or the meter may still extend them."""
        self._update_windows()
        return max([2 * LONGEST_SPAN_MS, *(each.window_ms for each in self._meter.windows.values())])

    async def write(self, _at_ms: int = 0) -> None:
        self._update_windows()
        if self._has_inherited_runs and self._gangs.synced.is_set():
            await self._flush()  # The runs that go on must be written before the others are ended.
            await end_runs_unseen_since(self._database, self._started_ms)
            self._has_inherited_runs = False
        if self._gap and not self._has_inherited_runs and self._pools.synced.is_set():
            for span in self._gap.spans(await last_ends(self._database, list(self._gap.queues()), self._started_ms)):
                self._meter.keep(span)
            self._gap = None
        await self._flush()

    async def write_at_exit(self) -> None:
        try:
            await asyncio.Future()
        finally:
            with suppress(StoreError, TimeoutError):
                await asyncio.wait_for(self.write(), LAST_WRITE_SECONDS)

    def _update_windows(self) -> None:
        pools = self._organisation.current.pools
        self._meter.windows = {name: pool.time_based for name, pool in pools.items() if pool.time_based}

    def _put_pool(self, pool: str, report: PoolReport | None) -> None:
        self._meter.put_pool(pool, report, at_ms := now_ms())
        if self._gap and report:
            self._gap.put_pool(pool, report, at_ms)

    def _put_gang(self, gang_id: str, report: GangReport | None = None) -> None:
        self._meter.put_gang(gang_id, report, now_ms())
        if self._gap and report:
            self._gap.put_gang(report)

    async def _flush(self) -> None:
        meter = self._meter
        meter.advance(now_ms())
        for _ in range(len(meter.unwritten) // BATCH_ROWS + 1):
            rows = list(islice(meter.unwritten.values(), BATCH_ROWS))
            await write_rows(self._database, rows, now_ms())
            meter.written(rows)
