"""Runs a scenario under a policy."""

from collections.abc import Callable

from msgspec.structs import replace

from muster.proto.queues import UsageWindow
from muster.tools.simulate import Policy
from muster.tools.simulate.checker import Checker
from muster.tools.simulate.engine_adapter import Engine
from muster.tools.simulate.replay import Replay
from muster.tools.simulate.results import PolicyResult, measure
from muster.tools.simulate.scenario import Scenario
from muster.tools.simulate.static_fifo import StaticFifo


def simulate(scenario: Scenario, policy: Policy, on_completion: Callable[[], None] = lambda: None) -> PolicyResult:
    pool = scenario.pool
    if policy is Policy.NO_RESERVATIONS:
        pool = replace(pool, reserve_after_ms=-1)
    elif policy is Policy.TIME_BASED:
        pool = replace(pool, time_based=pool.time_based or UsageWindow())
    scheduler = StaticFifo(scenario) if policy is Policy.STATIC_FIFO else Engine(scenario, pool)
    checker = Checker(scenario, quotas=policy is not Policy.STATIC_FIFO)
    replay = Replay(scenario, scheduler, checker)
    replay.run(on_completion)
    return measure(policy, scenario, replay, checker)
