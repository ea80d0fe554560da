"""Where the pods are that affinity, anti-affinity and spread terms speak of.

A term is tracked while some pod carries it. A cluster without such pods pays nothing.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import lru_cache
from itertools import product
from typing import TypeVar

from muster.engine.facts import PodFacts, State, Term
from muster.engine.selectors import matches, required_label
from muster.engine.state.nodes import Node
from muster.engine.state.pods import NO_TERMS, Pod

MAX_TERMS = 2048

K = TypeVar("K", bound=Hashable)
_IndexKey = tuple[str | None, tuple[str, str] | None]


class Whereabouts:
    """Counts by domain, which is the value of the term's node label."""

    __slots__ = ("carriers", "on_node", "selected", "selected_leaving", "shunning", "shunning_leaving")

    def __init__(self) -> None:
        self.carriers = 0
        self.on_node: Counter[Node] = Counter()
        self.selected: Counter[str] = Counter()
        self.selected_leaving: Counter[str] = Counter()
        self.shunning: Counter[str] = Counter()
        """Pods that carry the term as required anti-affinity, and so keep those it selects away."""
        self.shunning_leaving: Counter[str] = Counter()


class Neighbours:
    def __init__(self) -> None:
        self.terms: dict[Term, Whereabouts] = {}
        self.shunned: set[Term] = set()
        """The terms that some pod on a node has as required anti-affinity."""
        self._by_namespace: Counter[str | None] = Counter()
        self._index: dict[_IndexKey, set[Term]] = {}
        """Each term under its namespace and one label that it insists on, so that a pod is compared with few terms."""

    def carry(self, terms: Iterable[Term], sign: int) -> list[Term]:
        """Count a pod's terms in or out. Returns those that thereby began or ceased to be tracked."""
        changed = []
        for term in terms:
            if term not in self.terms:
                self.terms[term] = Whereabouts()
                self._index.setdefault(_index_key(term), set()).add(term)
                _add(self._by_namespace, only_namespace(term), +1)
                changed.append(term)
            self.terms[term].carriers += sign
            if not self.terms[term].carriers:
                del self.terms[term]
                self.shunned.discard(term)
                _add(self._by_namespace, only_namespace(term), -1)
                self._index[key := _index_key(term)].remove(term)
                if not self._index[key]:
                    del self._index[key]
                changed.append(term)
        return changed

    def selecting(self, facts: PodFacts) -> frozenset[Term]:
        if not (self.terms and can_be_selected(facts)):
            return NO_TERMS
        keys = product((None, facts.namespace), (None, *facts.labels.items()))
        nearby = (term for key in keys for term in self._index.get(key, ()))
        return _shared_copy(frozenset(term for term in nearby if term_selects(term, facts))) or NO_TERMS

    def count_selected(self, terms: Iterable[Term], pod: Pod, node: Node, sign: int) -> None:
        leaving, labels = pod.state is State.LEAVING, node.facts.labels
        for term in terms:
            if (where := self.terms.get(term)) and term.key in labels:
                _add(where.selected_leaving if leaving else where.selected, labels[term.key], sign)
                if not leaving:
                    _add(where.on_node, node, sign)

    def has_room_for(self, terms: set[Term], namespace: str) -> bool:
        """Each term costs time for every pod that it selects, so a namespace has only so many."""
        new = sum(term not in self.terms for term in terms)
        return not new or self._by_namespace[namespace] + new <= MAX_TERMS

    def count(self, pod: Pod, node: Node, sign: int) -> None:
        """Count a placed or leaving pod in or out."""
        leaving, labels = pod.state is State.LEAVING, node.facts.labels
        self.count_selected(pod.terms, pod, node, sign)
        for term in pod.shape.pod_rules.anti_affinity if pod.shape.pod_rules else ():
            if (where := self.terms.get(term)) and term.key in labels:
                _add(where.shunning_leaving if leaving else where.shunning, labels[term.key], sign)
                (self.shunned.add if where.shunning or where.shunning_leaving else self.shunned.discard)(term)


def can_be_selected(facts: PodFacts) -> bool:
    """A pod that is on no node, and cannot be placed, is nobody's neighbour."""
    return bool(facts.node) or not facts.problem


def term_selects(term: Term, facts: PodFacts) -> bool:
    """A placeholder, for a broken GPU or an unused claim, has no namespace and is nobody's neighbour."""
    in_scope = bool(facts.namespace) if term.namespaces is None else facts.namespace in term.namespaces
    return in_scope and matches(term.selector, facts.labels)


def only_namespace(term: Term) -> str | None:
    """None for a term that reaches several."""
    return next(iter(term.namespaces)) if term.namespaces and len(term.namespaces) == 1 else None


@lru_cache(maxsize=256)
def _shared_copy(terms: frozenset[Term]) -> frozenset[Term]:
    return terms


def _index_key(term: Term) -> _IndexKey:
    return only_namespace(term), required_label(term.selector)


def _add(counts: Counter[K], key: K, sign: int) -> None:
    counts[key] += sign
    if not counts[key]:
        del counts[key]
