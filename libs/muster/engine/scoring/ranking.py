"""Node rankings: for each size of pod, how good each node is.

The simple way scores every node for every pod. Here each size keeps an array with one sort key for each node, and
scores again only the nodes that changed since it last looked. When those are many, array arithmetic gives lower bounds
for their keys, and a node is scored exactly only if its bound is the lowest.
"""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from muster.engine.amounts import Floats, Ints, Mask
from muster.engine.facts import NodeRules, Shape
from muster.engine.scoring.packing import Choice, Packer, spread
from muster.engine.scoring.packing_bounds import PackingBounds
from muster.engine.scoring.pod_mix import PodMix
from muster.engine.state.model import ChangeReader, Node, Pool
from muster.engine.state.node_resources import NodeResources, without_claim_names
from muster.pipeline.accounting.deadline import check_deadline
from muster.proto.k8s.pods import Toleration
from muster.proto.labels import GPU

_MAX_RANKINGS = 256
_FEW_NODES = 8
"""So many are scored one by one faster than as an array."""
_ANYWHERE = NodeRules(tolerations=(Toleration(operator="Exists"),))

# A sort key's fields, from the lowest bits: the cost's second and first part, the rank by preference, and three flags.
_FIRST_COST, _RANK, _WASTES_GPU_NODE, _MUST_WAIT, _UNFIT = (1 << bit for bit in (23, 46, 60, 61, 62))
_MAX_COST = _FIRST_COST // 2 - 1


class NodeCheck(NamedTuple):
    """The checks of one pod that a ranking cannot make in advance."""

    accepts: Callable[[Node], bool]
    candidates: Callable[[], Mask]
    """At least the nodes that it accepts. It is asked for only once a node has been refused."""


