"""Puts news into CloudEvents, each with an id that a restart does not change."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Self
from uuid import NAMESPACE_URL, uuid5

from muster.bus.events import EventWriter, last_published
from muster.kube.cluster import cluster_id
from muster.proto.events import TYPE_PREFIX, Event
from muster.runtime import Runtime, Seconds, Settings
from muster.workload_controller.announcing.news import News

OVERLAP = timedelta(seconds=60)
"""How late news may have been published, clocks that differ included."""


class EventSettings(Settings, frozen=True):
    idle_event_seconds: Seconds = 900
    starved_event_seconds: Seconds = 300
    unreadable_event_seconds: Seconds = 60


class Herald:
    """A new leader sees everything for the first time. What happened well before the newest event is not news."""

    def __init__(self, writer: EventWriter, source: str, horizon: datetime) -> None:
        self._writer, self._source, self._horizon = writer, source, horizon

    @classmethod
    async def start(cls, runtime: Runtime) -> Self:
        newest = datetime.now(UTC)

        async def look() -> None:
            nonlocal newest
            newest = min(newest, await last_published(runtime.bus) or newest)

        await runtime.bus.persist(look, lambda _problem: None)
        source = f"/clusters/{await cluster_id(runtime.kube)}"
        return cls(runtime.start(EventWriter(runtime.bus)), source, newest - OVERLAP)

    def tell(self, all_news: Iterable[News]) -> None:
        for news in all_news:
            if (time := datetime.fromtimestamp(news.at_ms / 1000, UTC)) >= self._horizon:
                event = Event(
                    id=str(uuid5(NAMESPACE_URL, f"{self._source}/{news.kind}/{news.key}")),
                    source=self._source,
                    type=TYPE_PREFIX + news.kind,
                    subject=news.subject,
                    time=time,
                    data=news.facts,
                )
                self._writer.publish(event)
