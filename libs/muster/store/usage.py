"""The tables of usage: what each queue held, and each run of a gang."""

from collections.abc import AsyncGenerator, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec.structs import astuple

from muster.proto.queues import UsageWindow
from muster.proto.units import LARGEST
from muster.store.database import Database


class Span(msgspec.Struct, frozen=True):
    pool: str
    queue: str
    started_ms: int
    ended_ms: int
    gpu_seconds: float = 0
    cpu_seconds: float = 0
    memory_gib_seconds: float = 0

    @property
    def key(self) -> tuple[object, ...]:
        return self.pool, self.queue, self.started_ms


class Run(msgspec.Struct, frozen=True):
    gang_id: str
    started_ms: int
    submitted_ms: int
    namespace: str
    name: str
    pool: str
    queue: str
    priority: int
    gpu_milli: int = 0
    pods: int = 0
    ended_ms: int | None = None

    @property
    def key(self) -> tuple[object, ...]:
        return self.gang_id, self.started_ms


class FinishedWorkload(NamedTuple):
    """All the runs of one gang."""

    workload: str
    queue: str
    submitted: datetime
    duration_seconds: float
    gpu_milli: int
    pods: int
    priority: int


def _time(parameter: int) -> str:
    return f"to_timestamp(${parameter}::bigint / 1000.0)"


# A write that timed out may land after its retry, so a row only ever moves forward.
_PUT_SPAN = f"""
    INSERT INTO usage_spans AS old (pool, queue, started_at, ended_at, gpu_seconds, cpu_seconds, memory_gib_seconds)
    VALUES ($1, $2, {_time(3)}, {_time(4)}, $5, $6, $7)
    ON CONFLICT (pool, queue, started_at) DO UPDATE SET
        ended_at = excluded.ended_at, gpu_seconds = excluded.gpu_seconds,
        cpu_seconds = excluded.cpu_seconds, memory_gib_seconds = excluded.memory_gib_seconds
    WHERE excluded.ended_at > old.ended_at
"""
_PUT_RUN = f"""
    INSERT INTO runs AS old (
        gang_id, started_at, submitted_at, namespace, name, pool, queue, priority, gpu_milli, pods, ended_at, written_at
    )
    VALUES ($1, {_time(2)}, {_time(3)}, $4, $5, $6, $7, $8, $9, $10, {_time(11)}, {_time(12)})
    ON CONFLICT (gang_id, started_at) DO UPDATE SET
        gpu_milli = greatest(old.gpu_milli, excluded.gpu_milli), pods = greatest(old.pods, excluded.pods),
        ended_at = excluded.ended_at, written_at = excluded.written_at
    WHERE excluded.written_at >= old.written_at
"""
_END_RUNS = f"""
    UPDATE runs SET ended_at = greatest(started_at, written_at, (
        SELECT max(ended_at) FROM usage_spans
        WHERE pool = runs.pool AND queue = runs.queue AND started_at < {_time(1)}
    ))
    WHERE ended_at IS NULL AND written_at < {_time(1)}
"""
# A span counts in proportion to its part inside the window, decayed by the age of that part's middle.
_PAST_USAGE = f"""
    SELECT queue, sum(gpu_seconds * weight), sum(cpu_seconds * weight), sum(memory_gib_seconds * weight)
    FROM usage_spans,
        LATERAL (SELECT date_part('epoch', {_time(2)} - started_at), date_part('epoch', {_time(2)} - ended_at))
            AS age (oldest, newest),
        LATERAL (SELECT least(oldest, $3::float8)) AS inside (edge),
        LATERAL (
            SELECT (edge - newest) / (oldest - newest)
                * power(0.5, least(greatest((edge + newest) / 2 * $4::float8, 0), 100))
        ) AS part (weight)
    WHERE pool = $1 AND ended_at > {_time(2)} - make_interval(secs => $3::float8) AND ended_at > started_at
    GROUP BY queue
"""
_FINISHED = """
    SELECT max(namespace || '/' || name), (array_agg(queue ORDER BY started_at DESC))[1], min(submitted_at),
        date_part('epoch', sum(ended_at - started_at)), max(gpu_milli), max(pods), max(priority)
    FROM runs GROUP BY gang_id HAVING count(ended_at) = count(*)
    ORDER BY 3, 1, gang_id
"""


class UsageStore(Database):
    async def write(self, rows: Sequence[Span | Run], now_ms: int) -> None:
        """Writing a row again is harmless."""
        async with self.transaction() as sql:
            await sql.executemany(_PUT_SPAN, [astuple(row) for row in rows if isinstance(row, Span)])
            await sql.executemany(_PUT_RUN, [(*astuple(row), now_ms) for row in rows if isinstance(row, Run)])

    async def end_runs_unseen_since(self, since_ms: int) -> None:
        """End the runs that ended while nobody was recording, at the last moment when their queue was seen busy."""
        async with self.transaction() as sql:
            await sql.execute(_END_RUNS, since_ms)

    async def past_usage(self, pool: str, window: UsageWindow, now_ms: int) -> dict[str, tuple[int, int, int]]:
        """Thousandths of GPU-seconds, CPU-seconds and GiB-seconds, by queue."""
        halvings_per_second = 1000 / window.half_life_ms if window.half_life_ms else 0
        async with self.transaction() as sql:
            rows = await sql.fetch(_PAST_USAGE, pool, now_ms, window.window_ms / 1000, halvings_per_second)
        return {queue: (_milli(gpu), _milli(cpu), _milli(memory)) for queue, gpu, cpu, memory in rows}

    async def finished_workloads(self) -> AsyncGenerator[FinishedWorkload]:
        """The gangs that have run and are not running now, oldest first."""
        async with self.transaction(seconds=None) as sql:
            async for row in sql.cursor(_FINISHED, prefetch=5000):
                yield FinishedWorkload(*row)


def _milli(amount: float) -> int:
    return min(round(amount * 1000), LARGEST - 1)
