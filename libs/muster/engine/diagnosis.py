"""Why a batch does not fit on a pool's nodes, with the figures, and what would make it fit."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from muster.engine import device_reasons
from muster.engine.amounts import Floats, Ints, Mask
from muster.engine.facts import Shape
from muster.engine.placement.filters import pod_filter_for
from muster.engine.placement.gangs import place
from muster.engine.placement.pods import PodPlacer
from muster.engine.state.model import GroupInfo, Node, Pod, Pool
from muster.engine.state.node_index import VOLUME_AFFINITY
from muster.engine.state.node_resources import NodeResources
from muster.engine.state.topology import paths, required_level
from muster.engine.transaction import SearchBudget, Transaction
from muster.pipeline.accounting.accelerators import offered_gpu_milli
from muster.pipeline.accounting.deadline import check_deadline
from muster.proto import reasons as why
from muster.proto.labels import GPU, NODE_GPU_MEMORY
from muster.proto.reasons import Reason, amount

_MAX_SHAPES = 8


@dataclass
class Diagnosis:
    reasons: list[Reason] = field(default_factory=list)
    remedy: str = ""

    @property
    def never(self) -> bool:
        return bool(self.reasons) and isinstance(self.reasons[0], why.NeverFits)


def diagnose(txn: Transaction, pool: Pool, pods: list[Pod]) -> Diagnosis:
    """The result has no reasons if the pods do fit."""
    with txn.what_if():
        if place(PodPlacer(txn, pool), pods, SearchBudget()):
            return Diagnosis()
    by_shape: dict[Shape, list[Pod]] = {}
    for pod in pods:
        by_shape.setdefault(pod.shape, []).append(pod)
    batches = [_ShapeGroup(txn, pool, same) for same in sorted(by_shape.values(), key=len, reverse=True)[:_MAX_SHAPES]]
    for check in (_ShapeGroup.never_fits, _ShapeGroup.lacks_room, _ShapeGroup.lacks_domain):
        for batch in batches:
            if found := check(batch):
                return Diagnosis([*found.reasons, *batch.filtered()], found.remedy)
    free = pool.free()[pool.layout.working].sum(axis=0)
    for index, resource in enumerate(("gpu", "cpu", "memory")):
        if (asked := sum(pool.layout.profile(pod.shape).charge[index] for pod in pods)) > free[index]:
            short = why.ShortOf(pool=pool.name, resource=resource, asked=asked, free=int(free[index]))
            return Diagnosis([short], f"free or add {amount(resource, asked - short.free)}")
    return Diagnosis([why.NoArrangement(pods=len(pods)), *_volumes_within(txn, pool, pods)])


def _volumes_within(txn: Transaction, pool: Pool, pods: list[Pod]) -> list[Reason]:
    """The filters that the first pod left over fails, for a gang whose pods' volumes may conflict with each other."""
    if not any((rules := pod.shape.pod_rules) and (rules.claims or rules.volumes) for pod in pods):
        return []
    with txn.what_if():
        placer = PodPlacer(txn, pool)
        for pod in pods:
            if not placer.place_pod(pod, None):
                return _ShapeGroup(txn, pool, [pod]).filtered()
    return []


class _Filtering(NamedTuple):
    """The nodes lost to each filter, and those that are left."""

    lost: Counter[str]
    left: Mask


def _apply_filters(nodes: Mask, filters: Iterable[tuple[str, Mask]]) -> _Filtering:
    """A node is lost to the first filter that it fails."""
    lost, left = Counter[str](), nodes.copy()
    for name, passing in filters:
        lost[name] += int(np.count_nonzero(left & ~passing))
        left &= passing
    return _Filtering(lost, left)


