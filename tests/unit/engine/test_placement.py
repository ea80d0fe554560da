"""Where pods go: parts of GPUs, packing, pools and topology."""

import pytest

from tests.support.world import group


def racks(world, gpus=4, **sizes):
    """`z0_a=2` is rack a of zone z0, with nodes a0 and a1."""
    for name, count in sizes.items():
        world.node(*(f"{name[3:]}{index}" for index in range(count)), gpus=gpus, rack=name.replace("_", "/"))


def racks_of(world, name):
    return "".join(node[0] for node in world.where(name).split())


def test_fractions_fill_a_device_exactly(world):
    world.node("n", gpus=1)
    for name, part in [("a", 0.7), ("b", 0.2), ("c", 0.1), ("d", 0.001)]:
        world.job(name, gpu=part)
    assert world.settle().running == {"a": 1, "b": 1, "c": 1}


def test_a_fraction_opens_no_gpu_while_a_shared_one_on_its_node_has_room(world):
    world.node("n", gpus=4)
    for name, gpus in [("half", 0.5), ("quarter", 0.25), ("three", 3)]:
        world.job(name, gpu=gpus)
        assert world.settle().running[name] == 1
    assert not world.evictions


def test_a_shared_gpu_is_lost_to_whole_requests(world):
    world.node("n", gpus=2)
    world.job("part", on="n", gpu=0.1)
    world.job("whole", pods=2, min_pods=1)
    assert world.settle().running == {"part": 1, "whole": 1}


def test_a_fraction_of_several_devices_needs_them_on_one_node(world):
    world.node("a", "b", gpus=1)
    world.job("j", gpu=0.25, devices=2)
    assert world.settle().running == {}
    world.node("c", gpus=2)
    assert world.settle().where("j") == "c"
    assert world.gpus("allocated") == {"q": 0.5}


@pytest.mark.parametrize(("device_mib", "cost"), [(40_000, 0.5), (80_000, 0.25), (16_000, 0)])
def test_gpu_memory_costs_its_part_of_the_device_chosen(world, device_mib, cost):
    world.node("n", gpu_mib=device_mib)
    world.job("j", gpu_mib=20_000)
    assert world.settle().gpus("allocated") == {"q": cost}


def test_gpu_memory_goes_where_its_queue_can_afford_it(world):
    world.queue("q", limit=1)
    world.node("small", gpu_mib=40_000, gpus=2)
    world.node("large", gpu_mib=80_000)
    world.job("j", pods=2, gpu_mib=40_000)
    assert world.settle().where("j") == "large large"


def test_mig_slices_cost_their_size_and_keep_fractions_away(world):
    world.node("n", gpus=1, extended={"nvidia.com/mig-3g.40gb": 2})
    world.job("slices", pods=3, min_pods=1, gpu=0, extended={"nvidia.com/mig-3g.40gb": 1})
    world.job("part", gpu=0.5)
    assert world.settle().running == {"slices": 2}
    assert world.gpus("allocated") == {"q": 6}


@pytest.mark.parametrize(("placement", "nodes"), [("binpack", "a a"), ("spread", "a b")])
@pytest.mark.parametrize("kind", ["gpu", "cpu"])
def test_placement_is_set_for_gpu_and_cpu_work_apart(world, kind, placement, nodes):
    world.pool(**{f"{kind}_placement": placement})
    world.node("a", "b")
    world.job("j", pods=2, gpu=int(kind == "gpu"))
    assert world.settle().where("j") == nodes


def test_cpu_work_keeps_off_gpu_nodes_while_it_can(world):
    world.node("gpu", cpu=4)
    world.node("plain", gpus=0, cpu=8)
    world.job("j", pods=3, min_pods=1, gpu=0, cpu=4)
    world.settle()
    assert [pod.node for pod in world.members("j")] == ["plain", "plain", "gpu"]


