"""The filters that depend on other pods: host ports, pod affinity, topology spread, volumes and nominations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from muster.engine.amounts import INFINITE, Ints, Mask
from muster.engine.facts import PodFacts, PodRules, Spread, State
from muster.engine.state.accounting import Accounting
from muster.engine.state.affinity_index import term_selects
from muster.engine.state.layout import Layout
from muster.engine.state.model import Node, Pod
from muster.engine.state.nominations import after_nominees
from muster.engine.state.volume_claims import lack_of_volume
from muster.pipeline.accounting.deadline import check_deadline
from muster.proto.reasons import NOMINATION

_NO_RULES = PodRules()


def depends_on_other_pods(pod: Pod) -> bool:
    """Whether ports, affinity, spread or volumes tie the pod's place to other pods."""
    return bool(pod.matched_terms or pod.shape.pod_rules)


def pod_filter_for(accounting: Accounting, pod: Pod) -> PodFilter | None:
    """None if free resources alone decide."""
    return PodFilter(accounting, pod) if depends_on_other_pods(pod) or accounting.nominations.by_node else None


class _SpreadCounts(NamedTuple):
    spread: Spread
    counts: Counter[str]
    """The selected pods in each domain that has any."""
    domains: int

    def floor(self) -> int:
        is_everywhere = len(self.counts) >= self.domains >= max(self.spread.min_domains, 1)
        return min(self.counts.values()) if is_everywhere else 0


class PodFilter:
    """Filters and scores nodes for one unplaced pod. Valid until any pod moves."""

    def __init__(self, accounting: Accounting, pod: Pod) -> None:
        self._accounting, self._pod = accounting, pod
        self._terms = accounting.affinity_index.terms
        self._rules = pod.shape.pod_rules or _NO_RULES
        self._spreads = [self._counted(spread) for spread in self._rules.spread if spread.required]
        self._floors = [each.floor() for each in self._spreads]

    def failed_filter(self, node: Node, *, idle_only: bool = False) -> str:
        """The filter that rules the node out, or nothing. `idle_only` also counts pods that are terminating."""
        if clash := conflict(self._accounting, self._pod, node, staying=True, terminating=idle_only):
            return clash
        if not self._meets_affinity(node):
            return "pod affinity"
        if self._is_skewed(node, []):
            return "topology spread"
        if nominees := self._accounting.nominations.ahead_of(self._pod.shape.priority, node):
            displaced = blocks_nominees(self._accounting, self._pod, node, idle_only=idle_only) or self._is_skewed(
                node, nominees
            )
            if displaced:
                return NOMINATION + min(f"{each.namespace}/{each.name}" for each in nominees)
        if self._rules.claims and (lack := self._accounting.claims.failed_filter(self._rules.claims, node)):
            return lack
        return ""

    @property
    def masks_are_exact(self) -> bool:
        rules = self._rules
        return not (rules.ports or rules.volumes or rules.claims or self._accounting.nominations.by_node)

    def candidates(self, layout: Layout[Node]) -> Mask:
        """At least the nodes that pass every filter."""
        found = np.ones(len(layout.nodes), bool)
        for _, passing in self.masks(layout):
            found &= passing
        return found

    def masks(self, layout: Layout[Node]) -> Iterator[tuple[str, Mask]]:
        """`failed_filter` for all nodes at once: each filter's name, and at least the nodes that pass it."""
        accounting, index, rules, matched = self._accounting, layout.index, self._rules, self._pod.matched_terms
        if rules.ports:
            in_use = set[Node]().union(*(accounting.host_ports.get(port, ()) for port in rules.ports.taken))
            yield "host ports", ~layout.mask_of(in_use)
        for limit, full in accounting.volumes.at_attach_limit(self._pod).items():
            yield limit, ~layout.mask_of(full)
        repelled = [(term, self._terms[term].selected) for term in rules.anti_affinity]
        repelled += [(t, self._terms[t].anti_affine) for t in matched & accounting.affinity_index.anti_affinity_terms]
        for term, counts in repelled:
            check_deadline()
            yield "pod anti-affinity", index.lookup(term.key, counts) == 0
        is_first = self._is_first_of_its_set()
        for term in rules.affinity:
            nearby = index.codes(term.key) if is_first else index.lookup(term.key, self._terms[term].selected)
            yield "pod affinity", nearby > 0
        for (spread, counts, _), floor in zip(self._spreads, self._floors, strict=True):
            most = min(floor + spread.max_skew - (spread.term in matched), INFINITE)
            yield (
                "topology spread",
                (index.codes(spread.term.key) > 0) & (index.lookup(spread.term.key, counts) <= most),
            )
        for claim in rules.claims:
            yield lack_of_volume(claim), accounting.claims.candidates(claim, index)

    def preference(self, layout: Layout[Node]) -> Ints | None:
        """Preferred affinity less soft spread, for each node. Higher is better. None if the pod has neither."""
        weighted = [(term.key, self._terms[term].selected, weight) for term, weight in self._rules.preferences]
        weighted += [(s.term.key, self._counted(s).counts, -100) for s in self._rules.spread if not s.required]
        if not weighted:
            return None
        scores = np.zeros(len(layout.nodes), np.int64)
        for key, counts, weight in weighted:
            check_deadline()
            scores += min(max(weight, -(2**31)), 2**31) * layout.index.lookup(key, counts)
        return scores

    def _meets_affinity(self, node: Node) -> bool:
        labels, terms = node.facts.labels, self._rules.affinity
        if any(term.key not in labels for term in terms):
            return False
        return all(labels[term.key] in self._terms[term].selected for term in terms) or self._is_first_of_its_set()

    def _is_first_of_its_set(self) -> bool:
        """As in Kubernetes, the first of a set of pods with affinity to each other may go anywhere."""
        return all(term in self._pod.matched_terms and not self._terms[term].selected for term in self._rules.affinity)

    def _is_skewed(self, node: Node, nominees: list[PodFacts]) -> bool:
        for (spread, counts, domains), floor in zip(self._spreads, self._floors, strict=True):
            if (domain := node.facts.labels.get(spread.term.key)) is None:
                return True
            if coming := sum(term_selects(spread.term, nominee) for nominee in nominees):
                counts = counts + Counter({domain: coming})
                floor = _SpreadCounts(spread, counts, domains).floor()
            if counts[domain] + (spread.term in self._pod.matched_terms) - floor > spread.max_skew:
                return True
        return False

    def _counted(self, spread: Spread) -> _SpreadCounts:
        """Over the nodes of every pool that have the keys of all the constraints that are as hard as this one."""
        keys = frozenset(other.term.key for other in self._rules.spread if other.required == spread.required)
        domains, nodes = self._accounting.spread_domains.counted(spread, keys, self._pod.shape.node_rules)
        where, counts = self._terms[spread.term], Counter[str]()
        if spread.term.selector and nodes is None:  # An empty selector counts no pod.
            counts = where.selected
        elif spread.term.selector and nodes:
            for node in nodes.intersection(where.on_node):
                counts[node.facts.labels[spread.term.key]] += where.on_node[node]
        return _SpreadCounts(spread, counts, domains)


