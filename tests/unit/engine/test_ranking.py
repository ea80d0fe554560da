"""Array arithmetic only saves work: the node that is chosen is the one that looking at every node would choose."""

from collections import Counter
from random import Random
from unittest.mock import Mock

import pytest

from muster.engine import NodeRules
from muster.engine.placement.filters import pod_filter_for
from muster.engine.scoring.packing import Packer
from muster.engine.scoring.pod_mix import PodMix
from muster.engine.scoring.ranking import Rankings
from muster.pipeline.accounting.deadline import OutOfTimeError
from tests.support.random_worlds import RandomWorld
from tests.support.seeds import seeds
from tests.support.world import World, having, shape


def any_size(random):
    gpus = random.choice(
        [
            {"gpu": random.choice([0, 1, 2, 4])},
            {"gpu": random.choice([0.1, 0.25, 0.5, 0.7]), "devices": random.choice([1, 1, 2, 3])},
            {"gpu_mib": random.randrange(1000, 60_000)},
        ]
    )
    return gpus | {"cpu": random.choice([0, 1, 3, 9]), "memory": random.choice([1, 30, 90])}


def used_world(random, placement="binpack"):
    world = World()
    world.pool(gpu_placement=placement, cpu_placement=placement, consolidate=False)
    world.queue("q")
    for n in range(30):
        hardware = {"gpus": random.choice([0, 2, 8]), "gpu_mib": random.choice([0, 24_000, 80_000])}
        world.node(f"n{n}", cpu=random.choice([8, 64]), rack=f"z{n % 3}/r", **hardware)
    for n in range(60):
        world.job(f"j{n}", **any_size(random), **random.choice([{}, {}, {"selector": having(zone=f"z{n % 3}")}]))
    world.cycle()
    world.finish(*random.sample(sorted(world.gangs), 15))
    return world


@pytest.mark.parametrize("placement", ["binpack", "spread"])
@pytest.mark.parametrize("seed", seeds(4))
def test_the_best_node_is_the_best_of_all_that_fit(seed, placement):
    world = used_world(random := Random(seed), placement)
    pool = world.cluster.pools["default"]
    rankings, layout = Rankings(pool, world.cluster.pod_mix.mix()), pool.layout
    sizes = [shape(**any_size(random)) for _ in range(25)]
    for _ in range(3):
        for size in sizes:
            ranking, allowed = rankings.of(size), layout.profile(size).eligibility.allowed.copy()
            wasteful = layout.has_gpus * (not size.gpus and not size.share)
            fitting = [node for node in layout.nodes if allowed[node.index] and node.available.fits(size)]
            fitting.sort(key=lambda node: (wasteful[node.index], ranking.choice(node, node.available).cost))
            for expected in [*fitting, None][:4]:
                assert ranking.best(allowed) is expected
                allowed[expected.index if expected else 0] = False
        world.finish(*random.sample(sorted(world.gangs), random.choice([2, 15])))


@pytest.mark.parametrize("seed", seeds(4))
def test_the_tables_give_the_stranded_gpu_of_adding_up_every_kind(seed):
    world = used_world(random := Random(seed))
    layout = world.cluster.pools["default"].layout
    mix = PodMix(Counter(shape(**any_size(random) | {"cpu": random.choice([0, 0, 3]), "memory": 0}) for _ in range(40)))
    packer, scale = Packer(layout, mix), {kind.rules for kind in mix.weights}
    packer.gpu_per_cpu = float("inf")  # Nothing starves.
    assert scale == {NodeRules()}
    for node in layout.nodes:
        free, mib = node.available, node.available.device_mib
        parts, usable = tuple(free.shared.values()), 0
        for kind, weight in mix.weights.items():
            if kind.cpu_milli <= free.cpu_milli and kind.gpus <= free.gpus:
                scraps = sum(part for part in parts if kind.share and part >= kind.share.slivers(mib))
                usable += weight * (1000 * free.gpus + scraps / (mib or 1))
        expected = 1000 * free.gpus + sum(parts) / (mib or 1) - usable
        found = packer.stranded(node.index, free.gpus, free.cpu_milli, free.memory_bytes, parts)
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("seed", seeds(25))
def test_a_filters_masks_agree_with_filtering_one_node_at_a_time(seed):
    world = RandomWorld(Random(seed), 4)
    accounting = world.cluster.accounting
    for pod in (pod for pod in world.cluster.pods.values() if not pod.node):
        for layout in (pool.layout for pool in world.cluster.pools.values()):
            if pod_filter := pod_filter_for(accounting, pod):
                masks = list(pod_filter.masks(layout))
                for node in layout.nodes:
                    failed = (name for name, passing in masks if not passing[node.index])
                    assert next(failed, "") == pod_filter.failed_filter(node)


def test_a_ranking_that_was_interrupted_misses_no_change(world, monkeypatch):
    world.node("a", "b")
    pool = world.cluster.pools["default"]
    ranking, everywhere = Rankings(pool, world.cluster.pod_mix.mix()).of(shape(8)), pool.layout.working
    assert ranking.best(everywhere).name == "a"
    world.pod("other", on="a")
    with monkeypatch.context() as patch, pytest.raises(OutOfTimeError):  # noqa: PT012
        patch.setattr(ranking, "_score", Mock(side_effect=OutOfTimeError))
        ranking.best(everywhere)
    assert ranking.best(everywhere).name == "b"
