import asyncio
import random
from collections import Counter

import pytest

from tests.chaos.episodes import Turn, draw
from tests.chaos.faults import FAULTS
from tests.chaos.run import Outcome
from tests.chaos.summary import Summary


@pytest.mark.parametrize("seed", range(5))
def test_half_of_the_faults_are_in_pairs_and_every_kind_has_its_share(seed):
    episodes = draw(random.Random(seed), FAULTS, 500, 0.5)
    assert Counter(map(len, episodes)) == {1: 250, 2: 125}
    for size in (1, 2):
        counts = Counter(kind for kinds in episodes if len(kinds) == size for kind in kinds)
        assert min(counts[kind] for kind in FAULTS) >= 250 // len(FAULTS) - 1
    for first, second in ([FAULTS[kind] for kind in kinds] for kinds in episodes if len(kinds) == 2):
        assert first.order <= second.order
        assert first is not second
        assert not first.target or first.target != second.target
    assert episodes == draw(random.Random(seed), FAULTS, 500, 0.5)


def test_kinds_that_cannot_be_paired_come_alone():
    kinds = {kind: FAULTS[kind] for kind in ("wipe-nats", "restart-nats")}
    assert [len(each) for each in draw(random.Random(0), kinds, 4, 1)] == [1] * 4


@pytest.mark.parametrize("slow", [0, 1])
async def test_both_faults_prepare_before_either_strikes_and_strike_before_either_ends(slow):
    steps = []

    async def fault(turn):
        await asyncio.sleep(0.02 * (turn.index == slow))
        steps.append("prepared")
        await turn.begin()
        await asyncio.sleep(0.02 * (turn.index == slow))
        steps.append(f"struck {turn.index}")
        await turn.all_struck()
        steps.append("ended")

    await asyncio.gather(*map(fault, Turn.for_faults(2)))
    assert steps == ["prepared", "prepared", "struck 0", "struck 1", "ended", "ended"]


def test_a_pair_has_longer_to_recover_than_a_single_fault():
    summary = Summary(6, {1: 15, 2: 30})
    for kinds, seconds in [(["a"], 15), (["a"], 16), (["a", "b"], 30), (["a", "b"], 31)]:
        summary.add(Outcome(kinds, "", seconds, "stages"))
    assert summary.failures == [
        "after fault 2: slow: 16.0 s after a, over 15 s (stages)",
        "after fault 6: slow: 31.0 s after a + b, over 30 s (stages)",
    ]
