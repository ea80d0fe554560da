"""How far a consumer is behind its stream.

NATS says so with each delivery. But if messages arrive while the consumer is being made, NATS 2.9 counts too many from
then on, and a reader of a stream that is never quiet would never learn that it has caught up.
"""

import time

from nats.aio.msg import Msg
from nats.js import api

from muster.bus.connection import Bus, position

CHECKS = 10
"""At most this many questions to the stream in the bus's `check_seconds`."""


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
