"""Priority classes and disruption budgets."""

import msgspec

from muster.proto.k8s.meta import Fields, Kind, LabelSelector, Object


class PriorityClass(Object, kw_only=True):
    KIND = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses")
    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class BudgetSpec(Fields, kw_only=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = "IfHealthyBudget"


class BudgetStatus(Fields, kw_only=True):
    disruptions_allowed: int | None = None
    current_healthy: int = 0
    desired_healthy: int = 0


class PodDisruptionBudget(Object, kw_only=True):
    KIND = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", namespaced=True)
    spec: BudgetSpec = msgspec.field(default_factory=BudgetSpec)
    status: BudgetStatus = msgspec.field(default_factory=BudgetStatus)
