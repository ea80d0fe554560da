"""Watches another service's view in its key-value bucket. `buckets` explains generations and markers."""

from collections.abc import Callable
from contextlib import aclosing
from typing import Generic

from nats.aio.msg import Msg

from muster.infra.bus import buckets
from muster.infra.bus.backlog import Backlog, follow_bucket
from muster.infra.bus.codec import decode
from muster.infra.bus.connection import Bus, BusWorker, position
from muster.infra.bus.tracing import continue_trace
from muster.infra.isolation import isolated
from muster.infra.metrics import timed
from muster.proto.subjects import M, View


class ViewReader(BusWorker, Generic[M]):
    """Calls `on_put(key, value)` for each changed value, and `on_delete(key)` only for keys that it has put.

    After an outage or a wipe it keeps what it has, and drops what is missing once the view is complete again.
    So it is for a view with one writer. GPU reports, which have many, are read by `GpuReportReader`.
    """

    def __init__(
        self, bus: Bus, view: View[M], on_put: Callable[[str, M], object], on_delete: Callable[[str], object]
    ) -> None:
        super().__init__(bus, f"reader of {view.bucket}")
        self._view, self._on_put, self._on_delete = view, on_put, on_delete
        self._prefix = buckets.subject(view, "")
        self._known: dict[str, tuple[int, int]] = {}  # The sequence number and a hash of the value, by key.

    async def _attempt(self) -> None:
        self.problem = f"waiting for the {self._view.writer}'s whole view"
        self._known = {key: (0, digest) for key, (_, digest) in self._known.items()}
        stale_before: int | None = None
        backlog = Backlog(self._bus, buckets.stream(self._view))
        async with aclosing(follow_bucket(self._bus, buckets.stream(self._view))) as deliveries:
            async for received, at_end in deliveries:
                if received:
                    token = received.subject.removeprefix(self._prefix)
                    if token != buckets.MARKER:
                        with isolated(self.name, token), timed(self.name):
                            self._apply(buckets.unescape(token), received, position(received)[0])
                    elif marker := decode(received, buckets.Marker):
                        stale_before = marker.since
                # Only when caught up: a key that was written again since the marker has moved behind it.
                if stale_before is not None and at_end and not (received and await backlog.behind(received)):
                    self._drop_before(stale_before)
                    stale_before = None
                    self._mark_synced()

    def _apply(self, key: str, received: Msg, sequence: int) -> None:
        known, digest = self._known.get(key), hash(received.data)
        is_new = not known or known[1] != digest
        with continue_trace(received.headers):
            if not received.data:
                if self._known.pop(key, None):
                    self._on_delete(key)
            elif is_new and (value := decode(received, self._view.type)) is not None:
                self._known[key] = sequence, digest
                self._on_put(key, value)
            elif known:  # It is unchanged, or unreadable. It still exists, so the last readable value stands.
                self._known[key] = sequence, digest

    def _drop_before(self, since: int) -> None:
        for key in [key for key, (sequence, _) in self._known.items() if sequence < since]:
            del self._known[key]
            with isolated(self.name, key):
                self._on_delete(key)


class ViewCache(ViewReader[M]):
    """A reader that keeps the view. It calls `on_change(key, value)` after updating `values`, with None if deleted."""

    def __init__(self, bus: Bus, view: View[M], on_change: Callable[[str, M | None], object] | None = None) -> None:
        self.values: dict[str, M] = {}

        def update(key: str, value: M | None = None) -> None:
            if value is None:
                del self.values[key]
            else:
                self.values[key] = value
            if on_change:
                on_change(key, value)

        super().__init__(bus, view, update, update)
