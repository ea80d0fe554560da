"""The search for the cheapest victims that let a batch be placed.

The simple way tries every set of candidates, and that is what happens when there are few. When there are many, the
batch is placed pod by pod: array arithmetic ranks the nodes, and every set is tried only on the best few of them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import accumulate

import numpy as np

from muster.engine.amounts import ZERO, Floats, Ints, Mask, Vector, minus, most, plus, total, within
from muster.engine.facts import Shape, State
from muster.engine.placement.filters import depends_on_other_pods, pod_filter_for
from muster.engine.placement.gangs import place
from muster.engine.placement.pods import PodPlacer
from muster.engine.preemption.attempt import Attempt, Cost
from muster.engine.preemption.eviction import EvictionAttempt
from muster.engine.state import victim_index as column
from muster.engine.state.layout import min_row
from muster.engine.state.model import Node, Pod, by_age
from muster.engine.state.victim_index import held_by_budgets, victim_rows
from muster.engine.transaction import SearchBudget
from muster.proto.reasons import SearchCutShort

_FEW_CANDIDATES = 12
_NODES_COMPARED = 6
_STEPS_PER_POD = 64
_STEPS_AFTER_A_FIND = 64
_STEPS_FOR_A_CHAIN = 256
_STEPS_PER_FAILED_MOVE = 3
"""Times the square of the pods that found no place, since the search for their places backtracks."""
_BLOCKED_NODES_TRIED = 3
_HOPELESS = 1e9
_HOPELESS_NODES_TRIED = 16


def find_room(attempt: Attempt) -> bool:
    """Take victims and place the batch. On failure nothing is changed."""
    request, txn, layout = attempt.request, attempt.txn, attempt.pool.layout
    candidates = _Candidates.of(attempt)
    wanted = Counter(pod.shape for pod in request.pods)
    if not len(candidates.rows) or not within(attempt.shortfall(), _vector(candidates.rows[:, :3].sum(axis=0) + 1)):
        return False
    if not layout.may_hold(wanted, reach := candidates.reach()):
        return False
    allowed = txn.cluster.options.search_steps
    budget, savepoint = SearchBudget(allowed), txn.savepoint()
    # For a lone pod the search by node already tries everything, unless victims elsewhere can help it.
    simple = len(request.pods) == 1 and not depends_on_other_pods(request.pods[0]) and attempt.shortfall() == ZERO
    few = candidates.in_order(np.arange(len(candidates.rows))) if len(candidates.rows) <= _FEW_CANDIDATES else []
    if few and not simple:
        found = _try_every_set(attempt, few, budget)
        if found or not budget.ran_out:
            return found
    budget = SearchBudget(allowed := allowed + _STEPS_PER_POD * len(request.pods))
    _free_exclusive_claims(attempt, candidates)
    _relieve_queue(attempt, candidates)
    if attempt.shortfall() == ZERO and place(_EvictingPlacer(attempt, candidates, reach, budget), request.pods, budget):
        return True
    txn.roll_back(savepoint)
    if budget.ran_out:
        request.notes[SearchCutShort(steps=allowed)] = None
    # A pod that moves may need another to make way for it in turn.
    chain = simple and len(few) > 1 and not isinstance(attempt, EvictionAttempt)
    return chain and _try_every_set(attempt, few, SearchBudget(_STEPS_FOR_A_CHAIN))


@dataclass
class _Candidates:
    rows: Floats
    attempt: Attempt
    positions: Ints
    pods: list[Pod]
    """All the pods of the victim index at the time; `positions` picks from them."""
    held_by_budgets: Mask

    @classmethod
    def of(cls, attempt: Attempt) -> _Candidates:
        table = victim_rows(attempt.pool)
        positions = np.flatnonzero(attempt.candidates(table))
        rows, budgets = table[positions], attempt.txn.cluster.budgets
        held = np.zeros(len(rows), bool)
        if budgets.version and not attempt.may_override_budgets:
            held = held_by_budgets(attempt.pool, budgets, positions)
        return cls(rows, attempt, positions, attempt.pool.victim_index.objects.copy() if len(rows) else [], held)

    @cached_property
    def costs(self) -> Floats:
        return self.attempt.estimate(self.rows) + _HOPELESS * self.held_by_budgets if len(self.rows) else np.zeros(0)

    def reach(self) -> Floats:
        """What each node would have free without any of the candidates."""
        free, nodes = self.attempt.pool.free().copy(), self.rows[:, column.NODE].astype(np.int64)
        for resource in range(3):
            free[:, resource] += np.bincount(nodes, self.rows[:, resource], len(free))
        free[:, 3] += np.bincount(nodes, minlength=len(free))
        return free

    def in_order(self, picks: Ints) -> list[Pod]:
        """Cheapest first, then youngest."""
        pairs = zip(self.costs[picks].tolist(), self.positions[picks].tolist(), strict=True)
        ranked = sorted(((-cost, by_age(self.pods[at]), at) for cost, at in pairs), reverse=True)
        return [self.pods[at] for *_, at in ranked]


def _try_every_set(attempt: Attempt, pods: list[Pod], budget: SearchBudget) -> bool:
    request, txn, pool = attempt.request, attempt.txn, attempt.pool

    def complete() -> bool:
        return attempt.place_batch(budget) and attempt.is_valid()

    def outcome() -> _Outcome:
        with txn.what_if():
            return _Outcome.WORKS if complete() else _Outcome.NEEDS_MORE

    if not any(pod.shape.pod_rules and pod.shape.pod_rules.affinity for pod in request.pods):
        with txn.what_if():
            for pod in pods:
                txn.move(pod, State.TERMINATING, pod.node, pod.devices)
            if not place(PodPlacer(txn, pool), request.pods, budget):
                return False
    lacking = minus(total(_least(attempt, pod.shape) for pod in request.pods), _vector(pool.free().sum(axis=0) + 1))
    if isinstance(attempt, EvictionAttempt):
        attempt.lenient = True
    best = _Subsets(attempt, pods, most(lacking, attempt.shortfall()), outcome, budget, patience=budget.left).cheapest()
    if best:
        cut_short, budget.left = budget.ran_out, txn.cluster.options.search_steps
        savepoint = txn.savepoint()
        if all(attempt.take(pod) for pod in best[1]) and complete():
            return True
        txn.roll_back(savepoint)
        budget.left = -1 if cut_short else budget.left
    if isinstance(attempt, EvictionAttempt):
        attempt.lenient = False
    return False


def _free_exclusive_claims(attempt: Attempt, candidates: _Candidates) -> None:
    """Take the pods that have the batch's `ReadWriteOncePod` claims. They are in its way on every node."""
    volumes = attempt.txn.cluster.accounting.volumes
    holders = {holder for pod in attempt.request.pods for _, holder in volumes.holders(pod)}
    if holders and isinstance(attempt, EvictionAttempt):
        for pod in sorted(holders.intersection(candidates.pods[at] for at in candidates.positions), key=by_age):
            if pod.placed:
                attempt.take(pod)


