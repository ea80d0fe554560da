"""What Kubernetes and its controllers would add: creation times, node taints and late pods."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from muster.pipeline.gangs.adapter import Stages
from muster.proto.k8s.meta import Object
from muster.proto.k8s.nodes import Node, Taint
from muster.proto.k8s.pods import Pod

_TAINTS = {
    "MemoryPressure": "memory-pressure",
    "DiskPressure": "disk-pressure",
    "PIDPressure": "pid-pressure",
    "NetworkUnavailable": "network-unavailable",
}


def set_creation_times(objects: Iterable[Object], new_uids: Iterable[str], now_ms: int) -> None:
    """`new_uids` are created a millisecond apart, in order, as by `kubectl apply`. What one owns is as old as it."""
    now = datetime.fromtimestamp(now_ms / 1000, UTC)
    times = {uid: now + timedelta(milliseconds=place) for place, uid in enumerate(new_uids)}
    for meta in (obj.metadata for obj in objects):
        if not meta.creation_timestamp:
            owner = meta.controller.uid if meta.controller else ""
            meta.creation_timestamp = times.setdefault(meta.uid, times.get(owner, now))


def with_condition_taints(node: Node) -> Node:
    names = [_TAINTS[each.type] for each in node.status.conditions if each.status == "True" and each.type in _TAINTS]
    taints = [Taint(key=f"node.kubernetes.io/{name}", effect="NoSchedule") for name in names]
    return replace(node, spec=replace(node.spec, taints=list(dict.fromkeys(node.spec.taints + taints))))


class StartOrder:
    """Holds back the pods that a controller makes only once others run: each sequence's stages after its first."""

    def __init__(self, sequences: Sequence[Stages]) -> None:
        self._sequences = [deque(filter(None, stages)) for stages in sequences]

    def held(self) -> dict[str, Pod]:
        """By the UID of each pod that is not made yet, one that it waits for."""
        return {pod.metadata.uid: each[0][-1] for each in self._sequences for stage in [*each][1:] for pod in stage}

    def advance(self, runs: Callable[[Pod], object]) -> tuple[list[Pod], list[Pod]]:
        """The pods that were waited for and now run, and those that are made in turn."""
        self._sequences = [each for each in self._sequences if len(each) > 1]
        awaited: list[Pod] = []
        made: list[Pod] = []
        for each in self._sequences:
            if all(map(runs, each[0])):
                awaited += each.popleft()
                made += each[0]
        return awaited, made
