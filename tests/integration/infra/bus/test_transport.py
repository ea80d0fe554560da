import asyncio
from contextlib import suppress

import nats.errors
import uvloop

from muster.infra.bus import Bus
from tests.support.waiting import eventually


def test_a_write_to_a_connection_that_was_just_reset_leads_to_a_reconnect(nats_url):
    async def main():
        async with Bus(nats_url, "test") as bus:
            bus.client._transport._io_writer.transport.abort()
            await asyncio.sleep(0)  # The socket is closed now, and nats-py has yet to notice.
            with suppress(nats.errors.Error):
                await bus.client.flush(timeout=0.05)
            await eventually(lambda: bus.client.stats["reconnects"] and bus.client.is_connected)
            await bus.client.flush()
            return bus.client.stats["reconnects"]

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        assert runner.run(main()) == 1
