"""The tables `usage_spans` and `runs`: what each queue held over time, and each run of a gang."""

from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from muster.infra.database.batches import write_batch
from muster.infra.database.pool import Pool
from muster.infra.database.values import milliseconds, number, text, time_of
from muster.proto.message import Amounts

OVERLAP_MS = 300_000
"""How far before the spans that are written to look for overlaps."""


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

    def plus(self, held: Amounts, seconds: float) -> "Span":
        """With the usage of holding so much for so long."""
        return replace(
            self,
            gpu_seconds=self.gpu_seconds + seconds * held.gpu_milli / 1000,
            cpu_seconds=self.cpu_seconds + seconds * held.cpu_milli / 1000,
            memory_gib_seconds=self.memory_gib_seconds + seconds * held.memory_bytes / 2**30,
        )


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


# A write that timed out may land after its retry, so a row only ever moves forward.
_PUT_SPAN = f"""
    INSERT INTO usage_spans AS old (pool, queue, started_at, ended_at, gpu_seconds, cpu_seconds, memory_gib_seconds)
    VALUES ($1, $2, {time_of(3)}, {time_of(4)}, $5, $6, $7)
    ON CONFLICT (pool, queue, started_at) DO UPDATE SET
        ended_at = excluded.ended_at, gpu_seconds = excluded.gpu_seconds,
        cpu_seconds = excluded.cpu_seconds, memory_gib_seconds = excluded.memory_gib_seconds
    WHERE excluded.ended_at > old.ended_at
"""
# An earlier leader may have lingered, or had a clock that was ahead. Its span is cut where the next one begins.
# `predates_retention` is named only so that its index is used.
_CUT_OVERLAPS = f"""
    UPDATE usage_spans SET ended_at = next_at, gpu_seconds = gpu_seconds * share, cpu_seconds = cpu_seconds * share,
        memory_gib_seconds = memory_gib_seconds * share
    FROM (
        SELECT id, next_at, date_part('epoch', next_at - started_at) / date_part('epoch', ended_at - started_at)
        FROM (
            SELECT ctid, started_at, ended_at, lead(started_at) OVER (PARTITION BY pool, queue ORDER BY started_at)
            FROM usage_spans WHERE predates_retention = ANY('{{f,t}}') AND ended_at >= {time_of(1)}
        ) recent (id, started_at, ended_at, next_at) WHERE next_at < ended_at
    ) overlapping (id, next_at, share) WHERE ctid = id
"""
_PUT_RUN = f"""
    INSERT INTO runs AS old (
        gang_id, started_at, submitted_at, namespace, name, pool, queue, priority, gpu_milli, pods, ended_at, written_at
    )
    VALUES ($1, {time_of(2)}, {time_of(3)}, $4, $5, $6, $7, $8, $9, $10, {time_of(11)}, {time_of(12)})
    ON CONFLICT (gang_id, started_at) DO UPDATE SET
        gpu_milli = greatest(old.gpu_milli, excluded.gpu_milli), pods = greatest(old.pods, excluded.pods),
        ended_at = excluded.ended_at, written_at = excluded.written_at
    WHERE excluded.written_at >= old.written_at
"""
_END_RUNS = f"""
    UPDATE runs SET ended_at = greatest(started_at, written_at, (
        SELECT max(ended_at) FROM usage_spans
        WHERE pool = runs.pool AND queue = runs.queue AND started_at < {time_of(1)}
    ))
    WHERE ended_at IS NULL AND written_at < {time_of(1)}
"""
_LAST_ENDS = f"""
    SELECT pool, queue, round(1000 * date_part('epoch', greatest(
        (
            SELECT ended_at FROM usage_spans WHERE (pool, queue) = (wanted.pool, wanted.queue)
                AND started_at < {time_of(3)} ORDER BY started_at DESC LIMIT 1
        ),
        (SELECT max(ended_at) FROM usage_span_totals WHERE (pool, queue) = (wanted.pool, wanted.queue)),
        'epoch'
    )))::bigint FROM unnest($1::text[], $2::text[]) wanted (pool, queue)
"""


async def write_rows(database: Pool, rows: Sequence[Span | Run], now_ms: int) -> None:
    """Writing a row again is harmless."""
    async with database.transaction() as sql:
        spans = [_span_row(row) for row in rows if isinstance(row, Span)]
        await write_batch(sql, spans, partial(sql.executemany, _PUT_SPAN))
        if starts := [row.started_ms for row in rows if isinstance(row, Span)]:
            await sql.execute(_CUT_OVERLAPS, milliseconds(min(starts) - OVERLAP_MS))
        runs = [(*_run_row(row), now_ms) for row in rows if isinstance(row, Run)]
        await write_batch(sql, runs, partial(sql.executemany, _PUT_RUN))


async def last_ends(database: Pool, queues: Sequence[tuple[str, str]], before_ms: int) -> dict[tuple[str, str], int]:
    """For each pool and queue, the end of the last span that began before then, or 0."""
    rows = await database.fetch(_LAST_ENDS, [text(p) for p, _ in queues], [text(q) for _, q in queues], before_ms)
    return {(pool, queue): ended_ms for pool, queue, ended_ms in rows}


async def end_runs_unseen_since(database: Pool, since_ms: int) -> None:
    """End the runs that ended while nobody was recording, at the last moment when their queue was seen busy."""
    await database.fetch(_END_RUNS, since_ms)


def _span_row(span: Span) -> tuple[object, ...]:
    times = milliseconds(span.started_ms), milliseconds(span.ended_ms)
    return text(span.pool), text(span.queue), *times, span.gpu_seconds, span.cpu_seconds, span.memory_gib_seconds


def _run_row(run: Run) -> tuple[object, ...]:
    return (
        text(run.gang_id),
        *map(milliseconds, (run.started_ms, run.submitted_ms)),
        *map(text, (run.namespace, run.name, run.pool, run.queue)),
        *map(number, (run.priority, run.gpu_milli, run.pods)),
        None if run.ended_ms is None else milliseconds(run.ended_ms),
    )