class TestPools:
    @pytest.fixture(autouse=True)
    def _two_pools(self, world):
        world.pool("spare")
        world.queue("q", pool="spare")
        world.node("main", gpus=2)
        world.node("extra", gpus=4, pool="spare")

    @pytest.mark.parametrize(("pods", "nodes"), [(2, "main main"), (3, "extra extra extra"), (5, "")])
    def test_the_first_pool_that_can_takes_the_whole_gang(self, world, pods, nodes):
        world.job("j", pods=pods, pools=["default", "spare"])
        assert world.settle().where("j") == nodes

    def test_idle_room_in_a_later_pool_beats_evicting(self, world):
        world.job("low", on="main", gpu=2, priority=10)
        world.job("j", gpu=2, pools=["default", "spare"])
        assert world.settle().where("j") == "extra"
        assert world.evicted == {}

    def test_elastic_pods_stay_in_their_gangs_pool(self, world):
        world.job("j", pods=4, min_pods=1, pools=["default", "spare"])
        assert world.settle().where("j") == "main main"


class TestTopology:
    def test_required_takes_the_tightest_domain_that_fits(self, world):
        racks(world, z0_a=4, z0_b=1, z1_c=3)
        world.job("j", pods=2, gpu=4, required="rack")
        assert racks_of(world.settle(), "j") == "cc"

    def test_a_domain_is_its_whole_path(self, world):
        world.node("a", rack="z0/r")
        world.node("b", rack="z1/r")
        world.job("j", pods=2, gpu=8, required="rack")
        assert world.settle().running == {}

    def test_preferred_spans_as_few_domains_as_it_can(self, world):
        racks(world, z0_a=1, z0_b=1, z0_c=3, z0_d=2)
        world.job("j", pods=5, gpu=4, preferred="rack")
        assert racks_of(world.settle(), "j") == "cccdd"

    def test_preferred_rises_one_level_at_a_time(self, world):
        racks(world, z0_a=3, z1_b=2, z1_c=2)
        world.job("j", pods=4, gpu=4, preferred="rack")
        assert racks_of(world.settle(), "j") == "bbcc"

    def test_sub_groups_keep_to_their_racks_within_the_gangs_zone(self, world):
        racks(world, z0_a=3, z0_b=1, z1_c=2, z1_d=2)
        groups = [group(name, 2, required="rack") for name in "xy"]
        world.job("j", pods=[{"group": name} for name in "xxyy"], groups=groups, gpu=4, required="zone")
        assert racks_of(world.settle(), "j") == "ccdd"

    def test_a_sub_group_leaves_the_only_node_that_suits_another(self, world):
        world.node("a", gpus=3, rack="z0/r")
        world.node("b", "c", gpus=2, rack="z0/r")
        groups = [group("wide", 4, required="rack"), group("tight", 3, required="node")]
        world.job("j", pods=[{"group": "wide"}] * 4 + [{"group": "tight"}] * 3, groups=groups)
        assert world.settle().running == {"j": 7}

    def test_a_replacement_stays_in_its_gangs_domain(self, world):
        racks(world, z0_a=2, z0_b=1)
        world.pod("theirs", on="a1", gpu=4)
        world.job("j", pods=2, on="a0", gpu=4, required="rack")
        assert world.settle().where("j") == "a0"
        world.remove_pod("theirs")
        assert world.settle().where("j") == "a0 a1"

    @pytest.mark.parametrize("size", [2, 10])
    def test_room_is_made_in_the_domain_with_fewest_victims(self, world, size):
        racks(world, z0_a=size, z0_b=size, z0_c=size)
        for node in list(world.nodes):
            for index in range(parts := 2 if node[0] == "b" else 4):
                world.job(f"{node}.{index}", on=node, gpu=4 // parts, priority=10)
        world.job("j", pods=size, gpu=4, required="rack")
        assert racks_of(world.settle(), "j") == "b" * size
        assert len(world.evictions) == 2 * size
