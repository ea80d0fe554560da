"""Prints the last hour's events, and then each new one: python examples/follow_events.py NATS_URL"""

import asyncio
import json
import sys
from datetime import UTC, datetime, timedelta

import nats
from nats.js.api import ConsumerConfig, DeliverPolicy


async def main(url: str) -> None:
    start = datetime.now(UTC) - timedelta(hours=1)
    events = (
        await (await nats.connect(url))
        .jetstream()
        .subscribe(
            "muster.event.>",
            stream="muster-events-v1",
            ordered_consumer=True,
            config=ConsumerConfig(deliver_policy=DeliverPolicy.BY_START_TIME, opt_start_time=start),
        )
    )
    async for message in events.messages:
        event = json.loads(message.data)
        print(event["time"], event["type"], event["subject"], event["data"]["message"], flush=True)


asyncio.run(main(sys.argv[1]))
