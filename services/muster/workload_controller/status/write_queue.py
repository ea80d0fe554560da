"""A priority queue of objects whose status must be written, and the rate limit of those writes."""

from collections import OrderedDict
from collections.abc import Hashable
from enum import IntEnum
from itertools import islice, product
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


_TIERS = ([Urgency.IMMEDIATE], [Urgency.GANG, Urgency.POD, Urgency.OWNER, Urgency.BARE_POD], [Urgency.REFRESH])
"""Within a tier, namespaces take turns, so that one project's backlog does not delay another's reasons."""


class WriteQueue(Generic[K]):
    """It holds keys, not contents, so many changes to an object cost one write."""

    def __init__(self, delay_seconds: float, refresh_seconds: float) -> None:
        self._delays = [{Urgency.IMMEDIATE: 0, Urgency.REFRESH: refresh_seconds}.get(u, delay_seconds) for u in Urgency]
        self._lanes: OrderedDict[str, list[OrderedDict[K, float]]] = OrderedDict()
        """By namespace, the next to have its turn first, and then by urgency: when each key is due."""
        self._places: dict[K, tuple[str, Urgency]] = {}

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, key: K) -> bool:
        return key in self._places

    def put(self, key: K, namespace: str, urgency: Urgency, now: float) -> None:
        """A key keeps its place for as long as its urgency stays the same."""
        if self._places.get(key) != (namespace, urgency):
            self.discard(key)
            if namespace not in self._lanes:
                self._lanes[namespace] = [OrderedDict() for _ in Urgency]
            self._lanes[namespace][urgency][key] = now + self._delays[urgency]
            self._places[key] = namespace, urgency

    def discard(self, key: K) -> None:
        if place := self._places.pop(key, None):
            namespace, urgency = place
            del self._lanes[namespace][urgency][key]
            if not any(self._lanes[namespace]):
                del self._lanes[namespace]

    def pop(self, now: float) -> K | None:
        """The most urgent key that has waited out its delay, of the namespace whose turn it is."""
        for tier, (namespace, lanes) in product(_TIERS, self._lanes.items()):
            for key, due in (first for urgency in tier for first in islice(lanes[urgency].items(), 1)):
                if due <= now:
                    self._lanes.move_to_end(namespace)
                    self.discard(key)
                    return key
        return None

    def next_due(self) -> float | None:
        return min(
            (next(iter(lane.values())) for lanes in self._lanes.values() for lane in lanes if lane), default=None
        )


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