def _relieve_queue(attempt: Attempt, candidates: _Candidates) -> None:
    """Take the cheapest victims that bring the queue under its limit, or within its fair share."""
    if isinstance(attempt, EvictionAttempt) and attempt.shortfall() != ZERO:
        helpful = np.array([attempt.relieves(queue) for queue in attempt.pool.queues.values()])
        for pod in candidates.in_order(np.flatnonzero(helpful[candidates.rows[:, column.QUEUE].astype(np.int64)])):
            if (short := attempt.shortfall()) == ZERO:
                return
            if pod.placed and pod.queue and attempt.relieves(pod.queue) and any(map(min, pod.charge, short)):
                attempt.take(pod)


class _Outcome(Enum):
    """Of taking one set of victims."""

    WORKS = auto()
    NEEDS_MORE = auto()
    DEAD_END = auto()
    """There is room, but no place for the pods that move. Moving more of them would not help."""


class _Subsets:
    """Branch and bound over the subsets of some candidates."""

    def __init__(
        self,
        attempt: Attempt,
        pods: list[Pod],
        lacking: Vector,
        outcome: Callable[[], _Outcome],
        budget: SearchBudget,
        patience: int,
    ) -> None:
        """`outcome` is asked only once `lacking` has been freed. After a find, `patience` more steps are spent."""
        self._attempt, self._pods, self._outcome = attempt, pods, outcome
        self._budget, self._patience = budget, patience
        self._goal = plus(attempt.freed, lacking)
        self._rest = list(accumulate((pod.charge for pod in reversed(pods)), plus))[::-1]
        self._best: tuple[Cost, list[Pod]] | None = None

    def cheapest(self, beating: Cost | None = None) -> tuple[Cost, list[Pod]] | None:
        """The cost of the best subset, and the pods to `take` for it. Nothing is left taken."""
        self._bound = beating
        self._extend(0, [])
        return self._best

    def _extend(self, first: int, taken: list[Pod]) -> None:
        attempt = self._attempt
        tried: set[Hashable] = set()
        for index in range(first, len(self._pods)):
            pod = self._pods[index]
            if self._patience < 0 or not within(self._goal, plus(attempt.freed, self._rest[index])):
                return
            if not pod.placed or (signature := _signature(attempt, pod)) in tried:
                continue
            if not self._budget.take():
                return
            self._patience -= self._best is not None
            savepoint = attempt.txn.savepoint()
            if not attempt.take(pod):
                continue
            tried.add(signature)
            if self._bound is None or attempt.cost < self._bound:
                outcome = self._outcome() if within(self._goal, attempt.freed) else _Outcome.NEEDS_MORE
                if outcome is _Outcome.WORKS:
                    self._bound, self._best = attempt.cost, (attempt.cost, [*taken, pod])
                elif outcome is _Outcome.NEEDS_MORE and len(taken) < 256:
                    self._extend(index + 1, [*taken, pod])
            attempt.txn.roll_back(savepoint)


