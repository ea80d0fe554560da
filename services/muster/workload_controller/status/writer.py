"""Takes objects from the write queue and writes their status, one at a time, more slowly while pods are bound.

Each write waits out a short delay first, in which a gang that starts at once makes it needless.
"""

import asyncio
import time
from collections.abc import Awaitable, Hashable
from typing import Any, Protocol, TypeVar

import structlog
from prometheus_client import Counter, Gauge

from muster.infra.isolation import isolated
from muster.infra.kube import ApiError, Client, Manifest
from muster.infra.waiting import wait_at_most
from muster.workload_controller.settings import ControllerSettings
from muster.workload_controller.status.write_queue import RateLimiter, Urgency, WriteQueue

RETRY_SECONDS = 1
OBJECT_RETRY_SECONDS = 5
MAX_WAITING_EVENTS = 50_000

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
K_contra = TypeVar("K_contra", bound=Hashable, contravariant=True)

log = structlog.get_logger()
WRITES = Counter("muster_status_writes", "Requests that write status, gang state or Events")
BACKLOG = Gauge("muster_status_backlog", "Objects whose status is yet to be written")


class StatusSync(Protocol[K_contra]):
    """Keeps one kind of status current in Kubernetes."""

    def urgency(self, key: K_contra, /) -> Urgency | None:
        """How soon it should be written. None if it is current."""

    def namespace(self, key: K_contra, /) -> str:
        """Whose turn the write takes. Asked only if it has an urgency."""

    async def write(self, key: K_contra, /) -> None:
        """Called straight after `urgency` has asked for it. Raises `ApiError`, and is then asked again."""


class Writer:
    def __init__(self, kube: Client, settings: ControllerSettings) -> None:
        self.kube, self.limiter = kube, RateLimiter(settings.status_writes_per_second)
        self.events = EventSync(self)
        delays = settings.status_delay_seconds, settings.status_refresh_seconds
        self._queue: WriteQueue[tuple[StatusSync[Any], Hashable]] = WriteQueue(*delays)
        self._changed = asyncio.Event()
        self._forbidden: set[str] = set()
        BACKLOG.set_function(self._queue.__len__)

    def enqueue(self, sync: StatusSync[K], key: K, *, after_refusal: bool = False) -> None:
        if (urgency := sync.urgency(key)) is None:
            self._queue.discard((sync, key))
        else:
            urgency = Urgency.REFRESH if after_refusal else urgency
            self._queue.put((sync, key), sync.namespace(key), urgency, time.monotonic())
            self._changed.set()

    def rate_limited(self, request: Awaitable[T]) -> Awaitable[T]:
        WRITES.inc()
        self.limiter.write(time.monotonic())
        return request

    async def run(self) -> None:
        while True:
            self._changed.clear()
            if entry := self._queue.pop(time.monotonic()):
                with isolated("status", entry[1]):
                    await self._write(*entry)
                await asyncio.sleep(self.limiter.next_write_at - time.monotonic())
                continue
            due = self._queue.next_due()
            await wait_at_most(self._changed, None if due is None else due - time.monotonic())

    async def _write(self, sync: StatusSync[K], key: K) -> None:
        if sync.urgency(key) is None:
            return
        try:
            await sync.write(key)
        except ApiError as error:
            if self._should_log(error):
                log.warning("cannot write status", what=type(sync).__name__, object=key, error=str(error))
            if error.status == 500:  # As for an object that has grown too large to store. The others do not wait.
                asyncio.get_running_loop().call_later(OBJECT_RETRY_SECONDS, self.enqueue, sync, key)
            elif error.transient:
                await asyncio.sleep(RETRY_SECONDS)
                self.enqueue(sync, key)
            elif (sync, key) not in self._queue:  # If the object has changed, its watch asks again sooner.
                self.enqueue(sync, key, after_refusal=True)

    def _should_log(self, error: ApiError) -> bool:
        if error.status != 403:
            return error.status not in (404, 409)
        resource = error.message.partition(" ")[0]
        known = resource in self._forbidden
        self._forbidden.add(resource)
        return not known


class EventSync:
    """The Kubernetes Events that wait to be written. One that is refused is dropped."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._waiting: dict[str, Manifest] = {}

    def add(self, event: Manifest) -> None:
        if len(self._waiting) < MAX_WAITING_EVENTS:
            self._waiting[event["metadata"]["name"]] = event
            self._writer.enqueue(self, event["metadata"]["name"])

    def urgency(self, name: str) -> Urgency | None:
        return Urgency.GANG if name in self._waiting else None

    def namespace(self, name: str) -> str:
        return str(self._waiting[name]["metadata"]["namespace"])

    async def write(self, name: str) -> None:
        event = self._waiting.pop(name)
        try:
            await self._writer.rate_limited(self._writer.kube.create(event))
        except ApiError as error:
            if error.transient:
                self._waiting[name] = event
            raise
