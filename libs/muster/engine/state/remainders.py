"""Exact GPU totals for replicas whose cost is no whole number of milli-GPUs, such as thirds.

A pod's charge is rounded down. Its queues add up what was rounded off, and pay for that sum rounded up. So three
thirds fit a limit of one GPU, and no number of replicas passes a limit.
"""

from fractions import Fraction
from math import ceil


class Remainder:
    """The sum of what has been rounded off, in milli-GPUs."""

    __slots__ = ("_sum",)

    def __init__(self) -> None:
        self._sum = Fraction(0)

    def add(self, more: Fraction) -> int:
        """Returns the change in the rounded sum."""
        before, self._sum = self._sum, self._sum + more
        return ceil(self._sum) - ceil(before)
