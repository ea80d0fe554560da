import asyncio
import itertools

from muster.infra.bus import ViewReader, ViewWriter, buckets
from muster.proto.message import Amounts
from muster.proto.subjects import View
from tests.support.waiting import eventually

VIEW = View("amounts", Amounts, "test")


async def test_a_reader_leaves_a_consumer_that_idles_behind_its_stream(bus, start, monkeypatch):
    """No server can be told to stop following, so the first consumer's later messages are withheld here."""
    deliveries, seen = bus.deliveries, {}

    async def stalling(*arguments):
        monkeypatch.undo()
        async for received in deliveries(*arguments):
            if not (received and reader.synced.is_set()):
                yield received

    monkeypatch.setattr(bus, "deliveries", stalling)
    writer = start(ViewWriter(bus, VIEW))
    writer.complete()
    reader = start(ViewReader(bus, VIEW, seen.__setitem__, seen.pop))
    await asyncio.wait_for(reader.synced.wait(), 30)
    writer.put("key", Amounts(1))
    await eventually(lambda: seen == {"key": Amounts(1)})


async def test_a_reader_of_a_view_that_is_never_quiet_catches_up_although_nats_overcounts(bus, start, monkeypatch):
    """NATS 2.9 does this to about a third of the consumers that are made amid a burst. Here it happens for certain."""
    deliveries, seen = bus.deliveries, {}

    async def overcounting(*arguments):
        async for received in deliveries(*arguments):
            if received:
                rest, _, pending = received.reply.rpartition(".")
                received.reply = f"{rest}.{int(pending) + 2}"
                yield received

    def write_on():
        writer.put("busy", Amounts(next(numbers)))
        return reader.synced.is_set()

    monkeypatch.setattr(bus, "deliveries", overcounting)
    writer, numbers = start(ViewWriter(bus, VIEW)), itertools.count()
    writer.put("still", Amounts(1))
    writer.complete()
    reader = start(ViewReader(bus, VIEW, seen.__setitem__, seen.pop))
    await eventually(write_on, every=0.02)
    assert seen.keys() == {"still", "busy"}


async def test_a_reader_of_a_busy_view_does_not_wait_for_the_end_of_a_stream_that_is_gone(bus, start, monkeypatch):
    """While a cluster restarts, its last old server answers for a stream that the others have lost."""
    deliveries, seen = bus.deliveries, {}
    name = VIEW.stream
    await bus.jetstream.add_stream(buckets.stream(VIEW).evolve(first_seq=1_000_000))
    await bus.jetstream.publish(buckets.subject(VIEW, "old"), b"[]")
    writer, numbers = ViewWriter(bus, VIEW), itertools.count()
    writer.complete()

    async def after_a_wipe(*arguments):
        monkeypatch.undo()
        await bus.jetstream.delete_stream(name)
        await start(writer).synced.wait()
        async for received in deliveries(*arguments):
            if received:
                yield received

    def write_on():
        writer.put("busy", Amounts(next(numbers)))
        return reader.synced.is_set()

    monkeypatch.setattr(bus, "deliveries", after_a_wipe)
    reader = start(ViewReader(bus, VIEW, seen.__setitem__, seen.pop))
    await eventually(write_on, every=0.02)
    assert seen.keys() == {"busy"}