def blocks_nominees(accounting: Accounting, pod: Pod, node: Node, *, idle_only: bool = False) -> bool:
    """Whether a pod that would fit is in the way of those that other schedulers have nominated to the node."""
    if not (nominees := accounting.nominations.ahead_of(pod.shape.priority, node)):
        return False
    available, rules = node.available_now() if idle_only else node.available, pod.shape.pod_rules or _NO_RULES
    if available.fits(pod.shape) and not after_nominees(nominees, available).fits(pod.shape):
        return True
    for nominee in nominees:
        theirs = nominee.shape.pod_rules or _NO_RULES
        anti_affinity_terms = [
            *((t, nominee) for t in rules.anti_affinity),
            *((t, pod.facts) for t in theirs.anti_affinity),
        ]
        if any(term.key in node.facts.labels and term_selects(term, facts) for term, facts in anti_affinity_terms):
            return True
        if rules.ports and rules.ports.collide(theirs.ports):
            return True
    shapes = (nominee.shape for nominee in nominees)
    return bool(rules.volumes and accounting.volumes.conflict(pod, node, terminating=idle_only, nominated=shapes))


def kept_for_nominees(accounting: Accounting, node: Node) -> list[PodFacts]:
    """The nominated pods whose room was left free when pods were placed on the node in this cycle."""
    if node.name not in accounting.nominations.by_node:
        return []
    assumed = [pod.shape.priority for pod in node.pods if pod.state is State.ASSUMED]
    return accounting.nominations.ahead_of(min(assumed), node) if assumed else []


def conflict(accounting: Accounting, pod: Pod, node: Node, *, staying: bool, terminating: bool) -> str:
    """A conflict of host ports, volumes or anti-affinity with the pods that are staying, terminating, or both."""
    rules, labels, terms = pod.shape.pod_rules or _NO_RULES, node.facts.labels, accounting.affinity_index.terms
    if rules.ports:
        others = [*(node.pods if staying else ()), *(node.terminating if terminating else ())]
        if any(rules.ports.collide((other.shape.pod_rules or _NO_RULES).ports) for other in others):
            return "host ports"
    if rules.volumes and (clash := accounting.volumes.conflict(pod, node, terminating=terminating)):
        return clash
    for term in rules.anti_affinity:
        where, domain = terms[term], labels.get(term.key)
        if (staying and domain in where.selected) or (terminating and domain in where.selected_terminating):
            return "pod anti-affinity"
    for term in pod.matched_terms & accounting.affinity_index.anti_affinity_terms:
        where, domain = terms[term], labels.get(term.key)
        if (staying and domain in where.anti_affine) or (terminating and domain in where.anti_affine_terminating):
            return "pod anti-affinity"
    return ""


def lacks_affinity_match(accounting: Accounting, pod: Pod, node: Node) -> bool:
    """For a pod that is already placed: whether the pods that it had to be near are no longer there."""
    wanted = (term for term in (pod.shape.pod_rules or _NO_RULES).affinity if term not in pod.matched_terms)
    return any(node.facts.labels.get(term.key) not in accounting.affinity_index.terms[term].selected for term in wanted)
