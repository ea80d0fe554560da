"""Start estimates: where and when a batch could run if nobody is evicted and the work in its way simply ends."""

from __future__ import annotations

from collections.abc import Collection
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from muster.engine.amounts import Floats, Ints
from muster.engine.facts import Shape, State
from muster.engine.placement.gangs import place
from muster.engine.placement.pods import PodPlacer
from muster.engine.state import victim_index as column
from muster.engine.state.model import GangInfo, Node, Pod, Pool, by_age
from muster.engine.state.victim_index import victim_rows
from muster.engine.transaction import SearchBudget, Transaction

_NODES_COMPARED = 8


class Wait(NamedTuple):
    """How long until some pods are gone; lower is sooner."""

    undeclared_ms: int = 0
    """The ages of those with no declared end. A job that has run for long tends to run for long yet."""
    until_ms: int = 0
    """The last declared end."""

    def plus(self, other: Wait) -> Wait:
        return Wait(self.undeclared_ms + other.undeclared_ms, max(self.until_ms, other.until_ms))


class StartEstimate(NamedTuple):
    nodes: list[Node]
    wait: Wait


def estimate_start(txn: Transaction, pool: Pool, gang: GangInfo) -> StartEstimate | None:
    """The nodes that can be ready soonest for the gang's next batch, or None if it could never fit."""
    placer = _DrainingPlacer(txn, pool, gang)
    with txn.what_if():
        if not place(placer, gang.batch, SearchBudget(64)):
            return None
        wait = Wait()
        for pod in gang.batch:
            wait = wait.plus(placer.waits[pod])
        return StartEstimate(list(dict.fromkeys(pod.node for pod in gang.batch if pod.node)), wait)


class _DrainingPlacer(PodPlacer):
    backtracks = False

    def __init__(self, txn: Transaction, pool: Pool, gang: GangInfo) -> None:
        super().__init__(txn, pool)
        self.waits: dict[Pod, Wait] = {}
        self._gang = gang
        self._since_ms = gang.state.reservation.since_ms if gang.state.reservation else {}
        self._ends: dict[GangInfo, int] = {}
        self._heap_for: tuple[Shape, Ints | None] | None = None
        self._heap: list[tuple[Wait, bool, int]] = []
        self._unseen: list[Node] = []

    def free(self) -> Floats:
        return self.pool.layout.capacity

    def place_pod(self, pod: Pod, scope: Ints | None, avoid: Collection[Node] = ()) -> bool:
        layout = self.pool.layout
        if not self._heap_for or self._heap_for[0] != pod.shape or self._heap_for[1] is not scope:
            self._heap, self._heap_for, self._unseen = [], (pod.shape, scope), self._likeliest_last(pod.shape, scope)
        while self._fill_heap(pod.shape):
            node, savepoint = layout.nodes[heappop(self._heap)[2]], self.txn.savepoint()
            if found := self._in_the_way(node, pod.shape):
                for other in found[1]:
                    self.txn.move(other, State.GONE)
                if self.is_feasible(pod, node):
                    self.put(pod, node)
                    self.waits[pod] = found[0]
                    if again := self._in_the_way(node, pod.shape):
                        heappush(self._heap, (again[0], False, node.index))
                    return True
            self.txn.roll_back(savepoint)
        return False

    def _likeliest_last(self, shape: Shape, scope: Ints | None) -> list[Node]:
        """The nodes that could take the shape, with the shortest estimated wait last."""
        layout, rows, now = self.pool.layout, victim_rows(self.pool), self.txn.now_ms
        on_node, ends = rows[:, column.NODE].astype(np.int64), rows[:, column.ENDS]
        waits = np.where((now <= ends) & (ends < np.inf), 1e-9 * (ends - now), now - rows[:, column.STARTED] + 60_000)
        free, asked = self.pool.free()[:, :3], np.array(layout.profile(shape).charge, float)
        lacking = (np.maximum(asked - free, 0) / np.maximum(layout.capacity[:, :3] - free, 1)).max(axis=1)
        guess = np.bincount(on_node, waits, len(free)) * lacking
        indexes = layout.everywhere if scope is None else scope
        indexes = indexes[layout.counts(shape, self.free(), scope) > 0]
        nodes = [
            layout.nodes[index]
            for index in indexes[np.argsort(guess[indexes].astype(np.float32), kind="stable")].tolist()
        ]
        owners = self.pool.reserved
        return [n for n in nodes[::-1] if n.name not in owners] + [n for n in nodes if owners.get(n.name) is self._gang]

    def _fill_heap(self, shape: Shape) -> bool:
        """Work out the exact wait of enough nodes to choose from: all that the gang has reserved, and some more."""
        while self._unseen and (len(self._heap) < _NODES_COMPARED + len(self._since_ms)):
            node = self._unseen.pop()
            if found := self._in_the_way(node, shape):
                heappush(self._heap, (found[0], True, node.index))
        return bool(self._heap)

    def _in_the_way(self, node: Node, shape: Shape) -> tuple[Wait, list[Pod]] | None:
        """The pods that must end for a shape to fit on a node, taking those that end soonest."""
        available, wait = node.available, Wait()
        if shape.claims:
            shape = self._claims.as_first_user(shape)
        if available.fits(shape):
            return wait, []
        # Other schedulers' pods without GPUs are mostly daemons, which never end.
        others = (p for p in node.pods if p.gang is not self._gang and (p.facts.managed or p.charge[0]))
        available, gone = available.copy(), []
        for _, _, pod in sorted((self._wait(pod, node), by_age(pod), pod) for pod in others):
            available.change(pod.shape, pod.devices, +1)
            gone.append(pod)
            if available.fits(shape):
                break
        else:
            return None
        for pod in gone[-2::-1]:
            available.change(pod.shape, pod.devices, -1)
            if available.fits(shape):
                gone.remove(pod)
            else:
                available.change(pod.shape, pod.devices, +1)
        for pod in gone:
            wait = wait.plus(self._wait(pod, node))
        return wait, gone

    def _wait(self, pod: Pod, node: Node) -> Wait:
        now, gang = self.txn.now_ms, pod.gang
        if gang and gang.spec.preemptible and pod.started_ms >= self._since_ms.get(node.name, now + 1):
            return Wait()  # It is backfill, and will yield.
        if gang and gang.spec.max_runtime_ms is not None:
            if gang not in self._ends:
                self._ends[gang] = gang.started_ms() + gang.spec.max_runtime_ms
            if self._ends[gang] >= now:
                return Wait(until_ms=self._ends[gang])
        return Wait(undeclared_ms=max(now - pod.started_ms, 0) + 60_000)
