"""Lookup tables of how much of the pod mix could use a node's free GPUs, so that scoring does not visit every kind."""

from bisect import bisect_right

import numpy as np

from muster.engine.amounts import Floats, Ints, Mask
from muster.engine.facts import NodeRules
from muster.engine.scoring.pod_mix import PodMix
from muster.engine.state.layout import Layout
from muster.engine.state.model import Node

_MAX_GROUPS = 64
_SIZE_STRIDE = 2.0**42
"""More than any GPU's slivers. It keeps each GPU size's levels apart in one sorted list."""


class DemandTables:
    """A *group* is the nodes that the same kinds of pod may use, and whose GPUs have one size.

    A *level* is how many of the amounts that the kinds request are met. Both tables have a row for each group and
    level of free CPU, and hold the total weight of the kinds that fit: `whole` by the level of whole GPUs, and
    `partial` by that of one shared GPU's slivers. The methods come in pairs, for one node and for an array of them.
    """

    def __init__(self, layout: Layout[Node], mix: PodMix) -> None:
        kinds = list(mix.weights)
        sizes, size_of = np.unique([node.allocatable.device_mib for node in layout.nodes], return_inverse=True)
        group_of, first_nodes, weights = _groups(layout, mix, size_of)
        self._cpus = sorted({float(kind.cpu_milli) for kind in kinds})
        self._gpus = sorted({float(kind.gpus) for kind in kinds})
        self._offsets: Floats = size_of.astype(float) * _SIZE_STRIDE
        needs = np.array(
            [[min(k.share.slivers(mib), 2**41) if k.share else 0 for k in kinds] for mib in sizes.tolist()]
        )
        needs = needs.reshape(len(sizes), len(kinds)) + _SIZE_STRIDE * np.arange(len(sizes))[:, None]
        self._slivers: list[float] = np.unique(needs).tolist()
        self._arrays = np.array(self._cpus), np.array(self._gpus), np.array(self._slivers)
        self._first_levels: Ints = np.searchsorted(self._arrays[2], self._offsets)
        self._first_rows: Ints = group_of * (len(self._cpus) + 1)

        rows = self.rows(first_nodes[:, None], np.array([kind.cpu_milli for kind in kinds], float))
        self.whole = self._summed(rows, self.gpu_levels(np.array([kind.gpus for kind in kinds], float)), weights)
        slivers = needs[size_of[first_nodes]] - self._offsets[first_nodes, None]
        self.partial = self._summed(rows, self.sliver_levels(first_nodes[:, None], slivers), weights * (slivers > 0))

    def row(self, node: int, cpu_milli: int) -> int:
        return self._first_rows.item(node) + bisect_right(self._cpus, cpu_milli)

    def rows(self, nodes: Ints, cpu_milli: Floats) -> Ints:
        return self._first_rows[nodes] + self._arrays[0].searchsorted(cpu_milli, "right")

    def gpu_level(self, gpus: int) -> int:
        return bisect_right(self._gpus, gpus)

    def gpu_levels(self, gpus: Floats) -> Ints:
        return self._arrays[1].searchsorted(gpus, "right")

    def sliver_level(self, node: int, slivers: int) -> int:
        return bisect_right(self._slivers, self._offsets.item(node) + max(slivers, 0)) - self._first_levels.item(node)

    def sliver_levels(self, nodes: Ints, slivers: Floats) -> Ints:
        levels = self._arrays[2].searchsorted(self._offsets[nodes] + np.maximum(slivers, 0), "right")
        return levels - self._first_levels[nodes]

    def _summed(self, rows: Ints, levels: Ints, weights: Floats) -> Floats:
        """Enter each kind's weight at the least that it needs, and at everything above that."""
        width = int(levels.max(initial=0)) + 1
        table = np.zeros((len(weights) * (len(self._cpus) + 1), width))
        np.add.at(table, (rows, levels), weights)
        return table.reshape(len(weights), len(self._cpus) + 1, width).cumsum(1).cumsum(2).reshape(-1, width)


def _groups(layout: Layout[Node], mix: PodMix, size_of: Ints) -> tuple[Ints, Ints, Floats]:
    """Each node's group, a node of each group, and each kind's weight in each group.

    A kind that few GPUs suit weighs more on those, which keeps pods that could go anywhere off them. The commonest
    kinds divide the nodes first. One that would make too many groups counts as if it could go anywhere.
    """
    group_of, gpus = size_of, layout.capacity[:, 0]
    allowed: dict[NodeRules, Mask] = {}
    for rules in dict.fromkeys(kind.rules for kind in mix.weights):
        mask = layout.eligibility(rules).allowed
        groups, split = np.unique(2 * group_of + mask, return_inverse=True)
        if len(groups) <= max(_MAX_GROUPS, group_of.max(initial=0) + 1):
            group_of, allowed[rules] = split, mask
    first_nodes = np.unique(group_of, return_index=True)[1]
    factors = {r: mask[first_nodes] * np.sqrt(gpus.sum() / max(gpus[mask].sum(), 1)) for r, mask in allowed.items()}
    weights = np.zeros((len(first_nodes), len(mix.weights)))
    for column, (kind, weight) in enumerate(mix.weights.items()):
        weights[:, column] = weight * factors.get(kind.rules, 1)
    return group_of, first_nodes, weights
