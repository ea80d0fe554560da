"""Gangs under a ResourceQuota, with the real Job controller and quota admission."""

import pytest

from muster.proto.k8s.resource_quotas import ResourceQuota
from muster.proto.labels import STATUS, WAITS_FOR_QUOTA
from muster.workloads.kinds import Job
from tests.support.site import job_spec
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


async def limit(site, name, **spec):
    await site.apply("v1", "ResourceQuota", name, {"namespace": site.name("lab")}, spec=spec)

    async def counted():
        return (await site.kube.get(ResourceQuota, f"{site.name('lab')}/{name}")).status.used

    await eventually(counted)


async def allow(site, gpus):
    await limit(site, "gpus", hard={"requests.nvidia.com/gpu": str(gpus)})


async def gang(site, name, pods, **fields):
    spec = job_spec(1, **fields) | {
        "completionMode": "Indexed",
        "completions": pods,
        "parallelism": pods,
        "backoffLimit": 0,
    }
    await site.apply("batch/v1", "Job", name, {"namespace": site.name("lab")}, spec=spec)


async def has(site, name, *, bound=0, unbound=0):
    async def counts():
        nodes = [node for pod, node in (await site.placements("lab")).items() if pod.startswith(name)]
        assert (len(nodes) - nodes.count(None), nodes.count(None)) == (bound, unbound)
        return True

    await eventually(counts, 90)


async def job(site, name):
    return await site.kube.get(Job, f"{site.name('lab')}/{name}")


async def test_of_two_gangs_that_share_a_quota_one_runs_and_then_the_other(site, sandbox):
    await site.nodes("n0")
    await site.team("lab", quota=8)
    await allow(site, 4)
    # A limit on pods of one priority class stops the first at two, and the second takes the rest.
    scope = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["train"]}]}
    await limit(site, "brake", hard={"pods": "2"}, scopeSelector=scope)
    sandbox.kill("workload-controller")
    try:
        await gang(site, "left", 4, priorityClassName="train")
        await has(site, "left", unbound=2)
        await gang(site, "right", 4)
        await has(site, "right", unbound=2)
        await site.kube.delete(ResourceQuota, f"{site.name('lab')}/brake")
    finally:
        await sandbox.restart("workload-controller")

    await has(site, "left", bound=4)
    await has(site, "right")
    assert "ResourceQuota gpus keeps its pods from being made: they need 4" in site.muster(
        "why", "job/right", "-n", site.name("lab")
    )

    async def pending():
        return (await job(site, "right")).metadata.annotations.get(STATUS) == "Pending"

    await eventually(pending)
    sandbox.kill("workload-controller")
    await sandbox.restart("workload-controller")
    await site.kube.delete(Job, f"{site.name('lab')}/left")
    await has(site, "right", bound=4)
    right = await job(site, "right")
    assert (right.status.failed, right.outcome) == (0, "")
    assert WAITS_FOR_QUOTA not in right.metadata.annotations


async def test_a_gang_that_waits_says_so_and_one_that_never_fits_blocks_nobody(site):
    await site.nodes("n0", "n1")
    await site.team("lab", quota=8)
    await allow(site, 4)
    await gang(site, "huge", 6)
    await site.event("lab", "can never fit ResourceQuota gpus: its pods need 6 nvidia.com/gpu, and it allows 4")
    await gang(site, "small", 3)
    await has(site, "small", bound=3)

    async def is_recounted():
        used = (await site.kube.get(ResourceQuota, f"{site.name('lab')}/gpus")).status.used
        return (used.get("pods"), used.get("requests.nvidia.com/gpu")) == ("3", "3")

    # Kubernetes may have counted too few while one gang's pods went and the other's came. An edit makes it count again.
    await limit(site, "gpus", hard={"requests.nvidia.com/gpu": "4", "pods": "100"})
    await eventually(is_recounted)
    await gang(site, "next", 2)
    await has(site, "next", unbound=1)
    waiting = next(pod for pod in await site.placements("lab") if pod.startswith("next"))
    said = await site.waits("lab", waiting, "they need 2 nvidia.com/gpu, and others have 3 nvidia.com/gpu of the 4")
    assert said.reason == "OverResourceQuota"

    await allow(site, 11)
    await has(site, "next", bound=2)
    await has(site, "huge", bound=6)


async def test_a_suspended_gang_outlasts_a_sync_and_starts_once_it_is_made_smaller(site):
    await site.nodes("n0")
    await site.team("lab", quota=8)
    await allow(site, 4)
    spec = {"completionMode": "Indexed", "completions": 6, "parallelism": 6, "backoffLimit": 0, "suspend": False}
    spec["template"] = job_spec(1)["template"]

    async def sync(**changes):
        return await site.apply("batch/v1", "Job", "huge", {"namespace": site.name("lab")}, spec=spec | changes)

    await sync()
    await site.event("lab", "can never fit")
    assert (await sync())["spec"]["suspend"]
    await sync(parallelism=2)
    await has(site, "huge", bound=2)
    assert (await job(site, "huge")).status.failed == 0
