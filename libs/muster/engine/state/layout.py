"""A pool's layout: its nodes in a fixed order, with everything that can be worked out from the nodes alone.

A layout is thrown away when a node joins, leaves or changes, so nothing cached here goes stale.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from muster.engine.amounts import Floats, Ints, Mask, Vector, plus
from muster.engine.facts import NodeFacts, NodeRules, Shape
from muster.engine.state.node_index import NodeIndex
from muster.engine.state.node_resources import NodeResources, without_claim_names
from muster.pipeline.accounting.accelerators import Replicas, gpu_milli_of
from muster.pipeline.accounting.deadline import check_deadline
from muster.pipeline.accounting.device_allocator import gpu_milli_range
from muster.proto.labels import GPU

_MAX_CACHED_BYTES = 64 << 20
"""For the arrays of node rules, and the lists of free local volumes that rules and shapes keep alive."""
_BYTES_PER_VOLUME = 256
_MAX_CACHED_SHAPES = 32_768


class _StaticNode(Protocol):
    """The part of a node that no pod changes."""

    name: str
    index: int
    facts: NodeFacts
    allocatable: NodeResources
    unshareable: str


N = TypeVar("N", bound=_StaticNode)


class Eligibility(NamedTuple):
    allowed: Mask
    preference: Ints | None
    """Higher is better. None if no node is preferred."""


class ShapeProfile(NamedTuple):
    """Where a shape may run in this pool, and what it costs there."""

    eligibility: Eligibility
    charge: Vector
    """The least that it can cost, which is on the GPUs with the most memory or replicas."""
    possible: bool
    """Whether some node could take it, if empty."""
    max_charge: Vector
    """The most that it can cost."""
    gpu_milli: Floats | None
    """The milli-GPUs that it takes on each node, if nodes differ in their accelerators. Infinite where it has none."""
    rounded: bool
    """Whether a remainder can come on top of its charge."""
    device_choices: float = np.inf
    """How many devices suit the most selective of its claims' requests."""


class _Hardware(NamedTuple):
    accelerators: frozenset[str]
    device_mib: int
    replicas: Replicas


class Domains(NamedTuple):
    """The domains of one topology level."""

    of_node: Ints
    """-1 for a node that lacks a label on the path."""
    names: list[str]


