"""Reads the past usage that time-based fair share needs, which the recorder writes. Scheduling goes on without it."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress

import structlog

from muster.infra.bus import ViewCache
from muster.infra.clock import now_ms
from muster.infra.database import Pool, StoreError
from muster.infra.database.values import time_of
from muster.infra.runtime import Runtime
from muster.infra.waiting import wait_at_most
from muster.pipeline.queues import PastUsage, past_usage_of
from muster.proto.queues import PoolConfig, UsageWindow
from muster.proto.subjects import POOLS
from muster.proto.units import LARGEST

log = structlog.get_logger()

_SPAN_COLUMNS = "pool, queue, started_at, ended_at, gpu_seconds, cpu_seconds, memory_gib_seconds"
_ALL_SPANS = f"SELECT {_SPAN_COLUMNS} FROM usage_spans UNION ALL SELECT {_SPAN_COLUMNS} FROM usage_span_totals"
# A span counts in proportion to its part inside the window, decayed by the age of that part's middle.
_PAST_USAGE = f"""
    SELECT queue, sum(gpu_seconds * weight), sum(cpu_seconds * weight), sum(memory_gib_seconds * weight)
    FROM ({_ALL_SPANS}) spans,
        LATERAL (SELECT date_part('epoch', {time_of(2)} - started_at), date_part('epoch', {time_of(2)} - ended_at))
            AS age (oldest, newest),
        LATERAL (SELECT least(oldest, $3::float8)) AS inside (edge),
        LATERAL (
            SELECT (edge - newest) / (oldest - newest)
                * power(0.5, least(greatest((edge + newest) / 2 * $4::float8, 0), 100))
        ) AS part (weight)
    WHERE pool = $1 AND ended_at > {time_of(2)} - make_interval(secs => $3::float8) AND ended_at > started_at
    GROUP BY queue
"""


async def read_past_usage(database: Pool, pool: str, window: UsageWindow, at_ms: int) -> PastUsage:
    """Thousandths of GPU-seconds, CPU-seconds and GiB-seconds, by queue."""
    halvings_per_second = 1000 / window.half_life_ms if window.half_life_ms else 0
    rows = await database.fetch(_PAST_USAGE, pool, at_ms, min(window.window_ms, at_ms) / 1000, halvings_per_second)
    return {queue: (_milli(gpu), _milli(cpu), _milli(memory)) for queue, gpu, cpu, memory in rows}


class PastUsageReader:
    def __init__(self, runtime: Runtime, database: Pool, pools: Mapping[str, PoolConfig]) -> None:
        self.by_pool: dict[str, PastUsage] = {}
        """It keeps its last value while the database is down."""
        self._runtime, self._database = runtime, database
        self._windows: dict[str, UsageWindow] = {}
        self._due = asyncio.Event()
        self._problem = ""
        runtime.database_problem = lambda: self._problem
        self.set_pools(pools)

    def set_pools(self, pools: Mapping[str, PoolConfig]) -> None:
        windows = {name: pool.time_based for name, pool in pools.items() if pool.time_based}
        if windows != self._windows:
            self._windows = windows
            self._due.set()

    async def load(self, wait_seconds: float) -> None:
        """Find the usage that the last leader went by: in the database, or failing that on the bus."""
        if not self._windows:
            return
        reader = ViewCache(self._runtime.bus, POOLS)
        reading = self._runtime.spawn(reader.run())
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_seconds):
                    with suppress(StoreError):
                        await self._read()
                        return
                    await reader.synced.wait()
            self.by_pool = {name: past_usage_of(pool) for name, pool in reader.values.items()}
        finally:
            reading.cancel()

    async def run(self, interval_seconds: float, on_refresh: Callable[[], None]) -> None:
        while True:
            self._due.clear()
            try:
                await self._database.fetch("SELECT")  # For `muster doctor`, even if no pool needs past usage.
                await self._read()
            except StoreError as error:
                if str(error) != self._problem:
                    log.warning("fair share goes by the past usage that was last read", error=str(error))
                self._problem = str(error)
            else:
                self._problem = ""
                on_refresh()
            await wait_at_most(self._due, interval_seconds)

    async def _read(self) -> None:
        windows, at_ms = self._windows.items(), now_ms()
        self.by_pool = {pool: await read_past_usage(self._database, pool, window, at_ms) for pool, window in windows}


def _milli(amount: float) -> int:
    return min(round(amount * 1000), LARGEST - 1)
