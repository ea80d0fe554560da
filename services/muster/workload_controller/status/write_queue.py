"""A priority queue of objects whose status must be written, and the rate limit of those writes."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator
from enum import IntEnum
from typing import Generic, TypeVar

LONGEST_YIELD_SECONDS = 0.2

K = TypeVar("K", bound=Hashable)


class Urgency(IntEnum):
    """The most urgent first."""

    IMMEDIATE = 0
    """What others act on: gang state that a restarted scheduler must know of, a stop, or a ComputeDomain."""
    GANG = 1
    POD = 2
    """A new cause. A gang's comes before its pods', since one write then answers `muster why` for all of them."""
    OWNER = 3
    BARE_POD = 4
    """Status annotations. Those of bare pods are the most numerous, and say the least that is new."""
    REFRESH = 5
    """Only figures have changed."""


_Lanes = list[OrderedDict[K, float]]
"""One namespace's keys, by urgency, each with the time when it is due."""


class WriteQueue(Generic[K]):
    """It holds keys, not contents, so many changes to an object cost one write.

    Immediate writes go first and refreshes last. Within each of those three tiers, namespaces take turns, so that one
    project's backlog does not delay another's reasons.
    """

    def __init__(self, delay_seconds: float, refresh_seconds: float) -> None:
        self._delays = [{Urgency.IMMEDIATE: 0, Urgency.REFRESH: refresh_seconds}.get(u, delay_seconds) for u in Urgency]
        self._tiers: list[OrderedDict[str, _Lanes[K]]] = [OrderedDict() for _ in range(3)]
        self._places: dict[K, tuple[str, Urgency]] = {}

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, key: K) -> bool:
        return key in self._places

    def put(self, key: K, namespace: str, urgency: Urgency, now: float) -> None:
        """A key keeps its place for as long as its urgency stays the same."""
        if self._places.get(key) != (namespace, urgency):
            self.discard(key)
            if namespace not in (tier := self._tier(urgency)):
                tier[namespace] = [OrderedDict() for _ in Urgency]
            tier[namespace][urgency][key] = now + self._delays[urgency]
            self._places[key] = namespace, urgency

    def discard(self, key: K) -> None:
        if place := self._places.pop(key, None):
            namespace, urgency = place
            del (tier := self._tier(urgency))[namespace][urgency][key]
            if not any(tier[namespace]):
                del tier[namespace]

    def pop(self, now: float) -> K | None:
        """The most urgent key that has waited out its delay, of the namespace whose turn it is."""
        for key, due in self._heads():
            if due <= now:
                namespace, urgency = self._places[key]
                self._tier(urgency).move_to_end(namespace)
                self.discard(key)
                return key
        return None

    def next_due(self) -> float | None:
        return min((due for _, due in self._heads()), default=None)

    def _heads(self) -> Iterator[tuple[K, float]]:
        """The first of each lane, in the order of their turns."""
        return (next(iter(lane.items())) for tier in self._tiers for lanes in tier.values() for lane in lanes if lane)

    def _tier(self, urgency: Urgency) -> OrderedDict[str, _Lanes[K]]:
        return self._tiers[{Urgency.IMMEDIATE: 0, Urgency.REFRESH: 2}.get(urgency, 1)]


class RateLimiter:
    """Binds draw on the same allowance as writes, and go first. Even a flood of them lets a trickle of writes by."""

    def __init__(self, per_second: float) -> None:
        self.next_write_at = self.last_bind_at = 0.0
        self._interval_seconds = 1 / per_second

    def write(self, now: float) -> None:
        self.next_write_at = max(self.next_write_at, now) + self._interval_seconds

    def bind(self, now: float) -> None:
        self.last_bind_at = now
        if self.next_write_at < now + LONGEST_YIELD_SECONDS:
            self.next_write_at = min(max(self.next_write_at, now) + self._interval_seconds, now + LONGEST_YIELD_SECONDS)
