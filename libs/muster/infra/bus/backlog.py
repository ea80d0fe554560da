"""Measures how far a JetStream consumer lags behind its stream.

NATS says so with each delivery. But if messages arrive while the consumer is being made, NATS 2.9 counts too many from
then on, and a reader of a stream that is never quiet would never learn that it has caught up.
"""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from nats.aio.msg import Msg
from nats.js import api

from muster.infra.bus.connection import Bus, InterruptedStreamError, position

CHECKS = 10
"""At most this many requests for the stream's state in the bus's `check_seconds`."""


class Backlog:
    """For one consumer, which must have no filter."""

    def __init__(self, bus: Bus, stream: api.StreamConfig) -> None:
        self._bus, self._stream = bus, stream
        self._excess, self._check_at = 0, 0.0

    async def behind(self, received: Msg) -> int:
        sequence, _, counted = position(received)
        self._excess = min(self._excess, counted)
        if counted > self._excess and time.monotonic() >= self._check_at:
            most = max((await self._bus.ensure(self._stream)).state.last_seq - sequence, 0)
            self._excess = max(self._excess, counted - most)
            self._check_at = time.monotonic() + self._bus.check_seconds / CHECKS
        return counted - self._excess


async def follow_bucket(
    bus: Bus, stream: api.StreamConfig, *, can_refill: bool = False
) -> AsyncGenerator[tuple[Msg | None, bool]]:
    """Yields `Bus.deliveries`, each with whether the reader has reached the last sequence that the leader reported.

    In a cluster, a consumer may be put on a server whose copy has stopped following, and never say so.
    """

    async def last_sequence() -> int:
        state = (await bus.ensure(stream, can_refill=can_refill)).state
        return state.last_seq if state.messages else 0

    await bus.ensure(stream, can_refill=can_refill)
    sequence, end = 0, None
    consumer = api.ConsumerConfig(ack_policy=api.AckPolicy.NONE)
    async with aclosing(bus.deliveries(stream.name or "", consumer)) as deliveries:
        async for received in deliveries:
            if received:
                sequence = position(received)[0]
            if end is None:  # Asked only now: before the consumer existed, the stream might still have been replaced.
                end = await last_sequence()
            elif not received and sequence < end:
                raise InterruptedStreamError("the consumer is idle, but behind its stream")
            yield received, sequence >= end
            if not received:
                end = await last_sequence()
