"""How the time of a month's consumption report grows with the pods in it, through the real route."""

import statistics
import time
from datetime import UTC, datetime

import asyncpg

from muster.api.reports.periods import DAY_MS
from muster.api.reports.rolling_up import roll_up
from muster.api.reports.settings import ReportSettings
from muster.api.reports.tally import NO_QUOTA
from muster.store import Pool
from tests.benchmarks.table import Row
from tests.support.waiting import eventually

ROWS, GROWTH, PROJECTS, USERS, REQUESTS, MONTH_MS = 1_000_000, 10, 20, 200, 7, 30 * DAY_MS
DETAIL_DAYS = 90
"""Enough that the month still takes pods."""
QUERIES = ("project", "user,day")

_ACCOUNTS = f"""
    INSERT INTO usage_accounts SELECT n, $1, '', team, 'default', 'user' || n, 'bench', team, 'model' || n % 3
    FROM generate_series(0, {USERS - 1}) n, concat('team', n % {PROJECTS}) team
"""
_QUOTAS = f"""
    INSERT INTO usage_quotas
    SELECT $1, 'bench', 'team' || n, 0, 2000, {NO_QUOTA}, {NO_QUOTA} FROM generate_series(0, {PROJECTS - 1}) n
"""
# Pods of one GPU and a quarter of an hour, spread evenly over the month.
_PODS = f"""
    INSERT INTO usage_pods SELECT $1, n, n, n % {USERS}, 1000, 4000, 16384, 0, 5000, at, at + 900000, at, at
    FROM generate_series($2::bigint, $3::bigint - 1) n,
        LATERAL (SELECT $4::bigint + n * 1601959321 % {MONTH_MS - 900_000}) start (at)
"""


async def measure(sandbox, admin, cluster_id, scale):
    many, now_ms = max(GROWTH * USERS, round(ROWS * scale)), time.time_ns() // 10**6
    start_ms, few = now_ms - MONTH_MS - DAY_MS, many // GROWTH
    period = {
        name: datetime.fromtimestamp(ms / 1000, UTC).isoformat()
        for name, ms in (("start", start_ms), ("end", start_ms + MONTH_MS))
    }
    database, pool, times = await asyncpg.connect(sandbox.database_url), Pool(sandbox.database_url, 1), []

    async def summed():
        await roll_up(pool, cluster_id, ReportSettings(usage_detail_days=DETAIL_DAYS), now_ms)
        return await database.fetchval(
            "SELECT summed_ms > $1 AND NOT EXISTS (SELECT FROM usage_pods WHERE stale_ms IS NOT NULL) FROM usage_marks",
            start_ms + MONTH_MS,
        )

    await database.execute(_ACCOUNTS, cluster_id)
    await database.execute(_QUOTAS, cluster_id)
    for stored, size in ((0, few), (few, many)):
        await database.execute(_PODS, cluster_id, stored, size, start_ms)
        await database.execute("ANALYZE")
        await eventually(summed, seconds=1800, every=1)
        await database.execute("VACUUM ANALYZE")  # As autovacuum would have, in a month.
        times.append({by: await _median_ms(admin, {**period, "groupBy": by}, size) for by in QUERIES})
    await database.close()
    few_ms, many_ms = times
    return [
        Row(
            f"A month's report over {many:,} pods, by {by}",
            f"{many_ms[by]:.0f} ms",
            f"{few_ms[by]:.0f} ms over {few:,}",
            f"{many_ms[by] / few_ms[by]:.2f}x",
            f"at most {GROWTH}x",
            many_ms[by] <= GROWTH * few_ms[by],
        )
        for by in QUERIES
    ]


async def _median_ms(admin, params, pods):
    times = []
    for _ in range(REQUESTS):
        started = time.perf_counter()
        total = (await admin.get("/org-unit/reports/consumption", params=params))["total"]
        times.append(1000 * (time.perf_counter() - started))
        assert (total["podsStarted"], total["gpuHours"]) == (pods, pods / 4), total
    return statistics.median(times)
