"""Arithmetic on the three resources that queues are charged for: milli-GPUs, millicores and bytes."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from muster.proto.units import LARGEST

Vector: TypeAlias = tuple[int, int, int]
Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

RESOURCES = ("gpu", "cpu", "memory")
ZERO: Vector = (0, 0, 0)
INFINITE = LARGEST
"""Stands for an unlimited quota or limit, and for a time that never comes."""


def plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


def times(a: Vector, count: int) -> Vector:
    return a[0] * count, a[1] * count, a[2] * count


def least(a: Vector, b: Vector) -> Vector:
    return min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2])


def most(a: Vector, b: Vector) -> Vector:
    return max(a[0], b[0]), max(a[1], b[1]), max(a[2], b[2])


def total(vectors: Iterable[Vector]) -> Vector:
    gpu = cpu = memory = 0
    for vector in vectors:
        gpu += vector[0]
        cpu += vector[1]
        memory += vector[2]
    return gpu, cpu, memory


def within(a: Vector, bound: Vector) -> bool:
    """Whether `a` is at most `bound` in every resource."""
    return a[0] <= bound[0] and a[1] <= bound[1] and a[2] <= bound[2]


def overflow(used: Vector, asked: Vector, bound: Vector) -> Vector:
    """How far `used` is past `bound`, counting only the resources that are in `asked`."""
    return (
        used[0] - bound[0] if asked[0] and used[0] > bound[0] else 0,
        used[1] - bound[1] if asked[1] and used[1] > bound[1] else 0,
        used[2] - bound[2] if asked[2] and used[2] > bound[2] else 0,
    )


def add_count(counter: Counter[Any], key: object, sign: int) -> None:
    """Add to a counter, and drop the key at zero."""
    counter[key] += sign
    if not counter[key]:
        del counter[key]


def add_nested_count(counters: dict[Any, Counter[Any]], outer: object, key: object, sign: int) -> None:
    """Add to one of several counters, and drop it when it is empty."""
    if (counter := counters.get(outer)) is None:
        counter = counters[outer] = Counter()
    add_count(counter, key, sign)
    if not counter:
        del counters[outer]


def saturation(used: Vector, share: Vector) -> float:
    """The dominant share, as in DRF. A share of zero gives a huge but finite value, so that such queues still sort."""
    return max(used[0] / (share[0] or 1e-3), used[1] / (share[1] or 1e-3), used[2] / (share[2] or 1e-3))
