"""Divides a pool among its queues, top-down and one resource at a time."""

from __future__ import annotations

from itertools import groupby

from muster.engine.amounts import ENDLESS, Vector, most, plus, total, within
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
        _divide_among(pool.roots, pool.offered, wants, pool.terms.time_based)
        _check_backing(pool.roots, pool.layout.offered, backed=True)
        pool.standings = hash(tuple((q.entitled, q.assured, q.backed, not q.lines) for q in pool.queues.values()))


def _check_backing(siblings: list[Queue], available: Vector, *, backed: bool) -> None:
    """Unlimited CPU and memory are the default, so they promise nothing."""
    quotas = [queue.quota for queue in siblings]
    promised = total((gpu, cpu * (cpu < ENDLESS), memory * (memory < ENDLESS)) for gpu, cpu, memory in quotas)
    backed = backed and within(promised, available)
    for queue in siblings:
        queue.backed = backed
        if queue.children:
            _check_backing(queue.children, queue.quota, backed=backed)


def _divide_among(siblings: list[Queue], offered: Vector, wants: dict[Queue, Vector], past: UsageWindow | None) -> None:
    siblings = sorted(siblings, key=lambda queue: (-queue.terms.rank, queue.age))
    ranks = [list(rank) for _, rank in groupby(siblings, key=lambda queue: queue.terms.rank)]
    (gpu_quota, gpu), (cpu_quota, cpu), (memory_quota, memory) = (
        _divide_resource(ranks, resource, offered[resource], wants, past) for resource in range(3)
    )
    for queue in siblings:
        queue.share = gpu[queue], cpu[queue], memory[queue]
        queue.assured = gpu_quota[queue], cpu_quota[queue], memory_quota[queue]
        queue.entitled = most(queue.share, queue.assured)
        if queue.children:
            _divide_among(queue.children, queue.share, wants, past)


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
            if resource and queue.quota[0] and queue.quota[resource] == ENDLESS:
                quotas[queue] = ENDLESS  # Or a higher rank's demand for CPUs would void its quota of GPUs.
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
