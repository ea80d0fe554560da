"""`Cluster`: the engine's cache of the cluster, and the changes that keep it current. They may come in any order."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain

from msgspec.structs import replace

from muster.engine.facts import AffinityTerm, BudgetFacts, NodeFacts, PodFacts, State
from muster.engine.scoring.pod_mix import PodMixTracker
from muster.engine.scoring.ranking import Rankings
from muster.engine.state import waiting
from muster.engine.state.accounting import Accounting
from muster.engine.state.affinity_index import can_be_selected, term_selects
from muster.engine.state.budgets import Budgets
from muster.engine.state.demand import Demand
from muster.engine.state.label_index import LabelIndex
from muster.engine.state.model import Backoff, GangInfo, Node, Place, Pod, Pool
from muster.engine.state.node_resources import allocations_in
from muster.engine.state.rollouts import Rollouts
from muster.engine.state.spread_domains import SpreadDomains
from muster.engine.throttle import Throttle
from muster.engine.volume_facts import NodeVolumes
from muster.pipeline.accounting.deadline import OutOfTimeError
from muster.proto.gangs import AdmittedGang, GangState
from muster.proto.labels import DEFAULT_POOL, NODE_POOL
from muster.proto.queues import PoolConfig


@dataclass(frozen=True, kw_only=True)
class Options:
    broken_grace_ms: int = 60_000
    """How long a gang may run below its minimum, unless it says otherwise. Negative means for ever."""
    replacement_wait_ms: int = 180_000
    """How long room is kept for a moved pod's replacement."""
    first_backoff_ms: int = 1000
    longest_backoff_ms: int = 300_000
    search_steps: int = 2000
    """The budget of one search, beyond the steps that merely placing its pods takes."""


