"""The connection to NATS, and the few JetStream operations that views and work queues are built from."""

import asyncio
import itertools
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Self, TypeVar

import nats.errors
import structlog
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js import api
from nats.js.errors import NotFoundError
from prometheus_client import Counter, Gauge

from muster.infra.bus.codec import Packet, encode
from muster.infra.bus.tracing import current_trace
from muster.infra.bus.transport import install_transport
from muster.proto.permissions import CREATES_NO_STREAMS, INBOXES, user_of
from muster.proto.subjects import Broadcast, M

BATCH = 256
"""How many publishes may await their acknowledgements, per writer."""
TIMEOUT_SECONDS = 10
ACK_SECONDS = 3
QUICK_TRIES, QUICK_SECONDS = 10, 1
"""A cluster takes up to 9 s to replace a lost leader."""
LEADERLESS_SECONDS = 9

T = TypeVar("T")
log = structlog.get_logger()
CONNECTED = Gauge("muster_bus_connected", "1 while connected to NATS", ["client"])
LAG = Gauge("muster_bus_lag_messages", "Messages that waited behind the one that was last read", ["stream"])
INTERRUPTIONS = Counter("muster_bus_interruptions", "Times that a reader or writer had to start afresh", ["link"])


class BusError(Exception):
    """The connection cannot be used, and waiting will not help."""


class InterruptedStreamError(nats.errors.Error):
    """Something may have been lost, so a reader or writer must start afresh."""

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class Login:
    """NATS credentials, which override the URL's. With `tls`, a server without TLS is refused."""

    user: str = ""
    password: str = field(default="", repr=False)
    tls: ssl.SSLContext | None = None