class Layout(Generic[N]):
    def __init__(self, nodes: Iterable[N]) -> None:
        self.nodes = sorted(nodes, key=lambda node: (len(node.name), node.name))
        for index, node in enumerate(self.nodes):
            node.index = index
        self.index = NodeIndex([node.facts for node in self.nodes])
        self.everywhere: Ints = np.arange(len(self.nodes))
        # Floats, because sums of bytes can overflow 64-bit integers. Arrays only prune; `NodeResources` decides.
        self.capacity: Floats = np.array([node.allocatable.row() for node in self.nodes], float).reshape(-1, 4)
        self.working: Mask = np.array([node.facts.ready and not node.facts.cordoned for node in self.nodes], bool)
        gpu, cpu, memory, _ = self.capacity[self.working].sum(axis=0).tolist()
        self.offered: Vector = (int(gpu), int(cpu), int(memory))
        self.has_gpus: Mask = self.capacity[:, 0] > 0
        hardware = [
            _Hardware(n.allocatable.accelerators(), n.allocatable.device_mib, n.allocatable.replicas)
            for n in self.nodes
        ]
        numbers = {each: number for number, each in enumerate(dict.fromkeys(hardware))}
        self._hardware = list(numbers)
        self._hardware_of_node: Ints = np.array([numbers[each] for each in hardware], np.int64)
        self.device_sizes = {each.device_mib for each in numbers if GPU in each.accelerators}
        self.sliced = any(each.replicas for each in numbers)
        offers = [node.facts.devices for node in self.nodes if node.facts.devices]
        self.has_devices = bool(offers)
        self._from_devices = {name for offer in offers for name in offer.extended_resources}
        claimable = (GPU in node.allocatable.claim_devices.offer.extended_resources for node in self.nodes)
        self.gpus_by_claim: Mask = np.fromiter(claimable, bool, len(self.nodes))
        """The nodes that provide `nvidia.com/gpu` through a DeviceClass."""
        self.uniform = not self.sliced and len({each.accelerators for each in numbers if each.accelerators}) <= 1
        self.uniform &= not any(offer.gpu_milli for offer in offers)
        """Whether all its GPUs are whole, and asked for by the same names."""
        self._unshareable: Mask = np.array([bool(node.unshareable) for node in self.nodes], bool)
        self._eligibility: dict[tuple[NodeRules, bool], Eligibility] = {}
        self._cached_bytes = 0
        self._profiles: dict[Shape, ShapeProfile] = {}
        self._domains: dict[tuple[str, ...], Domains] = {}

    def profile(self, shape: Shape) -> ShapeProfile:
        if shape.claims:
            shape = without_claim_names(shape)
        if (profile := self._profiles.get(shape)) is None:
            check_deadline()
            if len(self._profiles) >= _MAX_CACHED_SHAPES:
                self._profiles.clear()
            profile = self._priced(shape, self.eligibility(shape.node_rules, bool(shape.share)))
            roomy = np.flatnonzero(profile.eligibility.allowed & (_counts(shape, profile, self.capacity) > 0))
            possible = any(self.nodes[index].allocatable.fits(shape) for index in roomy)
            profile = self._profiles[shape] = profile._replace(possible=possible)
        return profile

    def uses_devices(self, shape: Shape) -> bool:
        """Whether a pod has claims, or asks for a resource that some nodes provide through one."""
        if shape.claims or not self._from_devices:
            return bool(shape.claims)
        return bool(shape.gpus and GPU in self._from_devices) or any(
            name in self._from_devices for name, _ in shape.extended
        )

    def price_varies(self, shape: Shape) -> bool:
        """Whether a pod may cost more than its profile's charge."""
        if not (self.sliced or self.has_devices or (shape.share and shape.share.memory_mib)):
            return False
        profile = self.profile(shape)
        return profile.rounded or profile.max_charge != profile.charge

    def _priced(self, shape: Shape, eligibility: Eligibility) -> ShapeProfile:
        charge = shape.charge(max(self.device_sizes, default=0))
        if self.uses_devices(shape):
            return self._priced_by_devices(shape, eligibility, charge)
        if not charge[0] or (self.uniform and not (shape.share and shape.share.memory_mib)):
            return ShapeProfile(eligibility, charge, False, charge, None, False)
        needed = {name for name, _ in shape.extended if gpu_milli_of(name)}
        needed |= {GPU} if shape.gpus or shape.share else set()
        memory_mib = shape.share.memory_mib if shape.share else 0
        hardware = {
            number: each
            for number in np.unique(self._hardware_of_node[eligibility.allowed]).tolist()
            if needed <= (each := self._hardware[number]).accelerators and memory_mib <= each.device_mib
        }
        if not hardware:
            return ShapeProfile(eligibility, charge, False, charge, None, False)
        charges = {number: shape.charge(each.device_mib, each.replicas) for number, each in hardware.items()}
        rounded = any(shape.remainder(each.replicas) for each in hardware.values())
        parts = np.full(len(self._hardware), np.inf)
        parts[list(charges)] = [min_row(shape, each)[0] or 1e-3 for each in charges.values()]
        cheapest, max_charge = min(charges.values()), max(charges.values())
        return ShapeProfile(eligibility, cheapest, False, max_charge, parts[self._hardware_of_node], rounded)

    def _priced_by_devices(self, shape: Shape, eligibility: Eligibility, fallback: Vector) -> ShapeProfile:
        """Another pod may be paying for a shared claim, so it is no part of the least."""
        parts, costs, choices = np.full(len(self.nodes), np.inf), [], Counter[object]()
        for index in np.flatnonzero(eligibility.allowed).tolist():
            check_deadline()
            available = self.nodes[index].allocatable
            rest, needs = available.claim_devices.split(shape)
            own = gpu_milli_range((need for need in needs if not need.shared), available.claim_devices.offer)
            if own and available.fits(rest):
                shared = gpu_milli_range((need for need in needs if need.shared), available.claim_devices.offer) or (
                    0,
                    0,
                )
                least = plus(available.charge(rest), (own[0], 0, 0))
                costs += [least, plus(available.charge(rest), (own[1] + shared[1], 0, 0))]
                parts[index] = min_row(shape, least)[0]
                for options in (options for need in needs for options in need.requests):
                    choices[options] += sum(len(available.claim_devices.offer.usable(each.filter)) for each in options)
        cheapest, max_charge = min(costs, default=fallback), max(costs, default=fallback)
        return ShapeProfile(
            eligibility, cheapest, False, max_charge, parts, self.sliced, min(choices.values(), default=np.inf)
        )

    def counts(self, shape: Shape, free: Floats, scope: Ints | None = None) -> Floats:
        """At most how many pods of a shape fit on each node (of `scope`), given what is free on every node."""
        profile = self.profile(shape)
        if scope is None:
            return _counts(shape, profile, free) * profile.eligibility.allowed
        return _counts(shape, profile, free[scope], scope) * profile.eligibility.allowed[scope]

    def may_hold(self, wanted: Mapping[Shape, int], free: Floats, scope: Ints | None = None) -> bool:
        """False if arithmetic alone shows that these pods do not fit."""
        if any(self.counts(shape, free, scope).sum() < count for shape, count in wanted.items()):
            return False
        if len(wanted) == 1:
            return True
        asked = sum(np.array(min_row(shape, self.profile(shape).charge)) * count for shape, count in wanted.items())
        return bool(((free if scope is None else free[scope]).sum(axis=0) >= asked).all())

    def domains(self, path: tuple[str, ...]) -> Domains:
        """Nodes are in one domain if they agree on every label of `path`."""
        if path not in self._domains:
            values = [tuple(node.facts.labels.get(label) for label in path) for node in self.nodes]
            numbers = {value: number for number, value in enumerate(v for v in dict.fromkeys(values) if None not in v)}
            of_node = np.array([numbers.get(value, -1) for value in values], np.int64)
            self._domains[path] = Domains(of_node, ["/".join(map(str, value)) for value in numbers])
        return self._domains[path]

    def eligibility(self, rules: NodeRules, shares: bool = False) -> Eligibility:
        if (found := self._eligibility.get((rules, shares))) is None:
            if self._cached_bytes > _MAX_CACHED_BYTES or len(self._eligibility) >= _MAX_CACHED_SHAPES:
                self._cached_bytes = 0
                self._eligibility.clear()
                self._profiles.clear()
            allowed = np.logical_and.reduce(list(self.index.filters(rules).values()))
            scores = self.index.preference(rules)
            found = Eligibility(allowed & ~self._unshareable if shares else allowed, scores if scores.any() else None)
            self._eligibility[rules, shares] = found
            self._cached_bytes += allowed.nbytes + (0 if found.preference is None else scores.nbytes)
            terms = (term for selector in rules.volume_affinities for term in selector.node_selector_terms)
            self._cached_bytes += _BYTES_PER_VOLUME * sum(len(r.values) for t in terms for r in t.match_expressions)
        return found

    def distinct_sizes(self, among: Mask) -> list[NodeResources]:
        """What some of the nodes offer, leaving out repeats."""
        firsts = np.unique(self._size_of_node[among], return_index=True)[1]
        return [self.nodes[index].allocatable for index in np.flatnonzero(among)[firsts].tolist()]

    @cached_property
    def _size_of_node(self) -> Ints:
        """A number that is equal for nodes that offer the same."""
        numbers: dict[object, int] = {}
        sizes = (
            (frozenset(node.facts.allocatable.items()), hardware, node.facts.devices and node.name)
            for node, hardware in zip(self.nodes, self._hardware_of_node.tolist(), strict=True)
        )
        return np.array([numbers.setdefault(size, len(numbers)) for size in sizes], np.int64)

    def mask_of(self, nodes: Iterable[N]) -> Mask:
        """Nodes of other pools are ignored."""
        mask, own = np.zeros(len(self.nodes), bool), self.nodes
        mask[[node.index for node in nodes if 0 <= node.index < len(own) and own[node.index] is node]] = True
        return mask


def min_row(shape: Shape, charge: Vector) -> tuple[float, float, float, float]:
    """The least that a pod takes of a `NodeResources.row`. It undoes the rounding up of a charge for GPU memory."""
    rounded = bool(shape.share and shape.share.memory_mib)
    return float(charge[0] - rounded), float(charge[1]), float(charge[2]), 1.0


def _counts(shape: Shape, profile: ShapeProfile, free: Floats, scope: Ints | None = None) -> Floats:
    counts = free[:, 3]
    if (parts := profile.gpu_milli) is not None:
        parts = parts if scope is None else parts[scope]
        counts = np.minimum(counts, np.divide(free[:, 0], parts, out=counts.copy(), where=parts > 0))
    for column, amount in enumerate(min_row(shape, profile.charge)[:3]):
        if amount:
            counts = np.minimum(counts, free[:, column] / amount)
    return np.floor(counts)
