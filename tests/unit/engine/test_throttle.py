"""Workloads that take too much of the scheduler's time. The clock moves only while the slow ones are worked on."""

import pytest
from msgspec.structs import replace

from muster.engine import Throttle
from muster.engine.placement.pods import PodPlacer
from muster.engine.throttle import Penalty
from muster.proto import reasons as why
from tests.support.world import MINUTE, SECOND, World


class TimedWorld(World):
    """Seating one pod of a gang in `slow` takes that many seconds, or raises that error."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.slow, self.seconds, seat = {}, 0, PodPlacer.place_pod
        self.cluster.throttle = Throttle(lambda: self.seconds)

        def slowly(seats, pod, *arguments):
            if isinstance(cost := self.slow.get(pod.gang.spec.name, 0), Exception):
                raise cost
            self.seconds += cost
            return seat(seats, pod, *arguments)

        monkeypatch.setattr(PodPlacer, "place_pod", slowly)

    def decide(self):
        self.cluster.throttle.begin_cycle(self.now)
        return super().decide()

    def put_gang(self, admitted):
        super().put_gang(replace(admitted, gang=replace(admitted.gang, namespace=admitted.gang.queue)))

    def restart(self):
        penalties = self.cluster.throttle.penalties
        super().restart()
        self.cluster.throttle = Throttle(lambda: self.seconds)
        self.cluster.throttle.penalties = penalties


@pytest.fixture
def world(monkeypatch):
    world = TimedWorld(monkeypatch)
    world.node(*(f"n{n}" for n in range(8)))
    world.queue("red", 32)
    world.queue("blue", 32)
    return world


def test_a_gang_that_exhausts_its_share_is_set_aside_whole_and_the_others_start(world):
    world.slow["hard"] = 0.3
    world.job("hard", "red", 8)
    world.job("own", "red")
    world.job("other", "blue")
    world.settle()
    assert world.running == {"own": 1, "other": 1}
    assert world.seconds == pytest.approx(1.2)
    [reason] = world.why("hard").reasons
    assert reason == why.SetAside(cause="workload", until_ms=world.decision.wake_ms, seconds=1)
    assert "took more than its 1 s of a scheduling cycle" in str(reason)
    assert world.gpus("allocated") == {"red": 1, "blue": 1}


def test_it_costs_nothing_until_its_time_also_after_a_restart_and_then_gets_a_larger_share(world):
    world.slow["hard"] = 0.3
    world.job("hard", "red", 8)
    world.settle()
    spent = world.seconds
    world.restart()
    world.job("other", "blue")
    world.settle(after=SECOND)
    assert (world.running, world.seconds, world.why("hard").reasons[0].code) == ({"other": 1}, spent, "SetAside")
    world.settle(after=world.decision.wake_ms - world.now)
    assert world.running == {"other": 1, "hard": 8}


def test_a_hopeless_gang_takes_a_small_part_of_an_hour(world):
    world.slow["hard"] = 1
    world.job("hard", "red", 32)
    for _ in range(360):
        world.settle(after=10 * SECOND)
    assert 16 < world.seconds < 0.06 * 3600
    assert world.why("hard").reasons[0].seconds == 16


def test_many_gangs_that_each_stay_within_their_share_pause_their_project_alone(world):
    world.job("first", "blue")
    world.settle()
    for n in range(30):
        world.slow[f"j{n}"] = 0.5
        world.job(f"j{n}", "red")
    world.job("second", "blue")
    world.settle()
    assert world.seconds <= 2.5
    assert {"first", "second", "j0"} <= world.running.keys()
    assert world.why("j29").reasons[0].cause == "project"
    for _ in range(10):
        world.settle(after=MINUTE)
    assert len(world.running) == 32


def test_a_project_that_has_the_scheduler_to_itself_is_not_slowed(world):
    for n in range(30):
        world.slow[f"j{n}"] = 0.5
        world.job(f"j{n}", "red")
    world.settle()
    assert len(world.running) == 30


def test_moving_a_slow_workload_does_not_count_against_the_one_it_is_moved_for(monkeypatch):
    world = TimedWorld(monkeypatch)
    world.node("a", "b")
    world.queue("red", 8)
    world.queue("blue", 8)
    world.job("left", "red", on="a", gpu=4)
    world.job("right", "red", on="b", gpu=4)
    world.slow = {"left": 1.5, "right": 1.5}
    world.job("whole", "blue", gpu=8)
    world.settle().settle(after=MINUTE)  # The pod that moves is set aside, and then gets a larger share.
    assert "whole" not in world.cluster.throttle.penalties
    assert world.running["whole"] == 1


def test_a_hard_gang_gets_its_try_behind_hopeless_ones(world):
    world.slow = {"worse": 1, "worst": 1, "hard": 0.3}
    world.job("worst", "red", 32)
    world.job("worse", "red", 31)
    world.job("hard", "red", 8)
    for _ in range(90):
        world.settle(after=10 * SECOND)
    assert world.running == {"hard": 8}


def test_a_gang_that_is_set_aside_is_not_evicted_for_a_repair_that_was_not_tried(world):
    world.job("big", "red", 8)
    world.settle()
    world.cluster.throttle.penalties["big"] = Penalty(until_ms=world.now + 5 * MINUTE)
    world.remove_pod("big-0")
    world.pod("big-8", "big")
    world.settle().settle(after=2 * MINUTE)
    assert (world.running, world.evicted) == ({"big": 7}, {})
    assert world.settle(after=world.decision.wake_ms - world.now).running == {"big": 8}


def test_it_keeps_its_reservation_when_the_nodes_change(world):
    world.job("spread", "blue", on=" ".join(f"n{n}" for n in range(8)), priority=100)
    world.job("big", "red", 2, gpu=8)
    reservation = world.settle().settle(after=60 * MINUTE).gang_state("big").reservation
    world.cluster.throttle.penalties["big"] = Penalty(until_ms=world.now + MINUTE)
    world.node("cpu-only", gpus=0)
    assert reservation
    assert world.settle().gang_state("big").reservation == reservation


def test_an_error_on_one_gang_bars_it_and_the_others_start(world):
    told = []
    world.cluster.throttle.on_penalty = lambda subject, _, error: told.append((subject.name, type(error)))
    world.slow["odd"] = ZeroDivisionError()
    world.job("odd", "red", 2)
    world.job("twin", "red", 2)
    world.settle().settle(after=10 * MINUTE)
    assert (world.running, told) == ({"twin": 2}, [("odd", ZeroDivisionError)])
    assert world.why("odd").reasons[0].cause == "failure"
