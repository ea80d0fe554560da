"""Consolidation: moving pods out of a batch's way, each to a place that is kept until it is recreated."""

import numpy as np

from muster.engine.amounts import Floats, Mask
from muster.engine.placement.gangs import place
from muster.engine.placement.pods import PodPlacer
from muster.engine.preemption.attempt import Attempt, PreemptionRequest
from muster.engine.preemption.victims import Victim
from muster.engine.state import victim_index as column
from muster.engine.state.model import GangInfo, Pod
from muster.engine.transaction import SearchBudget

_STEPS_FOR_MOVED_PODS = 32


class ConsolidationAttempt(Attempt):
    def __init__(self, request: PreemptionRequest, *, entitled: bool) -> None:
        """Unless the batch is `entitled`, that is, ends within its fair share, queues that wait are left alone."""
        super().__init__(request)
        self._entitled = entitled
        self._most_milli = 2 * request.asked[0]
        self.replacements: dict[Pod, Pod] = {}
        """The placeholder for each running pod that was considered."""

    def candidates(self, table: Floats) -> Mask:
        flags = table[:, column.FLAGS].astype(np.int64)
        allowed = (flags & column.ASSUMED > 0) | ((flags & column.MOVABLE > 0) & (table[:, 0] <= self._most_milli))
        if not self._entitled:
            idle = np.array([queue is self.queue or not queue.classes for queue in self.pool.queues.values()])
            allowed &= idle[table[:, column.QUEUE].astype(np.int64)]
        return allowed & ~self._on_others_reserved_nodes(table)

    def estimate(self, rows: Floats) -> Floats:
        started = rows[:, column.FLAGS] < column.ASSUMED
        run_ms = np.maximum(self.txn.now_ms - rows[:, column.STARTED], 0)
        cost: Floats = started * (1 + 1e-3 * np.log1p(rows[:, 0] * run_ms)) + 1e-3 + 1e9 * ~self._may_have_gap(rows)
        return cost

    def _may_have_gap(self, rows: Floats) -> Mask:
        """On any node or, for a fraction, on its own. Any other pod can move only if others make way for it."""
        emptiest, needed = self.pool.gpu_room()[:, 1], rows[:, column.PER_DEVICE]
        order = np.argsort(-emptiest, kind="stable")
        # Row n has the most of each resource on any of the n nodes with the emptiest devices.
        most = np.maximum.accumulate(np.vstack([np.full(3, -1), self.pool.free()[order, :3]]))
        elsewhere = (most[np.searchsorted(-emptiest[order], -needed, "right")] >= rows[:, column.CHARGE]).all(axis=1)
        has_gap: Mask = elsewhere | ((needed % 1000 > 0) & (needed <= emptiest[rows[:, column.NODE].astype(np.int64)]))
        return has_gap

    def take(self, pod: Pod) -> bool:
        victim = Victim.of(pod, "consolidate")
        moved_milli = sum(v.freed[0] for v in (*self.victims, victim) if v.running)
        min_runtime_ms = max(victim.queue.min_runtime_ms(reclaim=False), victim.queue.min_runtime_ms(reclaim=True))
        if victim.running and not self._would_return(pod, victim.gang):
            return False
        if moved_milli > self._most_milli or self._is_protected(victim, min_runtime_ms):
            return False
        self._remove(victim, self._cost_of(victim)._replace(essential_pods=0))
        return True

    def place_batch(self, budget: SearchBudget) -> bool:
        savepoint, pods = self.txn.savepoint(), self.request.pods
        if not place(PodPlacer(self.txn, self.pool), pods, budget):
            return False
        if self.place_moved(self.victims):
            return True
        # The batch's best places may be the only ones for the movers, so search for both at once.
        self.txn.roll_back(savepoint)
        return len(pods) > 1 and self._place(self._movers(self.victims), beside=pods)

    def place_moved(self, victims: list[Victim]) -> bool:
        return not victims or self._place(self._movers(victims), beside=[])

    def _movers(self, victims: list[Victim]) -> list[Pod]:
        return [self._replacement(pod) if victim.running else pod for victim in victims for pod in victim.places]

    def _place(self, movers: list[Pod], beside: list[Pod]) -> bool:
        if not place(PodPlacer(self.txn, self.pool), [*beside, *movers], SearchBudget(_STEPS_FOR_MOVED_PODS)):
            return False
        # A queue may be past a limit that was lowered, and GPU memory costs more on a smaller GPU.
        return all(
            p.queue.admits(p.charge, p.gang.spec.preemptible, counted=True) for p in movers if p.queue and p.gang
        )

    def _would_return(self, pod: Pod, gang: GangInfo) -> bool:
        """Whether the pod would be recreated, and its replacement allowed to start."""
        recreated = bool(pod.facts.controller) and gang.spec.movable
        return recreated and not (pod.facts.problem or gang.spec.problem or gang in self.txn.cluster.broken)

    def _replacement(self, pod: Pod) -> Pod:
        if pod not in self.replacements:
            self.replacements[pod] = pod.as_replacement()
        return self.replacements[pod]
