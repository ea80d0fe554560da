"""A pool's placed pods as rows of an array, so that possible victims are found without visiting each pod."""

import numpy as np

from muster.engine.amounts import Floats, Ints, Mask
from muster.engine.facts import Shape, State
from muster.engine.state.budgets import Budgets
from muster.engine.state.model import GangInfo, Pool

CHARGE = slice(0, 3)
NODE, QUEUE, PRIORITY, STARTED, GANG_SIZE, FLAGS, SUBMITTED, ENDS, PER_DEVICE, _BUDGET = range(3, 13)
"""The columns. GANG_SIZE is how many pods must go if this one does: 0 if it is elastic. PER_DEVICE is a lower bound on
the milli-GPUs that it needs free on one device."""
PREEMPTIBLE, MOVABLE, ASSUMED = 1, 2, 4
_UNKNOWN = -1


def victim_rows(pool: Pool) -> Floats:
    """A row for each of `pool.victim_index.objects`. Valid until the next call."""
    pool.layout  # noqa: B018
    index, sizes = pool.victim_index, dict[GangInfo, int]()
    work, index.changed = list(index.changed), {}
    for pod in work:
        gang, node, queue = pod.gang, pod.node, pod.queue
        if not (gang and node and queue and pod.placed and queue.pool is pool):
            index.remove(pod)
            continue
        if gang not in sizes:
            members = gang.root.placed_pods()
            size = sizes[gang] = 0 if any(group.surplus > 0 for group in gang.groups.values()) else len(members)
            if len(members) > 1:
                work += [p for p in members if p in index.rows and index.values[index.rows[p], GANG_SIZE] != size]
        spec = gang.spec
        movable = spec.preemptible and spec.movable and bool(pod.facts.controller)
        flags = PREEMPTIBLE * spec.preemptible + MOVABLE * movable + ASSUMED * (pod.state is State.ASSUMED)
        ends_ms = np.inf if spec.max_runtime_ms is None else pod.started_ms + spec.max_runtime_ms
        row = node.index, queue.index, spec.priority, pod.started_ms, sizes[gang], flags, spec.created_ms, ends_ms
        index.put(pod, (*pod.charge, *row, _per_device_milli(pod.shape, pool), _UNKNOWN))
    return index.values[: len(index.objects)]


def _per_device_milli(shape: Shape, pool: Pool) -> int:
    if share := shape.share:
        return share.milli or 1000 * share.memory_mib // max(*pool.layout.device_sizes, share.memory_mib, 1)
    return 1000 if shape.gpus and not pool.layout.has_devices else 0


def held_by_budgets(pool: Pool, budgets: Budgets, positions: Ints) -> Mask:
    """For some of the rows of `victim_rows`, whether a disruption budget is known to forbid the eviction."""
    index = pool.victim_index
    numbers = index.values[:, _BUDGET]
    if pool.budgets_version != budgets.version:
        numbers[:], pool.budgets_version = _UNKNOWN, budgets.version
    for position in positions[numbers[positions] == _UNKNOWN].tolist():
        numbers[position] = budgets.number_for(index.objects[position])
    has_started: Mask = index.values[positions, FLAGS] < ASSUMED
    return has_started & budgets.exhausted[numbers[positions].astype(np.int64)]
