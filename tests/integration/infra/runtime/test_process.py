import asyncio

import pytest

from muster.infra.kube.election import LEASE
from tests.support.waiting import eventually

KEY = "muster-system/muster-binder"

PROGRAM = """
import asyncio, os, sys, time
from muster.proto.k8s.nodes import Node
from muster.infra.runtime import Service, Settings, load_settings, serve

def think():
    until = time.monotonic() + 3.5
    while time.monotonic() < until:
        pass

async def think_then_fail():
    await asyncio.to_thread(think)
    raise RuntimeError("a bug")

async def run(runtime, settings):
    runtime.cache(Node)
    runtime.spawn(think_then_fail())

sys.exit(serve(Service(name="binder", settings=Settings, run=run, elected=True), load_settings(Settings, os.environ)))
"""


async def holder(kube):
    return (await kube.get(LEASE, KEY))["spec"].get("holderIdentity")


async def active(served):
    return "muster_service_active 1.0" in (await served.get("/metrics"))[1]


@pytest.mark.slow
async def test_a_standby_is_ready_and_takes_over_on_sigterm(serve, kube, private_nats):
    first = await (await serve("binder", identity="first", lease_seconds=600)).ready()
    second = await (await serve("binder", identity="second", lease_seconds=6)).ready()
    assert (await holder(kube), await active(first), await active(second)) == ("first", True, False)

    first.process.terminate()
    assert await first.process.wait() == 0
    assert [event["event"] for event in first.events()] == ["starting", "leading", "stopped"]
    await eventually(lambda: active(second))
    await second.ready()

    async def blames_nats():
        status, text = await second.get("/readyz")
        return status == 503 and text.startswith("NATS: not connected")

    private_nats.wipe()
    await eventually(blames_nats)
    assert await second.get("/healthz") == (200, "ok\n")
    private_nats.start()
    await second.ready()

    await kube.merge_patch(LEASE, KEY, {"spec": {"holderIdentity": "third"}})
    assert await second.process.wait() == 1
    assert second.events()[-1]["error"] == f"Lease {KEY} is now held by third"
    await kube.delete(LEASE, KEY)


@pytest.mark.slow
async def test_a_busy_thread_does_not_cost_the_lease_and_a_crashed_task_ends_the_process(serve, kube):
    served = await (await serve("binder", PROGRAM, lease_seconds=4.5)).ready()
    assert await served.process.wait() == 1
    last = served.events()[-1]
    assert (last["event"], last["level"], last["service"]) == ("crashed", "error", "binder")
    assert "RuntimeError: a bug" in last["exception"]
    assert not await holder(kube)


@pytest.mark.slow
async def test_sigterm_is_obeyed_while_nats_is_down(serve, private_nats):
    private_nats.kill()
    served = await serve("metrics-exporter")
    await eventually(lambda: "trouble with NATS" in served.log.read_text())
    assert (await served.get("/readyz"))[0] == 503
    served.process.terminate()
    assert await served.process.wait() == 0
    assert served.events()[-1]["event"] == "stopped"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"http_port": "web"}, "MUSTER_HTTP_PORT: cannot use 'web': expected int"),
        ({"kubeconfig": "/nonexistent"}, "MUSTER_KUBECONFIG: cannot load kubeconfig /nonexistent: "),
        ({"nats_url": "nats://127.0.0.1:port"}, "MUSTER_NATS_URL: cannot connect to NATS: "),
    ],
)
async def test_a_bad_setting_is_one_line(serve, settings, message):
    served = await serve("metrics-exporter", log_level="error", **settings)
    assert await asyncio.wait_for(served.process.wait(), 30) == 1
    [line] = served.log.read_text().splitlines()
    assert line.startswith(f"muster: {message}")