class _ShapeGroup:
    """A batch's pods of one shape."""

    def __init__(self, txn: Transaction, pool: Pool, pods: list[Pod]) -> None:
        self._txn, self._pool, self._layout = txn, pool, pool.layout
        self._pods, self._pod, self._shape = pods, pods[0], pods[0].shape
        profile = pool.layout.profile(self._shape)
        self._allowed, self._possible = profile.eligibility.allowed, profile.possible
        gpu_milli = 0 if self._shape.extended and not (self._shape.gpus or self._shape.share) else profile.charge[0]
        if self._shape.claims:
            gpu_milli = self._shape.charge(0)[0] if self._shape.gpus or self._shape.share else 0
        self._claims = txn.cluster.accounting.device_claims
        requests = {"gpu": gpu_milli, "cpu": self._shape.cpu_milli, "memory": self._shape.memory_bytes}
        self._requests = {
            name: count for name, count in (requests | dict(self._shape.extended) | {"pods": 1}).items() if count
        }
        self._filter = pod_filter_for(txn.cluster.accounting, self._pod)

    def never_fits(self) -> Diagnosis | None:
        layout, count = self._layout, len(self._pods)
        if not self._allowed.any():
            if not layout.nodes:
                return self._never("it has no nodes", f"add a node to pool {self._pool.name}")
            detail = "none of its nodes passes the filters"
            return self._never(detail, "relax its selectors or tolerations, or add a suitable node")
        if self._shape.claims and (unmet := device_reasons.never_met(self._claims, self._shape, self._open_nodes)):
            return self._never(unmet, "")
        if not self._possible:
            rooms = layout.distinct_sizes(self._allowed)
            share, mib = self._shape.share, max(available.device_mib for available in rooms)
            if share and share.memory_mib > mib:
                supply = f"the most is {mib} MiB" if mib else f"no node has the label {NODE_GPU_MEMORY}"
                return self._never(f"a pod needs {share.memory_mib} MiB of GPU memory, and {supply}", "")
            for name, asked in self._requests.items():
                if asked > (largest := max(_amount_in(available, name) for available in rooms)):
                    detail = f"a pod needs {amount(name, asked)}, and the largest node has {amount(name, largest)}"
                    return self._never(detail, f"ask for at most {amount(name, largest)} a pod" if largest else "")
            return self._never("no one node has all that a pod needs", "")
        if (most := int(layout.counts(self._shape, layout.capacity).sum())) < count:
            return self._never(
                f"even empty, it holds only {most} of the {count} pods", f"ask for at most {_pods(most)}"
            )
        return None

    def lacks_room(self) -> Diagnosis | None:
        count, fitting = len(self._pods), int(self._fits.sum())
        if fitting >= count:
            return None
        fewer = f"ask for at most {_pods(fitting)}" if fitting else ""
        if self._pods_per_node.sum() >= count:
            owner = self._pool.reserved[self._layout.nodes[int((self._pods_per_node > self._fits).argmax())].name]
            until_ms = self._pool.reservations[owner].ready_ms or None
            held = why.HeldBack(by="reservation", name=owner.title, until_ms=until_ms)
            return Diagnosis([held], "make it preemptible, or declare a run time that ends before then")
        free = {name: self._free(name) for name in self._requests}
        short = [
            why.ShortOf(pool=self._pool.name, resource=name, asked=asked * count, free=int(free[name].sum()))
            for name, asked in self._requests.items()
            if free[name].sum() < asked * count
        ]
        short += self._device_shortages()
        if short:
            more = " and ".join(amount(reason.resource, reason.asked - reason.free) for reason in short)
            return Diagnosis(list(short), " or ".join(filter(None, (f"free or add {more}", fewer))))
        if self._failed_filters:
            return Diagnosis([], fewer)
        name = min(self._requests, key=lambda name: np.floor(free[name] / self._requests[name]).sum())
        by_device = name == "gpu" and bool(self._shape.gpus or self._shape.share)
        rooms = self._pool.gpu_room()[self._allowed, 1 if self._shape.share else 0] if by_device else free[name]
        largest = int(rooms.max())
        fragmented = why.Fragmented(
            pool=self._pool.name,
            resource=name,
            free=int(free[name].sum()),
            largest=largest,
            pods=count,
            pods_that_fit=fitting,
            unit="device" if self._shape.share and by_device else "node",
        )
        smaller = f"ask for at most {amount(name, largest)} a pod" if 0 < largest < self._requests[name] else ""
        return Diagnosis([fragmented], fewer or smaller)

    def lacks_domain(self) -> Diagnosis | None:
        groups = Counter(g for pod in self._pods if pod.group for g in pod.group.lineage() if g.topology)
        for group, count in groups.items():
            level = required_level(group.topology) if group.topology else ""
            if level and (best := self._best_domain(group))[0] < count:
                reason = why.NoDomainFits(level=level, domain=best[1], pods=count, pods_that_fit=best[0])
                reasons: list[Reason] = [reason]
                if not best[2] >= count:
                    reasons.insert(0, why.NeverFits(pool=self._pool.name, detail=f"no {level} holds {count} such pods"))
                return Diagnosis(reasons, f"make {level} preferred instead of required")
        return None

    def filtered(self) -> list[Reason]:
        layout, rules = self._layout, self._shape.node_rules
        filters = [] if self._allowed.all() else list(layout.index.filters(rules).items())
        if filters and filters[-1][0] == VOLUME_AFFINITY:
            reached = map(layout.index.selected, rules.volume_affinities)
            filters[-1:-1] = zip(self._shape.volume_causes, reached, strict=False)
        lost, left = _apply_filters(~self._allowed, filters)
        lost.update(layout.nodes[index].unshareable for index in np.flatnonzero(left).tolist())
        lost += self._failed_filters
        return [why.NodesFiltered(nodes=len(layout.nodes), lost=dict(lost.most_common()))] if lost else []

    def _device_shortages(self) -> list[why.ShortOf]:
        if not self._shape.claims:
            return []
        return device_reasons.shortages(self._claims, self._shape, len(self._pods), self._open_nodes, self._pool.name)

    def _never(self, detail: str, remedy: str) -> Diagnosis:
        return Diagnosis([why.NeverFits(pool=self._pool.name, detail=detail)], remedy)

    @cached_property
    def _failed_filters(self) -> Counter[str]:
        """How many nodes fail each filter that depends on other pods, including the gang's own."""
        found = self._filtering.lost.copy()
        if self._one_per_node and len(self._pods) > 1:
            found[f"{self._one_per_node} within the gang"] = int(np.count_nonzero(self._fits))
        return +found

    @cached_property
    def _filtering(self) -> _Filtering:
        """Arrays rule out most nodes. The others are looked at one by one only if they have room for the pod."""
        nodes = self._layout.nodes
        lost, left = _apply_filters(self._allowed, self._filter.masks(self._layout) if self._filter else ())
        if self._shape.claims or (self._filter and not self._filter.masks_are_exact):
            doubtful = left if self._shape.claims else left & (self._upper_bounds > 0)
            for index in np.flatnonzero(doubtful).tolist():
                if failed := self._failed_filter(nodes[index]):
                    lost[failed] += 1
                    left[index] = False
        return _Filtering(lost, left)

    def _failed_filter(self, node: Node) -> str:
        check_deadline()
        failed_filter = self._filter.failed_filter(node) if self._filter else ""
        return failed_filter or device_reasons.failed_filter(self._claims, self._shape, node)

    @cached_property
    def _one_per_node(self) -> str:
        """Why no two of these pods can share a node, if so."""
        rules = self._shape.pod_rules
        if rules and self._pod.matched_terms.intersection(rules.anti_affinity):
            return "pod anti-affinity"
        return "host ports" if rules and rules.ports else ""

    @cached_property
    def _open_nodes(self) -> list[Node]:
        return [self._layout.nodes[index] for index in np.flatnonzero(self._allowed).tolist()]

    @cached_property
    def _upper_bounds(self) -> Floats:
        return self._layout.counts(self._shape, self._pool.free())

    @cached_property
    def _pods_per_node(self) -> Ints:
        """Exactly how many of the pods each node could take."""
        shape, most = self._shape, 1 if self._one_per_node else len(self._pods)
        counts: Ints = np.minimum(self._upper_bounds * self._filtering.left, most).astype(np.int64)
        whole_milli, emptiest_milli = self._pool.gpu_room().T
        if self._layout.uniform and not self._layout.has_devices:
            if shape.share:
                counts *= emptiest_milli + 1 >= self._requests["gpu"] // shape.share.devices
            elif shape.gpus:
                counts = np.minimum(counts, whole_milli // (1000 * shape.gpus)).astype(np.int64)
            if not (shape.share or shape.extended or shape.claims):
                return counts
        for index in np.flatnonzero(counts).tolist():
            node = self._layout.nodes[index]
            rest, needs = node.available.claim_devices.split(shape)
            limit = device_reasons.pods_that_fit(self._claims, shape, node, most) if needs else most
            counts[index] = _count(node.available, rest, limit)
        return counts

    @cached_property
    def _fits(self) -> Ints:
        """`_pods_per_node`, without the nodes that are reserved for other gangs."""
        return self._pods_per_node * ~PodPlacer(self._txn, self._pool).closed_nodes(self._pod, backfill=True)

    def _free(self, name: str) -> Floats:
        if name == "gpu" and not self._layout.uniform:
            rooms = (node.available for node in self._open_nodes)
            return np.array(
                [_amount_in(each, name) + each.row()[0] - _unshared_gpu_milli(each) for each in rooms], float
            )
        if name in (columns := ("gpu", "cpu", "memory", "pods")):
            return self._pool.free()[self._allowed, columns.index(name)]
        return np.array([_amount_in(node.available, name) for node in self._open_nodes], float)

    def _best_domain(self, group: GroupInfo) -> tuple[int, str, float]:
        """The most of the pods that one domain could take, its name, and the most that an empty one could."""
        assert group.topology
        path, _ = paths(group.topology, self._pool.config, self._txn.cluster.topologies)
        of_node, names = self._layout.domains(path)
        homes = {
            int(of_node[pod.node.index]) for pod in group.placed_pods() if pod.node and pod.node.pool is self._pool
        }
        domains = np.array(sorted(homes - {-1}), np.int64) if homes else np.arange(len(names))
        fitting = np.bincount(of_node + 1, self._fits, len(names) + 1)[1:]
        empty = np.bincount(of_node + 1, self._layout.counts(self._shape, self._layout.capacity))[1:].max(initial=0)
        if not len(domains):
            return 0, "", empty
        best = domains[fitting[domains].argmax()]
        return int(fitting[best]), names[best], empty


def _pods(count: int) -> str:
    return f"{count} pod{'s' * (count != 1)}"


def _amount_in(available: NodeResources, name: str) -> int:
    basic = {
        "gpu": available.whole_gpu_milli(),
        "cpu": available.cpu_milli,
        "memory": available.memory_bytes,
        "pods": available.slots,
    }
    claimable = 1000 * available.claim_devices.free(GPU) if name == "gpu" else available.claim_devices.free(name)
    return max(basic.get(name, available.extended.get(name, 0)), 0) + claimable


def _unshared_gpu_milli(available: NodeResources) -> int:
    return (
        available.whole_gpu_milli()
        + offered_gpu_milli(available.extended, available.replicas)
        + available.claim_devices.free_gpu_milli()
    )


def _count(available: NodeResources, shape: Shape, most: int) -> int:
    available, count = available.copy(), 0
    while count < most and available.fits(shape):
        devices: tuple[str, ...] = ()
        if share := shape.share:
            usable = [name for name, free in available.shared.items() if free >= share.slivers(available.device_mib)]
            devices = (*usable, *(f"{count}/{index}" for index in range(share.devices)))[: share.devices]
        available.change(shape, devices, -1)
        count += 1
    return count
