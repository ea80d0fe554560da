"""Records each change of a quota, so that reports can tell what usage was over quota at the time."""

from collections import deque
from collections.abc import Mapping
from itertools import islice

from msgspec.structs import astuple

from muster.infra.database import Pool
from muster.infra.database.consumption import NO_QUOTA, OFFERED, PROMISED, ZERO_QUOTA, Quota, total_quota
from muster.infra.database.values import text
from muster.pipeline.queues.watch import OrganisationWatch
from muster.proto.message import Amounts
from muster.proto.queues import UNLIMITED
from muster.proto.resources import DEFAULT_DEPARTMENT
from muster.recorder.usage.pods import MAX_AMOUNT
from muster.recorder.usage.rollup import sum_again_from

BATCH = 5000
MAX_UNWRITTEN = 100_000
LATE_MS = 60_000
"""A change that is written later than this may be in a quarter that has been summed."""

Quotas = Mapping[tuple[str, str], Quota]
"""By pool and queue."""

_QUOTAS_AT = """
    SELECT DISTINCT ON (pool, queue) pool, queue, gpu, cpu, memory FROM usage_quotas
    WHERE cluster_id = $1 AND since_ms <= $2 ORDER BY pool, queue, since_ms DESC
"""
# A new leader writes every quota, and those that have not changed add no row.
_PUT = """
    INSERT INTO usage_quotas (cluster_id, pool, queue, since_ms, gpu, cpu, memory)
    SELECT $1, $2, $3, $4, $5, $6, $7 WHERE NOT coalesce((
        SELECT (gpu, cpu, memory) = ($5::bigint, $6::bigint, $7::bigint) FROM usage_quotas
        WHERE (cluster_id, pool, queue) = ($1, $2, $3) AND since_ms <= $4 ORDER BY since_ms DESC LIMIT 1
    ), false) ON CONFLICT (cluster_id, pool, queue, since_ms) DO UPDATE SET
        gpu = excluded.gpu, cpu = excluded.cpu, memory = excluded.memory
"""


class QuotaRecorder:
    """A change keeps its time while it waits for PostgreSQL."""

    def __init__(self, database: Pool, cluster_id: str) -> None:
        self._database, self._cluster_id = database, cluster_id
        self._observed: object = None
        self._known: dict[tuple[str, str], Quota] = {}
        self._unwritten: deque[tuple[int, str, str, Quota]] = deque(maxlen=MAX_UNWRITTEN)
        self._first: tuple[int, Quotas] | None = None
        self._knows_stored = False
        self.has_written = False

    def observe(self, watch: OrganisationWatch, offered: Mapping[str, Amounts], at_ms: int) -> None:
        organisation = watch.current
        if (organisation, offered) == self._observed:
            return
        quotas = {(pool, OFFERED): _as_quota(*astuple(each)) for pool, each in offered.items()}
        departments = set(map(organisation.queue_of_department, {*watch.departments, DEFAULT_DEPARTMENT}))
        for pool, config in organisation.pools.items():
            own = {each.name: _as_quota(each.gpu.quota, each.cpu.quota, each.memory.quota) for each in config.queues}
            parents = {each.parent for each in config.queues} | departments
            own[PROMISED] = total_quota(quota for name, quota in own.items() if name not in parents)
            quotas |= {(pool, name): quota for name, quota in own.items()}
        self.note(quotas, at_ms)
        self._observed = organisation, offered

    def note(self, quotas: Quotas, at_ms: int) -> None:
        quotas = {(text(pool), text(queue)): quota for (pool, queue), quota in quotas.items()}
        self._first = self._first or (at_ms, quotas)
        changes = _changes(self._known, quotas)
        self._known |= changes
        self._unwritten += ((at_ms, *key, quota) for key, quota in sorted(changes.items()))

    async def write(self, now_ms: int) -> None:
        if self._first and not self._knows_stored:  # Queues may have gone while no recorder ran.
            at_ms, quotas = self._first
            stored = await self._database.fetch(_QUOTAS_AT, self._cluster_id, at_ms)
            changes = _changes({(pool, queue): tuple(quota) for pool, queue, *quota in stored}, quotas)
            self._unwritten.extendleft((at_ms, *key, quota) for key, quota in changes.items() if key not in quotas)
            self._knows_stored = True
        while batch := list(islice(self._unwritten, BATCH)):
            async with self._database.transaction() as sql:
                if batch[0][0] < now_ms - LATE_MS:
                    await sum_again_from(sql, self._cluster_id, batch[0][0])
                rows = [(self._cluster_id, pool, queue, since_ms, *quota) for since_ms, pool, queue, quota in batch]
                await sql.executemany(_PUT, rows)
            for change in batch:
                if self._unwritten and self._unwritten[0] is change:
                    self._unwritten.popleft()
        self.has_written = self._knows_stored


def _changes(before: Quotas, after: Quotas) -> dict[tuple[str, str], Quota]:
    """A pool keeps its last offer while that is unknown, as when the bus is down."""
    pools = {pool for pool, _ in after}
    gone = {(pool, queue): ZERO_QUOTA for pool, queue in before if queue != OFFERED or pool not in pools}
    return {key: quota for key, quota in {**gone, **after}.items() if before.get(key) != quota}


def _as_quota(gpu_milli: int, cpu_milli: int, memory_bytes: int) -> Quota:
    amounts = gpu_milli, cpu_milli, memory_bytes >> 20
    return tuple(NO_QUOTA if amount == UNLIMITED else min(max(amount, 0), MAX_AMOUNT * 100) for amount in amounts)
