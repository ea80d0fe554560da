import pytest
from msgspec.structs import replace

from muster.engine import Options, State
from muster.pipeline.gangs import Grouper
from muster.pipeline.queues import Organisation
from muster.proto.dry_runs import DryRunRequest
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.resources import Queue
from muster.scheduler import dry_runs
from muster.scheduler.core import Core
from muster.tools.manifests import manifests_of
from muster.workloads.kinds import REGISTRY
from tests.support.manifests import NOW_MS, node, pod, queue


def what_if(*objects, **quotas):
    given = manifests_of([("test", [*objects, *(queue(name, quota) for name, quota in quotas.items())])])
    organisation, grouper = Organisation(queues=given.of(Queue)), Grouper(["muster"], REGISTRY)
    for each in given.of(Pod):
        grouper.put(each)
    gangs = tuple(map(organisation.assign_queues, grouper.changes().values()))
    return DryRunRequest(gangs=gangs, pods=tuple(given.of(Pod)), pools=tuple(organisation.pools.values()))


@pytest.fixture
def core():
    """Of 4 GPUs, queue a borrows 3, for which c has no quota to wait with. Queue b is owed 2."""
    core = Core(Options(), ("muster",), 1000)
    state = what_if(pod("old", queue="a", gpus=3, nodeName="n"), pod("next", queue="c", gpus=4), a=0, b=2, c=0)
    core.put_pool("default", state.pools[0])
    for obj in (*manifests_of([("test", node("n"))]).of(Node), *state.pods):
        core.put_object(obj)
    for gang in state.gangs:
        core.put_gang(gang.gang.id, gang)
    assert core.decide(NOW_MS) == []
    return core


async def submit(core, queue, gpus):
    return await dry_runs.start(core, replace(what_if(pod("new", queue=queue, gpus=gpus), a=0, b=2), pools=()), NOW_MS)


async def test_a_dry_run_says_what_would_happen_and_changes_nothing(core):
    borrowing, reclaiming, waiting = [await submit(core, *ask) for ask in (("a", 1), ("b", 2), ("a", 2))]
    assert (borrowing.nodes, borrowing.borrowed_gpu_milli, borrowing.evicts) == (("n",), 1000, ())
    assert (reclaiming.started_pods, reclaiming.borrowed_gpu_milli) == (1, 0)
    assert [(each.workload.name, each.gpu_milli, each.restarts) for each in reclaiming.evicts] == [("old", 3000, False)]
    assert not waiting.started_pods
    assert "needs 2 gpus, with 1 gpu free" in str(waiting.explanation).lower()
    assert {pod.facts.name: pod.state for pod in core.cluster.pods.values()} == {
        "old": State.BOUND,
        "next": State.PENDING,
    }


async def test_a_change_of_quota_shows_who_would_start_and_who_would_go(core):
    forecast = await dry_runs.start(core, what_if(a=0, b=0, c=4), NOW_MS)
    assert [each.workload.name for each in (*forecast.starts, *forecast.evicts)] == ["next", "old"]
