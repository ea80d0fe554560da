import time
from contextlib import closing
from functools import partial

import pytest

from muster.infra.bus import ViewWriter
from muster.infra.database import Pool
from muster.pipeline.queues import past_usage_of
from muster.proto import labels
from muster.proto.gangs import Gang, GangState, Group, QueueRef, WorkloadRef
from muster.proto.k8s.nodes import Node
from muster.proto.message import Amounts
from muster.proto.resources import NodePool, Project
from muster.proto.subjects import ADMITTED_GANGS, GANG_REPORTS, GANGS, POOL_REPORTS, POOLS
from tests.support.objects import follow, manifest
from tests.support.parts import unique
from tests.support.reports import gang_report, pool_report
from tests.support.usage import exported_runs
from tests.support.waiting import eventually


@pytest.fixture
async def create(kube):
    """Creates cluster-wide objects, for this test only."""
    made = []

    async def create(kind, name, spec=None, **metadata):
        await kube.create(manifest(kind, name, spec=spec, **metadata))
        made.append((kind, name))

    yield create
    for kind, name in made:
        await kube.delete(kind, name)


async def test_gangs_are_admitted_again_when_the_organisation_changes(kube, create, serve, start, bus):
    team, pool = unique("team"), unique("pool")
    gangs, admitted, pools = (
        start(ViewWriter(bus, GANGS)),
        follow(start, bus, ADMITTED_GANGS),
        follow(start, bus, POOLS),
    )
    workload = WorkloadRef(api_version="v1", kind="Pod", name="a", uid="a")
    gang = Gang(id="a", namespace=team, name="a", workload=workload, created_ms=0, groups=(Group(),), pools=(pool,))
    gangs.put("a", gang)
    await serve("queue-manager")
    await eventually(lambda: "a" in admitted and "default" in pools)
    assert "has no project" in str(admitted["a"].refusal)
    assert not admitted.synced.is_set(), "the view cannot be whole before the pod-grouper's is"
    gangs.complete()
    await admitted.synced.wait()

    await create(Project, team, {"deservedGpus": 4})
    await eventually(lambda: str(admitted["a"].refusal) == f"node pool {pool} does not exist")
    await create(Node, pool, labels={labels.NODE_POOL: pool})
    await eventually(lambda: admitted["a"].queues == (QueueRef(pool=pool, name=team),) and pool in pools)
    assert {queue.name: queue.gpu.quota for queue in pools["default"].queues}[team] == 4000

    await kube.delete(Node, pool)
    gangs.delete("a")
    await eventually(lambda: not admitted and pool not in pools)


@pytest.mark.slow
async def test_usage_outlives_restarts_and_outages(create, serve, start, bus, private_postgres):
    team, pool = unique("team"), unique("pool")
    forged = {labels.PAST_USAGE: f'{{"{team}": [1, 1, 1]}}'}
    await create(NodePool, pool, {"timeBasedFairShare": {}}, annotations=forged)
    await create(Project, team)
    pools, pool_reports = follow(start, bus, POOLS), start(ViewWriter(bus, POOL_REPORTS))
    gang_reports = start(ViewWriter(bus, GANG_REPORTS))
    began = time.monotonic()
    running = {
        "running_pods": 2,
        "allocated": Amounts(gpu_milli=8000),
        "state": GangState(started_ms=int(time.time() * 1e3)),
    }
    for name in ("long", "ends-unseen"):
        gang_reports.put(name, gang_report(name, name=name, pool=pool, queue=team, **running))
    gang_reports.complete()

    def used(terms):
        return past_usage_of(terms).get(team, (0, 0, 0))[0]

    async def restart(services):
        """A new queue-manager and recorder, and the usage in every version of the pool until they are ready."""
        for service in services:
            service.process.terminate()
            await service.process.wait()
        if services:
            gang_reports.delete("ends-unseen")
        seen, probe = len(pools.history), unique("probe")
        await create(NodePool, probe)
        settings = {"database_url": private_postgres.url, "usage_interval_seconds": 0.1}
        services = [await serve(name, **settings) for name in ("queue-manager", "recorder")]
        await eventually(lambda: probe in pools)
        return services, [used(terms) for terms in (*pools.history[seen:], pools[pool]) if terms.name == pool]

    services, first = await restart([])
    assert first[0] == 0
    pool_reports.put(pool, pool_report(pool, **{team: 8}))
    before = await eventually(lambda: used(pools[pool]))

    services, first = await restart(services)
    assert min(first) >= before

    private_postgres.stop()
    before = used(pools[pool])
    services, first = await restart(services)
    assert min(first) >= before
    await eventually(lambda: any(event.get("job") == "queue usage" for event in services[1].events()))
    gang_reports.delete("long")
    private_postgres.start()
    await eventually(lambda: used(pools[pool]) > max(first))
    assert used(pools[pool]) <= 8000 * (time.monotonic() - began)

    async def finished():
        return [
            (row["workload"], row["gpus"], row["pods"]) for row in await exported_runs(private_postgres.url)
        ] == expected

    expected = [("ns/ends-unseen", "8", "2"), ("ns/long", "8", "2")]
    await eventually(finished)


@pytest.mark.slow
async def test_the_time_while_none_leads_is_counted_once(create, serve, start, bus, private_postgres):
    team, pool, started_ms = unique("team"), unique("pool"), int(time.time() * 1e3) - 3_600_000
    await create(Project, team)
    pool_reports, gang_reports = start(ViewWriter(bus, POOL_REPORTS)), start(ViewWriter(bus, GANG_REPORTS))
    running = {"running_pods": 1, "allocated": Amounts(gpu_milli=8000), "state": GangState(started_ms=started_ms)}
    gang_reports.put("g", gang_report("g", pool=pool, queue=team, **running))
    pool_reports.put(pool, pool_report(pool, **{team: 8}))
    gang_reports.complete()
    pool_reports.complete()
    spans = "SELECT ARRAY[sum(gpu_seconds), date_part('epoch', max(ended_at))] FROM usage_spans"

    async def counted_up_to(moment):
        async with store.transaction() as sql:
            gpu_seconds, until = await sql.fetchval(spans)
        assert (until or 0) > moment
        assert gpu_seconds == pytest.approx(8 * (until - started_ms / 1000), abs=0.01)
        return True

    with closing(Pool(private_postgres.url)) as store:
        for _ in range(2):
            service = await serve("recorder", database_url=private_postgres.url, usage_interval_seconds=0.1)
            await eventually(partial(counted_up_to, time.time()))
            service.process.terminate()
            await service.process.wait()
