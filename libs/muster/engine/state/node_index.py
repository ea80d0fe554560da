"""An index of a pool's node labels and taints, which tests a pod's selectors against all nodes at once.

It gives the same answers as `selectors`, at one array operation per requirement instead of one call per node.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat

import numpy as np

from muster.engine.amounts import Ints, Mask
from muster.engine.facts import NodeFacts, NodeRules
from muster.engine.selectors import as_integer, tolerates
from muster.proto.k8s.meta import Requirement
from muster.proto.k8s.nodes import NodeSelector, NodeSelectorTerm, Taint

VOLUME_AFFINITY = "volume affinity"

_CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
_SOFT_TAINT_WEIGHT = 100
"""As much as the strongest preferred affinity."""


class _Column:
    """One label's value on every node, as a code. 0 stands for a node without the label."""

    def __init__(self, values: Iterable[str | None]) -> None:
        self._code: dict[str | None, int] = {None: 0}
        self.of_node: Ints = np.array([self._code.setdefault(value, len(self._code)) for value in values], np.int64)

    def lookup(self, counts: Mapping[str, int]) -> Ints:
        by_code = np.zeros(len(self._code) + 1, np.int64)  # The last is for the values that no node has.
        codes = np.fromiter(map(self._code.get, counts, repeat(-1)), np.int64, len(counts))
        by_code[codes] = np.fromiter(counts.values(), np.int64, len(counts))
        return by_code[self.of_node]

    def meeting(self, requirement: Requirement) -> Mask:
        operator, values = requirement.operator, requirement.values
        met = np.zeros(len(self._code), bool)
        if operator in ("In", "NotIn"):
            met[[self._code[value] for value in values if value in self._code]] = True
        elif operator in ("Exists", "DoesNotExist"):
            met[1:] = True
        elif operator in ("Gt", "Lt") and len(values) == 1 and (bound := as_integer(values[0])) is not None:
            met[[code for code, n in self._integers if (n > bound if operator == "Gt" else n < bound)]] = True
        return (~met if operator in ("NotIn", "DoesNotExist") else met)[self.of_node]

    @cached_property
    def _integers(self) -> list[tuple[int, int]]:
        return [(code, n) for value, code in self._code.items() if value and (n := as_integer(value)) is not None]


class NodeIndex:
    def __init__(self, nodes: Sequence[NodeFacts]) -> None:
        self._nodes = nodes
        self._ready: Mask = np.array([node.ready for node in nodes], bool)
        self._uncordoned: Mask = np.array([not node.cordoned for node in nodes], bool)
        self._tainted: dict[Taint, list[int]] = {}
        for index, node in enumerate(nodes):
            for taint in node.taints:
                self._tainted.setdefault(taint, []).append(index)
        self._columns: dict[str | None, _Column] = {}

    def filters(self, rules: NodeRules) -> dict[str, Mask]:
        """The nodes that pass each filter, by the name that reasons give it. A node is lost to the first it fails."""
        passing = {"not being ready": self._ready}
        if not tolerates(rules, _CORDON):
            passing["a cordon"] = self._uncordoned
        if self._tainted:
            passing["taints"] = self.tolerated(rules)
        if rules.selector:
            passing["the node selector"] = self._matching(rules.selector)
        if rules.gpu_sizes:
            passing["a GPU memory limit below the request"] = self._matching(rules.gpu_sizes)
        if rules.affinity:
            passing["node affinity"] = self.selected(rules.affinity)
        if rules.volume_affinities:
            passing[VOLUME_AFFINITY] = np.logical_and.reduce([self.selected(each) for each in rules.volume_affinities])
        return passing

    def affine(self, rules: NodeRules) -> Mask:
        """The nodes that meet the node selector and the required node affinity."""
        return self._matching(rules.selector) & self.selected(rules.affinity)

    def tolerated(self, rules: NodeRules) -> Mask:
        found = np.ones(len(self._nodes), bool)
        for taint, nodes in self._tainted.items():
            if taint.effect != "PreferNoSchedule" and not tolerates(rules, taint):
                found[nodes] = False
        return found

    def selected(self, selector: NodeSelector | None) -> Mask:
        found = np.full(len(self._nodes), selector is None)
        for term in selector.node_selector_terms if selector else ():
            found |= self._in_term(term)
        return found

    def preference(self, rules: NodeRules) -> Ints:
        """Preferred node affinity less untolerated soft taints. Higher is better."""
        scores = np.zeros(len(self._nodes), np.int64)
        for preferred in rules.preferences:
            scores[self._in_term(preferred.preference)] += min(max(preferred.weight, -(2**31)), 2**31)
        for taint, nodes in self._tainted.items():
            if taint.effect == "PreferNoSchedule" and not tolerates(rules, taint):
                scores[nodes] -= _SOFT_TAINT_WEIGHT
        return scores

    def codes(self, key: str) -> Ints:
        """A number for each node's value of a label, and 0 where it has none."""
        return self._column(key).of_node

    def lookup(self, key: str, counts: Mapping[str, int]) -> Ints:
        """For each node, the count of its value of a label, or 0."""
        return self._column(key).lookup(counts)

    def _in_term(self, term: NodeSelectorTerm) -> Mask:
        if not term.match_expressions and not term.match_fields:
            return np.zeros(len(self._nodes), bool)
        found = self._matching(term.match_expressions)
        for requirement in term.match_fields:
            found &= (self._names if requirement.key == "metadata.name" else self._column(None)).meeting(requirement)
        return found

    def _matching(self, selector: Iterable[Requirement]) -> Mask:
        found = np.ones(len(self._nodes), bool)
        for requirement in selector:
            found &= self._column(requirement.key).meeting(requirement)
        return found

    def _column(self, key: str | None) -> _Column:
        """All the labels that no node has share the column of None, so pods cannot make the index grow."""
        if (key := key if key in self._keys else None) not in self._columns:
            self._columns[key] = _Column(None if key is None else node.labels.get(key) for node in self._nodes)
        return self._columns[key]

    @cached_property
    def _keys(self) -> set[str]:
        return set[str]().union(*(node.labels for node in self._nodes))

    @cached_property
    def _names(self) -> _Column:
        return _Column(node.name for node in self._nodes)
