"""The filters that depend on other pods: host ports, pod affinity, topology spread and open claims."""

from __future__ import annotations

from collections import Counter

from muster.engine.facts import HostPort, PodRules, Spread
from muster.engine.selectors import has_affinity, tolerates_node
from muster.engine.state.books import Books
from muster.engine.state.nodes import Node
from muster.engine.state.pods import Pod
from muster.engine.state.pools import Pool

_NO_RULES = PodRules()


def is_sociable(pod: Pod) -> bool:
    """Whether other pods have any say in where this one goes, beyond the room they take."""
    return bool(pod.terms or pod.shape.pod_rules)


class Company:
    """Judges nodes for one unplaced pod. Valid until any pod moves."""

    def __init__(self, books: Books, pool: Pool, pod: Pod) -> None:
        self._books, self._pod = books, pod
        self._terms = books.neighbours.terms
        self._rules = pod.shape.pod_rules or _NO_RULES
        self._spreads = [(spread, self._domain_counts(pool, spread)) for spread in self._rules.spread]
        self._floors = [min(c.values()) if len(c) >= max(s.min_domains, 1) else 0 for s, c in self._spreads]
        self.has_preferences = bool(self._rules.preferences) or any(not s.required for s in self._rules.spread)

    def objection(self, node: Node, *, at_once: bool = False) -> str:
        """The filter that rules the node out, or nothing. `at_once` also counts pods that are leaving."""
        if clash := conflict(self._books, self._pod, node, staying=True, leaving=at_once):
            return clash
        if not self._has_partners(node):
            return "pod affinity"
        for (spread, counts), floor in zip(self._spreads, self._floors, strict=True):
            domain = node.facts.labels.get(spread.term.key)
            skew = counts[domain or ""] + (spread.term in self._pod.terms) - floor
            if spread.required and (domain is None or skew > spread.max_skew):
                return "topology spread"
        if self._rules.claims and self._books.claims.choose(self._rules.claims, node) is None:
            return "volumes"
        return ""

    def liking(self, node: Node) -> int:
        labels = node.facts.labels
        near = (w * self._terms[t].selected[labels[t.key]] for t, w in self._rules.preferences if t.key in labels)
        crowds = (counts[labels.get(s.term.key, "")] for s, counts in self._spreads if not s.required)
        return sum(near) - 100 * sum(crowds)

    def _has_partners(self, node: Node) -> bool:
        labels, terms = node.facts.labels, self._rules.affinity
        if any(term.key not in labels for term in terms):
            return False
        if all(labels[term.key] in self._terms[term].selected for term in terms):
            return True
        # The first of a set of pods that want each other's company may go anywhere.
        return all(term in self._pod.terms and not self._terms[term].selected for term in terms)

    def _domain_counts(self, pool: Pool, spread: Spread) -> Counter[str]:
        rules, key = self._pod.shape.node_rules, spread.term.key
        on_node = self._terms[spread.term].on_node
        counts: Counter[str] = Counter()
        for node in pool.nodes:
            facts = node.facts
            if (
                key in facts.labels
                and (not spread.honour_affinity or has_affinity(rules, facts))
                and (not spread.honour_taints or tolerates_node(rules, facts))
            ):
                counts[facts.labels[key]] += on_node.get(node, 0)
        return counts


def conflict(books: Books, pod: Pod, node: Node, *, staying: bool, leaving: bool) -> str:
    """A clash of host ports or anti-affinity with the pods that are staying, leaving, or both."""
    rules, labels, terms = pod.shape.pod_rules or _NO_RULES, node.facts.labels, books.neighbours.terms
    if rules.ports:
        others = [*(node.pods if staying else ()), *(node.leaving if leaving else ())]
        taken = (port for other in others for port in (other.shape.pod_rules or _NO_RULES).ports)
        if any(_collide(port, own) for port in taken for own in rules.ports):
            return "host ports"
    for term in rules.anti_affinity:
        where, domain = terms[term], labels.get(term.key)
        if (staying and domain in where.selected) or (leaving and domain in where.selected_leaving):
            return "pod anti-affinity"
    for term in pod.terms:
        where, domain = terms[term], labels.get(term.key)
        if (staying and domain in where.shunning) or (leaving and domain in where.shunning_leaving):
            return "pod anti-affinity"
    return ""


def lacks_partner(books: Books, pod: Pod, node: Node) -> bool:
    """For a pod that is already placed: whether the pods that it had to be near are no longer there."""
    wanted = (term for term in (pod.shape.pod_rules or _NO_RULES).affinity if term not in pod.terms)
    return any(node.facts.labels.get(term.key) not in books.neighbours.terms[term].selected for term in wanted)


def _collide(a: HostPort, b: HostPort) -> bool:
    return a.port == b.port and a.protocol == b.protocol and (a.address == b.address or not a.address or not b.address)