def _signature(attempt: Attempt, pod: Pod) -> Hashable:
    """Equal for pods that free the same room under the same rules, of which only the cheapest need be tried."""
    gang = pod.gang
    assert gang
    lone = len(gang.root.placed) == 1 and not gang.root.topology
    family = (pod.queue, gang.spec.priority, gang.root.surplus) if lone else pod.group
    return family, pod.shape, pod.place, pod.matched_terms, pod.facts.order, attempt.txn.cluster.budgets.covering(pod)


class _EvictingPlacer(PodPlacer):
    """Places a pod on free resources if it can, and otherwise on the node with the cheapest victims."""

    backtracks = False

    def __init__(self, attempt: Attempt, candidates: _Candidates, reach: Floats, budget: SearchBudget) -> None:
        super().__init__(attempt.txn, attempt.pool)
        self._attempt, self._candidates, self._reach, self._budget = attempt, candidates, reach, budget
        self._savepoint = attempt.txn.savepoint() if not attempt.victims else -1
        self._compared = _NODES_COMPARED if len(attempt.request.pods) <= 8 else 1
        self._shortlist: _Shortlist | None = None

    def free(self) -> Floats:
        return self._reach

    def prices(self) -> Floats:
        nodes = self._candidates.rows[:, column.NODE].astype(np.int64)
        return np.bincount(nodes, self._candidates.costs, len(self._reach)).astype(float)

    def place_pod(self, pod: Pod, scope: Ints | None, avoid: Collection[Node] = ()) -> bool:
        if super().place_pod(pod, scope):
            return True
        attempt, shortlist = self._attempt, self._shortlist
        if shortlist is None or shortlist.shape != pod.shape or shortlist.scope is not scope or shortlist.outdated():
            candidates = self._candidates if self.txn.savepoint() == self._savepoint else _Candidates.of(attempt)
            shortlist = self._shortlist = _Shortlist(candidates, pod, scope)
        if not (found := self._cheapest(pod, shortlist)):
            return False
        node, victims = found
        first, savepoint = len(attempt.victims), self.txn.savepoint()
        if (
            all(attempt.take(victim) for victim in victims)
            and self.is_feasible(pod, node)
            and self._move_in(pod, node, first)
        ):
            return True
        self.txn.roll_back(savepoint)
        return False

    def _cheapest(self, pod: Pod, shortlist: _Shortlist) -> tuple[Node, list[Pod]] | None:
        attempt, first = self._attempt, len(self._attempt.victims)
        least, best, bound = _least(attempt, pod.shape), None, None
        position = compared = 0
        while position < len(shortlist.nodes) and compared < self._compared and not self._budget.ran_out:
            node = shortlist.nodes[position]

            def outcome(node: Node = node) -> _Outcome:
                if not self.is_feasible(pod, node):
                    return _Outcome.NEEDS_MORE
                with self.txn.what_if():
                    if self._move_in(pod, node, first):
                        return _Outcome.WORKS
                self._budget.left -= _STEPS_PER_FAILED_MOVE * (len(attempt.victims) - first) ** 2
                return _Outcome.DEAD_END

            lacking = minus(least, node.available.row()[:3])
            subsets = _Subsets(attempt, shortlist.pods_on(node), lacking, outcome, self._budget, _STEPS_AFTER_A_FIND)
            if found := subsets.cheapest(beating=bound):
                bound, best = found[0], (node, found[1])
            if best is None:
                shortlist.give_up(position)
            else:
                position, compared = position + 1, compared + 1
        return best

    def _move_in(self, pod: Pod, node: Node, first_victim: int) -> bool:
        self.put(pod, node)
        return self._attempt.place_moved(self._attempt.victims[first_victim:])


