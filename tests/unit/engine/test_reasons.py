"""What a waiting workload is told."""

import pytest

from muster.proto import reasons as why
from muster.proto.k8s.nodes import Taint
from tests.support.world import HOUR, MINUTE, group, having, pods_with


def told(world, name="j"):
    return world.settle().why(name)


def test_over_limit(world):
    world.node("n")
    world.queue("q", limit=3)
    world.job("old", on="n", gpu=2)
    world.job("j", gpu=2)
    answer = told(world)
    assert answer.reasons == (why.OverLimit(queue="q", resource="gpu", asked=2000, used=2000, bound=3000),)
    assert answer.remedy == "raise the limit of queue q to 4 GPUs"
    assert not answer.lacks_nodes


def test_non_preemptible_over_an_ancestors_quota(world):
    world.node("n")
    world.queue("dept", quota=1)
    world.queue("team", quota=4, parent="dept")
    world.job("j", "team", gpu=2, priority=100)
    answer = told(world)
    assert answer.reasons == (
        why.NonPreemptibleOverQuota(queue="dept", resource="gpu", asked=2000, used=0, bound=1000),
    )
    assert answer.remedy == "make it preemptible, or raise the quota of queue dept to 2 GPUs"
    assert not answer.lacks_nodes


def test_queue_missing(world):
    world.job("j", "typo")
    assert str(told(world)) == "There is no leaf queue 'typo'."


@pytest.mark.parametrize(
    ("job", "sentence"),
    [
        ({"pods": 5, "min_pods": 8}, "Only 5 of the 8 pods that the gang needs exist."),
        ({"pods": [{"group": "x"}], "groups": [group("x", 2)]}, "Only 1 of the 2 pods that sub-group x needs exist."),
        ({"problem": "it is gated"}, "Pod j-0: it is gated."),
    ],
)
def test_a_gang_that_is_not_ready_to_be_tried(world, job, sentence):
    world.node("n")
    world.job("j", **job)
    assert str(told(world)) == sentence
    assert not told(world).lacks_nodes


@pytest.mark.parametrize(
    ("job", "detail"),
    [
        ({"gpu": 9}, "a pod needs 9 GPUs, and the largest node has 8 GPUs"),
        ({"pods": 3, "gpu": 4}, "even empty, it holds only 2 of the 3 pods"),
        ({"gpu_mib": 90_000}, "a pod needs 90000 MiB of GPU memory, and the most is 80000 MiB"),
        ({"selector": having(card="new")}, "none of its nodes passes the filters"),
    ],
)
def test_can_never_fit(world, job, detail):
    world.node("n")
    world.job("j", **job)
    assert told(world).reasons[0] == why.NeverFits(pool="default", detail=detail)
    assert told(world).lacks_nodes


def test_an_unknown_level_names_the_known_ones(world):
    world.node("n")
    world.job("j", required="row")
    assert "has no level 'row'; its levels are zone, rack" in str(told(world))


def test_nodes_lost_to_each_filter_and_the_shortage_on_the_rest(world):
    world.node("down", ready=False)
    world.node("t1", "t2", taints=(Taint(key="x", effect="NoSchedule"),))
    world.node("n")
    world.pod("theirs", on="n", gpu=7)
    world.job("j", gpu=2)
    answer = told(world)
    assert answer.reasons == (
        why.ShortOf(pool="default", resource="gpu", asked=2000, free=1000),
        why.NodesFiltered(nodes=4, lost={"taints": 2, "not being ready": 1}),
    )
    assert answer.remedy == "free or add 1 GPU"


def test_pods_that_shun_each_other_need_more_nodes(world):
    world.node("a", "b")
    world.job("j", pods=3, anti_affinity=(pods_with(app="j"),))
    assert "pod anti-affinity" in str(told(world))
    assert told(world).remedy == "ask for at most 2 pods"


def test_fragmentation(world):
    world.node("a", "b", "c")
    for node in "abc":
        world.pod(node, on=node, gpu=4)
    world.job("j", gpu=8)
    answer = told(world)
    assert str(answer.reasons[0]) == "12 GPUs free in pool default, but at most 4 GPUs on one node"
    assert answer.remedy == "ask for at most 4 GPUs a pod"
    assert answer.lacks_nodes


