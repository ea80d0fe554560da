"""Whose turn it is: a walk down the queue tree that takes the best sibling at each level.

The simple way compares all siblings for every gang. Here each queue keeps a heap of its children, and only the path
to a queue that changed is compared again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import count
from typing import Any

from muster.engine.amounts import Vector, plus, saturation, within
from muster.engine.state.queues import Line, Queue


def standing(queue: Queue, step: Vector) -> tuple[bool, int, float, tuple[int, str]]:
    """Sorts siblings, each with its next step added."""
    after = plus(queue.allocated, step)
    return not within(after, queue.assured), -queue.terms.rank, saturation(after, queue.entitled), queue.age


class Order:
    """The lines of one pool that are still in the running."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self._heaps: dict[Queue | None, list[tuple[Any, int, Any]]] = defaultdict(list)
        self._tickets: dict[Queue | Line, int] = {}
        """A heap entry counts only while it holds its owner's latest ticket."""
        self._best: dict[Queue, Line] = {}
        self._unsorted: dict[Queue, None] = {}
        """Leaves, whose paths are sorted again from the bottom up."""
        self._next_ticket = count().__next__
        for line in lines:
            self.add(line)

    def add(self, line: Line) -> None:
        """Enter a line, or enter it again because its first gang has changed."""
        if line.gangs:
            ticket = self._tickets[line] = self._next_ticket()
            heappush(self._heaps[line.queue], (line.turn(), ticket, line))
        self.reconsider(line.queue)

    def reconsider(self, leaf: Queue) -> None:
        """Note that a queue's allocation has changed."""
        self._unsorted[leaf] = None

    def pop(self) -> Line | None:
        """Take the line whose turn it is out of the running."""
        while True:
            for leaf in self._unsorted:
                for queue in leaf.lineage:
                    self._sort(queue)
            self._unsorted.clear()
            if (root := self._top(None)) is None:
                return None
            line = self._best[root]
            del self._tickets[line]
            self.reconsider(line.queue)
            if line.gangs:
                return line

    def _sort(self, queue: Queue) -> None:
        if (top := self._top(queue)) is None:
            self._tickets.pop(queue, None)
            return
        line = self._best[queue] = self._best[top] if queue.children else top
        ticket = self._tickets[queue] = self._next_ticket()
        heappush(self._heaps[queue.parent], (standing(queue, line.asked), ticket, queue))

    def _top(self, queue: Queue | None) -> Any:
        heap = self._heaps[queue]
        while heap and self._tickets.get(heap[0][2]) != heap[0][1]:
            heappop(heap)
        return heap[0][2] if heap else None
