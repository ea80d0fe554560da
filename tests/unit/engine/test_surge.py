"""Rolling updates of non-preemptible work that is at its quota."""

import pytest

from muster.proto import reasons as why
from muster.proto.gangs import Revision


@pytest.fixture
def serving(world):
    world.node("n")
    world.queue("q", quota=2)
    replica(world, "old-a", on="n")
    replica(world, "old-b", on="n")
    return world


def replica(world, name, **more):
    world.job(name, priority=125, revision=Revision(rollout="chat", name=name.split("-")[0]), **more)


def preemptible(world):
    return {name for name, gang in world.cluster.gangs.items() if gang.spec.preemptible}


@pytest.mark.parametrize("restart", [False, True])
def test_each_new_pod_borrows_until_an_old_one_has_gone(serving, restart):
    for each in "ab":
        replica(serving, f"new-{each}")
        assert f"new-{each}" in serving.settle().running
        if restart:
            serving.restart()
        assert preemptible(serving.settle()) == {f"new-{each}"}
        serving.finish(f"old-{each}")
        assert preemptible(serving.settle()) == set()


def test_no_more_pods_surge_than_there_are_to_replace(serving):
    for each in "abc":
        replica(serving, f"new-{each}")
    assert serving.settle().running.keys() == {"old-a", "old-b", "new-a", "new-b"}
    assert isinstance(serving.why("new-c").reasons[0], why.NonPreemptibleOverQuota)


def test_scaling_up_is_no_surge(serving):
    replica(serving, "old-c")
    assert "old-c" not in serving.settle().running


def test_surge_stays_within_the_limit(serving):
    serving.queue("q", quota=2, limit=2)
    replica(serving, "new-a")
    assert isinstance(serving.settle().why("new-a").reasons[0], why.OverLimit)


def test_the_owner_of_borrowed_gpus_takes_them_from_surge(serving):
    replica(serving, "new-a")
    serving.settle().queue("other", quota=6)
    serving.job("owed", "other", gpu=6)
    assert serving.settle().running.keys() == {"old-a", "old-b", "owed"}


def test_the_quota_that_an_old_pod_leaves_goes_to_its_successor(serving):
    serving.job("notebook", priority=150)
    replica(serving, "new-a")
    serving.settle().finish("old-a")
    assert serving.settle().running.keys() == {"old-b", "new-a"}
    assert preemptible(serving) == set()


def test_an_update_cannot_grow_non_preemptible_work_past_the_quota(serving):
    replica(serving, "new-a", gpu=2)
    replica(serving, "new-b", gpu=2)
    serving.settle().finish("old-a", "old-b")
    assert preemptible(serving.settle()) == {"new-b"}
