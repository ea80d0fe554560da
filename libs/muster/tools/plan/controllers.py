"""What Kubernetes and its controllers would add: creation times, node taints, budgets' status and late pods."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from muster.engine.facts import Health
from muster.engine.inputs import selector_of
from muster.engine.inputs.pods import health_of
from muster.engine.selectors import matches
from muster.pipeline.gangs.adapter import Stages
from muster.proto.k8s.meta import Object
from muster.proto.k8s.nodes import Node, Taint
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.policy import BudgetStatus, PodDisruptionBudget
from muster.tools.manifests import ManifestError
from muster.workloads.kinds import Workload
from muster.workloads.kinds.apps import Deployment, ReplicaSet

_WITHOUT_SCALE = ("Job", "DaemonSet", "RunaiJob")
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


def budget_status(budget: PodDisruptionBudget, pods: Sequence[Pod], workloads: Mapping[str, Workload]) -> BudgetStatus:
    """`workloads` are by UID. A budget that expects no pods, or cannot count them, allows no disruption."""
    selector, spec = selector_of(budget.spec.selector), budget.spec
    nearby = (pod for pod in pods if pod.metadata.namespace == budget.metadata.namespace and not pod.finished)
    covered = [pod for pod in nearby if not pod.metadata.deletion_timestamp and matches(selector, pod.metadata.labels)]
    field, value = ("minAvailable", spec.min_available)
    if spec.max_unavailable is not None:
        field, value = "maxUnavailable", spec.max_unavailable
    if not (number := str(value or 0).removesuffix("%")).isdecimal() or len(number) > 9:
        raise ManifestError(f"PodDisruptionBudget {budget.metadata.key}: spec.{field}: {value!r} is not a count or a %")
    is_share = str(value).endswith("%")
    expected = _scale(covered, workloads) if is_share or field == "maxUnavailable" else len(covered)
    if expected is None:
        return BudgetStatus(disruptions_allowed=0)
    count = math.ceil(int(number) * expected / 100) if is_share else int(number)
    needed = count if spec.max_unavailable is None else max(expected - count, 0)
    healthy = sum(health_of(pod) is Health.READY for pod in covered)
    allowed = max(healthy - needed, 0) if expected and value is not None else 0
    return BudgetStatus(disruptions_allowed=allowed, current_healthy=healthy, desired_healthy=needed)


def _scale(pods: Sequence[Pod], workloads: Mapping[str, Workload]) -> int | None:
    """The replicas that the pods' controllers want. One that the input lacks is taken to have them all."""
    wanted: Counter[str] = Counter()
    for reference in filter(None, (pod.metadata.controller for pod in pods)):
        if reference.kind in _WITHOUT_SCALE:
            return None
        if isinstance(owner := workloads.get(reference.uid), ReplicaSet):
            above = workloads.get(parent.uid) if (parent := owner.metadata.controller) else None
            owner = above if isinstance(above, Deployment) else owner
            wanted[owner.metadata.uid] = owner.spec.replicas
        else:
            wanted[reference.uid] += 1
    return wanted.total()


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
