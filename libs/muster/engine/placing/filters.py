"""The filters that depend on other pods: host ports, pod affinity, topology spread, volumes and nominations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from muster.engine.facts import NodeRules, PodFacts, PodRules, Spread, State
from muster.engine.selectors import has_affinity, tolerates_node
from muster.engine.state.books import Books
from muster.engine.state.neighbours import term_selects
from muster.engine.state.nodes import Node
from muster.engine.state.nominations import room_beside
from muster.engine.state.pods import Pod
from muster.proto.reasons import NOMINATION

_NO_RULES = PodRules()


def is_sociable(pod: Pod) -> bool:
    """Whether other pods have any say in where this one goes, beyond the room they take."""
    return bool(pod.terms or pod.shape.pod_rules)


def company_of(books: Books, pod: Pod) -> Company | None:
    """None if room alone decides."""
    return Company(books, pod) if is_sociable(pod) or books.nominations.by_node else None


class Company:
    """Judges nodes for one unplaced pod. Valid until any pod moves."""

    def __init__(self, books: Books, pod: Pod) -> None:
        self._books, self._pod = books, pod
        self._terms = books.neighbours.terms
        self._rules = pod.shape.pod_rules or _NO_RULES
        nodes = list(_affine_and_tolerated(books, pod.shape.node_rules)) if self._rules.spread else []
        self._spreads = [(spread, self._domain_counts(spread, nodes)) for spread in self._rules.spread]
        self._floors = [_floor(spread, counts) for spread, counts in self._spreads]
        self.has_preferences = bool(self._rules.preferences) or any(not s.required for s in self._rules.spread)

    def objection(self, node: Node, *, at_once: bool = False) -> str:
        """The filter that rules the node out, or nothing. `at_once` also counts pods that are leaving."""
        if clash := conflict(self._books, self._pod, node, staying=True, leaving=at_once):
            return clash
        if not self._has_partners(node):
            return "pod affinity"
        if self._is_skewed(node, []):
            return "topology spread"
        if nominees := self._books.nominations.ahead_of(self._pod.shape.priority, node):
            displaced = displaces(self._books, self._pod, node, at_once=at_once) or self._is_skewed(node, nominees)
            if displaced:
                return NOMINATION + min(f"{each.namespace}/{each.name}" for each in nominees)
        if self._rules.claims and (lack := self._books.claims.objection(self._rules.claims, node)):
            return lack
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

    def _is_skewed(self, node: Node, nominees: list[PodFacts]) -> bool:
        for (spread, counts), floor in zip(self._spreads, self._floors, strict=True):
            if not spread.required:
                continue
            if (domain := node.facts.labels.get(spread.term.key)) is None:
                return True
            if coming := sum(term_selects(spread.term, nominee) for nominee in nominees):
                counts = counts.copy()
                counts[domain] += coming
                floor = _floor(spread, counts)
            if counts[domain] + (spread.term in self._pod.terms) - floor > spread.max_skew:
                return True
        return False

    def _domain_counts(self, spread: Spread, nodes: list[tuple[Node, bool, bool]]) -> Counter[str]:
        """Over the nodes of every pool that have the keys of all the constraints that are as hard as this one."""
        key = spread.term.key
        keys = {other.term.key for other in self._rules.spread if other.required == spread.required}
        on_node = self._terms[spread.term].on_node if spread.term.selector else {}  # An empty one counts no pod.
        counts: Counter[str] = Counter()
        any_affinity, any_taints = not spread.honour_affinity, not spread.honour_taints
        for node, affine, tolerated in nodes:
            labels = node.facts.labels
            if (affine or any_affinity) and (tolerated or any_taints) and keys <= labels.keys():
                counts[labels[key]] += on_node.get(node, 0)
        return counts


def _affine_and_tolerated(books: Books, rules: NodeRules) -> Iterator[tuple[Node, bool, bool]]:
    """Every node, with whether the rules select it and whether they tolerate its taints."""
    for pool in books.pools.values():
        yield from zip(pool.layout.nodes, *pool.layout.affine_and_tolerated(rules), strict=True)
    for node in books.nodes.values():
        if not node.pool:
            yield node, has_affinity(rules, node.facts), tolerates_node(rules, node.facts)


def _floor(spread: Spread, counts: Counter[str]) -> int:
    return min(counts.values()) if len(counts) >= max(spread.min_domains, 1) else 0


def displaces(books: Books, pod: Pod, node: Node, *, at_once: bool = False) -> bool:
    """Whether a pod that would fit is in the way of those that other schedulers have nominated to the node."""
    if not (nominees := books.nominations.ahead_of(pod.shape.priority, node)):
        return False
    room, rules = node.idle_room() if at_once else node.room, pod.shape.pod_rules or _NO_RULES
    if room.fits(pod.shape) and not room_beside(nominees, room).fits(pod.shape):
        return True
    for nominee in nominees:
        theirs = nominee.shape.pod_rules or _NO_RULES
        shunned = [*((t, nominee) for t in rules.anti_affinity), *((t, pod.facts) for t in theirs.anti_affinity)]
        if any(term.key in node.facts.labels and term_selects(term, facts) for term, facts in shunned):
            return True
        if rules.ports and rules.ports.collide(theirs.ports):
            return True
    shapes = (nominee.shape for nominee in nominees)
    return bool(rules.volumes and books.volumes.conflict(pod, node, leaving=at_once, nominated=shapes))


def kept_for_nominees(books: Books, node: Node) -> list[PodFacts]:
    """The nominated pods whose room was left free when pods were placed on the node in this cycle."""
    if node.name not in books.nominations.by_node:
        return []
    held = [pod.shape.priority for pod in node.pods if pod.state is State.HELD]
    return books.nominations.ahead_of(min(held), node) if held else []


def conflict(books: Books, pod: Pod, node: Node, *, staying: bool, leaving: bool) -> str:
    """A clash of host ports, volumes or anti-affinity with the pods that are staying, leaving, or both."""
    rules, labels, terms = pod.shape.pod_rules or _NO_RULES, node.facts.labels, books.neighbours.terms
    if rules.ports:
        others = [*(node.pods if staying else ()), *(node.leaving if leaving else ())]
        if any(rules.ports.collide((other.shape.pod_rules or _NO_RULES).ports) for other in others):
            return "host ports"
    if rules.volumes and (clash := books.volumes.conflict(pod, node, leaving=leaving)):
        return clash
    for term in rules.anti_affinity:
        where, domain = terms[term], labels.get(term.key)
        if (staying and domain in where.selected) or (leaving and domain in where.selected_leaving):
            return "pod anti-affinity"
    for term in pod.terms & books.neighbours.shunned:
        where, domain = terms[term], labels.get(term.key)
        if (staying and domain in where.shunning) or (leaving and domain in where.shunning_leaving):
            return "pod anti-affinity"
    return ""


def lacks_partner(books: Books, pod: Pod, node: Node) -> bool:
    """For a pod that is already placed: whether the pods that it had to be near are no longer there."""
    wanted = (term for term in (pod.shape.pod_rules or _NO_RULES).affinity if term not in pod.terms)
    return any(node.facts.labels.get(term.key) not in books.neighbours.terms[term].selected for term in wanted)
