"""Routes that send a test message to a channel, list its deliveries and resend them."""

import asyncio
import math
import uuid
from datetime import UTC, datetime

import msgspec

from muster.api.identity.throttle import increment, too_many
from muster.api.notifications.channels import CHANNEL_PATH, KIND, RESET_BACKOFF, channel_in_path, decrypted
from muster.api.web import ROUTES, Call, On, ProblemError, Right
from muster.api.web.listing import Field, Sql, page_of
from muster.infra.database.connection import Record
from muster.infra.notifications import ChannelSender
from muster.proto.api.bodies import Count
from muster.proto.api.notifications import DeliveryBody, DeliveryPage, DeliveryQuery, Resend, Trial, TrialOutcome
from muster.proto.events import TYPE_PREFIX, Event, WorkloadFacts

MAX_TESTS_PER_WINDOW = 30


_FIELDS = {
    "id": Field("id", int),
    "state": Field("state"),
    "recipient": Field("recipient", searched=True),
    "eventId": Field("event_id"),
    "eventType": Field("kind"),
    "messageId": Field("message_id"),
    "lastError": Field("last_error", searched=True),
    "createdAt": Field("created_at", datetime),
}
_LOG = "SELECT * FROM notification_deliveries JOIN notification_destinations USING (channel_id, recipient)"
_RESEND = """
WITH queued AS (
    UPDATE notification_deliveries SET state = 'waiting', message_id = NULL, queued_at = now(), finished_at = NULL
    WHERE channel_id = $1 AND CASE WHEN $2::bigint[] IS NULL THEN state = 'failed'
        ELSE id = ANY($2) AND state <> 'waiting' END
    RETURNING id
) SELECT count(*) FROM queued
"""


@ROUTES.post(f"{CHANNEL_PATH}/test", Right(KIND, "update"), on=On.ANYWHERE)
async def send_test_message(call: Call) -> Trial:
    """Send a test message now, and tell how it went. It is neither retried nor logged."""
    row = await channel_in_path(call)
    channel, event = decrypted(call, row), _test_event(call, row["name"])
    if not (recipients := channel.recipients(call.caller.name)):
        raise ProblemError(400, f"the channel writes only to subscribers, and {call.caller.name} is not an address")
    count, seconds_left = await increment(call.api, f"test messages of {call.caller.name}")
    if count > MAX_TESTS_PER_WINDOW:
        wait = math.ceil(seconds_left)
        raise too_many(f"too many test messages; try again in {wait} s", wait)

    async def send(recipient: str) -> TrialOutcome:
        outcome = await call.api[ChannelSender].send(channel, recipient, f"msg_{uuid.uuid4().hex}", [event])
        return TrialOutcome(recipient=recipient, delivered=outcome.result == "delivered", error=outcome.error)

    outcomes = await asyncio.gather(*map(send, recipients))
    return Trial(delivered=all(outcome.delivered for outcome in outcomes), outcomes=outcomes)


@ROUTES.get(f"{CHANNEL_PATH}/deliveries", Right(KIND, "read"), on=On.ANYWHERE)
async def list_deliveries(call: Call, query: DeliveryQuery) -> DeliveryPage:
    """List a channel's deliveries, newest first."""
    sql = Sql(_FIELDS, query)
    sql.require("channel_id = {}", (await channel_in_path(call))["id"])
    page, next_offset = page_of(await call.api.database.fetch(f"{_LOG} {sql.page(query, 'id')}", *sql.arguments), query)
    return DeliveryPage(deliveries=[_body(row) for row in page], next=next_offset)


@ROUTES.post(f"{CHANNEL_PATH}/resend", Right(KIND, "update"), on=On.ANYWHERE)
async def resend(call: Call, body: Resend) -> Count:
    """Queue a channel's failed deliveries again, or those with some ids, and end its backoff."""
    channel_id = (await channel_in_path(call))["id"]
    async with call.api.database.transaction() as connection:
        await connection.execute(RESET_BACKOFF, channel_id)
        return Count(count=await connection.fetchval(_RESEND, channel_id, body.ids))


def _test_event(call: Call, channel: str) -> Event:
    """It has the shape of a workload's event, so that a receiver's parser is tried too."""
    message = f"{call.caller.name} is trying the channel {channel}."
    return Event(
        id=str(uuid.uuid4()),
        source=f"/clusters/{call.cluster.id}",
        type=f"{TYPE_PREFIX}test",
        subject=channel,
        time=datetime.now(UTC),
        data=WorkloadFacts(id="", name="A test message from Muster", namespace="", kind="", message=message),
    )


def _body(row: Record) -> DeliveryBody:
    same = ("id", "state", "recipient", "event_id", "message_id", "attempts", "last_error", "created_at", "finished_at")
    return DeliveryBody(
        **{name: row[name] for name in same},
        event_type=row["kind"],
        headline=msgspec.json.decode(row["event"], type=Event).headline,
        next_attempt_at=row["not_before"] if row["state"] == "waiting" else None,
    )
