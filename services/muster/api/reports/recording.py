"""Records what pods' own times do not tell: quotas as they change, and samples of what the GPUs do."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from statistics import fmean

import structlog

from muster.api.history.usage import MAX_AMOUNT, count_evicted_bare_pods
from muster.api.history.values import text
from muster.api.organisation.inventory import Inventory
from muster.api.reports.rolling_up import roll_up
from muster.api.reports.settings import ReportSettings
from muster.api.reports.tally import NO_QUOTA
from muster.api.web import Api
from muster.proto.queues import UNLIMITED
from muster.proto.reports import GpuUse
from muster.store import StoreError

OFFERED, PROMISED = "(offered)", "(promised)"
"""Kept beside a pool's queues: what its nodes offer, and the sum of the quotas of the queues that take work."""
QUOTA_SECONDS = 1

log = structlog.get_logger()

Quota = tuple[int, ...]

_LATEST_QUOTAS = """
    SELECT DISTINCT ON (pool, queue) pool, queue, gpu, cpu, memory FROM usage_quotas WHERE cluster_id = $1
    ORDER BY pool, queue, since_ms DESC
"""
_PUT_QUOTA = "INSERT INTO usage_quotas VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING"
# Replicas sample at the same moments, and the first to write is believed. A sample counts only from the pod's own node.
PUT_SAMPLES = """
    INSERT INTO usage_samples
    SELECT $1, $2, workload_id, account_id, gpu * ms, gpu * ms * idle, gpu * ms * percent / 100,
        CASE WHEN used IS NULL THEN 0 ELSE gpu_memory * ms END, coalesce(used * ms, 0), id, node
    FROM unnest($4::text[], $5::text[], $6::float8[], $7::float8[], $8::float8[]) sample (id, node, percent, idle, used)
        JOIN usage_pods USING (id, node), LATERAL (SELECT least($3::float8, $2::bigint - started_ms)) span (ms)
    WHERE cluster_id = $1 AND NOT waiting AND ended_ms IS NULL AND ms > 0 ORDER BY id ON CONFLICT DO NOTHING
"""


def now_ms() -> int:
    return time.time_ns() // 10**6


class Recording:
    def __init__(self, api: Api, settings: ReportSettings) -> None:
        self._api, self._settings, self._cluster_id = api, settings, api.directory.cluster_id
        self._recorded_from: object = None

    def start(self) -> None:
        runtime, seconds = self._api.runtime, self._settings.usage_sample_seconds
        runtime.spawn(self._every(QUOTA_SECONDS, self._record_quotas))
        runtime.spawn(self._every(seconds, self._sample))
        runtime.spawn(self._every(seconds, self._roll_up))

    async def _every(self, seconds: float, work: Callable[[int], Awaitable[None]]) -> None:
        await self._api.runtime.synced()
        every_ms, problem = round(1000 * seconds), ""
        while True:
            due_ms = (now_ms() // every_ms + 1) * every_ms
            await asyncio.sleep((due_ms - now_ms()) / 1000)
            try:
                await work(due_ms)
                problem = ""
            except StoreError as error:
                if str(error) != problem:
                    log.warning("usage waits to be recorded", error=str(error))
                problem = str(error)

    async def _record_quotas(self, at_ms: int) -> None:
        organisation, inventory = self._api.directory.watch.current, self._api[Inventory]
        offered = {} if inventory.pool_reports.problem else dict(inventory.offered)
        if (organisation, offered) == self._recorded_from:
            return
        quotas = {
            (pool, OFFERED): _quota(each.gpu_milli, each.cpu_milli, each.memory_bytes) for pool, each in offered.items()
        }
        for pool, terms in organisation.pools.items():
            own = {each.name: _quota(each.gpu.quota, each.cpu.quota, each.memory.quota) for each in terms.queues}
            parents = {each.parent for each in terms.queues} | set(
                map(organisation.queue_of_department, self._api.directory.departments)
            )
            own[PROMISED] = total(quota for name, quota in own.items() if name not in parents)
            quotas |= {(pool, name): quota for name, quota in own.items()}
        async with self._api.database.transaction() as sql:
            stored = {
                (pool, name): tuple(rest) for pool, name, *rest in await sql.fetch(_LATEST_QUOTAS, self._cluster_id)
            }
            gone = {key: (0, 0, 0) for key in stored if key[1] != OFFERED or key[0] not in organisation.pools}
            changed = sorted((key, quota) for key, quota in (gone | quotas).items() if stored.get(key) != quota)
            await sql.executemany(_PUT_QUOTA, [(self._cluster_id, *key, at_ms, *quota) for key, quota in changed])
        self._recorded_from = organisation, offered

    async def _sample(self, at_ms: int) -> None:
        gpus, by_pod = self._api[Inventory].gpu_reports, defaultdict(list)
        for report in () if gpus.problem else gpus.reports.values():
            for use in report.uses:
                by_pod[text(use.pod_uid), report.node].append(use)
        if samples := [(*pod, *sample) for pod, own in by_pod.items() if (sample := _sample_of(own))]:
            every_ms = 1000 * self._settings.usage_sample_seconds
            await self._api.database.fetch(PUT_SAMPLES, self._cluster_id, at_ms, every_ms, *zip(*samples, strict=True))

    async def _roll_up(self, at_ms: int) -> None:
        async with self._api.database.transaction() as sql:
            await count_evicted_bare_pods(sql, self._cluster_id)
        if self._recorded_from:  # What is over quota depends on the quotas.
            await roll_up(self._api.database, self._cluster_id, self._settings, at_ms)


def total(quotas: Iterable[Quota]) -> Quota:
    return tuple(min(sum(column), NO_QUOTA) for column in zip((0, 0, 0), *quotas, strict=True))


def _quota(gpu_milli: int, cpu_milli: int, memory_bytes: int) -> Quota:
    amounts = gpu_milli, cpu_milli, memory_bytes >> 20
    return tuple(NO_QUOTA if amount == UNLIMITED else min(amount, MAX_AMOUNT * 100) for amount in amounts)


def _sample_of(uses: list[GpuUse]) -> tuple[float, float, int | None] | None:
    """A pod's utilisation, the share of its GPUs that idle, and their memory in use. None unless all were measured."""
    percents = [use.utilization_percent for use in uses if use.utilization_percent is not None]
    used = [use.memory_mib for use in uses if use.memory_mib is not None]
    if len(percents) < len(uses):
        return None
    idle_share = fmean(use.idle_ms > 0 for use in uses)
    return fmean(percents), idle_share, sum(used) if len(used) == len(uses) else None
