"""The placement of one pod: its node, its shared GPUs and its claims' devices."""

from collections.abc import Collection, Sequence
from hashlib import blake2b
from itertools import count

import numpy as np

from muster.engine.amounts import ZERO, Floats, Ints, Mask, plus
from muster.engine.facts import Shape, State
from muster.engine.placement.filters import PodFilter, pod_filter_for
from muster.engine.scoring.ranking import NodeCheck, Ranking, Rankings
from muster.engine.state.model import GangInfo, Node, Pod, Pool
from muster.engine.state.node_resources import own_charge, without_claim_names
from muster.engine.transaction import Transaction
from muster.pipeline.accounting.deadline import check_deadline
from muster.proto.allocations import ClaimAllocation


class PodPlacer:
    """Places a pod on free resources. Subclasses first free resources for it."""

    backtracks = True
    """Whether asking again, for another node, is cheap enough to be worth it."""

    def __init__(self, txn: Transaction, pool: Pool, *, idle_only: bool = False) -> None:
        self.txn, self.pool = txn, pool
        self.idle_only = idle_only
        """Whether to leave out the resources that terminating pods still use."""
        self.later_charge = ZERO
        """The least that the pods to be placed after the next one will cost their queue."""
        self.later_shapes: list[Shape] = []
        """The shapes of those pods, where they compete with the next one for devices."""
        rankings = txn.cluster.rankings.get(pool)
        if rankings is None or rankings.layout is not pool.layout:
            rankings = txn.cluster.rankings[pool] = Rankings(pool, txn.cluster.pod_mix.mix())
        self._rankings, self._claims = rankings, txn.cluster.accounting.device_claims

    def free(self) -> Floats:
        """An upper bound on the resources that it can get on each node."""
        free = self.pool.free()
        if self.idle_only and (
            terminating_nodes := [n for n in self.txn.cluster.accounting.terminating_nodes if n.pool is self.pool]
        ):
            free = free.copy()
            free[[node.index for node in terminating_nodes]] = [
                node.available_now().row() for node in terminating_nodes
            ]
        return free

    def prices(self) -> Floats | None:
        """The rough cost of freeing all of those, for each node. None if they are free already."""
        return None

    def place_pod(self, pod: Pod, scope: Ints | None, avoid: Collection[Node] = ()) -> bool:
        """Place the pod on the best node of `scope`, or of the whole pool."""
        ranking = self._rankings.of(pod.shape)
        node = self._nominated(pod, scope, avoid) or self._best(pod, ranking, scope, avoid, backfill=False)
        if node is None and self.pool.reserved:
            node = self._best(pod, ranking, scope, avoid, backfill=True)
        if node is not None:
            self.put(pod, node, ranking)
        return node is not None

    def has_room_for(self, shape: Shape) -> bool:
        layout = self.pool.layout
        if shape in self._rankings or shape.share:  # Sums of free slivers say little about what fits.
            return self._rankings.of(shape).best(layout.profile(shape).eligibility.allowed) is not None
        roomy = layout.counts(shape, self.pool.free()).nonzero()[0]
        if shape.claims:
            shape = without_claim_names(shape)
        return any(layout.nodes[index].available.fits(shape) for index in roomy)

    def is_feasible(self, pod: Pod, node: Node) -> bool:
        """Whether the pod may go on one given node as it is now."""
        if not (node.available_now() if self.idle_only else node.available).fits(pod.shape):
            return False
        check = self._check(pod, self._filter(pod), (), backfill=True)
        return self.pool.layout.profile(pod.shape).eligibility.allowed[node.index] and (
            not check or check.accepts(node)
        )

    def put(self, pod: Pod, node: Node, ranking: Ranking | None = None) -> None:
        devices = self._devices(pod, node, ranking or self._rankings.of(pod.shape)) if pod.shape.share else ()
        allocations = (
            self._allocations(pod, node, self.later_shapes) if self.pool.layout.uses_devices(pod.shape) else ()
        )
        pod.started_ms = self.txn.now_ms
        self.txn.move(pod, State.ASSUMED, node, (*devices, *allocations) if allocations else devices)

    def closed_nodes(self, pod: Pod, *, backfill: bool) -> Mask:
        """The nodes that other gangs have reserved, and that the pod may not use."""
        pool, nodes = self.pool, self.txn.cluster.nodes
        owners = {owner for owner in pool.reservations if self._is_closed(pod, owner, backfill=backfill)}
        return pool.layout.mask_of(nodes[name] for name, by in pool.reserved.items() if by in owners and name in nodes)

    def _is_closed(self, pod: Pod, owner: GangInfo | None, *, backfill: bool) -> bool:
        return owner is not None and owner is not pod.gang and not (backfill and self._may_backfill(pod, owner))

    def _may_backfill(self, pod: Pod, owner: GangInfo) -> bool:
        """Whether the pod may use a node that is reserved for `owner`."""
        assert pod.gang
        spec = pod.gang.spec
        # A larger gang would lose more by yielding than the reservation is worth.
        yields = spec.preemptible and owner.spec.preempts and pod.gang.asked_milli <= owner.asked_milli
        if yields and not self.txn.cluster.budgets.covering(pod):
            return True
        spare_ms = self.pool.reservations[owner].ready_ms - self.txn.now_ms
        return spec.max_runtime_ms is not None and spec.max_runtime_ms <= spare_ms

    def _nominated(self, pod: Pod, scope: Ints | None, avoid: Collection[Node]) -> Node | None:
        node = self.txn.cluster.nodes.get(pod.facts.nominated_node) if pod.facts.nominated_node else None
        if (
            node is None
            or node.pool is not self.pool
            or node in avoid
            or (scope is not None and node.index not in scope)
        ):
            return None
        return node if self.is_feasible(pod, node) else None

    def _best(
        self, pod: Pod, ranking: Ranking, scope: Ints | None, avoid: Collection[Node], *, backfill: bool
    ) -> Node | None:
        layout, pod_filter = self.pool.layout, self._filter(pod)
        allowed, preference = layout.profile(pod.shape).eligibility
        if scope is not None:
            allowed, within = np.zeros_like(allowed), allowed[scope]
            allowed[scope] = within
        if pod_filter and (own := pod_filter.preference(layout)) is not None:
            preference = own if preference is None else own + preference
        check = self._check(pod, pod_filter, avoid, backfill=backfill)
        return ranking.best(allowed, preference, check, idle_only=self.idle_only)

    def _filter(self, pod: Pod) -> PodFilter | None:
        return pod_filter_for(self.txn.cluster.accounting, pod)

    def _check(
        self, pod: Pod, pod_filter: PodFilter | None, avoid: Collection[Node], *, backfill: bool
    ) -> NodeCheck | None:
        """None if free resources and node rules alone decide."""
        reserved = self.pool.reserved
        price_varies = self.pool.layout.price_varies(pod.shape)
        uses_devices = self.pool.layout.uses_devices(pod.shape)
        if not (pod_filter or avoid or reserved or price_varies or uses_devices):
            return None

        def accepts(node: Node) -> bool:
            if pod_filter or uses_devices:
                check_deadline()
            if node in avoid or self._is_closed(pod, reserved.get(node.name), backfill=backfill):
                return False
            allocations = self._allocations(pod, node) if uses_devices else ()
            if allocations is None or ((price_varies or allocations) and not self._affordable(pod, node, allocations)):
                return False
            return not (pod_filter and pod_filter.failed_filter(node, idle_only=self.idle_only))

        def candidates() -> Mask:
            layout = self.pool.layout
            closed = self.closed_nodes(pod, backfill=backfill) | layout.mask_of(avoid)
            return ~closed & pod_filter.candidates(layout) if pod_filter else ~closed

        return NodeCheck(accepts, candidates)

    def _affordable(self, pod: Pod, node: Node, allocations: tuple[ClaimAllocation, ...]) -> bool:
        """A small GPU's memory, or a GPU that has fewer replicas, may cost more than the queue has left."""
        queue = pod.gang.queue_in(self.pool) if pod.gang else None
        if not (pod.gang and queue):
            return True
        shared_milli = self._claims.added_gpu_milli(pod, allocations, self.pool)
        charge = plus(own_charge(pod.shape, allocations, node.available), (shared_milli, 0, 0))
        if not self.pool.layout.price_varies(pod.shape) and not shared_milli:
            return True
        asked, remainder = plus(charge, self.later_charge), pod.shape.remainder(node.available.replicas)
        return queue.admits_exactly(asked, remainder, pod.gang.spec.preemptible)

    def _allocations(
        self, pod: Pod, node: Node, later_shapes: Sequence[Shape] = ()
    ) -> tuple[ClaimAllocation, ...] | None:
        """Devices for the pod's claims, preferring those that it can have at once."""
        chosen = self._claims.choose(pod.shape, node, node.available_now().claim_devices, later_shapes)
        if chosen is None and node.terminating and not self.idle_only:
            return self._claims.choose(pod.shape, node, node.available.claim_devices, later_shapes)
        return chosen

    def _devices(self, pod: Pod, node: Node, ranking: Ranking) -> tuple[str, ...]:
        """The ids of the GPUs for a fraction, preferring those that are free now."""
        devices = _name_devices(pod, node, node.available.shared, ranking.choice(node, node.available).devices)
        if node.terminating and not (idle := node.available_now()).fits(pod.shape, devices) and idle.fits(pod.shape):
            sooner = _name_devices(pod, node, idle.shared, ranking.choice(node, idle).devices)
            return sooner if node.available.fits(pod.shape, sooner) else devices
        return devices


def _name_devices(pod: Pod, node: Node, shared: dict[str, int], wanted: tuple[int, ...]) -> tuple[str, ...]:
    """The ids of shared GPUs with the `wanted` amounts free, and new ids for GPUs that are not shared yet."""
    taken = {*node.available.shared, *(device for other in node.terminating for device in other.devices)}
    names = (blake2b(f"{node.name}/{pod.facts.uid}/{n}".encode(), digest_size=8).hexdigest() for n in count())
    unused = (name for name in names if name not in taken)
    chosen: list[str] = []
    for free in wanted:
        existing = (name for name, left in shared.items() if left == free and name not in chosen)
        chosen.append(min(existing, default="") or next(unused))
    return tuple(chosen)
