"""Reads the event stream and stores a delivery for each subscribed destination. The cursor moves only after that."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import aclosing
from datetime import datetime
from itertools import chain, islice

import msgspec
import nats.errors
import structlog
from prometheus_client import Gauge

from muster.infra.bus import Bus
from muster.infra.bus.events import Cursor, follow_events
from muster.infra.database import Pool, StoreError
from muster.infra.database.connection import Connection, Record
from muster.infra.notifications import Channel
from muster.notifier.subscriptions import Destination, Subscription, SubscriptionIndex
from muster.proto.api.notifications import ChannelConfig
from muster.proto.events import KINDS, Event
from muster.proto.resources import DEFAULT_DEPARTMENT, Department

EVENTS_AT_ONCE = 500
ROWS_AT_ONCE = 10_000
"""A burst of events times its subscribers may be too much for memory, or for one transaction."""
RETRY_SECONDS = 1

_Row = tuple[int, str, str, str, bytes, bool]

log = structlog.get_logger()
BEHIND = Gauge("muster_notifier_events_behind", "Events that have yet to be matched with subscriptions")

_SUBSCRIPTIONS = """
SELECT s.scope_type, s.scope_id, s.kinds, a.name AS owner, c.id AS channel_id, c.type, c.config, ARRAY(
    SELECT ROW(r.scope_type, CASE r.scope_type WHEN 'tenant' THEN '' ELSE r.scope_id END) FROM access_rules r
    WHERE (r.subject_type = a.type AND r.subject_id = a.name)
        OR (r.subject_type = 'group' AND r.subject_id = ANY(a.groups))
) AS readable
FROM subscriptions s JOIN accounts a ON a.id = s.owner_id
    JOIN subscribed_channels ON subscription_id = s.id JOIN notification_channels c ON c.id = channel_id
WHERE s.cluster_id = $1 AND s.kinds && $2 AND a.enabled
"""
_ADD_DESTINATIONS = """
INSERT INTO notification_destinations (channel_id, recipient)
SELECT DISTINCT * FROM unnest($1::integer[], $2::text[]) ON CONFLICT DO NOTHING
"""
_ADD_DELIVERIES = """
INSERT INTO notification_deliveries (channel_id, recipient, event_id, kind, event, cluster_wide)
SELECT * FROM unnest($1::integer[], $2::text[], $3::text[], $4::text[], $5::bytea[], $6::boolean[])
ON CONFLICT DO NOTHING
"""
_MOVE_CURSOR = """
INSERT INTO notification_cursors VALUES ($1, $2, $3)
ON CONFLICT (cluster_id) DO UPDATE SET stream_ms = $2, sequence = $3
"""


class EventReader:
    name = "intake"

    def __init__(
        self,
        bus: Bus,
        database: Pool,
        cluster_id: str,
        departments: Mapping[str, Department],
        on_stored: Callable[[], object],
    ) -> None:
        self._bus, self._database, self._cluster_id = bus, database, cluster_id
        self._departments, self._on_stored = departments, on_stored
        self.synced = asyncio.Event()
        self.problem = "starting"

    async def run(self) -> None:
        while True:
            try:
                await self._follow()
            except (StoreError, nats.errors.Error, TimeoutError) as error:
                if (problem := str(error) or "NATS does not answer") != self.problem:
                    log.warning("events wait to be matched", error=problem)
                self.problem = problem
            await asyncio.sleep(RETRY_SECONDS)

    async def _follow(self) -> None:
        stored = await self._start()
        events: list[Event] = []
        async with aclosing(follow_events(self._bus, stored)) as deliveries:
            async for cursor, event, behind in deliveries:
                events += [event] if event and event.kind in KINDS else []
                if events and behind and len(events) < EVENTS_AT_ONCE:
                    continue
                if cursor != stored:
                    await self._store(events, cursor)
                    events, stored = [], cursor
                BEHIND.set(behind)
                self.problem = ""
                self.synced.set()

    async def _start(self) -> Cursor | datetime:
        """The very first start goes back to the oldest subscription."""
        async with self._database.transaction() as connection:
            place = "SELECT stream_ms, sequence FROM notification_cursors WHERE cluster_id = $1"
            if row := await connection.fetchrow(place, self._cluster_id):
                return Cursor(*row)
            oldest = "SELECT coalesce(min(created_at), now()) FROM subscriptions WHERE cluster_id = $1"
            moment: datetime = await connection.fetchval(oldest, self._cluster_id)
            return moment

    async def _store(self, events: list[Event], cursor: Cursor) -> None:
        async with self._database.transaction() as connection:
            deliveries = await self._deliveries(connection, events)
        while columns := list(zip(*islice(deliveries, ROWS_AT_ONCE), strict=True)):
            async with self._database.transaction() as connection:
                await connection.execute(_ADD_DESTINATIONS, *columns[:2])
                await connection.execute(_ADD_DELIVERIES, *columns)
            self._on_stored()
        await self._database.fetch(_MOVE_CURSOR, self._cluster_id, *cursor)

    async def _deliveries(self, connection: Connection, events: list[Event]) -> Iterator[_Row]:
        rows = await connection.fetch(_SUBSCRIPTIONS, self._cluster_id, list({event.kind for event in events}))
        if not rows:
            return iter(())
        index = SubscriptionIndex(self._cluster_id, map(_subscription, rows))
        units = [(_storable(event.data.project_uid), self._department_uid(event)) for event in events]
        numbered = "SELECT uid, id::text FROM org_units WHERE cluster_id = $1 AND uid = ANY($2)"
        found = await connection.fetch(numbered, self._cluster_id, list({uid for pair in units for uid in pair}))
        numbers = {row["uid"]: row["id"] for row in found}
        return chain.from_iterable(
            _rows(event, index.of(event, numbers.get(project, ""), numbers.get(department, "")))
            for event, (project, department) in zip(events, units, strict=True)
        )

    def _department_uid(self, event: Event) -> str:
        """As `org_units` has it, where the default department goes by its name."""
        name = event.data.department or (DEFAULT_DEPARTMENT if event.data.project_uid else "")
        if name == DEFAULT_DEPARTMENT:
            return name
        return self._departments[name].metadata.uid if name in self._departments else ""


def _rows(event: Event, destinations: dict[Destination, bool]) -> list[_Row]:
    what = _storable(event.id), event.kind, msgspec.json.encode(event)
    return [(*destination, *what, cluster_wide) for destination, cluster_wide in destinations.items()]


def _subscription(row: Record) -> Subscription:
    channel = Channel(row["type"], msgspec.json.decode(row["config"], type=ChannelConfig))
    return Subscription(
        about=(row["scope_type"], row["owner"] if row["scope_type"] == "mine" else row["scope_id"]),
        kinds=row["kinds"],
        readable=frozenset(row["readable"]),
        destinations=[Destination(row["channel_id"], recipient) for recipient in channel.recipients(row["owner"])],
    )


def _storable(text: str) -> str:
    """One id that PostgreSQL cannot hold or index must not stop the stream for good."""
    return text[:512].replace("\0", "")
