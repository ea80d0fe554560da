"""Bin-packing that leaves free GPUs usable.

For one kind of pod, a node's *stranded* GPU is the free GPU that such a pod could not use. A pod goes where the
stranded GPU grows least, weighted over the kinds in the mix. The measure is from Weng et al., "Beware of
Fragmentation" (USENIX ATC 2023). Here GPUs also count as stranded when too little CPU or memory is left to feed them.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from muster.engine.facts import Shape
from muster.engine.scoring.demand_tables import DemandTables
from muster.engine.scoring.pod_mix import PodMix
from muster.engine.state.layout import Layout
from muster.engine.state.model import Node
from muster.engine.state.node_resources import NodeResources
from muster.pipeline.accounting.sharing import GpuShare, device_slivers

STEP_MILLI = 40
"""Smaller differences in stranded GPU are noise, and following them scatters pods over the nodes."""
ROUNDING = 0.500002
"""Just over a half, so that the last bits of a float never decide a growth of exactly half a step."""
STARVED_WEIGHT = 0.3
_STARVED_BELOW = 0.8
"""Of the CPU or memory that the mix asks for with each GPU."""

_Parts = tuple[int, ...]
"""The free slivers of some GPUs, fullest first."""


class Choice(NamedTuple):
    """How good a node is for a pod (lower is better), and for a fraction, the free slivers of the GPUs to use."""

    cost: tuple[int, int]
    devices: tuple[int, ...] = ()


class Packer:
    """Rates one node at a time. `packing_bounds` does the same sums for many, and must change with it."""

    def __init__(self, layout: Layout[Node], mix: PodMix) -> None:
        self.tables = DemandTables(layout, mix)
        self.gpu_per_cpu = 1 / (_STARVED_BELOW * mix.cpu_per_gpu) if mix.cpu_per_gpu else math.inf
        self.gpu_per_byte = 1 / (_STARVED_BELOW * mix.memory_per_gpu) if mix.memory_per_gpu else math.inf
        self._nodes = layout.nodes

    def rate(self, shape: Shape, node: int, available: NodeResources) -> Choice:
        """For a pod that fits in `available`."""
        parts = tuple(sorted(available.shared.values())) if available.shared else ()
        gpus, cpu, memory = available.gpus, available.cpu_milli, available.memory_bytes
        before = self.stranded(node, gpus, cpu, memory, parts)
        tightness = gpus if shape.gpus or shape.share else cpu
        gpus, cpu, memory = gpus - shape.gpus, cpu - shape.cpu_milli, memory - shape.memory_bytes
        if not shape.share:
            return Choice((_steps(self.stranded(node, gpus, cpu, memory, parts) - before), tightness))
        choices = []
        for used, after in _ways_to_share(shape.share, available.device_mib, gpus, parts):
            opened = len(after) - len(parts)
            growth = self.stranded(node, gpus - opened, cpu, memory, after) - before
            choices.append(Choice((_steps(growth), 1000 * opened + tightness), used))
        return min(choices)

    def stranded(self, node: int, gpus: int, cpu_milli: int, memory_bytes: int, parts: _Parts) -> float:
        """Every free milli-GPU, less those that the kinds can use, plus part of those that would starve."""
        tables = self.tables
        row, free = tables.row(node, cpu_milli), 1000.0 * gpus
        usable = free * tables.whole.item(row, tables.gpu_level(gpus))
        if parts:
            slivers_per_milli = self._nodes[node].allocatable.device_mib or 1
            free += sum(parts) / slivers_per_milli
            usable += sum(p * tables.partial.item(row, tables.sliver_level(node, p)) for p in parts) / slivers_per_milli
        fed = min((cpu_milli + 1e-9) * self.gpu_per_cpu, (memory_bytes + 1e-9) * self.gpu_per_byte)
        return free - usable + (STARVED_WEIGHT * min(free - fed, abs(free)) if fed < free else 0)


def _steps(growth_milli: float) -> int:
    return math.floor(growth_milli / STEP_MILLI + ROUNDING)


def _ways_to_share(share: GpuShare, device_mib: int, gpus: int, parts: _Parts) -> Iterator[tuple[_Parts, _Parts]]:
    """The devices that the pod could use, and the shared ones as they would be afterwards.

    It opens no more GPUs than it must: the mix may not have seen the job that will want them whole.
    """
    slivers = share.slivers(device_mib)
    lacking = share.devices - sum(free >= slivers for free in parts)
    devices = (*parts, *[device_slivers(device_mib)] * min(gpus, lacking))
    for first in range(len(devices) - share.devices + 1):
        if devices[first] >= slivers:
            used, rest = devices[first : first + share.devices], parts[:first] + parts[first + share.devices :]
            yield used, (*rest, *(free - slivers for free in used))


def spread(shape: Shape, available: NodeResources) -> Choice:
    """The opposite of packing: the emptiest node, and its emptiest GPUs."""
    if not (shape.gpus or shape.share):
        return Choice((-available.cpu_milli, -available.slots))
    unopened = [device_slivers(available.device_mib)] * available.gpus
    emptiest = sorted([*unopened, *available.shared.values()], reverse=True)
    return Choice(
        (-available.row()[0], -available.cpu_milli), tuple(emptiest[: shape.share.devices if shape.share else 0])
    )
