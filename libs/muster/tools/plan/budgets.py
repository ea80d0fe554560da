"""The status that Kubernetes' disruption controller would give a PodDisruptionBudget."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from muster.engine.facts import Health
from muster.engine.inputs import selector_of
from muster.engine.inputs.pods import health_of
from muster.engine.selectors import matches
from muster.engine.state.label_index import LabelIndex
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.policy import BudgetStatus, PodDisruptionBudget
from muster.tools.manifests import ManifestError
from muster.workloads.kinds import Workload
from muster.workloads.kinds.apps import Deployment, ReplicaSet

_WITHOUT_SCALE = ("Job", "DaemonSet", "RunaiJob")


def set_missing_statuses(
    budgets: Sequence[PodDisruptionBudget], pods: Sequence[Pod], workloads: Mapping[str, Workload]
) -> None:
    """`workloads` are by UID."""
    by_namespace: defaultdict[str, LabelIndex[int]] = defaultdict(LabelIndex)
    for position, pod in enumerate(pods if budgets else ()):
        if not (pod.finished or pod.metadata.deletion_timestamp):
            by_namespace[pod.metadata.namespace].add(position, pod.metadata.labels)
    for budget in budgets:
        if budget.status.disruptions_allowed is None:
            selector = selector_of(budget.spec.selector)
            nearby = (pods[position] for position in by_namespace[budget.metadata.namespace].candidates(selector))
            budget.status = _status(budget, [p for p in nearby if matches(selector, p.metadata.labels)], workloads)


def _status(budget: PodDisruptionBudget, covered: Sequence[Pod], workloads: Mapping[str, Workload]) -> BudgetStatus:
    """A budget that expects no pods, or cannot count them, allows no disruption."""
    spec = budget.spec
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
