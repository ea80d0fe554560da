"""SkyPilot makes a cluster of bare pods, `NAME-head` and `NAME-worker1` on, and needs all of them."""

from collections.abc import Sequence

from muster.kinds.workload import Member

CLUSTER_LABELS = ("skypilot-cluster-name", "skypilot-cluster")
"""The second is deprecated."""


def cluster_size(members: Sequence[Member]) -> int:
    """No pod says how many there are, but a worker's number tells of those before it."""
    numbers = (member.name.rpartition("-worker")[2] for member in members)
    return max([len(members), *(int(number) + 1 for number in numbers if number.isdecimal() and len(number) < 5)])
