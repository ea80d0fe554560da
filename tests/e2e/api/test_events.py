"""Public events from the whole pipeline, over NATS, the API and the CLI. Nodes and GPUs are simulated."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import jsonschema_rs
import nats
import pytest
from cloudevents.core.formats.json import JSONFormat

from muster.proto import asyncapi
from muster.proto.k8s.nodes import Node
from muster.proto.resources import Project
from tests.support.cli import Cli
from tests.support.site import job_spec
from tests.support.waiting import eventually

EXAMPLE = Path(__file__).parents[3] / "examples" / "follow_events.py"


class Heard(list):
    def kinds(self, subject):
        return [event["type"].rpartition(".")[2] for event in self if event["subject"] == subject]

    async def wait(self, kind, subject):
        def found():
            matches = [e for e in self if (e["type"], e["subject"]) == (f"dev.muster.{kind}", subject)]
            assert matches, self.kinds(subject)
            return matches[-1]["data"]

        return await eventually(found)


@pytest.fixture
async def heard(sandbox):
    """What the read-only user hears. All of it must be what the SDK and the AsyncAPI document say."""
    messages, events, client = [], Heard(), await nats.connect(sandbox.status()["eventsUrl"])

    async def hear(message):
        messages.append(message)
        events.append(json.loads(message.data))

    await client.subscribe("muster.event.>", cb=hear)
    await client.flush()
    yield events
    await client.close()
    document = asyncapi.document()
    for message in messages:
        kind = message.subject.removeprefix("muster.event.")
        assert message.headers["Content-Type"] == "application/cloudevents+json"
        assert JSONFormat().read(None, message.data).get_type() == f"dev.muster.{kind}"
        schema = document["components"]["messages"][kind]["payload"] | {"components": document["components"]}
        jsonschema_rs.Draft7Validator(schema).validate(json.loads(message.data))


def parse(text):
    """The id and the data of each server-sent event."""
    blocks = [dict(line.split(": ", 1) for line in block.splitlines()) for block in text.split("\n\n") if block]
    return [(block["id"], json.loads(block["data"])) for block in blocks if "data" in block and "event" not in block]


@asynccontextmanager
async def following(api, **headers):
    headers |= api.headers | {"Accept": "text/event-stream"}
    async with api.http.get(f"{api.url}/api/v1/events", headers=headers) as response:
        assert await response.content.readuntil(b"\n\n")

        async def next_with(wanted):
            async with asyncio.timeout(30):
                while wanted not in (block := (await response.content.readuntil(b"\n\n")).decode()):
                    assert block
            return block

        yield next_with


async def test_workloads_tell_their_lives_and_each_team_reads_only_its_own(site, api, heard, tmp_path):
    a, b = site.name("a"), site.name("b")
    await site.pool()
    await site.nodes("n", gpus=2)
    await site.team("a")
    await site.team("b", quota=2)
    await site.pod("a", "bare", annotations={"muster.dev/gpu-utilization": "0"})
    await site.job("a", "borrower")
    await heard.wait("workload.running", f"{a}/borrower")
    assert "idled" in (await heard.wait("workload.idle", f"{a}/bare"))["message"]
    spec = job_spec(2)
    spec["template"]["metadata"] = {"annotations": {"muster.dev/run-seconds": "0.1"}}
    await site.apply("batch/v1", "Job", "owner", {"namespace": b}, spec=spec)
    await heard.wait("workload.completed", f"{b}/owner")
    await heard.wait("workload.deleted", f"{a}/bare")
    start = ["submitted", "queued", "scheduled", "running"]
    assert heard.kinds(f"{b}/owner") == [*start, "completed"]
    assert heard.kinds(f"{a}/bare") == [*start, "idle", "preempted", "deleted"]
    preempted = await heard.wait("workload.preempted", f"{a}/borrower")
    assert preempted["preemption"] == {"cause": "reclaim", "by": f"{b}/owner"}
    assert (preempted["project"], preempted["pool"]) == (a, site.name("main"))

    page = await api.get("/org-unit/projects", params={"filterBy": f"name=={b}"})
    viewer = await api.with_role("Viewer", "project", page["projects"][0]["id"])
    theirs = [(place, e) for place, e in parse(await viewer.get("/events")) if e["data"]["about"] != "hardware"]
    assert [event for _, event in theirs] == [event for event in heard if event["data"]["project"] == b]
    async with following(viewer, **{"Last-Event-ID": theirs[1][0]}) as next_with:
        assert parse(await next_with("data:")) == [theirs[2]]
        await site.kube.merge_patch(
            Project, b, {"spec": {"nodePools": [{"name": site.name("main"), "deservedGpus": 1}]}}
        )
        [(_, changed)] = parse(await next_with("quota.changed"))
        assert (changed["data"]["before"]["gpus"], changed["data"]["after"]["gpus"]) == (2, 1)
        await api.delete(f"/apps/{viewer.app['id']}")
        assert "401" in await next_with("event: problem")

    muster = Cli(tmp_path, MUSTER_SANDBOX=site.sandbox.folder)
    lines = muster(f"events -p {a} --type workload.preempted --since 10m").stdout.splitlines()
    assert len(lines) == 2
    assert all(f"Reclaimed by {b}/owner" in line for line in lines)
    assert "is not a type of event" in muster("events --type nothing", code=2).stderr


@pytest.mark.slow
async def test_sick_hardware_and_a_starved_queue_are_told(site, heard):
    node = site.name("n")
    await site.pool()
    await site.nodes("n", gpus=1)
    await site.team("a", quota=1)
    await site.team("b", quota=1)
    await site.pod("a", "first")
    await site.runs("a", "first")
    await site.pod("b", "owed")
    starved = await heard.wait("queue.starved", site.name("b"))
    assert (starved["quotaGpus"], starved["allocatedGpus"], starved["demandGpus"]) == (1, 0, 1)
    await site.kube.merge_patch(Node, node, {"metadata": {"annotations": {"muster.dev/gpu-faults": "0=XID 79"}}})
    sick = await heard.wait("gpu.unhealthy", node)
    assert (sick["gpuIndex"], sick["simulated"], "XID 79" in sick["message"]) == (0, True, True)
    unready = {"status": {"conditions": [{"type": "Ready", "status": "False", "message": "the disk is gone"}]}}
    site.sandbox.kubectl("patch", f"node/{node}", "--subresource=status", "--type=merge", f"-p={json.dumps(unready)}")
    assert (await heard.wait("node.unhealthy", node))["message"] == "the disk is gone"


async def test_the_reader_of_events_can_do_nothing_else(sandbox):
    refusals = []

    async def refused(error):
        refusals.append(str(error))

    client = await nats.connect(sandbox.status()["eventsUrl"], error_cb=refused)
    for subject in ("muster.event.workload.failed", "muster.plan.proposed.v1", "$JS.API.STREAM.PURGE.muster-events-v1"):
        await client.publish(subject)
    for subject in ("muster.plan.>", "_MUSTER.>"):
        await client.subscribe(subject)
    await eventually(lambda: len(refusals) == 5)
    await client.close()
    assert all("permissions violation" in refusal for refusal in refusals)


@pytest.mark.slow
async def test_followers_miss_nothing_and_ids_hold_across_restarts(site, heard, tmp_path):
    sandbox, subject = site.sandbox, f"{site.name('a')}/job"
    await site.pool()
    await site.nodes("n")
    await site.team("a")
    await site.job("a", "job")
    await heard.wait("workload.running", subject)
    muster = Cli(tmp_path, MUSTER_SANDBOX=sandbox.folder).spawn(f"events -f --since 1h -o json -p {site.name('a')}")
    example = await asyncio.create_subprocess_exec(
        sys.executable, EXAMPLE, sandbox.status()["eventsUrl"], stdout=asyncio.subprocess.PIPE
    )
    try:
        followed = [json.loads(await asyncio.to_thread(muster.stdout.readline)) for _ in range(4)]
        with sandbox.paused("workload-controller"):
            sandbox.kubectl("patch", "job/job", "-n", site.name("a"), '-p={"spec":{"suspend":true}}')
            sandbox.kill("api")
            sandbox.kill("workload-controller")
        await heard.wait("workload.stopped", subject)
        followed.append(json.loads(await asyncio.to_thread(muster.stdout.readline)))
        assert Heard(followed).kinds(subject) == ["submitted", "queued", "scheduled", "running", "stopped"]
        assert {event["id"] for event in heard if event["subject"] == subject} == {event["id"] for event in followed}
        assert f"workload.submitted {subject}".encode() in await example.stdout.readuntil(f"stopped {subject}".encode())
    finally:
        muster.kill()
        muster.communicate()
        example.kill()
        await example.wait()
