"""Gang placement: all of a batch's pods or none, the hardest first, backtracking within a budget."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from muster.engine.amounts import Ints, total
from muster.engine.facts import Shape
from muster.engine.placement.domains import DomainSearch
from muster.engine.placement.filters import depends_on_other_pods
from muster.engine.placement.pods import PodPlacer
from muster.engine.state.model import GroupInfo, Node, Pod, by_age
from muster.engine.transaction import SearchBudget

_ZONE = "topology.kubernetes.io/zone"
_Ways = Iterator[None]
"""Yields each time that it has placed its pods another way, and takes them back before it goes on."""


@dataclass
class _Part:
    """The pods under one topology rule: its own, and those under narrower rules."""

    group: GroupInfo | None
    pods: list[Pod] = field(default_factory=list)
    parts: dict[GroupInfo, _Part] = field(default_factory=dict)
    wanted: Counter[Shape] = field(default_factory=Counter)


def place(placer: PodPlacer, pods: list[Pod], budget: SearchBudget) -> bool:
    """Place every pod, each within the topology rules of its groups. On failure nothing is changed."""
    if len(pods) == 1 and pods[0].group and not any(group.topology for group in pods[0].group.lineage()):
        return _place_pod(placer, pods[0], None, ())
    whole = _Part(None)
    for pod in pods:
        assert pod.group
        part = whole
        part.wanted[pod.shape] += 1
        for group in reversed([group for group in pod.group.lineage() if group.topology]):
            part = part.parts.setdefault(group, _Part(group))
            part.wanted[pod.shape] += 1
        part.pods.append(pod)
    if not placer.pool.layout.may_hold(whole.wanted, placer.free()):
        return False
    savepoint = placer.txn.savepoint()
    for scope in [*_zones_to_try(placer, pods, whole.wanted), None]:
        for _ in _Search(placer, pods, budget if scope is None else SearchBudget()).ways_for(whole, scope):
            return True
        placer.txn.roll_back(savepoint)
    return False


def _place_pod(placer: PodPlacer, pod: Pod, scope: Ints | None, avoid: Collection[Node]) -> bool:
    """A pod that is moved for another gang's sake is still charged to its own gang's share of scheduler time."""
    assert pod.gang
    return bool(placer.txn.run_throttled(pod.gang, partial(placer.place_pod, pod, scope, avoid), 1))


def _zones_to_try(placer: PodPlacer, pods: list[Pod], wanted: Counter[Shape]) -> list[Ints]:
    """A new volume that pods share may reach only the zone that it is made in. The roomiest comes first."""
    claims = Counter(c.name for p in pods if p.shape.pod_rules for c in p.shape.pod_rules.claims if not c.volumes)
    if not placer.backtracks or max(claims.values(), default=0) < 2:
        return []
    layout, free = placer.pool.layout, placer.free()
    domains = layout.domains((_ZONE,))
    zones = (layout.everywhere[domains.of_node == number] for number in range(len(domains.names)))
    roomy = (zone for zone in zones if len(zone) < len(layout.nodes) and layout.may_hold(wanted, free, zone))
    return sorted(roomy, key=lambda zone: -layout.counts(pods[0].shape, free, zone).sum())


class _Search:
    def __init__(self, placer: PodPlacer, pods: list[Pod], budget: SearchBudget) -> None:
        self._placer, self._txn, self._budget = placer, placer.txn, budget
        self._layout, self._pods = placer.pool.layout, pods
        self._interdependent = any(pod.shape.pod_rules and pod.shape.pod_rules.affinity for pod in pods)
        self._interdependent |= any(need.shared for pod in pods for need in pod.shape.claims)
        self._mixed = len({pod.shape for pod in pods}) > 1
        with_claims = [pod for pod in pods if self._layout.uses_devices(pod.shape)] if self._mixed else []
        self._competing = with_claims if len({pod.shape.claims for pod in with_claims}) > 1 else []
        self._price_varies = any(self._layout.price_varies(pod.shape) for pod in pods)
        self._nodes_alike = len({pod.shape.node_rules for pod in pods}) == 1 and not (
            self._price_varies
            or self._layout.sliced
            or self._layout.has_devices
            or any(p.shape.claims for p in pods)
            or placer.pool.reserved
            or any(map(depends_on_other_pods, pods))
        )

    def ways_for(self, part: _Part, scope: Ints | None) -> _Ways:
        pods = self._hardest_first(part.pods, scope)
        parts = sorted(part.parts.values(), key=lambda p: -sum(s.charge(0)[0] * n + n for s, n in p.wanted.items()))
        for nodes in DomainSearch(self._placer, part.group, part.wanted, scope).scopes() if part.group else [scope]:
            tried: dict[object, set[Node]] = defaultdict(set)
            jobs = [partial(self.ways_for, inner, nodes) for inner in parts]
            for pod in pods:
                # Identical pods that are placed last cannot be in anyone's way, so one way is enough for them.
                last = not self._interdependent and pod.shape == pods[-1].shape and not (part.group and self._mixed)
                jobs.append(
                    partial(self._ways_to_place, pod, nodes, tried[pod.shape, pod.matched_terms], only_once=last)
                )
            yield from self._one_after_another(jobs)
            if not self._budget.take():
                return

    def _one_after_another(self, jobs: Sequence[Callable[[], _Ways]]) -> _Ways:
        stack, savepoint = [jobs[0]()], self._txn.savepoint()
        while stack and not self._budget.ran_out:
            if next(stack[-1], False) is False:
                stack.pop()
            elif len(stack) == len(jobs):
                yield
            else:
                stack.append(jobs[len(stack)]())
        self._txn.roll_back(savepoint)

    def _ways_to_place(self, pod: Pod, scope: Ints | None, tried: set[Node], *, only_once: bool) -> _Ways:
        """`tried` is shared by the pods of a shape: a node that led nowhere for one is skipped for the others."""
        savepoint, own = self._txn.savepoint(), set[Node]()
        while self._place_pod(pod, scope, tried):
            node = pod.node
            assert node
            yield
            self._txn.roll_back(savepoint)
            if only_once or not self._placer.backtracks or not self._budget.take():
                break
            ruled_out = self._equivalent_nodes(node, scope) - tried
            own |= ruled_out
            tried |= ruled_out
        tried -= own

    def _place_pod(self, pod: Pod, scope: Ints | None, tried: set[Node]) -> bool:
        if self._price_varies:
            later = (p for p in self._pods if not p.placed and p is not pod)
            self._placer.later_charge = total(self._layout.profile(p.shape).charge for p in later)
        if self._competing:
            self._placer.later_shapes = [p.shape for p in self._competing if not p.placed and p is not pod]
        return _place_pod(self._placer, pod, scope, tried)

    def _equivalent_nodes(self, node: Node, scope: Ints | None) -> set[Node]:
        """The node, and those that would lead to the same dead end."""
        if self._txn.cluster.accounting.nominations.by_node:
            return {node}
        if (
            not self._nodes_alike
            or scope is not None
            or node.available.shared
            or node.available.extended
            or node.terminating
        ):
            return {node}
        free, nodes = self._placer.pool.free(), self._layout.nodes
        alike = (nodes[index] for index in (free == free[node.index]).all(axis=1).nonzero()[0])
        return {
            other for other in alike if not (other.available.shared or other.available.extended or other.terminating)
        }

    def _hardest_first(self, pods: list[Pod], scope: Ints | None) -> list[Pod]:
        if not self._mixed:
            return pods
        free = self._placer.free()
        hardness = {}
        for pod in sorted(pods, key=by_age):
            if (shape := pod.shape) not in hardness:
                follows = bool(shape.pod_rules and not pod.matched_terms.issuperset(shape.pod_rules.affinity))
                profile = self._layout.profile(shape)
                gpu, cpu, memory = profile.charge
                places = self._layout.counts(shape, free, scope).sum()
                hardness[shape] = follows, profile.device_choices, places, -gpu, -cpu, -memory, by_age(pod)
        return sorted(pods, key=lambda pod: (hardness[pod.shape], by_age(pod)))
