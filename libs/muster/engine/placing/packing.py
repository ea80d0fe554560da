"""Bin-packing that leaves free GPUs usable.

For one kind of pod, a node's *stranded* GPU is the free GPU that such a pod could not use. A pod goes where the
stranded GPU grows least, weighted over the kinds of pod that the cluster runs. The measure is from Weng et al.,
"Beware of Fragmentation" (USENIX ATC 2023); the mix is learnt here, and GPUs that lack CPU count as well.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from muster.accounting.sharing import GpuShare
from muster.engine.facts import PodFacts, Shape
from muster.engine.state.nodes import Room

_COVERAGE = 0.95
_MAX_KINDS = 64
_STEP_MILLI = 40
"""Smaller differences in stranded GPU are noise, and following them scatters pods over the nodes."""
_STARVED_WEIGHT = 0.3
_STARVED_BELOW = 0.8
_MAX_REMEMBERED = 200_000

_Kind = tuple[int, int, GpuShare | None]
"""Millicores, whole GPUs and part of a GPU."""


class Choice(NamedTuple):
    """How good a node is for a pod (lower is better), and for a fraction, the free slivers of the GPUs to use."""

    cost: tuple[int, int]
    devices: tuple[int, ...] = ()


class Census:
    """Counts the pods of each kind, and learns the mix again when a tenth of them have changed."""

    def __init__(self) -> None:
        self._counts: Counter[_Kind] = Counter()
        self._learnt: Counter[_Kind] = Counter()
        self._changes = 0
        self._mix = Mix(self._learnt)

    def count(self, facts: PodFacts, sign: int) -> None:
        shape = facts.shape
        if facts.managed:
            kind = shape.cpu_milli, shape.gpus, shape.share
            self._counts[kind] += sign
            self._changes += 1
            if not self._counts[kind]:
                del self._counts[kind]

    def mix(self) -> Mix:
        if self._changes * 10 > self._learnt.total():
            self._changes = 0
            if _drift(self._counts, self._learnt) > 0.02:
                self._mix = Mix(self._counts)
                self._learnt = self._counts.copy()
        return self._mix


class Mix:
    """The commonest kinds of pod, and what they make of each state of a node."""

    def __init__(self, counts: Counter[_Kind]) -> None:
        pods, covered = counts.total(), 0
        self._kinds: list[tuple[float, int, int, GpuShare | None]] = []
        for kind, count in sorted(counts.items(), key=lambda item: (-item[1], repr(item[0])))[:_MAX_KINDS]:
            if covered < _COVERAGE * pods:
                self._kinds.append((count / pods, *kind))
                covered += count
        gpu_milli = sum(
            w * (1000 * gpus + (share.charge_milli(0) if share else 0)) for w, _, gpus, share in self._kinds
        )
        cpu_milli = sum(weight * cpu for weight, cpu, gpus, share in self._kinds if gpus or share)
        self._gpu_per_cpu = gpu_milli / (_STARVED_BELOW * cpu_milli) if cpu_milli else None
        self._remembered: dict[tuple[int, int, tuple[int, ...], int], float] = {}

    def pack(self, shape: Shape, room: Room) -> Choice:
        """The cost of a pod that fits in `room`."""
        parts, mib = tuple(sorted(room.shared.values())), room.device_mib
        before = self._stranded(room.gpus, room.cpu_milli, parts, mib)
        gpus, cpu_milli = room.gpus - shape.gpus, room.cpu_milli - shape.cpu_milli
        tightness = room.gpus if shape.gpus or shape.share else room.cpu_milli
        if not shape.share:
            return Choice((round((self._stranded(gpus, cpu_milli, parts, mib) - before) / _STEP_MILLI), tightness))
        slivers, whole = shape.share.slivers(mib), 1000 * (mib or 1)
        usable = [free for free in parts if free >= slivers] + [whole] * min(gpus, shape.share.devices)
        choices = []
        for first in range(len(usable) - shape.share.devices + 1):
            used = tuple(usable[first : first + shape.share.devices])
            rest = list(parts)
            for free in used:
                if free != whole:
                    rest.remove(free)
            after = tuple(sorted(rest + [free - slivers for free in used]))
            growth = self._stranded(gpus - used.count(whole), cpu_milli, after, mib) - before
            choices.append(Choice((round(growth / _STEP_MILLI), used.count(whole) * 1000 + tightness), used))
        return min(choices)

    def _stranded(self, gpus: int, cpu_milli: int, parts: tuple[int, ...], device_mib: int) -> float:
        key = gpus, cpu_milli, parts, device_mib
        if (known := self._remembered.get(key)) is not None:
            return known
        scraps = sum(parts) / (device_mib or 1)
        free = 1000 * gpus + scraps
        stranded = 0.0
        for weight, needs_cpu, needs_gpus, share in self._kinds if free > 0 else ():
            if cpu_milli < needs_cpu or gpus < needs_gpus:
                stranded += weight * free
            elif share:
                slivers = share.slivers(device_mib)
                stranded += weight * sum(part for part in parts if part < slivers) / (device_mib or 1)
            else:
                stranded += weight * (scraps if needs_gpus else free)
        if self._gpu_per_cpu:
            stranded += _STARVED_WEIGHT * max(0.0, free - cpu_milli * self._gpu_per_cpu)
        if len(self._remembered) >= _MAX_REMEMBERED:
            self._remembered.clear()
        self._remembered[key] = stranded
        return stranded


def spread(shape: Shape, room: Room) -> Choice:
    """The opposite of packing: the emptiest node, and its emptiest GPUs."""
    if not (shape.gpus or shape.share):
        return Choice((-room.cpu_milli, -room.slots))
    unopened = [1000 * (room.device_mib or 1)] * room.gpus
    emptiest = sorted([*unopened, *room.shared.values()], reverse=True)
    return Choice((-room.row()[0], -room.cpu_milli), tuple(emptiest[: shape.share.devices if shape.share else 0]))


def _drift(now: Counter[_Kind], then: Counter[_Kind]) -> float:
    """The part of the pods that would have to change kind to turn one mix into the other."""
    pods_now, pods_then = now.total() or 1, then.total() or 1
    return sum(abs(now[kind] / pods_now - then[kind] / pods_then) for kind in now.keys() | then.keys()) / 2
