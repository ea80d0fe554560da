"""An episode is one fault, or two that overlap. This draws them from a seed, and keeps a pair in step."""

import asyncio
import itertools
from collections.abc import Callable
from typing import NamedTuple

OVERLAP_SECONDS = 0.5
"""The least time for which both faults of a pair are in force."""


class Fault(NamedTuple):
    inject: Callable
    target: str = ""
    """Two faults with the same target are never paired."""
    order: int = 1
    """In a pair the lower strikes first: 0 if striking needs a working cluster, 2 if the fault soon ends by itself."""


def draw(dice, faults, count, paired):
    """`count` faults as tuples of kinds. The share `paired` of them is in pairs, if any two kinds can be."""

    def compatible(first, second):
        return first != second and not (faults[first].target and faults[first].target == faults[second].target)

    def deck(kinds):
        """Every kind comes once before any comes again."""
        while True:
            yield from dice.sample(kinds, len(kinds))

    episodes, passed_over = [], []
    if sociable := [kind for kind in faults if any(compatible(kind, other) for other in faults)]:
        cards = deck(sociable)
        for _ in range(int(count * paired) // 2):
            first = passed_over.pop() if passed_over else next(cards)
            while not compatible(first, second := next(cards)):
                passed_over.append(second)
            episodes.append(tuple(sorted((first, second), key=lambda kind: faults[kind].order)))
    episodes += [(kind,) for kind in itertools.islice(deck(list(faults)), count - 2 * len(episodes))]
    return dice.sample(episodes, len(episodes))


class Turn:
    """A fault prepares on a healthy cluster, awaits `begin`, strikes, awaits `overlap`, and only then ends."""

    def __init__(self, turns, index):
        self._turns, self.index = turns, index
        self.prepared, self.struck = asyncio.Event(), asyncio.Event()

    @classmethod
    def for_faults(cls, count):
        turns = []
        turns += [cls(turns, index) for index in range(count)]
        return turns

    @property
    def alone(self):
        return len(self._turns) == 1

    async def begin(self):
        self.prepared.set()
        for turn in self._turns:
            await turn.prepared.wait()
        for turn in self._turns[: self.index]:
            await turn.struck.wait()

    async def all_struck(self):
        self.struck.set()
        for turn in self._turns:
            await turn.struck.wait()

    async def overlap(self, seconds=0):
        """Stay in force until the other fault is too, and then for this long."""
        await self.all_struck()
        await asyncio.sleep(seconds if self.alone else max(seconds, OVERLAP_SECONDS))
