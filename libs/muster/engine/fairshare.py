"""Divides a pool among its queues, top-down and one resource at a time."""

from __future__ import annotations

from itertools import groupby

from muster.engine.amounts import ENDLESS, Vector, least, most, plus, total, within
from muster.engine.state.pools import Pool
from muster.engine.state.queues import Queue
from muster.proto.queues import UsageWindow

_GRAINS = (1000, 1, 1)
"""Surplus GPUs are offered whole."""


def divide(pool: Pool) -> None:
    """Set every queue's demand, fair share and capped quota, if anything that they depend on has changed."""
    if pool.shares_stale:
        pool.shares_stale = False
        wants: dict[Queue, Vector] = {}
        for queue in reversed(pool.queues.values()):
            children = queue.children
            queue.demand = total(wants[c] for c in children) if children else plus(queue.allocated, queue.pending)
            (gpu, cpu, memory), limit = queue.demand, queue.limit
            wants[queue] = min(gpu, limit[0]), min(cpu, limit[1]), min(memory, limit[2])
        _divide_among(pool.roots, pool.offered, pool.offered, wants, pool.terms.time_based)
        _check_backing(pool.roots, pool.layout.offered, backed=True)
        pool.standings = hash(tuple((q.entitled, q.assured, q.backed, not q.lines) for q in pool.queues.values()))


def _check_backing(siblings: list[Queue], available: Vector, *, backed: bool) -> None:
    """Unlimited CPU and memory are the default, so they promise nothing."""
    quotas = [queue.quota for queue in siblings]
    owed = [index for index, quota in enumerate(quotas) if quota[0]]
    if len(owed) == 1 and siblings[owed[0]].children:  # The root of a tree of Queues is often unlimited.
        gpu, cpu, memory = quotas[owed[0]]
        quotas[owed[0]] = available[0] if gpu == ENDLESS else gpu, cpu, memory
    promised = total((gpu, cpu * (cpu < ENDLESS), memory * (memory < ENDLESS)) for gpu, cpu, memory in quotas)
    backed = backed and within(promised, available)
    for queue, quota in zip(siblings, quotas, strict=True):
        queue.backed = backed
        if queue.children:
            _check_backing(queue.children, quota, backed=backed)


def _divide_among(
    siblings: list[Queue], offered: Vector, assured: Vector, wants: dict[Queue, Vector], past: UsageWindow | None
) -> None:
    """`offered` is their parent's fair share, and `assured` the smallest quota above them."""
    siblings = sorted(siblings, key=lambda queue: (-queue.terms.rank, queue.age))
    ranks = [list(rank) for _, rank in groupby(siblings, key=lambda queue: queue.terms.rank)]
    (gpu_quota, gpu), (cpu_quota, cpu), (memory_quota, memory) = (
        _divide_resource(ranks, resource, offered[resource], wants, past) for resource in range(3)
    )
    cpu_quota |= _despite_unlimited(ranks, 1, assured[1], cpu_quota, wants)
    memory_quota |= _despite_unlimited(ranks, 2, assured[2], memory_quota, wants)
    for queue in siblings:
        queue.share = gpu[queue], cpu[queue], memory[queue]
        queue.assured = gpu_quota[queue], cpu_quota[queue], memory_quota[queue]
        queue.entitled = most(queue.share, queue.assured)
        if queue.children:
            _divide_among(queue.children, queue.share, least(assured, queue.assured), wants, past)


def _despite_unlimited(
    ranks: list[list[Queue]], resource: int, left: int, capped: dict[Queue, int], wants: dict[Queue, Vector]
) -> dict[Queue, int]:
    """The quotas of CPU or memory that a higher rank must not void just because its own was left unlimited."""
    quotas: dict[Queue, int] = {}
    for rank in ranks:
        stated = [queue for queue in rank if queue.quota[resource] < ENDLESS]
        quotas |= {queue: ENDLESS for queue in rank if queue.quota[0] and queue.quota[resource] == ENDLESS}
        quotas |= {queue: max(capped[queue], min(queue.quota[resource], left)) for queue in stated}
        left -= sum(min(quotas[queue], wants[queue][resource]) for queue in stated)
    return quotas


def _divide_resource(
    ranks: list[list[Queue]], resource: int, offered: int, wants: dict[Queue, Vector], past: UsageWindow | None
) -> tuple[dict[Queue, int], dict[Queue, int]]:
    """Each sibling's capped quota and fair share."""
    quotas: dict[Queue, int] = {}
    shares: dict[Queue, int] = {}
    left, cap = offered, ENDLESS
    for rank in ranks:
        for queue in rank:
            quota = quotas[queue] = min(queue.quota[resource], cap)
            share = shares[queue] = min(offered if quota == ENDLESS else quota, wants[queue][resource])
            left -= share
        cap = max(left, 0)
    for rank in ranks:
        if left > 0 and (hungry := {q: more for q in rank if (more := wants[q][resource] - shares[q])}):
            for queue, gift in _split(left, hungry, _weights(list(hungry), resource, past), _GRAINS[resource]).items():
                shares[queue] += gift
                left -= gift
    return quotas, shares


def _weights(hungry: list[Queue], resource: int, past: UsageWindow | None) -> dict[Queue, tuple[int, int]]:
    """Each queue's weight after, and before, past usage is taken into account."""
    allowances = {queue: queue.allowances[resource] for queue in hungry}
    weight = sum(allowance.weight_milli for allowance in allowances.values())
    usage = sum(allowance.past_usage for allowance in allowances.values()) if past else 0
    if not past or not usage:
        return {queue: (allowance.weight_milli, allowance.weight_milli) for queue, allowance in allowances.items()}
    weights = {}
    for queue, allowance in allowances.items():
        # w + k(w - u), with both shares brought over their common denominator.
        w, u = allowance.weight_milli * usage, allowance.past_usage * weight
        weights[queue] = max(0, 1000 * w + past.strength_milli * (w - u)), allowance.weight_milli
    return weights


def _split(
    surplus: int, hungry: dict[Queue, int], weights: dict[Queue, tuple[int, int]], grain: int
) -> dict[Queue, int]:
    """Share out `surplus` by weight. `hungry` is how much more each wants, oldest queue first."""
    gifts: dict[Queue, int] = {}
    open_weights: dict[Queue, int] = {}
    while True:
        # Past usage can take a weight to zero, but what nobody else wants is still that queue's to have.
        open_weights = {q: weights[q][0] for q in hungry if q not in gifts and weights[q][0]} or {
            q: weights[q][1] for q in hungry if q not in gifts and weights[q][1]
        }
        weight = sum(open_weights.values())
        sated = {q: hungry[q] for q, own in open_weights.items() if hungry[q] * weight <= surplus * own}
        if not sated:
            break
        gifts |= sated
        surplus -= sum(sated.values())
    offers = {queue: divmod(surplus * own, weight * grain) for queue, own in open_weights.items()}
    surplus -= grain * sum(grains for grains, _ in offers.values())
    for queue in sorted(offers, key=lambda queue: -offers[queue][1]):
        floor = grain * offers[queue][0]
        extra = min(grain, surplus, hungry[queue] - floor)
        gifts[queue] = floor + extra
        surplus -= extra
    return gifts
