"""On a pool of many nodes, the search for victims looks at few of them, and must pick the right ones."""

import pytest

from muster.engine.facts import HostPorts
from tests.support.world import HOST, HOUR, MINUTE, having

AMD = "amd.com/gpu"


@pytest.mark.parametrize("obstacle", ["too large", "pinned"])
def test_the_one_node_whose_pods_can_move_is_found(world, obstacle):
    def gpus(count):
        return {"gpu": 0, "extended": {AMD: count}}

    world.node("last", *(f"n{n}" for n in range(200)), gpus=0, extended={AMD: 8})
    for n in range(200):
        held = gpus(6) if obstacle == "too large" else gpus(2) | {"selector": having(**{HOST: f"n{n}"})}
        world.job(f"stays{n}", on=f"n{n}", **held)
    for n in range(3):
        world.job(f"moves{n}", on="last", **gpus(2))
    world.job("whole", **gpus(8))
    world.settle()
    assert (world.where("whole"), sorted(world.evicted)) == ("last", ["moves0", "moves1", "moves2"])


def test_a_victim_that_also_holds_the_host_port_costs_no_more_for_that(world):
    port = HostPorts.of((80, "TCP", ""))
    world.node(*(f"n{n}" for n in range(20)))
    for n in range(19):
        world.job(f"old{n}", on=f"n{n}", gpu=8, ran=50 * HOUR)
    world.job("young", on="n19", gpu=8, ran=MINUTE, ports=port)
    world.job("urgent", gpu=8, priority=75, ports=port)
    world.settle()
    assert world.evicted == {"young": 1}
