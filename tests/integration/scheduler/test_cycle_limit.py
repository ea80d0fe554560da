import asyncio

import pytest

from muster.infra.bus import ViewWriter
from muster.infra.kube.election import LEASE
from muster.proto.gangs import AdmittedGang, Gang, Group, QueueRef, WorkloadRef
from muster.proto.queues import PoolConfig, QueueConfig
from muster.proto.subjects import ADMITTED_GANGS, GANG_REPORTS, POOLS
from tests.support.objects import POD_SPEC, follow
from tests.support.waiting import eventually

KEY = "muster-system/muster-scheduler"

PROGRAM = """
import os, sys
from muster.engine.state import waiting
from muster.infra.runtime import load_settings, serve
from muster.scheduler.service import SERVICE

def refresh(gang, *arguments, real=waiting.refresh):
    while gang.spec.name == "endless" and gang.has_pending():
        pass
    real(gang, *arguments)

waiting.refresh = refresh
sys.exit(serve(SERVICE, load_settings(SERVICE.settings, os.environ)))
"""
"""The scheduler, with a loop that has no checkpoint."""


@pytest.mark.slow
async def test_at_its_limit_it_names_the_workload_and_exits_and_the_next_leader_goes_on_without_it(
    serve, kube, bus, start, namespace
):
    pools, gangs = start(ViewWriter(bus, POOLS)), start(ViewWriter(bus, ADMITTED_GANGS))
    pools.put("default", PoolConfig(name="default", queues=(QueueConfig(name="q"),)))
    for name in ("endless", "plain"):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace}, "spec": POD_SPEC}
        uid = (await kube.create(pod))["metadata"]["uid"]
        about = WorkloadRef(api_version="v1", kind="Pod", name=name, uid=uid)
        gang = Gang(
            id=name, namespace=namespace, name=name, workload=about, created_ms=0, groups=(Group(pod_uids=(uid,)),)
        )
        gangs.put(name, AdmittedGang(gang=gang, queues=(QueueRef(pool="default", name="q"),)))
    pools.complete()
    gangs.complete()

    first = await serve("scheduler", PROGRAM, cycle_seconds=4)
    assert await asyncio.wait_for(first.process.wait(), 60) == 1
    limit, last = first.events()[-2:]
    assert (limit["event"], limit["workload"], limit["set_aside"]) == (
        "cycle limit reached",
        f"{namespace}/endless",
        True,
    )
    assert "in refresh" in limit["stack"]
    assert last["error"].endswith(f"MUSTER_CYCLE_SECONDS (4 s), and was on workload {namespace}/endless")
    assert not (await kube.get(LEASE, KEY))["spec"].get("holderIdentity")

    reports = follow(start, bus, GANG_REPORTS)
    second = await (await serve("scheduler", PROGRAM, cycle_seconds=4)).ready()
    await eventually(lambda: {"endless", "plain"} <= reports.keys())
    assert reports["endless"].explanation.reasons[0].cause == "failure"
    assert not reports["plain"].explanation or reports["plain"].explanation.reasons[0].code != "SetAside"
    second.process.terminate()
    assert await second.process.wait() == 0
    await kube.delete(LEASE, KEY)
