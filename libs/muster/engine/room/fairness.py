"""When one queue may take from another."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from muster.engine.amounts import NOTHING, Vector, minus, most, plus, saturation, within
from muster.engine.room.victims import Victim
from muster.engine.state.queues import Queue

Ends = Callable[[Queue], Vector]
"""What the reclaimer's queue, or one of its ancestors, has in the end."""


def may_take(
    reclaimer: Queue, ends: Ends, lender: Queue, last_step: Callable[[Queue], Vector], *, by_quota: bool = False
) -> bool:
    """Whether `lender` may be left as the books now have it.

    Only the last step may take a queue below its mark, so what counts is where it stood before that step.
    `by_quota` compares the two leaves with their quotas, and leaves their departments out of it.
    """
    if within(plus(lender.allocated, last_step(lender)), lender.assured):
        return False
    if by_quota:
        return within(ends(reclaimer), reclaimer.assured)
    mine, theirs = reclaimer.sides(lender)
    ending = ends(mine)
    mark = theirs.assured if within(ending, mine.assured) else theirs.entitled
    if within(plus(theirs.allocated, last_step(theirs)), mark):
        return False
    return within(ending, mine.entitled) or saturation(ending, mine.entitled) < saturation(
        theirs.allocated, theirs.entitled
    )


def is_fair(reclaimer: Queue, victims: Iterable[Victim], *, by_quota: bool = False) -> bool:
    """Judge a final set of victims, with them gone from the books and the reclaimer in."""
    others = [victim for victim in victims if victim.queue is not reclaimer]
    reclaimed = [victim for victim in others if victim.cause == "reclaim"]
    ended = {victim.gang for victim in others if victim.essential}
    last: dict[Queue, Vector] = {}
    for victim in others:
        if victim.essential or victim.gang not in ended:
            for queue in victim.queue.lineage:
                last[queue] = most(last.get(queue, NOTHING), victim.last_step)
    if reclaimed and not within(reclaimer.allocated, reclaimer.entitled):
        return False
    lenders = {victim.queue for victim in reclaimed}
    return all(
        may_take(reclaimer, lambda queue: queue.allocated, lender, last.__getitem__, by_quota=by_quota)
        for lender in lenders
    )


def drop_below_share(queue: Queue, freed: Vector) -> int:
    """How much further below its fair share a queue would fall, in millionths of the pool, in what it borrows."""
    after, drop = minus(queue.allocated, freed), 0
    for resource, offered in enumerate(queue.pool.layout.offered):
        share, before = queue.share[resource], queue.allocated[resource]
        if before > queue.assured[resource] and after[resource] < share:
            drop += 10**6 * (min(share, before) - after[resource]) // (offered or 1)
    return drop
