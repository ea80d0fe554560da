"""The affinity index: for each affinity, anti-affinity and spread term, where the pods that it selects are.

A term is tracked only while some pod has it, so a cluster without such pods pays nothing.
"""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from muster.engine.amounts import add_count
from muster.engine.facts import AffinityTerm, PodFacts, State
from muster.engine.selectors import matches
from muster.engine.state.label_index import SelectorIndex
from muster.engine.state.model import NO_TERMS, Node, Pod

MAX_TERMS = 2048


class TermCounts:
    """Pod counts by topology domain, which is the value of the term's node label."""

    def __init__(self) -> None:
        self.references = 0
        self.on_node: Counter[Node] = Counter()
        self.selected: Counter[str] = Counter()
        self.selected_terminating: Counter[str] = Counter()
        self.anti_affine: Counter[str] = Counter()
        """Pods that have the term as required anti-affinity, and so keep away the pods that it selects."""
        self.anti_affine_terminating: Counter[str] = Counter()
        self.affine: Counter[Pod] = Counter()
        """The pods on nodes that have the term as required affinity."""


class AffinityIndex:
    def __init__(self) -> None:
        self.terms: dict[AffinityTerm, TermCounts] = {}
        self.anti_affinity_terms: set[AffinityTerm] = set()
        """The terms that some pod on a node has as required anti-affinity."""
        self._by_namespace: Counter[str | None] = Counter()
        self._index: dict[str | None, SelectorIndex[AffinityTerm]] = {}
        """By `only_namespace`."""

    def track(self, terms: Iterable[AffinityTerm], sign: int) -> list[AffinityTerm]:
        """Count a pod's terms in or out. Returns those that thereby began or ceased to be tracked."""
        changed = []
        for term in terms:
            if term not in self.terms:
                self.terms[term] = TermCounts()
                self._index.setdefault(only_namespace(term), SelectorIndex()).add(term, term.selector)
                add_count(self._by_namespace, only_namespace(term), +1)
                changed.append(term)
            self.terms[term].references += sign
            if not self.terms[term].references:
                del self.terms[term]
                self.anti_affinity_terms.discard(term)
                add_count(self._by_namespace, only_namespace(term), -1)
                self._index[key := only_namespace(term)].remove(term)
                if not self._index[key]:
                    del self._index[key]
                changed.append(term)
        return changed

    def selecting(self, facts: PodFacts) -> frozenset[AffinityTerm]:
        if not (self.terms and can_be_selected(facts)):
            return NO_TERMS
        indexes = (self._index[key] for key in (None, facts.namespace) if key in self._index)
        nearby = (term for index in indexes for term in index.candidates(facts.labels))
        return _shared_copy(frozenset(term for term in nearby if term_selects(term, facts))) or NO_TERMS

    def count_selected(self, terms: Iterable[AffinityTerm], pod: Pod, node: Node, sign: int) -> None:
        terminating, labels = pod.state is State.TERMINATING, node.facts.labels
        for term in terms:
            if (where := self.terms.get(term)) and term.key in labels:
                add_count(where.selected_terminating if terminating else where.selected, labels[term.key], sign)
                if not terminating:
                    add_count(where.on_node, node, sign)

    def has_room_for(self, terms: set[AffinityTerm], namespace: str) -> bool:
        """Each term costs time for every pod that it selects, so a namespace has only so many."""
        new = sum(term not in self.terms for term in terms)
        return not new or self._by_namespace[namespace] + new <= MAX_TERMS

    def count(self, pod: Pod, node: Node, sign: int) -> None:
        """Count a placed or terminating pod in or out."""
        terminating, labels = pod.state is State.TERMINATING, node.facts.labels
        self.count_selected(pod.matched_terms, pod, node, sign)
        for term in pod.shape.pod_rules.affinity if pod.shape.pod_rules else ():
            if where := self.terms.get(term):
                add_count(where.affine, pod, sign)
        for term in pod.shape.pod_rules.anti_affinity if pod.shape.pod_rules else ():
            if (where := self.terms.get(term)) and term.key in labels:
                add_count(where.anti_affine_terminating if terminating else where.anti_affine, labels[term.key], sign)
                (
                    self.anti_affinity_terms.add
                    if where.anti_affine or where.anti_affine_terminating
                    else self.anti_affinity_terms.discard
                )(term)


def can_be_selected(facts: PodFacts) -> bool:
    """A pod that is on no node, and cannot be placed, matters to no affinity term."""
    return bool(facts.node) or not facts.problem


def term_selects(term: AffinityTerm, facts: PodFacts) -> bool:
    """No term selects a placeholder for a broken GPU or an unused claim, which has no namespace."""
    in_scope = bool(facts.namespace) if term.namespaces is None else facts.namespace in term.namespaces
    return in_scope and matches(term.selector, facts.labels)


def only_namespace(term: AffinityTerm) -> str | None:
    """None for a term that reaches several."""
    return next(iter(term.namespaces)) if term.namespaces and len(term.namespaces) == 1 else None


@lru_cache(maxsize=256)
def _shared_copy(terms: frozenset[AffinityTerm]) -> frozenset[AffinityTerm]:
    return terms