class Ranking:
    def __init__(self, rankings: "Rankings", shape: Shape) -> None:
        self._rankings, self._pool, self._shape = rankings, rankings.pool, shape
        layout, config = rankings.layout, rankings.pool.config
        self._nodes, self._changes = layout.nodes, ChangeReader(rankings.pool)
        self._cpu_only = not layout.profile(shape).charge[0]
        self._packs = (config.cpu_placement if self._cpu_only else config.gpu_placement) == "binpack"
        self._other_accelerator = not (self._cpu_only or shape.gpus or shape.share)
        self._keys: Ints = np.full(len(self._nodes), _UNFIT)
        self._is_exact: Mask = np.zeros(len(self._nodes), bool)

    def choice(self, node: Node, available: NodeResources) -> Choice:
        if self._other_accelerator or (self._shape.gpus and GPU in available.claim_devices.offer.extended_resources):
            sign = 1 if self._packs else -1
            return Choice((sign * available.row()[0], sign * available.cpu_milli))
        if self._packs:
            return self._rankings.packer.rate(self._shape, node.index, available)
        return spread(self._shape, available)

    def best(
        self, allowed: Mask, preference: Ints | None = None, check: NodeCheck | None = None, *, idle_only: bool = False
    ) -> Node | None:
        """The best node where the pod fits. `idle_only` leaves out those where it would wait for others to leave."""
        self._catch_up()
        keys = np.where(allowed, self._keys, _UNFIT)
        if preference is not None:
            keys += _RANK * _ranks(preference)
        is_narrowed = False
        while len(keys) and keys.item(index := int(keys.argmin())) < (_MUST_WAIT if idle_only else _UNFIT):
            if not self._is_exact[index]:
                bound = self._keys.item(index)
                keys[index] += self._score(index) - bound
            elif check is None or check.accepts(self._nodes[index]):
                return self._nodes[index]
            else:
                keys[index] = _UNFIT
                if not is_narrowed:
                    keys[~check.candidates()], is_narrowed = _UNFIT, True
        return None

    def _catch_up(self) -> None:
        changed = self._changes.read()
        try:
            if len(changed) > _FEW_NODES:
                self._bound(changed)
            else:
                for index in changed:
                    self._score(index)
        except Exception:  # Most often, the workload has run out of time. The next one must not miss these changes.
            self._changes = ChangeReader(self._pool)
            raise

    def _score(self, index: int) -> int:
        node, key = self._nodes[index], _UNFIT
        if self._shape.claims:
            check_deadline()
        if node.available.fits(self._shape):
            first, second = (min(max(cost, -_MAX_COST), _MAX_COST) for cost in self.choice(node, node.available).cost)
            key = _FIRST_COST * (first + _MAX_COST) + second + _MAX_COST
            if self._cpu_only and self._rankings.layout.has_gpus[index]:
                key += _WASTES_GPU_NODE
            if node.terminating and not node.available_now().fits(self._shape):
                key += _MUST_WAIT
        self._keys[index], self._is_exact[index] = key, True
        return key

    def _bound(self, changed: Collection[int]) -> None:
        layout, free = self._rankings.layout, self._pool.free()
        nodes = layout.everywhere if len(changed) == len(self._nodes) else np.fromiter(changed, np.int64, len(changed))
        self._keys[nodes], self._is_exact[nodes] = _UNFIT, False
        nodes = nodes[layout.counts(self._shape, free, None if nodes is layout.everywhere else nodes) > 0]
        if len(nodes):
            first, second, fits = self._cost_bounds(nodes, free)
            first, second = (
                np.minimum(np.maximum(cost, -_MAX_COST), _MAX_COST) + _MAX_COST for cost in (first, second)
            )
            keys = (_FIRST_COST * first + second).astype(np.int64)
            keys += _WASTES_GPU_NODE * layout.has_gpus[nodes] if self._cpu_only else 0
            self._keys[nodes] = np.where(fits, keys, _UNFIT)

    def _cost_bounds(self, nodes: Ints, free: Floats) -> tuple[Floats, Floats, Mask]:
        """`choice`, for many nodes."""
        gpu, cpu, slots, fits = free[nodes, 0], free[nodes, 1], free[nodes, 3], np.ones(len(nodes), bool)
        if not self._packs:
            return (-cpu, -slots, fits) if self._cpu_only else (-gpu, -cpu, fits)
        cpu = np.where(cpu > 0, cpu, -np.inf)  # A node that has shrunk under its pods has less than none.
        if self._other_accelerator:
            return gpu, cpu, fits
        first, second, fits = self._rankings.bounds.of(self._shape, nodes)
        if self._shape.gpus and (by_claim := self._rankings.layout.gpus_by_claim[nodes]).any():
            return np.where(by_claim, gpu, first), np.where(by_claim, cpu, second), by_claim | fits
        return first, second, fits


class Rankings:
    """A pool's rankings for the sizes that were placed most recently."""

    def __init__(self, pool: Pool, mix: PodMix) -> None:
        self.pool, self.mix, self.layout = pool, mix, pool.layout
        self._by_size: dict[Shape, Ranking] = {}

    @cached_property
    def packer(self) -> Packer:
        return Packer(self.layout, self.mix)

    @cached_property
    def bounds(self) -> PackingBounds:
        return PackingBounds(self.pool, self.packer)

    def __contains__(self, shape: Shape) -> bool:
        return _size(shape) in self._by_size

    def of(self, shape: Shape) -> Ranking:
        ranking = self._by_size.pop(size := _size(shape), None) or Ranking(self, size)
        self._by_size[size] = ranking
        if len(self._by_size) > _MAX_RANKINGS:
            del self._by_size[next(iter(self._by_size))]
        return ranking


def _size(shape: Shape) -> Shape:
    """A shape's resources alone. Pods that differ only in their rules share a ranking."""
    size = replace(shape, node_rules=_ANYWHERE, pod_rules=None, volume_causes=(), priority=0)
    return without_claim_names(size) if size.claims else size


def _ranks(preference: Ints) -> Ints:
    """Small numbers in the same order, with 0 for the most preferred."""
    ranks: Ints = preference.max(initial=0) - preference
    if ranks.max(initial=0) >= (limit := _WASTES_GPU_NODE // _RANK):
        return np.minimum(np.unique(ranks, return_inverse=True)[1], limit - 1)
    return ranks