def test_the_best_domain(world):
    world.node("a0", "a1", "a2", rack="z/a")
    world.node("b0", rack="z/b")
    world.pod("theirs", on="a0")
    world.job("j", pods=3, gpu=8, required="rack")
    assert told(world).reasons[0] == why.NoDomainFits(level="rack", domain="z/a", pods=3, pods_that_fit=2)


def test_waiting_for_victims(world):
    world.node("n", gpus=2)
    world.job("low", on="n n", priority=10)
    world.job("j", gpu=2)
    world.cycle()
    assert world.why("j").reasons == (why.WaitingForVictims(pods=2),)
    assert not world.why("j").lacks_nodes


def test_held_back_by_a_minimum_run_time_and_a_budget(world):
    world.node("a", "b", gpus=1)
    world.queue("q", preempt_min_runtime_ms=30 * MINUTE)
    world.job("young", on="a", priority=10, ran=10 * MINUTE)
    world.job("web", on="b", priority=10)
    world.budget("web", 0)
    world.job("j")
    assert set(told(world).reasons) >= {
        why.HeldBack(by="minimum run time", name="q", until_ms=world.now + 20 * MINUTE),
        why.HeldBack(by="disruption budget", name="ns/web"),
    }


def test_a_reservation_is_told_to_its_owner_and_to_those_it_holds_back(world):
    world.node("n", gpus=4)
    world.queue("q", quota=8)
    world.job("busy", on="n", priority=100, max_runtime_ms=3 * HOUR)
    world.job("big", gpu=4, priority=100)
    ends_ms = world.now + 2 * HOUR
    world.settle().settle(after=5 * MINUTE)
    world.job("j", priority=100)
    assert told(world).reasons[0] == why.HeldBack(by="reservation", name="ns/big", until_ms=ends_ms)
    assert why.Reserved(nodes=1) in world.why("big").reasons
    assert world.why("big").start_estimate_ms == ends_ms


def test_over_fair_share_says_how_much_quota_would_do(world):
    world.node("n")
    world.queue("other")
    world.job("theirs", "other", 8, on="n " * 8, min_pods=1)
    world.job("j", gpu=6)
    answer = told(world)
    assert why.OverFairShare(queue="q", resource="gpu", asked=6000, used=0, bound=4000) in answer.reasons
    assert answer.remedy.endswith("raise the quota of queue q to 6 GPUs")
    world.queue("q", quota=6)
    assert "j" in world.settle().running


def test_positions_follow_the_queues_order(world):
    world.job("old")
    world.job("young", gpu=2)
    world.job("urgent", priority=90)
    assert [told(world, name).position for name in ("urgent", "old", "young")] == [1, 2, 3]


@pytest.mark.parametrize(("limit_ms", "wait_ms"), [(4 * HOUR, 3 * HOUR), (None, None)])
def test_an_estimate_needs_every_run_time_in_the_way(world, limit_ms, wait_ms):
    world.node("n", gpus=2)
    world.job("short", on="n", max_runtime_ms=2 * HOUR)
    world.job("long", on="n", max_runtime_ms=limit_ms)
    world.job("j", gpu=2)
    world.job("behind", gpu=2)
    assert told(world).start_estimate_ms == (wait_ms and world.now + wait_ms)
    assert told(world, "behind").start_estimate_ms is None


def test_a_refused_bind(world):
    world.node("n")
    world.job("j")
    world.decide()
    world.cluster.refuse("j-0", "denied by a webhook", world.now)
    assert told(world).reasons == (why.BindRefused(detail="denied by a webhook", retry_ms=world.now + 1000),)


def test_gpu_memory_that_is_too_dear_on_the_free_gpus_is_over_limit(world):
    world.node("small", gpu_mib=40_000)
    world.node("large", gpu_mib=80_000)
    world.pod("theirs", on="large", gpu=8)
    world.queue("q", limit=1)
    world.job("j", pods=2, gpu_mib=30_000)
    assert told(world).reasons[0] == why.OverLimit(queue="q", resource="gpu", asked=1500, used=0, bound=1000)
    assert not told(world).lacks_nodes
