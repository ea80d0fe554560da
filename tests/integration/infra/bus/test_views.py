import asyncio
import random

import pytest
from prometheus_client import REGISTRY

from muster.infra.bus import ViewCache, ViewReader, ViewWriter, buckets, continue_trace, current_trace, view_writer
from muster.proto.message import Message
from muster.proto.subjects import View
from tests.support.relay import Relay
from tests.support.waiting import eventually


class Note(Message, frozen=True):
    node: str
    problem: str = ""


VIEW = View("notes", Note, "test")


def note(text):
    return Note(node="n", problem=text)


def set_aside(cause):
    return REGISTRY.get_sample_value("muster_bus_messages_set_aside_total", {"cause": cause}) or 0


class Mirror(ViewReader):
    def __init__(self, bus, view=VIEW):
        super().__init__(bus, view, self.put, self.delete)
        self.texts, self.calls = {}, []

    def put(self, key, value):
        self.texts[key] = value.problem
        self.calls.append(("put", key))

    def delete(self, key):
        del self.texts[key]
        self.calls.append(("delete", key))

    async def shows(self, texts):
        def check():
            assert self.texts == texts
            return True

        await eventually(check, every=0.01)


@pytest.fixture
def write(bus, start):
    def write(texts, whole=True, view=VIEW):
        writer = start(ViewWriter(bus, view))
        for key, text in texts.items():
            writer.put(key, note(text))
        if whole:
            writer.complete()
        return writer

    return write


async def stored(bus, view=VIEW):
    return (await bus.jetstream.stream_info(view.stream)).state


async def test_any_string_is_a_key(bus, start, write):
    texts = {key: key for key in ["", "=", "=whole", "a.b", "a b", "*", ">", "me@x:1", "żółw/%41", "\r\n"]}
    writer, mirror = write(texts), start(Mirror(bus))
    await mirror.synced.wait()
    assert mirror.texts == texts
    with pytest.raises(ValueError, match="limit of 1000 bytes"):
        writer.put("k" * 1001, note(""))


async def test_a_reader_is_synced_only_once_the_view_is_whole(bus, start, write):
    writer, mirror = write({"a": "1"}, whole=False), start(Mirror(bus))
    await mirror.shows({"a": "1"})
    writer.put("b", note("2"))
    await mirror.shows({"a": "1", "b": "2"})
    assert not mirror.synced.is_set()
    assert mirror.problem
    writer.complete()
    await mirror.synced.wait()
    assert not mirror.problem


async def test_only_the_latest_changed_value_is_sent(bus, start, write):
    writer, mirror = write({}), start(Mirror(bus))
    await mirror.synced.wait()
    for number in range(100):
        writer.put("a", note(str(number)))
    await mirror.shows({"a": "99"})
    writer.put("a", note("99"))
    writer.put("b", note(""))
    await mirror.shows({"a": "99", "b": ""})
    assert (await stored(bus)).last_seq == 3


async def test_a_new_leader_clears_out_the_old_ones_keys(bus, start, write):
    old, mirror = write({"kept": "1", "left": "1"}), start(Mirror(bus))
    await mirror.synced.wait()
    old.task.cancel()
    new = write({"kept": "1", "new": "1"}, whole=False)
    await mirror.shows({"kept": "1", "left": "1", "new": "1"})
    new.complete()
    await mirror.shows({"kept": "1", "new": "1"})
    assert mirror.calls.count(("put", "kept")) == 1
    await new.synced.wait()
    late = start(Mirror(bus))
    await late.synced.wait()
    assert late.texts == mirror.texts


@pytest.mark.parametrize("fault", ["stop", "wipe"])
async def test_changes_during_an_outage_arrive_and_nothing_else_is_dropped(bus, start, write, private_nats, fault):
    texts = {str(number): "" for number in range(600)}
    writer, mirror = write(texts | {"gone": ""}), start(Mirror(bus))
    await mirror.synced.wait()
    getattr(private_nats, fault)()
    await eventually(lambda: bus.problem and writer.problem and mirror.problem)
    writer.delete("gone")
    writer.put("new", note(""))
    mirror.calls.clear()
    private_nats.start()
    await mirror.shows(texts | {"new": ""})
    assert mirror.calls == [("put", "new"), ("delete", "gone")]
    await eventually(lambda: not (bus.problem or writer.problem or mirror.problem))


@pytest.mark.parametrize("wipe", ["delete_stream", "purge_stream"])
async def test_a_wipe_without_a_restart_is_noticed(bus, start, write, wipe):
    writer, mirror = write({"a": "1", "b": "1"}), start(Mirror(bus))
    await mirror.synced.wait()
    await getattr(bus.jetstream, wipe)(VIEW.stream)
    late = start(Mirror(bus))
    await late.synced.wait()
    assert late.texts == {"a": "1", "b": "1"}
    writer.put("b", note("2"))
    await mirror.shows({"a": "1", "b": "2"})
    assert mirror.calls == [("put", "a"), ("put", "b"), ("put", "b")]


