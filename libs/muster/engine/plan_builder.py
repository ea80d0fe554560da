"""Collects a cycle's placements and evictions, and turns them into plans."""

from dataclasses import dataclass

from muster.engine.amounts import minus, total, within
from muster.engine.assumed_pods import BindGate
from muster.engine.facts import State
from muster.engine.preemption import reservations
from muster.engine.preemption.attempt import PreemptionRequest
from muster.engine.preemption.strategies import PreemptionResult
from muster.engine.preemption.victims import Victim, reprieve
from muster.engine.state.model import GangInfo, Pod, Pool, Queue, by_age
from muster.engine.state.node_resources import allocations_in, shared_gpus_in
from muster.engine.transaction import Transaction
from muster.proto.gangs import EvictionRecord
from muster.proto.plans import Bind, Cause, Eviction, Plan, PodRef
from muster.proto.visibility import OTHER_WORKLOAD, NamedText, Party

_Move = tuple[Victim, Pod]
"""A running pod that is being moved, with its replacement."""


@dataclass(slots=True)
class _PlannedEviction:
    pod: Pod
    preemptor: GangInfo
    queue: Queue
    """The preemptor's."""
    cause: Cause
    force: bool


class PlanBuilder:
    def __init__(self, txn: Transaction) -> None:
        self._txn, self._cluster = txn, txn.cluster
        self.demand = txn.cluster.demand.fingerprint
        self._evictions: dict[str, _PlannedEviction] = {}
        self._victims: list[Victim] = []
        self._moves: list[_Move] = []
        self._reclaimers: set[Queue] = set()
        self._pools_with_victims: set[Pool] = set()

    def has_victims(self, pool: Pool) -> bool:
        return pool in self._pools_with_victims

    def placed(self, pods: list[Pod]) -> None:
        for pod in pods:
            self._txn.newly_placed[pod] = None
            if pod.matched_terms:
                self._cluster.retry_unschedulable()  # Another pod may have been waiting with an affinity to this one.

    def made_room(self, request: PreemptionRequest, result: PreemptionResult) -> None:
        for pod in request.pods:
            self._txn.newly_placed.pop(pod, None)
        self._txn.newly_placed |= dict.fromkeys(result.replacements)
        expires_ms = self._txn.now_ms + self._cluster.options.replacement_wait_ms
        for replacement in result.replacements:
            self._cluster.keep_replacement(replacement, expires_ms)
        forced, replacements = set(result.forced), {pod.facts.uid: pod for pod in result.replacements}
        for victim in result.victims:
            for pod in victim.running:
                self._plan_eviction(_PlannedEviction(pod, request.gang, request.queue, victim.cause, victim in forced))
            for pod in victim.places:
                if pod.is_replacement and pod.state is State.GONE:  # A move has become an eviction.
                    self._cluster.release(pod)
                    moved = self._evictions[pod.facts.uid].pod
                    self._plan_eviction(_PlannedEviction(moved, request.gang, request.queue, victim.cause, force=False))
            if victim.cause == "consolidate" and victim.running:
                self._moves.append((victim, replacements[victim.running[0].facts.uid]))
            if victim.cause in ("reclaim", "preempt") and len(victim.running) == len(victim.places):
                self._victims.append(victim)
            if victim.cause == "reclaim":
                self._reclaimers.add(request.queue)
        for lender in {victim.queue for victim in result.victims if victim.cause == "reclaim" and victim.running}:
            self._keep_what_was_counted(lender)
        self._note_freed(request.queue.pool, [*request.pods, *(p for v in result.victims for p in v.places)])

    def evict_broken(self, gang: GangInfo) -> None:
        pods = gang.broken_pods()
        if self._cluster.budgets.forbidding(pods, {}):
            return
        for pod in sorted(pods, key=by_age):
            if pod.queue and not pod.backoff:
                self._txn.move(pod, State.TERMINATING, pod.node, pod.devices)
                self._plan_eviction(_PlannedEviction(pod, gang, pod.queue, "broken", force=False))
                self._note_freed(pod.queue.pool, [pod])

    def reprieve(self) -> None:
        """Put back the victims that a later, larger eviction has made unnecessary."""
        if len(self._victims) < 2 and not self._moves:
            return
        settled = [queue for queue in self._reclaimers if within(queue.allocated, queue.entitlement)]
        reprieve(self._txn, self._victims, lambda: all(within(q.allocated, q.entitlement) for q in settled))
        by_gang: dict[GangInfo, list[_Move]] = {}
        for move in self._moves:
            by_gang.setdefault(move[0].gang, []).append(move)
        # Members that were to change their topology domain can only stay together.
        choices = [[move] for move in self._moves] + [moves for moves in by_gang.values() if len(moves) > 1]
        while any(map(self._undo, choices)):
            pass  # One pod may have been moved to make way for another.
        for uid, planned in list(self._evictions.items()):
            if planned.pod.state is State.BOUND:
                del self._evictions[uid]
                self._cluster.budgets.refund(planned.pod)

    def plans(self) -> list[Plan]:
        """Bind every assumed pod that can be, and gather each gang's evictions and binds into one plan."""
        cluster, now_ms = self._cluster, self._txn.now_ms
        evictions: dict[tuple[GangInfo, Queue], list[Eviction]] = {}
        for planned in self._evictions.values():
            evictions.setdefault((planned.preemptor, planned.queue), []).append(self._evict(planned))
        binds: dict[tuple[GangInfo, Queue], list[Bind]] = {}
        gate = BindGate(cluster)
        # In the order in which they were placed, so that none takes the room that an earlier one's victims have left.
        waited = [
            gang
            for gang in cluster.accounting.gangs_with_assumed
            if not gang.assumed.keys() <= self._txn.newly_placed.keys()
        ]
        preemptors = {gang for gang, _ in evictions}
        waited.sort(key=lambda gang: (min(pod.started_ms for pod in gang.assumed), gang in preemptors, gang.age))
        for gang in dict.fromkeys([*waited, *(pod.gang for pod in self._txn.newly_placed if pod.gang)]):
            if (pods := gate.ready(gang)) and pods[0].queue:
                gang.update_state(blocked_ms=None, started_ms=gang.state.started_ms if gang.bound else now_ms)
                binds[gang, pods[0].queue] = [self._bind(pod) for pod in pods]
        return [
            Plan(
                gang_id=gang.spec.id,
                pool=queue.pool.name,
                queue=queue.name,
                at_ms=now_ms,
                preemptible=gang.spec.preemptible and not gang.state.surge,
                gpu_sharing=queue.pool.config.gpu_sharing,
                binds=tuple(binds.get((gang, queue), ())),
                evictions=tuple(evictions.get((gang, queue), ())),
            )
            for gang, queue in {**evictions, **binds}
        ]

    def _undo(self, moves: list[_Move]) -> bool:
        """Cancel moves that are no longer needed.

        A pod that others' affinity or spread selects still moves, since they were placed by where it will be.
        """
        victims, replacements = [victim for victim, _ in moves], [replacement for _, replacement in moves]
        if any(
            replacement.state is not State.ASSUMED or replacement.matched_terms or replacement.shape.pod_rules
            for replacement in replacements
        ):
            return False
        savepoint = self._txn.savepoint()
        for replacement in replacements:
            self._txn.move(replacement, State.GONE)
        if reprieve(self._txn, victims):
            self._txn.roll_back(savepoint)
            return False
        for replacement in replacements:
            self._cluster.release(replacement)
            self._txn.newly_placed.pop(replacement, None)
        self._note_freed(victims[0].queue.pool, replacements)
        return True

    def _keep_what_was_counted(self, lender: Queue) -> None:
        """Protect a queue's newly placed pods if they are why it was reclaimed from. That keeps the reclaim fair."""
        fresh = [pod for pod in self._txn.newly_placed if pod.queue is lender and pod.placed]
        if within(minus(lender.allocated, total(pod.charge for pod in fresh)), lender.entitlement):
            for pod in fresh:
                del self._txn.newly_placed[pod]

    def _plan_eviction(self, planned: _PlannedEviction) -> None:
        self._evictions[planned.pod.facts.uid] = planned
        self._cluster.budgets.spend(planned.pod)

    def _note_freed(self, pool: Pool, pods: list[Pod]) -> None:
        self._pools_with_victims.add(pool)
        pool.retry_unschedulable()
        pool.shares_stale = True
        if any(pod.matched_terms or pod.shape.pod_rules for pod in pods):
            self._cluster.retry_unschedulable()

    def _evict(self, planned: _PlannedEviction) -> Eviction:
        pod, gang = planned.pod, planned.pod.gang
        assert gang
        assert pod.node
        preemptor, last = planned.preemptor.spec, gang.state.eviction
        message, named = _message(planned, planned.preemptor.title, f"queue {planned.queue.name}"), None
        if preemptor.namespace != gang.spec.namespace:
            named = NamedText(message, (Party(preemptor.namespace),))
            message = _message(planned, OTHER_WORKLOAD, "its queue")
        at_ms = last.at_ms if last and last.demand == self.demand else self._txn.now_ms
        by = "" if planned.cause == "broken" else f"{preemptor.namespace}/{preemptor.workload.name}"
        record = EvictionRecord(
            at_ms=at_ms, demand=self.demand, message=message, cause=planned.cause, by=by, named=named
        )
        gang.update_state(eviction=record)
        self._cluster.evicting[pod] = None
        self._cluster.demand.note_eviction(gang.spec, gang.state.eviction)
        return Eviction(
            pod=_ref(pod),
            node=pod.node.name,
            gang_id=gang.spec.id,
            cause=planned.cause,
            message=message,
            named=named,
            force=planned.force,
        )

    def _bind(self, pod: Pod) -> Bind:
        accounting, node = self._cluster.accounting, pod.node
        assert node
        unbound_claims = pod.shape.pod_rules.claims if pod.shape.pod_rules else ()
        claims = tuple(map(accounting.claims.choice, unbound_claims))
        if pod not in self._txn.newly_placed and node.pool:
            node.pool.retry_unschedulable()  # It could not be a victim while it waited, and now it can.
            reservations.exempt(self._txn, pod, node)
        pod.started_ms = self._txn.now_ms
        accounting.bind(pod)
        shared, allocations = shared_gpus_in(pod.devices), tuple(allocations_in(pod.devices))
        return Bind(pod=_ref(pod), node=node.name, devices=shared, claims=claims, allocations=allocations)


def _ref(pod: Pod) -> PodRef:
    return PodRef(namespace=pod.facts.namespace, name=pod.facts.name, uid=pod.facts.uid)


def _message(planned: _PlannedEviction, who: str, queue: str) -> str:
    """`who` and `queue` are the words for the preemptor and its queue."""
    priority, pod = planned.preemptor.spec.priority, planned.pod
    own_queue, own_priority = pod.queue.name if pod.queue else "", pod.gang.spec.priority if pod.gang else 0
    return {
        "consolidate": f"Moved to make room for {who}; another place is held for its replacement",
        "reclaim": f"Reclaimed by {who}: {queue} is owed resources that queue {own_queue} had borrowed",
        "preempt": f"Preempted by {who}, whose priority {priority} is above its {own_priority}",
        "reservation": f"Yielded to {who}, which had reserved the node before this pod started there",
        "broken": "Evicted because its gang stayed below its minimum for longer than the grace period",
    }[planned.cause]
