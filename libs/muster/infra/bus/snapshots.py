"""Reads what a stream holds right now, so that a new leader can go on from what the last one published."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import datetime

from nats.aio.msg import Msg
from nats.js import api

from muster.infra.bus import buckets
from muster.infra.bus.codec import decode
from muster.infra.bus.connection import Bus, position
from muster.proto.events import STREAM, SUBJECT_PREFIX
from muster.proto.subjects import M, View


async def view_snapshot(bus: Bus, view: View[M]) -> dict[str, M]:
    """The values in a view, complete or not. Raises `nats.errors.Error` or `TimeoutError`."""
    values: dict[str, M] = {}
    if not (await bus.ensure(buckets.stream(view))).state.messages:
        return values
    async for received in _until_end(bus, view.stream, api.ConsumerConfig()):
        token = received.subject.removeprefix(buckets.subject(view, ""))
        if token != buckets.MARKER and received.data and (value := decode(received, view.type)) is not None:
            values[buckets.unescape(token)] = value
    return values


async def event_ids(bus: Bus, since: datetime, kind: str = ">") -> set[str]:
    """The ids of the events that were stored since then. Raises `nats.errors.Error` or `TimeoutError`."""
    consumer = api.ConsumerConfig(
        deliver_policy=api.DeliverPolicy.BY_START_TIME,
        opt_start_time=since,
        filter_subject=SUBJECT_PREFIX + kind,
        headers_only=True,
    )
    return {(each.headers or {}).get(api.Header.MSG_ID.value, "") async for each in _until_end(bus, STREAM, consumer)}


async def _until_end(bus: Bus, stream: str, consumer: api.ConsumerConfig) -> AsyncGenerator[Msg]:
    async with aclosing(bus.deliveries(stream, consumer.evolve(ack_policy=api.AckPolicy.NONE))) as deliveries:
        async for received in deliveries:
            if received:
                yield received
            if not received or not position(received)[2]:
                return
