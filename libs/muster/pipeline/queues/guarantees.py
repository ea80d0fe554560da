"""Quota guarantees: how much of each quota can be met, and where the quotas add up to more than exists."""

from collections import Counter, defaultdict
from typing import NamedTuple

from muster.proto.queues import UNLIMITED, PoolConfig, QueueConfig, QueueQuota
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


def guaranteed(pool: PoolConfig, resource: str, offered: int) -> dict[str, int]:
    """What each queue can count on of `gpu`, `cpu` or `memory`, even if every other has taken its quota first.

    A queue is sure only of what its siblings leave of its parent's guarantee. Each keeps its quota, or the quotas below
    it if those are more, since no leaf within its quota is reclaimed from. `offered` may be unlimited.
    """
    below: Counter[str] = Counter()
    keeps: dict[str, int] = {}
    spare: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for queue in reversed(pool.queues):
        allowance = getattr(queue, resource)
        for_children = min(below[queue.name], _bound(allowance.limit))
        keeps[queue.name] = kept = max(_claim(allowance), for_children)
        below[queue.parent] += kept
        spare[queue.parent][queue.rank] += [kept - for_children] if kept else []
    yielded = {parent: _yielded(by_rank) for parent, by_rank in spare.items()}
    overdrawn = Counter(each.parent for each in pool.queues if keeps[each.name] > _claim(getattr(each, resource)))
    sure, whole = {"": _bound(offered)}, {""}  # Ranks cap quotas by a parent's fair share, so it must be sure of that.
    for queue in pool.queues:
        own, shared = _claim(getattr(queue, resource)), sure[queue.parent]
        rivals = below[queue.parent] - keeps[queue.name]
        rivals -= yielded[queue.parent][queue.rank] if queue.parent in whole else 0
        sure[queue.name] = own if shared == LARGEST else max(0, min(own, shared - rivals))
        is_crowded = overdrawn[queue.parent] > (keeps[queue.name] > own)
        if queue.parent in whole and sure[queue.name] in (own, sure[""]) and not is_crowded:
            whole.add(queue.name)
    return {name: UNLIMITED if amount == LARGEST else amount for name, amount in sure.items() if name}


def overpromises(pool: PoolConfig, offered_milli: int = UNLIMITED) -> list[Overpromise]:
    """Where GPU quotas exceed what they share. A queue with an unlimited quota counts as the sum of its children.

    This is for warnings, so it covers GPUs alone and allows for limits. `engine.fairshare` has a stricter test, over
    all three resources, on which reclaim depends.
    """
    below: Counter[str] = Counter()
    for queue in reversed(pool.queues):
        quota = below[queue.name] if queue.gpu.quota == UNLIMITED else queue.gpu.quota
        below[queue.parent] += min(quota, _bound(queue.gpu.limit))
    bounds = {"": _bound(offered_milli)} | {queue.name: _claim(queue.gpu) for queue in pool.queues}
    return [Overpromise(pool.name, name, below[name], bound) for name, bound in bounds.items() if below[name] > bound]


def quota_warnings(pool: PoolConfig, offered_milli: int) -> list[str]:
    """Every reason why a GPU quota in the pool is not guaranteed."""
    promised: dict[str, list[QueueConfig]] = defaultdict(list)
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


def _yielded(spare: dict[int, list[int]]) -> dict[int, int]:
    """What lower ranks give up to each rank. Queues that share a rank are capped one by one, which may free nothing."""
    yielded, total = {}, 0
    for rank in sorted(spare):
        yielded[rank] = total
        total += spare[rank][0] if len(spare[rank]) == 1 else 0
    return yielded


def _claim(allowance: QueueQuota) -> int:
    return min(_bound(allowance.quota), _bound(allowance.limit))


def _bound(amount: int) -> int:
    return LARGEST if amount == UNLIMITED else amount
