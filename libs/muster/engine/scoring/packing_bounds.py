"""Lower bounds on `Packer.rate` for many nodes at once. They are exact, except for a fraction of several GPUs."""

import numpy as np

from muster.engine.amounts import Floats, Ints, Mask
from muster.engine.facts import Shape
from muster.engine.scoring.packing import ROUNDING, STARVED_WEIGHT, STEP_MILLI, Packer
from muster.engine.state.model import ChangeReader, Pool

_SLACK = 1e-6
"""In steps. Sums of floats in another order must not lift a bound above the exact cost."""


class PackingBounds:
    def __init__(self, pool: Pool, packer: Packer) -> None:
        self._packer, self._nodes, self._changes = packer, pool.layout.nodes, ChangeReader(pool)
        self._device_mib = np.array([node.allocatable.device_mib for node in self._nodes], float)
        self._totals = np.zeros((6, len(self._nodes)))
        """Free whole GPUs, millicores, bytes and slivers; the most slivers of one shared GPU; the stranded GPU."""
        self._parts = np.zeros((len(self._nodes), 1))
        """The free slivers of each shared GPU, and zeros."""

    def of(self, shape: Shape, nodes: Ints) -> tuple[Floats, Floats, Mask]:
        """The two parts of the cost, and whether the node has the GPUs for it."""
        self._catch_up()
        packer, tables = self._packer, self._packer.tables
        gpus, cpu, memory, slivers, largest, before = self._totals[:, nodes]
        tightness = gpus if shape.gpus or shape.share else cpu
        gpus, cpu, memory = gpus - shape.gpus, cpu - shape.cpu_milli, memory - shape.memory_bytes
        rows, slivers_per_milli = tables.rows(nodes, cpu), np.maximum(self._device_mib[nodes], 1)
        usable, fits = np.zeros(len(nodes)), gpus >= 0 if shape.gpus else np.ones(len(nodes), bool)
        if len(sharing := np.flatnonzero(largest > 0)):
            usable[sharing] = self._usable(nodes[sharing], rows[sharing], self._parts[nodes[sharing]]).sum(axis=1)
        if share := shape.share:
            asked = (
                np.full(len(nodes), 1000.0 * share.memory_mib) if share.memory_mib else share.milli * slivers_per_milli
            )
            opened = np.full(len(nodes), float(share.devices))
            if len(roomy := np.flatnonzero(largest >= asked)):
                changes = self._best_changes(nodes[roomy], rows[roomy], asked[roomy], share.devices)
                opened[roomy] -= np.isfinite(changes).sum(axis=1)
                usable[roomy] += changes.sum(axis=1, where=np.isfinite(changes))
            usable += opened * self._usable(nodes, rows, (1000 * slivers_per_milli - asked)[:, None])[:, 0]
            fits &= opened <= np.maximum(gpus, 0)
            slivers = slivers + opened * 1000 * slivers_per_milli - share.devices * asked
            gpus, tightness = gpus - opened, tightness + 1000 * opened
        free = 1000 * gpus + slivers / slivers_per_milli
        usable = 1000 * gpus * tables.whole[rows, tables.gpu_levels(gpus)] + usable / slivers_per_milli
        fed = np.minimum((cpu + 1e-9) * packer.gpu_per_cpu, (memory + 1e-9) * packer.gpu_per_byte)
        stranded = free - usable + STARVED_WEIGHT * np.minimum(np.maximum(free - fed, 0), np.abs(free))
        return np.floor((stranded - before) / STEP_MILLI + (ROUNDING - _SLACK)), tightness, fits

    def _usable(self, nodes: Ints, rows: Ints, parts: Floats) -> Floats:
        """How many slivers of each shared GPU the mix could use."""
        tables = self._packer.tables
        return parts * tables.partial[rows[:, None], tables.sliver_levels(nodes[:, None], parts)]

    def _best_changes(self, nodes: Ints, rows: Ints, asked: Floats, devices: int) -> Floats:
        """The change in usable slivers on each node's best few shared GPUs, and -inf for those without room."""
        parts = self._parts[nodes]
        left = parts - asked[:, None]
        changes = np.where(left >= 0, self._usable(nodes, rows, left) - self._usable(nodes, rows, parts), -np.inf)
        return np.sort(changes, axis=1)[:, -devices:]

    def _catch_up(self) -> None:
        for index in self._changes.read():
            available = self._nodes[index].available
            free, parts = (
                (available.gpus, available.cpu_milli, available.memory_bytes),
                tuple(available.shared.values()),
            )
            stranded = self._packer.stranded(index, *free, parts)
            self._totals[:, index] = *free, sum(parts), max(parts, default=0), stranded
            if len(parts) > self._parts.shape[1]:
                self._parts = np.pad(self._parts, ((0, 0), (0, len(parts) - self._parts.shape[1])))
            self._parts[index] = *parts, *[0] * (self._parts.shape[1] - len(parts))
