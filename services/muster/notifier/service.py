"""Starts the notifier: the event reader, the sender, and the clean-up of old deliveries. They share only PostgreSQL."""

import asyncio

import structlog
from prometheus_client import Gauge

from muster.infra.database import Pool, StoreError
from muster.infra.kube.lookups import cluster_id
from muster.infra.notifications import ChannelSender, SecretCipher
from muster.infra.runtime import Runtime, Service, SettingsError
from muster.notifier.delivery_queue import DeliveryQueue
from muster.notifier.dispatcher import DELIVERIES, Dispatcher
from muster.notifier.event_reader import EventReader
from muster.notifier.settings import NotifierSettings
from muster.proto.resources import Department

CONNECTIONS = 4
POLLS_PER_CLEAN_UP = 10

log = structlog.get_logger()
BACKLOG = Gauge("muster_notifier_backlog", "Deliveries that wait")
OLDEST = Gauge("muster_notifier_oldest_waiting_seconds", "How long the oldest delivery has waited, or 0")


async def run(runtime: Runtime, settings: NotifierSettings) -> None:
    if not settings.notify_keys:
        raise SettingsError("MUSTER_NOTIFY_KEYS is not set")
    cipher, channel_sender = SecretCipher(settings.notify_keys), ChannelSender(settings)
    runtime.spawn(channel_sender.keep_open())
    departments = runtime.cache(Department).objects
    cluster, database = await cluster_id(runtime.kube), Pool(settings.database_url, CONNECTIONS)
    await runtime.synced()
    queue = DeliveryQueue(database, cluster)
    sender = Dispatcher(queue, channel_sender, cipher, settings)
    runtime.start(EventReader(runtime.bus, database, cluster, departments, sender.wake))
    runtime.spawn(sender.run())
    runtime.spawn(_clean_up(queue, settings))


async def _clean_up(queue: DeliveryQueue, settings: NotifierSettings) -> None:
    while True:
        try:
            for kind, shed in (await queue.shed(settings.notify_max_backlog)).items():
                DELIVERIES.labels(kind, "failed").inc(shed)
            count, seconds = await queue.backlog()
            BACKLOG.set(count)
            OLDEST.set(seconds)
            await queue.forget(settings.notify_retention_seconds, settings.notify_max_backlog)
        except StoreError as error:
            log.warning("deliveries wait for the database", error=str(error))
        await asyncio.sleep(POLLS_PER_CLEAN_UP * settings.notify_poll_seconds)


SERVICE = Service(name="notifier", settings=NotifierSettings, run=run, elected=True)
