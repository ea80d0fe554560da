"""Publishes event drafts as CloudEvents, each with an id that a restart does not change."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Self
from uuid import NAMESPACE_URL, uuid5

from muster.infra.bus.events import EventWriter, last_published
from muster.infra.bus.snapshots import event_ids
from muster.infra.kube.lookups import cluster_id
from muster.infra.runtime import Runtime
from muster.proto.events import TYPE_PREFIX, Event
from muster.workload_controller.events.draft import EventDraft

OVERLAP = timedelta(seconds=60)
"""How late an event may have been published, clocks that differ included."""
LASTING = {"gpu.unhealthy": timedelta(days=1), "queue.starved": timedelta(hours=1)}
"""Kinds that are dated when they are noticed, and how long one keeps its id."""


class EventPublisher:
    """A new leader sees everything for the first time. What happened well before the newest event is not published.

    Nor is what the stream already has. NATS would drop such a repeat only within two minutes.
    """

    def __init__(self, writer: EventWriter, source: str, horizon: datetime, published: set[str]) -> None:
        self._writer, self._source, self._horizon, self._published = writer, source, horizon, published

    @classmethod
    async def start(cls, runtime: Runtime) -> Self:
        now = newest = datetime.now(UTC)
        published: set[str] = set()

        async def look() -> None:
            nonlocal newest
            newest = min(newest, await last_published(runtime.bus) or newest)
            published.update(await event_ids(runtime.bus, newest - 2 * OVERLAP))
            for kind, period in LASTING.items():
                published.update(await event_ids(runtime.bus, now - period, kind))

        await runtime.bus.retry_forever(look, lambda _problem: None)
        source = f"/clusters/{await cluster_id(runtime.kube)}"
        return cls(runtime.start(EventWriter(runtime.bus)), source, newest - OVERLAP, published)

    def publish(self, drafts: Iterable[EventDraft]) -> None:
        for draft in drafts:
            if (time := datetime.fromtimestamp(draft.at_ms / 1000, UTC)) >= self._horizon:
                event = Event(
                    id=str(uuid5(NAMESPACE_URL, f"{self._source}/{draft.kind}/{draft.key}")),
                    source=self._source,
                    type=TYPE_PREFIX + draft.kind,
                    subject=draft.subject,
                    time=time,
                    data=draft.facts,
                )
                if event.id not in self._published:
                    self._writer.publish(event)
