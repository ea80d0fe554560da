"""Accounting: the one place where a pod is added to, or removed from, every total and index that depends on it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from muster.engine.amounts import add_count, add_nested_count, minus, plus
from muster.engine.facts import AssignedDevices, State
from muster.engine.state.affinity_index import AffinityIndex
from muster.engine.state.devices import DeviceClaims
from muster.engine.state.model import GangInfo, Node, Pod, Pool, Queue
from muster.engine.state.node_resources import allocations_in, own_charge
from muster.engine.state.nominations import Nominations
from muster.engine.state.spread_domains import SpreadDomains
from muster.engine.state.volume_claims import AssumedVolumes
from muster.engine.state.volumes import Volumes

T = TypeVar("T")

_PENDING, _ASSUMED, _BOUND, _TERMINATING, _SUCCEEDED, _GONE = State


class Accounting:
    def __init__(self) -> None:
        self.pools: dict[str, Pool] = {}
        self.nodes: dict[str, Node] = {}
        self.nominations = Nominations()
        self.volumes = Volumes()
        self.affinity_index = AffinityIndex()
        self.spread_domains = SpreadDomains(self.nodes)
        self.host_ports: dict[tuple[int, str], Counter[Node]] = {}
        """The nodes where pods that are staying have each port and protocol, on every address."""
        self.claims = AssumedVolumes()
        self.dirty_gangs: dict[GangInfo, None] = {}
        """Gangs whose pods have changed since their equivalence class was worked out."""
        self.device_claims = DeviceClaims(self.dirty_gangs)
        self.gangs_with_assumed: dict[GangInfo, None] = {}
        """Gangs with assumed pods."""
        self.terminating_nodes: dict[Node, None] = {}
        """Nodes with terminating pods."""

    def move(self, pod: Pod, state: State, node: Node | None = None, devices: AssignedDevices = ()) -> None:
        self.count(pod, -1)
        pod.state, pod.node, pod.devices = state, node, devices
        self.count(pod, +1)

    def bind(self, pod: Pod) -> None:
        """Mark an assumed pod as bound. It stays where it is, so most totals do not change."""
        gang, queue = pod.gang, pod.queue
        assert gang
        assert queue
        pod.state = _BOUND
        gang.bound += 1
        del gang.assumed[pod]
        _keep(self.gangs_with_assumed, gang, bool(gang.assumed))
        self.dirty_gangs[gang] = None
        queue.pool.victim_index.changed[pod] = None
        if not gang.spec.preemptible:
            add_count(queue.priorities, gang.spec.priority, -1)

    @contextmanager
    def uncounted(self, pods: Iterable[Pod]) -> Iterator[None]:
        """Take pods out of the accounting while something that it depends on is changed."""
        pods = list(pods)
        for pod in pods:
            self.count(pod, -1)
        yield
        for pod in pods:
            self.count(pod, +1)

    def count(self, pod: Pod, sign: int) -> None:
        """Add a pod in its present state (+1), or remove it (-1)."""
        state, node = pod.state, pod.node
        if state is _GONE:
            return
        if pod.gang:
            self._count_in_gang(pod, pod.gang, sign)
        if node is None:
            if pod.shape.claims or pod.devices:
                self.device_claims.count(pod, sign)
            return
        if state is _TERMINATING:
            _keep(node.terminating, pod, sign > 0)
            _keep(self.terminating_nodes, node, bool(node.terminating))
        else:
            _keep(node.pods, pod, sign > 0)
            node.available.change(pod.shape, pod.devices, -sign)
            self._count_in_queue(pod, node, sign)
        if pod.devices:
            self._count_claims(pod, sign)
        if node.pool:
            node.pool.touch(node)
        rules = pod.shape.pod_rules
        if pod.matched_terms or rules:
            self.affinity_index.count(pod, node, sign)
            self.volumes.count(pod, node, sign)
            if rules and state is not _TERMINATING:
                self.claims.count(rules.claims, node, sign)
                for port in rules.ports.on_every_address if rules.ports else ():
                    add_nested_count(self.host_ports, port, node, sign)

    def _count_claims(self, pod: Pod, sign: int) -> None:
        """The charge for a shared claim passes from one user to another as they come and go."""
        claims = self.device_claims
        claims.count(pod, sign)
        for claim in (each.claim for each in allocations_in(pod.devices) if each.shared):
            before, after = claims.payers.pop(claim, None), claims.due(claim)
            claims.payers |= {claim: after} if after else {}
            claims.recount_sharers(claim)
            if before is not after:
                claims.touch(claim)
                for user in (before, after):
                    if user and user.node and (user is not pod or sign > 0):
                        self._count_in_queue(user, user.node, -1)
                        self._count_in_queue(user, user.node, +1)

    def _count_in_gang(self, pod: Pod, gang: GangInfo, sign: int) -> None:
        state, group = pod.state, pod.group
        assert group
        self.dirty_gangs[gang] = None
        if state is _PENDING:
            (group.add_pending if sign > 0 else group.remove_pending)(pod)
        elif state is _BOUND:
            _keep(group.placed, pod, sign > 0)
            gang.bound += sign
        elif state is _ASSUMED:
            _keep(group.placed, pod, sign > 0)
            _keep(gang.assumed, pod, sign > 0)
            _keep(self.gangs_with_assumed, gang, bool(gang.assumed))
        elif state is _SUCCEEDED:
            group.succeeded += sign

    def _count_in_queue(self, pod: Pod, node: Node, sign: int) -> None:
        if sign > 0:
            pod.charge = node.available.charge(pod.shape)
            if pod.devices and any(allocations_in(pod.devices)):
                shared_milli = self.device_claims.shared_gpu_milli(pod)
                pod.charge = plus(own_charge(pod.shape, pod.devices, node.available), (shared_milli, 0, 0))
            pod.queue = self._payer(pod, node)
        if queue := pod.queue:
            spec = pod.gang.spec if pod.gang else None
            queue.charge(pod.charge, spec is not None and spec.preemptible, sign)
            if node.available.replicas:
                remainder = sign * pod.shape.remainder(node.available.replicas)
                queue.charge_remainder(remainder, spec is not None and spec.preemptible)
            if spec and (spec.preemptible or pod.state is _ASSUMED):
                add_count(queue.priorities, spec.priority, sign)
            if sign > 0:
                queue.pool.victim_index.changed[pod] = None
            else:
                queue.pool.victim_index.forget(pod)
        elif not pod.facts.managed and node.pool and node.facts.ready and not node.facts.cordoned:
            node.pool.unmanaged = (plus if sign > 0 else minus)(node.pool.unmanaged, pod.charge)

    def _payer(self, pod: Pod, node: Node) -> Queue | None:
        if pod.gang and (queue := pod.gang.queue_in(node.pool)):
            return queue
        if node.pool and pod.facts.bound_queue and (queue := node.pool.queues.get(pod.facts.bound_queue.name)):
            return None if queue.children else queue
        return None


def _keep(members: dict[T, None], member: T, present: bool) -> None:
    if present:
        members[member] = None
    else:
        members.pop(member, None)
