"""`Attempt`, the base of one search for victims: those taken so far, their cost, and which pods are protected."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from operator import add
from typing import NamedTuple

import numpy as np

from muster.engine.amounts import INFINITE, ZERO, Floats, Mask, Vector, plus
from muster.engine.facts import State
from muster.engine.placement.gangs import place
from muster.engine.placement.pods import PodPlacer
from muster.engine.preemption.victims import Victim
from muster.engine.state import victim_index as column
from muster.engine.state.budgets import Budget
from muster.engine.state.model import GangInfo, Pod, Queue
from muster.engine.transaction import SearchBudget, Transaction
from muster.proto.reasons import HeldBack, Reason


class Cost(NamedTuple):
    """The cost of a set of victims, compared field by field. It only rises as victims are added."""

    top_tier: int = 0
    """How many lower priorities the most important victim's queue is running."""
    tiers: int = 0
    drop_below_share: int = 0
    essential_pods: int = 0
    pods: int = 0
    unstarted_pods: int = 0
    order: int = 0
    work_lost: int = 0
    run_ms: int = 0
    age_ms: int = 0

    def plus(self, other: Cost) -> Cost:
        return Cost(max(self.top_tier, other.top_tier), *map(add, self[1:], other[1:]))


@dataclass(slots=True)
class PreemptionRequest:
    """A batch that needs room, and the obstacles that the attempts for it met."""

    txn: Transaction
    gang: GangInfo
    queue: Queue
    pods: list[Pod]
    asked: Vector
    demand: int
    """The fingerprint of demand when the cycle began."""
    notes: dict[Reason, None] = field(default_factory=dict)
    retry_ms: int = INFINITE

    def held_back(self, reason: HeldBack) -> None:
        self.retry_ms = min(self.retry_ms, reason.until_ms or INFINITE)
        for known in self.notes:
            if isinstance(known, HeldBack) and (known.by, known.name) == (reason.by, reason.name):
                if (known.until_ms or 0) <= (reason.until_ms or 0):
                    return
                del self.notes[known]
                break
        self.notes[reason] = None


class Attempt(ABC):
    """Subclasses decide which pods may be victims. Rolling the transaction back also restores the victims."""

    may_override_budgets = False

    def __init__(self, request: PreemptionRequest) -> None:
        self.request = request
        self.txn, self.queue, self.pool = request.txn, request.queue, request.queue.pool
        self.victims: list[Victim] = []
        self.cost = Cost()
        self.freed = ZERO
        self._spent: Counter[Budget] = Counter()

    @abstractmethod
    def candidates(self, table: Floats) -> Mask:
        """Which rows of the pool's victim index may be victims. `take` makes the exact check."""

    @abstractmethod
    def estimate(self, rows: Floats) -> Floats:
        """Roughly what each candidate would cost, to decide where to look first."""

    @abstractmethod
    def take(self, pod: Pod) -> bool:
        """Make a victim of the pod, with the pods that must go with it, if the rules allow."""

    def shortfall(self) -> Vector:
        """What must be freed in the queue or below its ancestors, on any node, to stay within limit and fair share."""
        return ZERO

    def place_batch(self, budget: SearchBudget) -> bool:
        """Place the batch on what is free now, and then any victims that are being moved."""
        return place(PodPlacer(self.txn, self.pool), self.request.pods, budget) and self.place_moved(self.victims)

    def place_moved(self, victims: list[Victim]) -> bool:
        """Find new places for these victims. Only consolidation does."""
        return True

    def is_valid(self) -> bool:
        """The final check of limits, quotas and fairness, with the batch placed."""
        return self.queue.admits(self.request.asked, self.request.gang.spec.preemptible, counted=True)

    def _on_others_reserved_nodes(self, table: Floats) -> Mask:
        """The rows on nodes that other gangs have reserved, where the batch might have to yield at once."""
        nodes, own = self.txn.cluster.nodes, self.request.gang
        names = (name for name, owner in self.pool.reserved.items() if owner is not own)
        kept = self.pool.layout.mask_of(nodes[name] for name in names if name in nodes)
        return kept[table[:, column.NODE].astype(np.int64)]

    def _remove(self, victim: Victim, cost: Cost) -> None:
        before = self.cost, self.freed
        budgets = [budget for pod in victim.running for budget in self.txn.cluster.budgets.protecting(pod)]

        def undo() -> None:
            self.cost, self.freed = before
            self.victims.pop()
            self._spent.subtract(budgets)

        self.txn.on_roll_back(undo)
        victim.remove(self.txn)
        self.victims.append(victim)
        self.cost, self.freed = self.cost.plus(cost), plus(self.freed, victim.freed)
        self._spent.update(budgets)

    def _cost_of(self, victim: Victim, tier: int = 0, drop: int = 0) -> Cost:
        now, running = self.txn.now_ms, victim.running
        return Cost(
            tier,
            tier,
            drop,
            len(running) * victim.essential,
            len(running),
            len(victim.places) - len(running),
            sum(pod.facts.order for pod in victim.places),
            sum(pod.charge[0] * max(now - pod.started_ms, 0) for pod in running),
            sum(max(now - pod.started_ms, 0) for pod in running),
            max(now - victim.gang.spec.created_ms, 0),
        )

    def _is_protected(self, victim: Victim, min_runtime_ms: int, *, despite_budgets: bool = False) -> bool:
        """Whether the victim is protected by a rule that holds for every cause of eviction."""
        gang, fresh = victim.gang, self.txn.newly_placed
        if gang is self.request.gang or (gang.assumed and any(pod not in fresh for pod in gang.assumed)):
            return True  # Others were evicted for it, which must not be wasted.
        if self._is_counted_on(victim):
            return True
        if not victim.running:
            return False
        if not gang.spec.preemptible or any(pod.backoff for pod in victim.running):
            return True
        if min_runtime_ms and victim.essential and (until := gang.started_ms() + min_runtime_ms) > self.txn.now_ms:
            self.request.held_back(HeldBack(by="minimum run time", name=victim.queue.name, until_ms=until))
            return True
        if self._was_just_evicted(victim):
            self.request.held_back(HeldBack(by="loop guard", name=gang.title))
            return True
        return not despite_budgets and self._breaks_budget(victim)

    def _is_counted_on(self, victim: Victim) -> bool:
        """Whether a pod that is about to start was placed by its affinity to these."""
        counts = self.txn.cluster.accounting.affinity_index.terms
        terms = {term for pod in victim.places for term in pod.matched_terms}
        nearby = (pod for term in terms if term in counts for pod in counts[term].affine)
        return any(pod.state is State.ASSUMED and pod.gang is not victim.gang for pod in nearby)

    def _was_just_evicted(self, victim: Victim) -> bool:
        """The loop guard: whether these pods replace evicted ones, and demand has not changed since."""
        record, request = victim.gang.state.eviction, self.request
        if (
            not record
            or record.demand != request.demand
            or all(pod.started_ms < record.at_ms for pod in victim.running)
        ):
            return False
        # A workload that scales up is new demand that the fingerprint does not show.
        own = request.gang.state.eviction
        return bool(own and own.demand == request.demand) or all(
            p.facts.created_ms <= record.at_ms for p in request.pods
        )

    def _breaks_budget(self, victim: Victim) -> bool:
        if budget := self.txn.cluster.budgets.forbidding(victim.running, self._spent):
            name = f"{budget.facts.namespace}/{budget.facts.name}"
            self.request.held_back(HeldBack(by="disruption budget", name=name))
        return budget is not None