async def test_tombstones_are_collected_yet_a_reader_that_was_cut_off_learns_of_them(
    bus, connect, start, write, private_nats, monkeypatch
):
    monkeypatch.setattr(view_writer, "GENERATION_WRITES", 50)
    monkeypatch.setattr(view_writer, "WRITES_PER_KEY", 1)

    async def collected():
        return (await stored(bus)).messages < 100  # of 401 tombstones

    async with Relay(private_nats.url) as relay:
        writer = write({"stays": "", "goes": ""})
        near, far = start(Mirror(bus)), start(Mirror(await connect(relay.url)))
        await far.synced.wait()
        relay.cut()
        writer.delete("goes")
        for lap in range(10):
            keys = [f"{lap}-{number}" for number in range(40)]
            for key in keys:
                writer.put(key, note(""))
            await near.shows(dict.fromkeys(["stays", *keys], ""))
            for key in keys:
                writer.delete(key)
        await near.shows({"stays": ""})
        await eventually(collected)
        relay.mend()
        await far.shows({"stays": ""})
    assert ("delete", "stays") not in near.calls + far.calls


async def test_a_key_that_keeps_changing_is_never_dropped_by_a_new_generation(bus, start, write, monkeypatch):
    monkeypatch.setattr(view_writer, "GENERATION_WRITES", 0)
    monkeypatch.setattr(view_writer, "WRITES_PER_KEY", 1.2)
    texts, rng = {str(number): "" for number in range(1000)}, random.Random(1)
    writer, mirror = write(texts), start(Mirror(bus))
    for lap in range(300):
        for key in rng.sample(sorted(texts), 30):
            texts[key] = str(lap)
            writer.put(key, note(str(lap)))
        await asyncio.sleep(0.001)
    await mirror.shows(texts)
    assert all(call == "put" for call, _ in mirror.calls)


async def test_large_values_are_compressed_and_oversize_ones_become_unknown(bus, start, write):
    before = set_aside("too-large")
    writer, mirror = write({"a": "x" * 5_000_000, "b": "small"}), start(Mirror(bus))
    await mirror.shows({"a": "x" * 5_000_000, "b": "small"})
    writer.put("a", note(random.Random(1).randbytes(1_200_000).hex()))
    writer.put("b", note("goes on"))
    await mirror.shows({"b": "goes on"})
    assert set_aside("too-large") == before + 1


async def test_a_view_larger_than_the_flow_control_window_loads(bus, start, write):
    texts = {str(number): "x" * 20_000 for number in range(500)}
    await write(texts).synced.wait()
    mirror = start(Mirror(bus))
    await mirror.synced.wait()
    assert mirror.texts == texts


async def test_an_unreadable_value_is_set_aside(bus, start, write):
    before = set_aside("unreadable")
    writer, mirror = write({"a": "1"}), start(Mirror(bus))
    await mirror.synced.wait()
    for payload in (b"{", b'{"node": 1}', b"\xff", b'{"x":' + b"[" * 50_000):
        await bus.jetstream.publish(buckets.subject(VIEW, "a"), payload)
        await eventually(lambda: set_aside("unreadable") > before)  # noqa: B023
        before += 1
    writer.put("b", note("2"))
    await mirror.shows({"a": "1", "b": "2"})


async def test_keys_of_a_view_with_many_writers_expire_with_their_writer(bus, write, monkeypatch):
    monkeypatch.setitem(buckets.EXPIRY_SECONDS, VIEW, 1.4)
    seen = []

    async def holds(*keys):
        state = (await bus.jetstream.stream_info(VIEW.stream, subjects_filter=">")).state
        seen.append({subject.rpartition(".")[2] for subject in state.subjects or ()})
        return seen[-1] == set(keys)

    await write({"alive": ""}, whole=False).synced.wait()
    dying = write({"dead": ""}, whole=False)
    await eventually(lambda: holds("alive", "dead"), every=0.01)
    dying.task.cancel()
    await eventually(lambda: holds("alive"), every=0.01)
    assert all("alive" in keys for keys in seen)


async def test_a_trace_flows_from_a_consumed_message_to_those_it_causes(bus, start, write):
    second, seen = View("relayed", Note, "test"), {}
    source, relayed = write({}), write({}, view=second)

    def record(key, _):
        seen[key] = current_trace()

    start(ViewReader(bus, VIEW, relayed.put, relayed.delete))
    start(ViewReader(bus, second, record, seen.pop))
    trace = {"traceparent": f"00-{42:032x}-{7:016x}-01"}
    with continue_trace(trace):
        source.put("traced", note(""))
    source.put("plain", note(""))
    await eventually(lambda: seen == {"traced": trace, "plain": None})


async def test_a_cache_has_each_change_before_it_calls_back(bus, start, write):
    writer, seen = write({"a": "1"}), []
    cache = start(ViewCache(bus, VIEW, lambda key, value: seen.append((key, value, dict(cache.values)))))
    await cache.synced.wait()
    writer.delete("a")
    await eventually(lambda: len(seen) == 2)
    assert seen == [("a", note("1"), {"a": note("1")}), ("a", None, {})]
