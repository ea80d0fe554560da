"""Sends the deliveries that are due. Each destination has at most one message in flight, and none blocks another."""

import asyncio
import collections
import random
from contextlib import suppress

import structlog
from prometheus_client import Counter, Histogram

from muster.infra.database import StoreError
from muster.infra.notifications import Channel, ChannelSender, EncryptionKeyError, Outcome, SecretCipher
from muster.infra.waiting import wait_at_most
from muster.notifier.delivery_queue import DeliveryQueue, Message
from muster.notifier.settings import NotifierSettings
from muster.notifier.subscriptions import Destination
from muster.proto.api.notifications import DeliveryState

PER_CHANNEL = 4
"""So that a dead mail server with a thousand recipients does not use every slot."""

log = structlog.get_logger()
MESSAGES = Counter("muster_notifier_messages", "Attempts to send a message", ["kind", "outcome"])
DELIVERIES = Counter(
    "muster_notifier_deliveries", "Events that were delivered, or failed for good", ["kind", "outcome"]
)
SECONDS = Histogram("muster_notifier_send_seconds", "How long an attempt took", ["kind"])


class Dispatcher:
    def __init__(
        self, queue: DeliveryQueue, channel_sender: ChannelSender, cipher: SecretCipher, settings: NotifierSettings
    ) -> None:
        self._queue, self._channel_sender, self._cipher, self._settings = queue, channel_sender, cipher, settings
        self._woken = asyncio.Event()
        self._busy: set[Destination] = set()

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._woken.clear()
                with suppress(StoreError):  # The event reader and the clean-up report it.
                    self._start_sending(await self._queue.due(), tasks)
                await wait_at_most(self._woken, self._settings.notify_poll_seconds)

    def _start_sending(self, due: list[Destination], tasks: asyncio.TaskGroup) -> None:
        by_channel = collections.Counter(each.channel_id for each in self._busy)
        for destination in due:
            has_room = len(self._busy) < self._settings.notify_concurrency
            if has_room and destination not in self._busy and by_channel[destination.channel_id] < PER_CHANNEL:
                by_channel[destination.channel_id] += 1
                self._busy.add(destination)
                tasks.create_task(self._serve(destination))

    async def _serve(self, destination: Destination) -> None:
        try:
            if message := await self._queue.next_message(destination):
                with SECONDS.labels(message.channel_type).time():
                    outcome = await self._attempt(message)
                await self._record_outcome(message, outcome)
            self.wake()
        except StoreError as error:
            log.warning("a message may be sent again", error=str(error))
        finally:
            self._busy.discard(destination)

    async def _attempt(self, message: Message) -> Outcome:
        try:
            channel = Channel(message.channel_type, self._cipher.decrypt(message.config, message.sealed))
            return await self._channel_sender.send(channel, message.destination.recipient, message.id, message.events)
        except EncryptionKeyError as error:
            return Outcome("unavailable", str(error))
        except Exception as error:  # One message must not end the service for all. The error's text may hold a secret.
            return Outcome("refused", f"Muster failed to send it ({type(error).__name__})")

    async def _record_outcome(self, message: Message, outcome: Outcome) -> None:
        kind, settings = message.channel_type, self._settings
        MESSAGES.labels(kind, outcome.result).inc()
        if outcome.error:
            log.warning("cannot deliver", channel=message.channel_name, outcome=outcome.result, error=outcome.error)
        state: DeliveryState
        if outcome.result in ("delivered", "refused"):
            state = "delivered" if outcome.result == "delivered" else "failed"
            window = settings.notify_batch_seconds if kind == "webhook" else settings.notify_digest_seconds
            pause = 0 if message.is_full else window
        else:
            state, pause = "waiting", self._backoff_seconds(message.failures, outcome.retry_after_seconds)
        given_up = await self._queue.record(message, state, outcome.error, pause, settings.notify_give_up_seconds)
        DELIVERIES.labels(kind, "failed").inc(given_up)
        if state != "waiting":
            DELIVERIES.labels(kind, state).inc(len(message.events))

    def _backoff_seconds(self, failures: int, asked_seconds: float) -> float:
        settings = self._settings
        longest = min(settings.notify_backoff_seconds * 2.0 ** min(failures, 40), settings.notify_max_backoff_seconds)
        return max(random.uniform(longest / 2, longest), min(asked_seconds, settings.notify_give_up_seconds))