class Bus:
    """A NATS connection. Entering waits until NATS answers. Streams are checked every `check_seconds`."""

    def __init__(
        self, url: str, name: str, *, login: Login | None = None, check_seconds: float = 2, replicas: int = 1
    ) -> None:
        self.check_seconds = check_seconds
        install_transport()
        self.client = Client()
        self.jetstream = self.client.jetstream(timeout=TIMEOUT_SECONDS)
        self._url, self._name, self._replicas = url, name, replicas
        self._login = login or Login()
        self._connected = asyncio.Event()
        self._last_error = ""
        self._attempts: set[asyncio.Timeout] = set()
        self._acks: dict[str, asyncio.Queue[Msg]] = {}
        self._batch_ids = itertools.count()
        self._ack_seconds: float = ACK_SECONDS
        self._leaderless_since: dict[str, float] = {}
        self._closing = False

    @property
    def problem(self) -> str:
        return "" if self.client.is_connected else f"not connected: {self._last_error or 'connecting'}"

    async def __aenter__(self) -> Self:
        CONNECTED.labels(self._name).set_function(lambda: self.client.is_connected)
        try:
            await self.client.connect(
                self._url.split(",") if "," in self._url else self._url,
                name=self._name,
                user=self._login.user or None,
                password=self._login.password or None,
                tls=self._login.tls,
                inbox_prefix=f"{INBOXES}.{user_of(self._name)}",
                max_reconnect_attempts=-1,
                reconnect_time_wait=self.check_seconds / 8,  # type: ignore[arg-type]
                ping_interval=5,
                pending_size=0,  # Fail a publish during an outage, rather than deliver it stale.
                error_cb=self._on_error,
                disconnected_cb=self._on_disconnect,
                reconnected_cb=self._on_connect,
                closed_cb=self._on_connect,  # Wakes those who wait, to find it closed.
            )
        except nats.errors.Error as error:
            raise BusError(f"cannot connect to NATS: {error}") from None
        self._ack_inbox = self.client.new_inbox()
        await self.client.subscribe(f"{self._ack_inbox}.*", cb=self._on_ack)
        self._connected.set()
        return self

    async def __aexit__(self, *_: object) -> None:
        """If the server has just gone, closing may fail to flush, or be cancelled along with the reconnecting."""
        self._closing = True
        await asyncio.gather(asyncio.wait_for(self.client.close(), 2), return_exceptions=True)

    async def notify(self, notice: Broadcast[M], message: M) -> None:
        """Publish to current subscribers, at most once. During an outage the message is dropped."""
        if packet := encode(notice.subject, message, current_trace(), self.client.max_payload):
            with suppress(nats.errors.Error):
                await self.client.publish(packet.subject, packet.payload, headers=packet.headers)

    @asynccontextmanager
    async def subscribed(self, subject: str, on_message: Callable[[Msg], Awaitable[None]]) -> AsyncIterator[None]:
        subscription = await self.client.subscribe(subject, cb=on_message)
        try:
            yield
        finally:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()

    async def retry_forever(self, attempt: Callable[[], Awaitable[T]], on_failure: Callable[[str], None]) -> T:
        """Run `attempt` until it returns, starting it again whenever it fails or the connection drops."""
        while True:
            await self._connected.wait()
            if self.client.is_closed:
                raise BusError(f"NATS closed the connection: {self.client.last_error}")
            try:
                async with asyncio.timeout(None) as scope:
                    self._attempts.add(scope)
                    return await attempt()
            except (nats.errors.Error, TimeoutError) as error:
                on_failure("connection lost" if scope.expired() else str(error) or "no answer in time")
            finally:
                self._attempts.discard(scope)
            await asyncio.sleep(self.check_seconds / 20)

    async def call(self, request: Awaitable[T]) -> T:
        """Await a call of nats-py's. Before Python 3.12, its `wait_for` loses a cancellation that meets an answer."""
        try:
            return await request
        finally:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError

    async def call_with_retries(self, request: Callable[[], Awaitable[T]]) -> T:
        """Make a JetStream call that can be repeated. A cluster leaves one unanswered if it was for a lost server.

        So it is soon made again. Only the last try waits for long, in case the server is merely slow.
        """
        for _ in range(QUICK_TRIES):
            with suppress(TimeoutError):
                async with asyncio.timeout(QUICK_SECONDS):
                    return await self.call(request())
        return await self.call(request())

    async def ensure(self, stream: api.StreamConfig, *, can_refill: bool = False) -> api.StreamInfo:
        """The stream's state. Whoever first finds it missing creates it, but for the node-agent, which waits.

        One that the caller `can_refill` is deleted if it stays without a leader.
        """
        name, may_create = stream.name or "", self._name != CREATES_NO_STREAMS
        try:
            info = await self.call_with_retries(lambda: self.jetstream.stream_info(name))
            if can_refill and may_create:
                await self._delete_if_stuck(name, info)
            return info
        except NotFoundError:
            self._leaderless_since.pop(name, None)
            if not may_create:
                raise InterruptedStreamError(f"waiting for a reader, such as the scheduler, to create {name}") from None
            replicated = stream.evolve(num_replicas=self._replicas)
            return await self.call_with_retries(lambda: self.jetstream.add_stream(replicated))

    async def _delete_if_stuck(self, name: str, info: api.StreamInfo) -> None:
        """After all servers of a cluster restart, a stream in memory may wait for ever for messages that none has."""
        if not info.cluster or info.cluster.leader:
            self._leaderless_since.pop(name, None)
        elif time.monotonic() - self._leaderless_since.setdefault(name, time.monotonic()) > LEADERLESS_SECONDS:
            del self._leaderless_since[name]
            log.warning("deleting a stream that has no leader", stream=name)
            with suppress(TimeoutError):  # Without a leader, nobody may answer.
                async with asyncio.timeout(QUICK_SECONDS):
                    await self.call(self.jetstream.delete_stream(name))
            raise InterruptedStreamError("the stream had no leader")

    async def store(self, packets: Iterable[Packet]) -> None:
        """Publish without pausing, then wait until JetStream has acknowledged every one.

        What went to a lost server is never acknowledged, so the first wait is short. In case the server is merely
        slow, each timeout doubles the wait, until a batch is quick again.
        """
        reply, sent = f"{self._ack_inbox}.{next(self._batch_ids)}", 0
        acks = self._acks[reply] = asyncio.Queue()
        try:
            for subject, payload, headers in packets:
                await self.client.publish(subject, payload, reply, headers)
                sent += 1
            began, seconds = time.monotonic(), self._ack_seconds
            async with asyncio.timeout(seconds):
                for _ in range(sent):
                    ack = (await acks.get()).data
                    if not ack or b'"error"' in ack:
                        raise InterruptedStreamError(f"a publish was refused: {ack.decode() or 'the stream is gone'}")
            if sent:
                self._ack_seconds = min(max(ACK_SECONDS, 2 * (time.monotonic() - began)), TIMEOUT_SECONDS)
        except TimeoutError:
            self._ack_seconds = min(2 * seconds, TIMEOUT_SECONDS)
            raise
        finally:
            del self._acks[reply]

    async def deliveries(self, stream: str, consumer: api.ConsumerConfig) -> AsyncGenerator[Msg | None]:
        """A new push consumer's messages, with None whenever it is idle. Raises on a gap or on silence.

        It takes the place of any other of its name.
        """
        consumer = consumer.evolve(flow_control=True, idle_heartbeat=self.check_seconds, mem_storage=True)
        # The consumer may be put on a lost server. Then another try makes another.
        subscription, inbox, created = await self.call_with_retries(partial(self._subscribe, stream, consumer))
        delivered, lag = 0, LAG.labels(stream)
        try:
            if not created.num_pending and not (created.delivered and created.delivered.consumer_seq):
                yield None
            while True:
                received = inbox.get_nowait() if inbox.qsize() else await self._next(inbox)
                status = received.headers or {}
                # A publisher can set that header too, but only a stored message has an address for acknowledgements.
                if status.get("Status") != "100" or received.reply.startswith("$JS.ACK."):
                    delivered += 1
                    _, sequence, pending = position(received)
                    if sequence != delivered:
                        raise InterruptedStreamError("a message was lost")
                    lag.set(max(pending, inbox.qsize()))
                    yield received
                elif resume := received.reply or status.get("Nats-Consumer-Stalled"):
                    await self.client.publish(resume)
                elif int(status.get("Nats-Last-Consumer", delivered)) != delivered:
                    raise InterruptedStreamError("a message was lost")
                else:
                    if not consumer.max_ack_pending:  # With such a limit, it also idles while its handlers are busy.
                        lag.set(0)
                    yield None
        finally:
            lag.set(0)
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()

    async def _subscribe(
        self, stream: str, consumer: api.ConsumerConfig
    ) -> tuple[Subscription, asyncio.Queue[Msg], api.ConsumerInfo]:
        inbox: asyncio.Queue[Msg] = asyncio.Queue()  # Bounded by the server's flow control.
        subscription = await self.client.subscribe(self.client.new_inbox(), cb=inbox.put)
        try:
            if consumer.durable_name:
                with suppress(NotFoundError):
                    await self.call(self.jetstream.delete_consumer(stream, consumer.durable_name))
            consumer = consumer.evolve(deliver_subject=subscription.subject)
            return subscription, inbox, await self.call(self.jetstream.add_consumer(stream, consumer))
        except BaseException:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()
            raise

    async def _next(self, inbox: asyncio.Queue[Msg]) -> Msg:
        with suppress(TimeoutError):
            async with asyncio.timeout(3 * self.check_seconds):
                return await inbox.get()
        raise InterruptedStreamError("the consumer fell silent")

    async def _on_ack(self, ack: Msg) -> None:
        if acks := self._acks.get(ack.subject):
            acks.put_nowait(ack)

    async def _on_error(self, error: Exception) -> None:
        if self._closing:
            raise asyncio.CancelledError  # nats-py's loop of reconnecting has lost its cancellation: see `call`.
        if isinstance(error, BrokenPipeError | ConnectionResetError) and self._last_error:
            return  # Closing TLS after a refusal fails too, which would hide why the server refused.
        if (text := str(error) or type(error).__name__) != self._last_error:
            log.warning("trouble with NATS", error=text)
            self._last_error = text

    async def _on_connect(self) -> None:
        self._last_error = ""
        self._connected.set()

    async def _on_disconnect(self) -> None:
        self._connected.clear()
        self._leaderless_since.clear()
        for scope in self._attempts:
            if not scope.expired():
                scope.reschedule(0)


def position(received: Msg) -> tuple[int, int, int]:
    """A delivery's sequence in its stream and in its consumer, and how many messages wait behind it."""
    tokens = received.reply.split(".")
    stream, consumer, _, pending = tokens[5:9] if len(tokens) == 9 else tokens[7:11]
    return int(stream), int(consumer), int(pending)


class BusWorker:
    """The base of readers and writers. It restarts after any interruption, so none needs its own recovery code."""

    def __init__(self, bus: Bus, name: str) -> None:
        self.name = name
        self.synced = asyncio.Event()
        """Set once it first works: for a view's reader, once the whole view has been delivered."""
        self.problem = "loading"
        self._bus = bus
        self._interruptions = INTERRUPTIONS.labels(name)

    async def run(self) -> None:
        """Run until cancelled, or until a callback raises."""
        while True:
            await self._bus.retry_forever(self._attempt, self._failed)

    async def _attempt(self) -> None:
        raise NotImplementedError

    def _mark_synced(self) -> None:
        self.problem = ""
        self.synced.set()

    def _failed(self, problem: str) -> None:
        self._interruptions.inc()
        if problem != self.problem:
            log.warning("starting afresh", link=self.name, cause=problem)
        self.problem = problem