class _Shortlist:
    """The nodes where victims could make room for a pod, by a greedy estimate of the cost."""

    def __init__(self, candidates: _Candidates, pod: Pod, scope: Ints | None) -> None:
        attempt, shape = candidates.attempt, pod.shape
        self.shape, self.scope = shape, scope
        self._attempt, self._cost = attempt, attempt.cost
        layout = attempt.pool.layout
        self._candidates = candidates
        on_node = candidates.rows[:, column.NODE].astype(np.int64)
        usable = layout.counts(shape, candidates.reach()) > 0
        if scope is not None:
            usable &= np.isin(layout.everywhere, scope)
        picks = np.flatnonzero(usable[on_node])
        nodes, costs = on_node[picks], candidates.costs[picks]
        # How much of what its node lacks each candidate would free, from 0 to 1.
        lacking = np.maximum(np.array(_least(attempt, shape), float) - attempt.pool.free()[nodes, :3], 0)
        parts = np.minimum(candidates.rows[picks, :3] / np.maximum(lacking, 1), 1) * (lacking > 0)
        scarce = (lacking > 0).sum(axis=1)
        cover = np.where(scarce > 0, parts.sum(axis=1) / np.maximum(scarce, 1), 1)
        order = np.lexsort((cover, (costs + 1e-9) / (cover + 1e-9), nodes))
        nodes, costs, cover = nodes[order], costs[order], cover[order]
        before = np.cumsum(cover) - cover
        needed = before - before[np.searchsorted(nodes, nodes)] < 1 - 1e-6
        estimate = np.bincount(nodes, costs * needed, len(layout.nodes))
        pod_filter = pod_filter_for(attempt.txn.cluster.accounting, pod)
        self._blocked = ~pod_filter.candidates(layout) if pod_filter else np.zeros(len(layout.nodes), bool)
        """The nodes from which certain pods must go, such as one with the same host port."""
        self._blocked_failures = 0
        present = np.flatnonzero(np.bincount(nodes))
        ranked = present[np.lexsort((self._blocked[present], estimate[present]))]
        hopeful = int((estimate[ranked] < _HOPELESS).sum())
        self.nodes = [layout.nodes[index] for index in ranked[: hopeful + _HOPELESS_NODES_TRIED].tolist()]
        self._picks, self._sorted_nodes = picks[order], nodes

    def pods_on(self, node: Node) -> list[Pod]:
        first, last = np.searchsorted(self._sorted_nodes, (node.index, node.index + 1))
        return [pod for pod in self._candidates.in_order(self._picks[first:last]) if pod.placed and pod.node is node]

    def give_up(self, position: int) -> None:
        """Drop a node where no victims would do. If that keeps happening on blocked nodes, they are left for last."""
        if self._blocked[self.nodes.pop(position).index]:
            self._blocked_failures += 1
            if self._blocked_failures == _BLOCKED_NODES_TRIED:
                self.nodes.sort(key=lambda node: self._blocked.item(node.index))

    def outdated(self) -> bool:
        """Once a lender has fallen to its fair share, other queues' nodes may be cheaper."""
        return self._attempt.cost[:3] != self._cost[:3]


def _least(attempt: Attempt, shape: Shape) -> Vector:
    return _vector(min_row(shape, attempt.pool.layout.profile(shape).charge))


def _vector(values: Floats | tuple[float, ...]) -> Vector:
    return int(values[0]), int(values[1]), int(values[2])
