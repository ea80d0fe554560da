"""Publishes each pool's queue tree and admits each gang, and does both again when a quota or pool changes."""

import asyncio
import time

import structlog

from muster.infra import traces
from muster.infra.database import Pool
from muster.infra.database.record_settings import store_for_recorder
from muster.infra.isolation import isolated
from muster.infra.runtime import Runtime, Seconds, Service, Settings
from muster.pipeline.queues import Organisation, with_past_usage
from muster.pipeline.queues.watch import OrganisationWatch
from muster.proto.gangs import Gang
from muster.proto.subjects import ADMITTED_GANGS, GANGS, POOLS
from muster.queue_manager.migration import migrate_departments
from muster.queue_manager.past_usage import PastUsageReader
from muster.queue_manager.traces import QueueSpans

log = structlog.get_logger()


class QueueManagerSettings(Settings, frozen=True):
    database_url: str = ""
    """The URL of PostgreSQL. Without it time-based fair share has no effect."""
    database_wait_seconds: Seconds = 3
    """How long a new leader waits for past usage before it publishes the pools without it."""
    usage_interval_seconds: Seconds = 30
    """How often past usage is read."""


class QueueManager:
    def __init__(self, runtime: Runtime, settings: QueueManagerSettings) -> None:
        self._runtime, self._settings = runtime, settings
        self._changed = asyncio.Event()
        self._watch = OrganisationWatch(runtime, self._changed.set)
        self._gangs: dict[str, Gang] = {}
        self._organisation = Organisation()
        self._spans = QueueSpans()
        self._past_usage: PastUsageReader | None = None

    async def run(self) -> None:
        runtime, settings = self._runtime, self._settings
        await runtime.synced()
        self._pools, self._admitted = runtime.write(POOLS), runtime.write(ADMITTED_GANGS)
        self._reorganise()
        gangs = runtime.read(GANGS, self._admit, self._forget)
        if settings.database_url:
            database = Pool(settings.database_url)
            self._past_usage = PastUsageReader(runtime, database, self._organisation.pools)
            await self._past_usage.load(settings.database_wait_seconds)
            runtime.spawn(self._past_usage.run(settings.usage_interval_seconds, self._publish_pools))
            runtime.spawn(store_for_recorder(database, "queue-manager"))
        self._publish_pools()
        self._pools.complete()
        runtime.spawn(self._follow_organisation())
        runtime.spawn(migrate_departments(runtime.kube, self._watch.departments))
        await gangs.synced.wait()
        self._admitted.complete()

    async def _follow_organisation(self) -> None:
        while True:
            await self._changed.wait()
            self._reorganise()
            self._publish_pools()
            for gang_id, gang in self._gangs.items():
                with isolated("queue", gang_id):
                    self._admit(gang_id, gang)

    def _reorganise(self) -> None:
        self._changed.clear()
        before = self._organisation
        self._organisation = self._watch.current
        for problem in sorted({*self._organisation.problems} - {*before.problems}):
            log.warning("problem in the organisation", problem=problem)
        if self._past_usage:
            self._past_usage.set_pools(self._organisation.pools)
        elif not self._settings.database_url and any(pool.time_based for pool in self._organisation.pools.values()):
            log.warning("time-based fair share has no past usage to go by: set MUSTER_DATABASE_URL")

    def _publish_pools(self) -> None:
        pools, usage = self._organisation.pools, self._past_usage.by_pool if self._past_usage else {}
        for name in self._pools.values.keys() - pools.keys():
            self._pools.delete(name)
        for name, pool in pools.items():
            self._pools.put(name, with_past_usage(pool, usage.get(name, {})))

    def _admit(self, gang_id: str, gang: Gang) -> None:
        self._gangs[gang_id] = gang
        began_ns, admitted = time.time_ns(), self._organisation.assign_queues(gang)
        self._admitted.put(gang_id, admitted)
        if traces.is_on():
            self._spans.put(admitted, began_ns, self._organisation.project_of(gang.namespace) or "")

    def _forget(self, gang_id: str) -> None:
        del self._gangs[gang_id]
        self._spans.delete(gang_id)
        self._admitted.delete(gang_id)


async def run(runtime: Runtime, settings: QueueManagerSettings) -> None:
    await QueueManager(runtime, settings).run()


SERVICE = Service(name="queue-manager", settings=QueueManagerSettings, run=run, elected=True)
