"""The nodes and domains that a topology spread constraint counts, which may be in any pool or in none."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from muster.engine.facts import NodeRules, Spread
from muster.engine.state.model import Node
from muster.engine.state.node_index import NodeIndex


class CountedNodes(NamedTuple):
    domains: int
    nodes: frozenset[Node] | None
    """None if every node with the topology key counts."""


class SpreadDomains:
    """Make a new one when a node joins, leaves or changes."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._by_name = nodes
        self._counted = lru_cache(maxsize=256)(self._find)

    def counted(self, spread: Spread, keys: frozenset[str], rules: NodeRules) -> CountedNodes:
        """Only nodes that have all of `keys` count."""
        affinity = NodeRules(selector=rules.selector, affinity=rules.affinity) if spread.honour_affinity else None
        taints = NodeRules(tolerations=rules.tolerations) if spread.honour_taints else None
        return self._counted(spread.term.key, keys, affinity, taints)

    def _find(
        self, key: str, keys: frozenset[str], affinity: NodeRules | None, taints: NodeRules | None
    ) -> CountedNodes:
        index = self._index
        masks = [index.codes(each) > 0 for each in keys]
        masks += [index.affine(affinity)] if affinity else []
        masks += [index.tolerated(taints)] if taints else []
        counted, codes = np.logical_and.reduce(masks), index.codes(key)
        domains = int(np.count_nonzero(np.bincount(codes[counted])))
        if counted.sum() == np.count_nonzero(codes):
            return CountedNodes(domains, None)
        return CountedNodes(domains, frozenset(map(self._nodes.__getitem__, np.flatnonzero(counted).tolist())))

    @cached_property
    def _nodes(self) -> list[Node]:
        return [node for node in self._by_name.values() if node.known]

    @cached_property
    def _index(self) -> NodeIndex:
        return NodeIndex([node.facts for node in self._nodes])
