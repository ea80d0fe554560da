"""Keeps a key-value bucket equal to a service's view. `buckets` explains generations and markers."""

import asyncio
import time
from typing import Generic

import msgspec
from nats.js import api

from muster.infra.bus import buckets
from muster.infra.bus.codec import Packet, encode
from muster.infra.bus.connection import BATCH, Bus, BusWorker, InterruptedStreamError
from muster.infra.bus.tracing import Trace, current_trace
from muster.infra.waiting import wait_at_most
from muster.proto.subjects import M, View

GENERATION_WRITES = 10_000
WRITES_PER_KEY = 8
"""A generation ends after GENERATION_WRITES plus this many per key, so rewriting is a small part of all writes."""


class ViewWriter(BusWorker, Generic[M]):
    """Publishes each change at once when idle. When busy, only the latest value of a key is sent."""

    def __init__(self, bus: Bus, view: View[M]) -> None:
        super().__init__(bus, f"writer of {view.bucket}")
        self.values: dict[str, M] = {}
        """The view as it should be. Change it only through `put` and `delete`."""
        self._view = view
        self._changed: dict[str, None] = {}
        self._traces: dict[str, Trace] = {}  # Kept, so that a reader who starts in a later generation gets them too.
        self._complete = False
        self._wake = asyncio.Event()

    def put(self, key: str, value: M) -> None:
        if len(key.encode()) > buckets.MAX_KEY_BYTES:
            raise ValueError(f"key {key[:40]!r}... is longer than the limit of {buckets.MAX_KEY_BYTES} bytes")
        if trace := current_trace():
            self._traces[key] = trace
        if self.values.get(key) != value:
            self.values[key] = value
            self._touch(key)

    def delete(self, key: str) -> None:
        if self.values.pop(key, None) is not None:
            self._traces.pop(key, None)
            self._touch(key)

    def forget(self, key: str) -> None:
        """Stop writing a key, and leave its entry to expire. Only for a view with many writers."""
        self.values.pop(key, None)
        self._traces.pop(key, None)
        self._changed.pop(key, None)

    def complete(self) -> None:
        """Declare that every key has been put: others are dropped, and readers may act. Only for a sole writer."""
        if not self._complete:
            self._complete = True
            self._wake.set()

    def _touch(self, key: str) -> None:
        if self._bus.client.is_connected:  # Otherwise the next generation covers it, and nothing piles up.
            self._changed[key] = None
            self._wake.set()

    def _failed(self, problem: str) -> None:
        super()._failed(problem)
        self._changed.clear()

    async def _attempt(self) -> None:
        """Write one generation."""
        start = await self._bus.ensure(buckets.stream(self._view), can_refill=True)
        backlog = [key for key in self.values if key not in self._changed]
        began = checked = time.monotonic()
        refresh_seconds = buckets.EXPIRY_SECONDS.get(self._view, float("inf")) / 3
        writes, marked = 0, False
        while True:
            self._wake.clear()
            complete, live = self._complete, len(self.values)
            # Fresh changes never wait for more than one batch of the backlog.
            changes, self._changed = [*self._changed, *backlog[-BATCH:]], {}
            del backlog[-BATCH:]
            for first in range(0, len(changes), BATCH):
                await self._bus.store(self._packet(key) for key in changes[first : first + BATCH])
            writes += len(changes)
            if backlog:
                continue
            if complete and not marked:
                await self._mark(start)
                marked = True
            self._mark_synced()
            if time.monotonic() - checked >= self._bus.check_seconds:
                await self._check(start, live)
                checked = time.monotonic()
            if checked - began > refresh_seconds or writes > GENERATION_WRITES + WRITES_PER_KEY * live:
                return
            await wait_at_most(self._wake, self._bus.check_seconds)

    def _packet(self, key: str) -> Packet:
        """The key's latest value. One that is too large becomes unknown, rather than stay stale."""
        subject, value = buckets.subject(self._view, buckets.escape(key)), self.values.get(key)
        packet = None if value is None else encode(subject, value, self._traces.get(key), self._bus.client.max_payload)
        return packet or Packet(subject, b"", dict(buckets.TOMBSTONE))

    async def _mark(self, start: api.StreamInfo) -> None:
        since = start.state.last_seq + 1
        now = await self._check(start, 0)
        marker = msgspec.json.encode(buckets.Marker(since))
        unwiped = {api.Header.EXPECTED_LAST_SEQUENCE.value: str(now.state.last_seq)}
        await self._bus.store([Packet(buckets.subject(self._view, buckets.MARKER), marker, unwiped)])
        if since > 1:  # NATS takes "up to 1" to mean everything.
            name, keys = self._view.stream, buckets.subject(self._view, "*")
            await self._bus.call_with_retries(lambda: self._bus.jetstream.purge_stream(name, seq=since, subject=keys))

    async def _check(self, start: api.StreamInfo, live: int) -> api.StreamInfo:
        now = await self._bus.ensure(buckets.stream(self._view), can_refill=True)
        if now.created != start.created or now.state.messages < live:
            raise InterruptedStreamError("the bucket was wiped")
        return now