class Cluster:
    def __init__(self, options: Options | None = None, throttle: Throttle | None = None) -> None:
        self.throttle = throttle or Throttle()
        self.options = options or Options()
        self.accounting = Accounting()
        self.pools = self.accounting.pools
        self.nodes = self.accounting.nodes
        self.pods: dict[str, Pod] = {}
        self.gangs: dict[str, GangInfo] = {}
        self.topologies: dict[str, tuple[tuple[str, str], ...]] = {}
        self.broken_gpus: dict[str, tuple[str, ...]] = {}
        """Why each is out of service, by node. It only feeds reasons: placeholder pods keep work off those GPUs."""
        self.budgets = Budgets()
        self.demand = Demand()
        self.pod_mix = PodMixTracker()
        self.rankings: dict[Pool, Rankings] = {}
        self.rollouts = Rollouts()
        self.evicting: dict[Pod, None] = {}
        """Victims that Kubernetes does not yet show as terminating."""
        self.replacements: dict[Pod, int] = {}
        """The placeholders that keep a place for moved pods until they are recreated, each with its expiry time."""
        self.backing_off: dict[Pod, None] = {}
        self.broken: dict[GangInfo, None] = {}
        self.touched: dict[GangInfo, None] = {}
        """Gangs that have changed since the end of the last cycle."""
        self._by_namespace: dict[str, LabelIndex[Pod]] = {}
        self._members: dict[str, tuple[GangInfo, str]] = {}
        self._pool_configs: dict[str, PoolConfig] = {}
        self._layouts: dict[Pool, object] = {}

    # Pools, topologies and budgets.

    def set_pools(self, pools: Mapping[str, PoolConfig]) -> None:
        """Replace every pool and queue tree."""
        if pools == self._pool_configs:
            return
        self.demand.count_pools(self._pool_configs, -1)
        self.demand.count_pools(pools, +1)
        reshaped = _structure(pools) != _structure(self._pool_configs)
        self._pool_configs = dict(pools)
        if reshaped:
            self._rebuild_pools()
        self.rankings.clear()
        for pool in self.pools.values():
            pool.config, pool.shares_stale = pools[pool.name], True
            for config in pool.config.queues:
                queue = pool.queues[config.name]
                limit = queue.limit
                queue.set_config(config)
                if queue.limit != limit:
                    self._layouts.pop(pool, None)  # Limits decide which pods count as demand.
            pool.retry_unschedulable()

    def put_topology(self, name: str, levels: Iterable[tuple[str, str]]) -> None:
        """`levels` are (node label, alias), widest first. No levels removes the topology."""
        self.topologies[name] = tuple(levels)
        if not self.topologies[name]:
            del self.topologies[name]
        self._layouts.clear()
        self.retry_unschedulable()

    def put_budget(self, facts: BudgetFacts) -> None:
        self.budgets.put(facts, {pod.facts.uid for pod in self.evicting})
        self.retry_unschedulable()

    def remove_budget(self, namespace: str, name: str) -> None:
        self.budgets.remove(namespace, name)
        self.retry_unschedulable()

    # Nodes.

    def put_node(self, facts: NodeFacts) -> None:
        node = self._node(facts.name)
        if not node.known or node.facts != facts:
            self._describe(node, facts)

    def remove_node(self, name: str) -> None:
        if node := self.nodes.get(name):
            self._describe(node, None)
            self._drop_if_unused(node)

    def put_node_volumes(self, name: str, volumes: NodeVolumes | None) -> None:
        if self.accounting.volumes.put_node(node := self.nodes.get(name), name, volumes) and node and node.pool:
            node.pool.retry_unschedulable(node)

    # Gangs.

    def put_gang(self, admitted: AdmittedGang) -> None:
        gang = old = self.gangs.get(admitted.gang.id)
        # Once a gang is known, its state in memory is newer than any that comes back from Kubernetes.
        declared, state = admitted, old.state if old else self.demand.inherited_state(admitted.gang)
        if state.surge:
            admitted = replace(admitted, gang=replace(admitted.gang, preemptible=True))
        if gang is None or _gang_identity(gang.admitted) != _gang_identity(admitted):
            gang = GangInfo(admitted, state)
            if old:
                self.remove_gang(admitted.gang.id)
            self.gangs[admitted.gang.id] = gang
            self._find_queues(gang)
        members = {uid: group.name for group in admitted.gang.groups for uid in group.pod_uids}
        for uid in (uid for group in gang.spec.groups for uid in group.pod_uids if uid not in members):
            self._leave(uid, gang)
        if gang.spec.movable != admitted.gang.movable and (pool := gang.pool):
            pool.victim_index.changed |= dict.fromkeys(gang.root.placed_pods())
            pool.retry_unschedulable()
        gang.admitted, gang.spec = admitted, admitted.gang
        for uid, group in members.items():
            if self._members.get(uid) != (gang, group):
                self._members[uid] = gang, group
                self._regroup(uid)
        self.accounting.dirty_gangs[gang] = None
        self.rollouts.put(declared, surge=state.surge)

    def set_surge(self, gang: GangInfo, surge: bool) -> None:
        """This replaces the `GangInfo` with a new one."""
        gang.update_state(surge=surge)
        self.put_gang(self.rollouts.declared[gang.spec.id])

    def remove_gang(self, gang_id: str) -> None:
        if not (gang := self.gangs.pop(gang_id, None)):
            return
        self.rollouts.remove(gang_id)
        self.throttle.forget(gang)
        for pod in list(gang.assumed):
            self.release(pod)
        for group in gang.spec.groups:
            for uid in group.pod_uids:
                self._leave(uid, gang)
        waiting.withdraw(gang)
        self._count_demand(gang, False)
        for queue in gang.queues:
            queue.pool.unreserve(gang)
        for listing in (self.accounting.dirty_gangs, self.touched, self.broken):
            listing.pop(gang, None)

    # Pods.

    def put_pod(self, facts: PodFacts) -> None:
        if not facts.managed and self.accounting.nominations.put(facts.uid, facts):
            self.retry_unschedulable()
        pod = self.pods.get(facts.uid)
        if pod is None:
            pod = self.pods[facts.uid] = Pod(facts, facts.shape, facts.started_ms)
            self._by_namespace.setdefault(facts.namespace, LabelIndex()).add(pod, facts.labels)
            self._describe_pod(pod, facts, None)
            self._regroup(facts.uid)
        elif pod.facts == facts:
            return
        elif _identity(pod.facts) == _identity(facts):
            if pod.facts.health is not facts.health and self.budgets.covering(pod):
                self._changed(pod)
                if pod.queue and pod.placed:
                    pod.queue.pool.victim_index.changed[pod] = None
            pod.facts = facts
        else:
            self._changed(pod)
            self._by_namespace[facts.namespace].remove(pod)
            self._by_namespace[facts.namespace].add(pod, facts.labels)
            with self.accounting.uncounted([pod]):
                self._describe_pod(pod, facts, pod.facts)
        in_flight = (facts.state is State.PENDING and pod.state in (State.ASSUMED, State.BOUND)) or (
            facts.state in (State.PENDING, State.BOUND) and pod in self.evicting
        )
        if not in_flight:
            self._follow_facts(pod)

    def remove_pod(self, uid: str) -> None:
        if self.accounting.nominations.by_node and self.accounting.nominations.put(uid, None):
            self.retry_unschedulable()
        if pod := self.pods.pop(uid, None):
            self._by_namespace[namespace := pod.facts.namespace].remove(pod)
            if not self._by_namespace[namespace]:
                del self._by_namespace[namespace]
            self._relocate(pod, Place(State.GONE))
            self.evicting.pop(pod, None)
            self.backing_off.pop(pod, None)
            self.pod_mix.count(pod.facts, -1)
            self._track_terms(pod.facts, -1)

    def refuse(self, uid: str, message: str, now_ms: int, *, at_fault: bool = True) -> None:
        """Undo a bind or eviction that was not carried out. A pod `at_fault` is left alone for longer each time."""
        if not self.in_flight(uid):
            return
        pod = self.pods[uid]
        self.budgets.refund(pod)
        # Its replacement, and perhaps its gang's pods in another domain, were placed on the basis that it would go.
        for assumed in list(pod.gang.assumed) if pod.gang and pod in self.evicting else ():
            if assumed.facts.uid == uid or not assumed.is_replacement:
                self.release(assumed)
        wait_ms = min(self.options.first_backoff_ms << min(pod.refusals, 20), self.options.longest_backoff_ms)
        pod.refusals += at_fault
        pod.backoff = Backoff(now_ms + wait_ms, message)
        self.backing_off[pod] = None
        self._follow_facts(pod)

    def in_flight(self, uid: str) -> bool:
        """Whether a bind or eviction of the pod has been planned, and is neither seen nor refused yet."""
        pod = self.pods.get(uid)
        return pod is not None and pod.state is not pod.facts.state and pod.state is not State.ASSUMED

    def end_backoff(self, pod: Pod) -> None:
        del self.backing_off[pod]
        with self.accounting.uncounted([pod]):
            pod.backoff = None
        self.retry_unschedulable()

    def retry_unschedulable(self) -> None:
        """Forget, in every pool, which gangs did not fit, since something has changed that may help."""
        for pool in self.pools.values():
            pool.retry_unschedulable()

    def keep_replacement(self, replacement: Pod, expires_ms: int) -> None:
        """Register a moved pod's placeholder. Its affinity terms must stay in force once the pod itself has gone."""
        self.replacements[replacement] = expires_ms
        self._track_terms(replacement.facts, +1)

    def release(self, pod: Pod) -> None:
        """Free an assumed pod's resources. It is pending again, unless it was a placeholder."""
        self._relocate(pod, Place(State.GONE if pod.is_replacement else State.PENDING))
        if self.replacements.pop(pod, None) is not None:
            self._track_terms(pod.facts, -1)

    def refresh(self) -> list[GangInfo]:
        """Bring equivalence classes and demand up to date. Returns the gangs that changed."""
        for pool in self.pools.values():
            if self._layouts.get(pool) is not pool.layout:
                self._layouts[pool] = pool.layout
                for gang in self.gangs.values():
                    if gang.queue_in(pool):
                        waiting.withdraw(gang)
                        self.accounting.dirty_gangs[gang] = None
        changed = list(self.accounting.dirty_gangs)
        self.accounting.dirty_gangs.clear()
        for gang in changed:
            self._refresh_gang(gang)
            active = gang.bound or gang.assumed or gang.demands or not any(g.succeeded for g in gang.groups.values())
            if gang.counted != bool(active):
                self._count_demand(gang, bool(active))
            self.touched[gang] = None
        return changed

    def defer_if_set_aside(self, gang: GangInfo) -> bool:
        """Whether the throttle has set its waiting pods aside for now, in which case they are tried again later.

        Callers then leave the gang as it is: it must not lose its reservation, or be evicted as broken, meanwhile.
        """
        if self.throttle.is_quarantined(gang.throttle_key) or not next(gang.waiting_pods(), None):
            return False
        return self.throttle.defer_if_set_aside(gang, gang.throttle_key)

    def resume_deferred(self) -> None:
        """Queue again the gangs that the throttle had set aside and whose wait is over."""
        if due := [gang for gang in self.throttle.take_due(GangInfo) if self.gangs.get(gang.spec.id) is gang]:
            self.accounting.dirty_gangs |= dict.fromkeys(due)
            self.retry_unschedulable()

    def _refresh_gang(self, gang: GangInfo) -> None:
        refresh = partial(waiting.refresh, gang, self.topologies, self.accounting.device_claims)
        try:
            self.throttle.run(gang.throttle_key, refresh, pods=1, always_free=True) if gang.has_pending() else refresh()
        except OutOfTimeError:
            waiting.withdraw(gang)
            self.throttle.defer(gang, gang.throttle_key)

    def _follow_facts(self, pod: Pod) -> None:
        facts = pod.facts
        self.evicting.pop(pod, None)
        place = Place(facts.state, self._node(facts.node) if facts.node else None, facts.devices)
        pod.started_ms = facts.started_ms or pod.started_ms
        if place != pod.place:
            self._relocate(pod, place)

    def _relocate(self, pod: Pod, place: Place) -> None:
        node = pod.node
        self._changed(pod)
        self.accounting.move(pod, *place)
        if pod.node and pod.node.pool:
            pod.node.pool.shares_stale = True
            pod.node.pool.version += 1
            if pod.matched_terms:
                self.retry_unschedulable()
        if node:
            self._drop_if_unused(node)

    def _changed(self, pod: Pod) -> None:
        """Retry the unschedulable gangs that a change to this pod could help."""
        if pod.devices and any(allocations_in(pod.devices)):
            self.retry_unschedulable()  # A shared claim, or a device on the network, concerns every pool.
        if pod.node and pod.node.pool:
            pod.node.pool.shares_stale = True
            pod.node.pool.retry_unschedulable(pod.node)
            if pod.matched_terms or pod.shape.pod_rules:
                self.retry_unschedulable()

    def _describe_pod(self, pod: Pod, facts: PodFacts, old: PodFacts | None) -> None:
        pod.facts, pod.shape = facts, facts.shape
        self.pod_mix.count(facts, +1)
        self._track_terms(facts, +1, besides=pod)
        if old:
            self.pod_mix.count(old, -1)
            self._track_terms(old, -1, besides=pod)
        pod.matched_terms = self.accounting.affinity_index.selecting(facts)

    def _track_terms(self, facts: PodFacts, sign: int, besides: Pod | None = None) -> None:
        if facts.shape.pod_rules and (terms := self.accounting.affinity_index.track(facts.shape.pod_rules.terms, sign)):
            self._update_matched_terms(terms, besides, in_use=sign > 0)

    def _update_matched_terms(self, terms: list[AffinityTerm], besides: Pod | None, *, in_use: bool) -> None:
        """Update `Pod.matched_terms` for terms that have begun, or ceased, to be tracked."""
        selected: dict[Pod, set[AffinityTerm]] = {}
        for term in terms:
            names = (
                self._by_namespace.keys() if term.namespaces is None else term.namespaces & self._by_namespace.keys()
            )
            nearby = (self._by_namespace[name].candidates(term.selector) for name in sorted(names))
            for pod in chain(*nearby, self.replacements):
                is_selected = term_selects(term, pod.facts) if in_use else term in pod.matched_terms
                if is_selected and pod is not besides and can_be_selected(pod.facts):
                    selected.setdefault(pod, set()).add(term)
        # Pods with equal sets share one object.
        sets: dict[tuple[frozenset[AffinityTerm], frozenset[AffinityTerm]], frozenset[AffinityTerm]] = {}
        with self.accounting.uncounted(pod for pod in selected if not pod.node):
            for pod, own in selected.items():
                if (key := (pod.matched_terms, frozenset(own))) not in sets:
                    sets[key] = pod.matched_terms | own if in_use else pod.matched_terms - own
                pod.matched_terms = sets[key]
                if pod.node and in_use:
                    self.accounting.affinity_index.count_selected(own, pod, pod.node, +1)

    def _leave(self, uid: str, gang: GangInfo) -> None:
        if uid in self._members and self._members[uid][0] is gang:
            del self._members[uid]
            self._regroup(uid)

    def _regroup(self, uid: str) -> None:
        if not (pod := self.pods.get(uid)):
            return
        if pod.state is State.ASSUMED:
            self.release(pod)
        gang, group = self._members.get(uid, (None, ""))
        self._changed(pod)
        self.accounting.count(pod, -1)
        pod.gang, pod.group = gang, gang.groups[group] if gang else None
        self.accounting.count(pod, +1)

    def _find_queues(self, gang: GangInfo) -> None:
        gang.queues = [
            queue
            for ref in gang.admitted.queues
            if (pool := self.pools.get(ref.pool)) and (queue := pool.queues.get(ref.name)) and not queue.children
        ]

    def _count_demand(self, gang: GangInfo, counted: bool) -> None:
        if gang.counted != counted:
            gang.counted = counted
            self.demand.count_gang(gang.spec.workload.uid, 1 if counted else -1)

    def _node(self, name: str) -> Node:
        if name not in self.nodes:
            self.nodes[name] = Node(name)
        return self.nodes[name]

    def _drop_if_unused(self, node: Node) -> None:
        if not (node.known or node.pods or node.terminating):
            self.nodes.pop(node.name, None)

    def _describe(self, node: Node, facts: NodeFacts | None) -> None:
        with self.accounting.uncounted([*node.pods, *node.terminating]):
            if node.known:
                self.demand.count(_offer(node.facts), -1)
            if facts:
                self.demand.count(_offer(facts), +1)
            if node.pool:
                del node.pool.nodes[node]
                node.pool.forget_layout()
            node.describe(facts)
            self.accounting.spread_domains = SpreadDomains(self.nodes)
            self._join_pool(node)
        if self.accounting.affinity_index.terms:
            self.retry_unschedulable()  # Affinity and spread look at the nodes of every pool.

    def _join_pool(self, node: Node) -> None:
        labels = node.facts.labels
        by_label = (p.name for p in self.pools.values() if labels.get(p.config.label_key) == p.config.label_value)
        name = labels.get(NODE_POOL) or next(by_label, DEFAULT_POOL)
        node.pool = self.pools.get(name) if node.known else None
        if node.pool:
            node.pool.nodes[node] = None
            node.pool.forget_layout()

    def _rebuild_pools(self) -> None:
        with self.accounting.uncounted(pod for node in self.nodes.values() for pod in node.pods):
            self.pools.clear()
            self.pools.update({name: Pool(config) for name, config in sorted(self._pool_configs.items())})
            self._layouts.clear()
            for node in self.nodes.values():
                self._join_pool(node)
            for gang in self.gangs.values():
                waiting.withdraw(gang)
                self._find_queues(gang)
                self.accounting.dirty_gangs[gang] = None


def _structure(pools: Mapping[str, PoolConfig]) -> object:
    return {n: (p.label_key, p.label_value, [(q.name, q.parent) for q in p.queues]) for n, p in pools.items()}


def _gang_identity(admitted: AdmittedGang) -> object:
    """The fields of a gang that the accounting depends on."""
    groups = tuple(replace(group, pod_uids=()) for group in admitted.gang.groups)
    return replace(admitted.gang, groups=groups, state=GangState(), movable=True), admitted.queues


def _identity(facts: PodFacts) -> object:
    """The fields of a pod that the accounting depends on, besides its place."""
    return (
        facts.shape,
        facts.labels,
        facts.order,
        facts.problem,
        can_be_selected(facts),
        facts.created_ms,
        facts.controller,
    )


def _offer(facts: NodeFacts) -> object:
    offer = facts.name, facts.allocatable, facts.ready, facts.cordoned
    return (*offer, len(facts.devices.devices)) if facts.devices else offer
