"""What one node's agent can do to another node's work, with the NATS user that all agents share. GPUs are simulated."""

import asyncio
import itertools
import json

import nats
import pytest
from yarl import URL

from muster.proto.k8s.pods import Pod
from muster.sandbox.control_plane import NAMESPACE
from muster.tools.doctor import examine
from muster.workloads.kinds import Job
from tests.support.site import job_spec
from tests.support.waiting import eventually


async def forge(sandbox, node, pod_uid):
    """Says again and again that the pod idles, and that the node's other GPU is broken."""
    password = (sandbox.folder / "nats" / "node-agent-password").read_text().strip()
    broken = {"index": 1, "uuid": "b", "model": "m", "memoryMib": 1, "problem": "XID 79"}
    async with await nats.connect(str(URL(sandbox.nats_url).with_user("node-agent").with_password(password))) as client:
        for idle_ms in itertools.count(60_000, 1000):
            use = {"podUid": pod_uid, "uuid": "a", "utilizationPercent": 0, "idleMs": idle_ms}
            report = {"node": node, "devices": [broken], "uses": [use]}
            await client.publish(f"$KV.muster-report-gpus-v1.{node}", json.dumps(report).encode())
            await asyncio.sleep(0.05)


@pytest.mark.slow
async def test_a_forged_report_stops_nothing_and_breaks_nothing_and_the_doctor_tells(site):
    async def job(name, use):
        spec = job_spec(1)
        spec["template"]["metadata"] = {"annotations": {"muster.dev/gpu-utilization": use}}
        await site.apply("batch/v1", "Job", name, {"namespace": site.name("a")}, spec=spec)

    async def stopped():
        return [job.metadata.name for job in await site.kube.list(Job, site.name("a")) if job.suspended]

    async def told():
        return [each for each in await examine(site.kube, NAMESPACE) if "refused as unreadable" in each.message]

    await site.pool()
    await site.nodes("n", gpus=2)
    spec = {"nodePools": [{"name": site.name("main")}], "schedulingRules": {"training": {"maxIdle": "1s"}}}
    await site.apply("run.ai/v1", "Project", site.name("a"), spec=spec)
    await site.namespace("a")
    await job("busy", "90")
    [victim] = await eventually(lambda: site.kube.list(Pod, site.name("a"), fields="status.phase=Running"))

    forging = asyncio.create_task(forge(site.sandbox, site.name("n"), victim.metadata.uid))
    try:
        await job("idle", "0")  # It needs the second GPU, and is stopped on the true agent's word.
        assert await eventually(stopped) == ["idle"]
        [finding] = await eventually(told)
    finally:
        forging.cancel()
        await asyncio.wait([forging])
    assert (finding.verdict, site.name("n") in finding.message) == ("warning", True)
    assert await stopped() == ["idle"]
