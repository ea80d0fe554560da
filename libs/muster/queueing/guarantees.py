"""How much of each quota can be kept, and where more has been promised than exists."""

from collections import Counter, defaultdict
from typing import NamedTuple

from muster.proto.queues import UNLIMITED, Allowance, PoolTerms, QueueTerms
from muster.proto.units import LARGEST


class Overpromise(NamedTuple):
    """GPU quotas that add up to more than they share."""

    pool: str
    parent: str
    """Empty at the top of the pool."""
    promised_milli: int
    available_milli: int

    def __str__(self) -> str:
        where, owner = (f"below {self.parent} ", "it has") if self.parent else ("", "its ready nodes offer")
        where += f"in pool {self.pool}"
        return (
            f"the quotas {where} add up to {self.promised_milli / 1000:g} GPUs,"
            f" but {owner} {self.available_milli / 1000:g}, so not all can be met at once"
        )


def guaranteed(pool: PoolTerms, resource: str, offered: int) -> dict[str, int]:
    """What each queue can count on of `gpu`, `cpu` or `memory`, even if every other has taken its quota first.

    Nothing within its quota is reclaimed, except by a higher rank. So a queue is sure only of what is left of its
    parent's guarantee once its siblings of the same or a higher rank have theirs. `offered` may be unlimited.
    """
    claims = {queue.name: _claim(getattr(queue, resource)) for queue in pool.queues}
    by_rank: dict[str, Counter[int]] = defaultdict(Counter)
    for queue in pool.queues:
        by_rank[queue.parent][queue.rank] += claims[queue.name]
    for claimed in by_rank.values():
        total = 0
        for rank in sorted(claimed, reverse=True):
            total = claimed[rank] = total + claimed[rank]
    sure = {"": _bound(offered)}
    for queue in pool.queues:
        own, shared = claims[queue.name], sure[queue.parent]
        rivals = by_rank[queue.parent][queue.rank] - own
        sure[queue.name] = own if shared == LARGEST else max(0, min(own, shared - rivals))
    return {name: UNLIMITED if amount == LARGEST else amount for name, amount in sure.items() if name}


def overpromises(pool: PoolTerms, offered_milli: int = UNLIMITED) -> list[Overpromise]:
    """A queue with an unlimited quota counts as promising what its children do."""
    below: Counter[str] = Counter()
    for queue in reversed(pool.queues):
        asked = below[queue.name] if queue.gpu.quota == UNLIMITED else queue.gpu.quota
        below[queue.parent] += min(asked, _bound(queue.gpu.limit))
    bounds = {"": _bound(offered_milli)} | {queue.name: _claim(queue.gpu) for queue in pool.queues}
    return [Overpromise(pool.name, name, below[name], bound) for name, bound in bounds.items() if below[name] > bound]


def quota_warnings(pool: PoolTerms, offered_milli: int) -> list[str]:
    """Every reason why a GPU quota in the pool is not guaranteed."""
    promised: dict[str, list[QueueTerms]] = defaultdict(list)
    for queue in sorted(pool.queues, key=lambda queue: queue.rank):
        if queue.gpu.quota > 0:
            promised[queue.parent].append(queue)
    unlimited = [
        f"in pool {pool.name}, {queue.name} has an unlimited GPU quota, so the quota of {lowest.name} is not guaranteed"
        for queue in pool.queues
        for lowest in promised[queue.parent][:1]
        if _claim(queue.gpu) == LARGEST and lowest.rank <= queue.rank
    ]
    return [*map(str, overpromises(pool, offered_milli)), *unlimited]


def _claim(allowance: Allowance) -> int:
    return min(_bound(allowance.quota), _bound(allowance.limit))


def _bound(amount: int) -> int:
    return LARGEST if amount == UNLIMITED else amount
