"""Starts the intake and the sender, which meet only in PostgreSQL, and keeps the log short."""

import asyncio

import structlog
from prometheus_client import Gauge

from muster.kube.cluster import cluster_id
from muster.notifier.intake import Intake
from muster.notifier.outbox import Outbox
from muster.notifier.sender import DELIVERIES, Sender
from muster.notifier.settings import NotifierSettings
from muster.notifying import Courier, Sealer
from muster.proto.resources import Department
from muster.runtime import Runtime, Service, SettingsError
from muster.store import Pool, StoreError

CONNECTIONS = 4
POLLS_PER_UPKEEP = 10

log = structlog.get_logger()
BACKLOG = Gauge("muster_notifier_backlog", "Deliveries that wait")
OLDEST = Gauge("muster_notifier_oldest_waiting_seconds", "How long the oldest delivery has waited, or 0")


async def run(runtime: Runtime, settings: NotifierSettings) -> None:
    if not settings.notify_keys:
        raise SettingsError("MUSTER_NOTIFY_KEYS is not set")
    sealer, courier = Sealer(settings.notify_keys), Courier(settings)
    runtime.spawn(courier.keep_open())
    departments = runtime.cache(Department).objects
    cluster, database = await cluster_id(runtime.kube), Pool(settings.database_url, CONNECTIONS)
    await runtime.synced()
    outbox = Outbox(database, cluster)
    sender = Sender(outbox, courier, sealer, settings)
    runtime.start(Intake(runtime.bus, database, cluster, departments, sender.wake))
    runtime.spawn(sender.run())
    runtime.spawn(_keep_up(outbox, settings))


async def _keep_up(outbox: Outbox, settings: NotifierSettings) -> None:
    while True:
        try:
            for kind, shed in (await outbox.shed(settings.notify_max_backlog)).items():
                DELIVERIES.labels(kind, "failed").inc(shed)
            count, seconds = await outbox.backlog()
            BACKLOG.set(count)
            OLDEST.set(seconds)
            await outbox.forget(settings.notify_retention_seconds, settings.notify_max_backlog)
        except StoreError as error:
            log.warning("deliveries wait for the database", error=str(error))
        await asyncio.sleep(POLLS_PER_UPKEEP * settings.notify_poll_seconds)


SERVICE = Service(name="notifier", settings=NotifierSettings, run=run, elected=True)
