"""The status that Kubernetes' disruption controller would give a PodDisruptionBudget."""

import math

from muster.engine.facts import Health
from muster.engine.selectors import matches
from muster.intake import selector_of
from muster.intake.pods import health_of
from muster.manifests import ManifestError
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.policy import BudgetStatus, PodDisruptionBudget


def budget_status(budget: PodDisruptionBudget, pods: list[Pod]) -> BudgetStatus:
    selector, spec = selector_of(budget.spec.selector), budget.spec
    nearby = (pod for pod in pods if pod.metadata.namespace == budget.metadata.namespace and not pod.finished)
    covered = [pod for pod in nearby if not pod.metadata.deletion_timestamp and matches(selector, pod.metadata.labels)]
    field, value = ("minAvailable", spec.min_available or 0)
    if spec.max_unavailable is not None:
        field, value = "maxUnavailable", spec.max_unavailable
    if not (number := str(value).removesuffix("%")).isdecimal() or len(number) > 9:
        raise ManifestError(f"PodDisruptionBudget {budget.metadata.key}: spec.{field}: {value!r} is not a count or a %")
    count = math.ceil(int(number) * len(covered) / 100) if str(value).endswith("%") else int(number)
    needed = count if spec.max_unavailable is None else max(len(covered) - count, 0)
    healthy = sum(health_of(pod) is Health.READY for pod in covered)
    return BudgetStatus(disruptions_allowed=max(healthy - needed, 0), current_healthy=healthy, desired_healthy=needed)
