"""Reclaim from other queues, preemption within a queue, and eviction of backfill from a gang's reserved nodes."""

from bisect import bisect_left

import numpy as np

from muster.engine.amounts import ZERO, Floats, Mask, Vector, minus, most, overflow, plus, within
from muster.engine.preemption.attempt import Attempt, PreemptionRequest
from muster.engine.preemption.fairness import drop_below_share, is_fair, may_take
from muster.engine.preemption.victims import Victim
from muster.engine.state import victim_index as column
from muster.engine.state.model import Pod, Queue
from muster.proto.plans import Cause

_WEEK_MS = 7 * 86_400_000


class EvictionAttempt(Attempt):
    """With neither `reclaim` nor `preempt`, it takes only the pods that backfilled the gang's reservation."""

    def __init__(
        self,
        request: PreemptionRequest,
        *,
        reclaim: bool = False,
        preempt: bool = False,
        unreserved: bool = False,
        by_quota: bool = False,
    ) -> None:
        """`unreserved` keeps it off the nodes that other gangs have reserved. For `by_quota`, see `may_take`."""
        super().__init__(request)
        self._by_quota, self._within_quota = by_quota, self.queue.is_within_quota(request.asked)
        self._reclaim, self._preempt, self._unreserved = reclaim, preempt, unreserved
        self.may_override_budgets = reclaim and self.pool.config.quota_overrides_budgets
        self._priority = request.gang.spec.priority
        reservation = request.gang.state.reservation if request.gang in self.pool.reservations else None
        self._reserved_since = reservation.since_ms if reservation else {}
        self._ends = {queue: plus(queue.allocated, request.asked) for queue in self.queue.lineage}
        self._last_freed: dict[Queue, Vector] = {}
        self._priorities: dict[Queue, list[int]] = {}
        self.lenient = False
        """Assume that later victims will bring the reclaimer's branch within quota. `is_valid` checks that they did."""

    def candidates(self, table: Floats) -> Mask:
        flags = table[:, column.FLAGS].astype(np.int64)
        queues = table[:, column.QUEUE].astype(np.int64)
        own, priority = queues == self.queue.index, table[:, column.PRIORITY]
        allowed = own & (priority < self._priority) if self._preempt else np.zeros(len(table), bool)
        if self._reclaim:
            allowed |= np.array([self._may_lend(queue) for queue in self.pool.queues.values()])[queues]
        if self._reserved_since:
            allowed |= self._backfilled(table) & ~(own & (priority > self._priority))
        if self._unreserved:
            allowed &= ~self._on_others_reserved_nodes(table)
        evictable: Mask = allowed & (flags & (column.PREEMPTIBLE | column.ASSUMED) > 0)
        return evictable

    def estimate(self, rows: Floats) -> Floats:
        queues, now = list(self.pool.queues.values()), self.txn.now_ms
        index = rows[:, column.QUEUE].astype(np.int64)
        gpus, gang_size = rows[:, 0] / 1000, np.maximum(rows[:, column.GANG_SIZE], 0.5)
        by_queue = np.zeros((3, len(queues)))
        for queue in map(queues.__getitem__, np.flatnonzero(np.bincount(index)).tolist()):
            above_share = max(queue.allocated[0] - queue.share[0], 0) / 1000
            by_queue[:, queue.index] = min(queue.priorities, default=0), above_share, self._min_runtime_ms(queue)
        lowest, surplus, safe_ms = by_queue[:, index]
        run_ms = np.maximum(now - rows[:, column.STARTED], 0)
        drop = np.maximum(gpus * np.maximum(gang_size, 1) - surplus, 0) * (index != self.queue.index)
        started = rows[:, column.FLAGS] < column.ASSUMED
        cost: Floats = 1e6 * np.log1p(np.maximum(rows[:, column.PRIORITY] - lowest, 0)) + 1e3 * drop
        cost += started * gang_size * (1 + 0.01 * np.log1p((gpus + 1e-3) * run_ms) / np.log(_WEEK_MS))
        cost += 1e9 * (started & (gang_size >= 1) & (run_ms < safe_ms))
        if self._reserved_since:
            cost[self._backfilled(rows)] *= 1e-9
        return cost

    def shortfall(self) -> Vector:
        asked, short = self.request.asked, ZERO
        for queue, ending in self._ends.items():
            short = most(short, overflow(ending, asked, queue.limit))
        if self._reclaim:
            short = most(short, minus(self._ends[self.queue], self.ceiling))
        return short

    @property
    def ceiling(self) -> Vector:
        """The most that its queue may end with, if it reclaims."""
        return self.queue.effective_quota if self._by_quota else self.queue.entitlement

    def relieves(self, queue: Queue) -> bool:
        """Whether a victim from this queue would reduce the shortfall."""
        asked = self.request.asked
        over = (q for q, ending in self._ends.items() if overflow(ending, asked, q.limit) != ZERO)
        return queue is self.queue or any(ancestor in queue.lineage for ancestor in over)

    def take(self, pod: Pod) -> bool:
        victim = Victim.of(pod, self._cause(pod))
        queue, cause = victim.queue, victim.cause
        if cause == "reclaim" and not self._may_lend(queue, victim):
            return False
        if cause == "reservation" and self._would_take_back(victim):
            return False
        tier = drop = 0
        if cause != "reservation":
            tier = bisect_left(self._priorities_in(queue), victim.gang.spec.priority)
        if cause == "reclaim":
            drop = sum(drop_below_share(q, victim.freed) for q in {queue, self.queue.diverging_ancestors(queue)[1]})
        savepoint, ends, last_freed = self.txn.savepoint(), self._ends, self._last_freed
        min_runtime_ms = 0 if cause == "reservation" else self._min_runtime_ms(queue)
        if self._is_protected(victim, min_runtime_ms, despite_budgets=self.overrides_budgets(victim)):
            return False

        def undo() -> None:
            self._ends, self._last_freed = ends, last_freed

        self.txn.on_roll_back(undo)
        self._remove(victim, self._cost_of(victim, tier, drop))
        self._ends = {q: minus(ending, victim.freed) if q in queue.lineage else ending for q, ending in ends.items()}
        if queue is self.queue:
            return True
        self._last_freed = last_freed | {q: most(last_freed.get(q, ZERO), victim.last_freed) for q in queue.lineage}
        if cause == "reservation" or may_take(
            self.queue, self._ending, queue, self._last_freed.__getitem__, by_quota=self._by_quota
        ):
            return True
        self.txn.roll_back(savepoint)
        return False

    def is_valid(self, victims: list[Victim] | None = None) -> bool:
        return super().is_valid() and is_fair(
            self.queue, self.victims if victims is None else victims, by_quota=self._by_quota
        )

    def overrides_budgets(self, victim: Victim) -> bool:
        """A pool can let a queue that is only taking its quota back ignore disruption budgets."""
        allowed = self.pool.config.quota_overrides_budgets and victim.cause == "reclaim"
        return allowed and within(self._ends[self.queue], self.queue.effective_quota)

    def _was_just_evicted(self, victim: Victim) -> bool:
        """Quota comes first.

        That starts no loop: once a gang has been evicted itself, it may take only from queues that keep their quota of
        GPUs, and each such step leaves more of all the quotas met.
        """
        if self._within_quota and self.queue.quota_guaranteed and victim.cause == "reclaim":
            own, lender = self.request.gang.state.eviction, victim.queue
            keeps_quota = self.request.asked[0] and lender.allocated[0] - victim.freed[0] >= lender.effective_quota[0]
            if keeps_quota or not (own and own.demand == self.request.demand):
                return False
        return super()._was_just_evicted(victim)

    def _would_take_back(self, victim: Victim) -> bool:
        """Backfill within its quota does not yield to a borrower, from which it could at once reclaim."""
        return (
            victim.queue is not self.queue
            and not self._within_quota
            and victim.queue.is_within_quota(victim.freed, counted=True)
        )

    def _cause(self, pod: Pod) -> Cause:
        assert pod.node
        since_ms = self._reserved_since.get(pod.node.name)
        if since_ms is not None and pod.started_ms >= since_ms:
            return "reservation"
        return "preempt" if pod.queue is self.queue else "reclaim"

    def _priorities_in(self, queue: Queue) -> list[int]:
        """As they were before any victim was taken, or a needless low victim would make a high one look cheap."""
        if queue not in self._priorities:
            self._priorities[queue] = sorted(queue.priorities)
        return self._priorities[queue]

    def _ending(self, queue: Queue) -> Vector:
        return self.request.asked if self.lenient else self._ends[queue]

    def _may_lend(self, queue: Queue, victim: Victim | None = None) -> bool:
        """A quick test of whether a queue may still be reclaimed from. It rules out most queues."""
        if queue.children or queue is self.queue:
            return False
        if victim is None and within(queue.allocated, queue.effective_quota):
            return False
        if self._by_quota:
            return True
        mine, theirs = self.queue.diverging_ancestors(queue)
        alone = mine is self.queue and not self._preempt
        within_quota = within(self._ends[mine] if alone else self.request.asked, mine.effective_quota)
        floor = theirs.effective_quota if within_quota else theirs.entitlement
        return not within(plus(theirs.allocated, self._last_freed.get(theirs, ZERO)), floor)

    def _min_runtime_ms(self, queue: Queue) -> int:
        return queue.min_runtime_ms(reclaim=queue is not self.queue)

    def _backfilled(self, rows: Floats) -> Mask:
        since_ms = np.full(len(self.pool.nodes), np.inf)
        for name, moment in self._reserved_since.items():
            if (node := self.txn.cluster.nodes.get(name)) and node.pool is self.pool:
                since_ms[node.index] = moment
        return rows[:, column.STARTED] >= since_ms[rows[:, column.NODE].astype(np.int64)]
