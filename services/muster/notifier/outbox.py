"""The deliveries in PostgreSQL, as the sender sees them. Nothing leaves `waiting` before its receiver has answered."""

import uuid
from typing import NamedTuple

import msgspec

from muster.notifier.matching import Destination
from muster.proto.api.notifications import ChannelConfig, ChannelType, DeliveryState
from muster.proto.events import Event
from muster.store import Pool

MAX_BATCH = 100
MAX_DIGEST = 5000
DELETED_AT_ONCE = 10_000

_OURS = "channel_id IN (SELECT id FROM notification_channels WHERE cluster_id = $1)"
_WAITING = "channel_id = $1 AND recipient = $2 AND state = 'waiting'"
_DUE = f"""
SELECT channel_id, recipient FROM notification_destinations t WHERE {_OURS} AND not_before <= now() AND EXISTS (
    SELECT FROM notification_deliveries d
    WHERE d.channel_id = t.channel_id AND d.recipient = t.recipient AND state = 'waiting'
) ORDER BY not_before
"""
_CHANNEL = """
SELECT name, type, config, sealed, failures FROM notification_channels JOIN notification_destinations ON channel_id = id
WHERE id = $1 AND recipient = $2 AND not_before <= now()
"""
_BEGUN = f"""
SELECT id, event, message_id FROM notification_deliveries WHERE {_WAITING} AND message_id IS NOT NULL ORDER BY id
"""
_OLDEST = f"SELECT id, event FROM notification_deliveries WHERE {_WAITING} ORDER BY id LIMIT $3"
_RECORD = """
UPDATE notification_deliveries SET state = $2, attempts = attempts + 1, last_error = $3,
    finished_at = CASE WHEN $2 <> 'waiting' THEN now() END
WHERE id = ANY($1)
"""
_GIVE_UP = f"""
WITH ended AS (
    UPDATE notification_deliveries SET state = 'failed', last_error = $3, finished_at = now()
    WHERE {_WAITING} AND queued_at < now() - make_interval(secs => $4) RETURNING id
) SELECT count(*) FROM ended
"""
_PAUSE = """
UPDATE notification_destinations SET not_before = now() + make_interval(secs => $3),
    failures = CASE WHEN $4 THEN failures + 1 ELSE 0 END
WHERE channel_id = $1 AND recipient = $2
"""
_BACKLOG = f"""
SELECT count(*), coalesce(extract(epoch FROM now() - min(queued_at)), 0)::float8
FROM notification_deliveries WHERE {_OURS} AND state = 'waiting'
"""
_FORGET = f"""
DELETE FROM notification_deliveries WHERE id IN (
    SELECT id FROM notification_deliveries
    WHERE {_OURS} AND finished_at < now() - make_interval(secs => $2) LIMIT {DELETED_AT_ONCE}
) RETURNING id
"""


class Message(NamedTuple):
    id: str
    destination: Destination
    channel_name: str
    channel_type: ChannelType
    config: str
    sealed: bytes
    delivery_ids: list[int]
    events: list[Event]
    is_full: bool
    failures: int
    """How many attempts at this destination have failed in a row."""


class Outbox:
    def __init__(self, database: Pool, cluster_id: str) -> None:
        self._database, self._cluster_id = database, cluster_id

    async def due(self) -> list[Destination]:
        return [Destination(*row) for row in await self._database.fetch(_DUE, self._cluster_id)]

    async def next_message(self, destination: Destination) -> Message | None:
        """A webhook's retry has the same events under the same id. A digest takes in what has come since."""
        async with self._database.transaction() as connection:
            if not (channel := await connection.fetchrow(_CHANNEL, *destination)):
                return None
            limit, rows = MAX_DIGEST, []
            if channel["type"] == "webhook":
                limit = 1 if msgspec.json.decode(channel["config"], type=ChannelConfig).batch is False else MAX_BATCH
                rows = await connection.fetch(_BEGUN, *destination)
            if rows and len(rows) <= limit:
                message_id = rows[0]["message_id"]
            else:
                name = "UPDATE notification_deliveries SET message_id = $2 WHERE id = ANY($1)"
                if rows:  # The channel has stopped taking batches.
                    await connection.execute(name, [row["id"] for row in rows], None)
                message_id, rows = f"msg_{uuid.uuid4().hex}", await connection.fetch(_OLDEST, *destination, limit)
                await connection.execute(name, [row["id"] for row in rows], message_id)
        if not rows:
            return None
        return Message(
            id=message_id,
            destination=destination,
            channel_name=channel["name"],
            channel_type=channel["type"],
            config=channel["config"],
            sealed=channel["sealed"],
            delivery_ids=[row["id"] for row in rows],
            events=[msgspec.json.decode(row["event"], type=Event) for row in rows],
            is_full=len(rows) == limit,
            failures=channel["failures"],
        )

    async def record(
        self, message: Message, state: DeliveryState, error: str, pause_seconds: float, give_up_seconds: float
    ) -> int:
        """Returns how many deliveries were given up. Only a failed attempt does that, never the notifier's absence."""
        async with self._database.transaction() as connection:
            await connection.execute(_PAUSE, *message.destination, pause_seconds, state == "waiting")
            await connection.execute(_RECORD, message.delivery_ids, state, error)
            if state != "waiting":
                return 0
            given_up: int = await connection.fetchval(
                _GIVE_UP, *message.destination, f"gave up: {error}", give_up_seconds
            )
            return given_up

    async def backlog(self) -> tuple[int, float]:
        """How many deliveries wait, and for how many seconds the oldest has."""
        count, seconds = (await self._database.fetch(_BACKLOG, self._cluster_id))[0]
        return count, seconds

    async def forget(self, older_than_seconds: float) -> None:
        while len(await self._database.fetch(_FORGET, self._cluster_id, older_than_seconds)) == DELETED_AT_ONCE:
            pass
