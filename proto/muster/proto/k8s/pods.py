"""The fields of a pod that scheduling needs."""

from datetime import datetime

import msgspec

from muster.proto.k8s.disks import DiskSources
from muster.proto.k8s.meta import Condition, Fields, FrozenFields, Kind, LabelSelector, Object, ObjectMeta, Quantity
from muster.proto.k8s.nodes import NodeSelector, NodeSelectorTerm, Taint
from muster.proto.k8s.storage import ClaimTemplate

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

MAX_GRACE_SECONDS = 900
"""By default, the longest that a pod of Muster's may take to end."""


class Named(Fields, kw_only=True):
    name: str = ""


class Resources(Fields, kw_only=True):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}


class ContainerPort(Fields, kw_only=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: str = "TCP"


class Container(Fields, kw_only=True):
    name: str = ""
    resources: Resources = msgspec.field(default_factory=Resources)
    ports: list[ContainerPort] = []
    restart_policy: str = ""


class Toleration(FrozenFields, kw_only=True, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or self.value == taint.value)
        )


class PreferredNodeTerm(FrozenFields, kw_only=True, frozen=True):
    weight: int
    preference: NodeSelectorTerm


class NodeAffinity(Fields, kw_only=True):
    required: NodeSelector | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredNodeTerm, ...] = msgspec.field(default=(), name=_PREFERRED)


class PodAffinityTerm(Fields, kw_only=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: list[str] = []
    namespace_selector: LabelSelector | None = None
    match_label_keys: list[str] = []
    mismatch_label_keys: list[str] = []


class WeightedPodAffinityTerm(Fields, kw_only=True):
    weight: int
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Fields, kw_only=True):
    required: tuple[PodAffinityTerm, ...] = msgspec.field(default=(), name=_REQUIRED)
    preferred: tuple[WeightedPodAffinityTerm, ...] = msgspec.field(default=(), name=_PREFERRED)


class Affinity(Fields, kw_only=True):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class TopologySpreadConstraint(Fields, kw_only=True):
    max_skew: int = 1
    topology_key: str = ""
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    match_label_keys: list[str] = []
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class ClaimSource(Fields, kw_only=True):
    claim_name: str = ""


class EphemeralSource(Fields, kw_only=True):
    volume_claim_template: ClaimTemplate | None = None


class Volume(DiskSources, kw_only=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None


class PodResourceClaim(Fields, kw_only=True):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodSpec(Fields, kw_only=True):
    scheduler_name: str = "default-scheduler"
    node_name: str = ""
    containers: list[Container] = []
    init_containers: list[Container] = []
    resources: Resources | None = None
    runtime_class_name: str = ""
    overhead: dict[str, Quantity] = {}
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: str = ""
    restart_policy: str = "Always"
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int | None = None
    host_network: bool = False
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    affinity: Affinity | None = None
    topology_spread_constraints: list[TopologySpreadConstraint] = []
    scheduling_gates: list[Named] = []
    resource_claims: list[PodResourceClaim] = []
    volumes: list[Volume] = []


class ContainerStatus(Fields, kw_only=True):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}


class ExtendedClaimStatus(Fields, kw_only=True):
    resource_claim_name: str = ""


class PodStatus(Fields, kw_only=True):
    phase: str = ""
    """Empty only in a manifest that has no status."""
    conditions: list[Condition] = []
    start_time: datetime | None = None
    nominated_node_name: str = ""
    container_statuses: list[ContainerStatus] = []
    init_container_statuses: list[ContainerStatus] = []
    resource_claim_statuses: list[PodResourceClaim] = []
    extended_resource_claim_status: ExtendedClaimStatus | None = None


class Pod(Object, kw_only=True):
    KIND = Kind("v1", "Pod", "pods", namespaced=True)
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")


class PodTemplate(Fields, kw_only=True):
    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)
    spec: PodSpec = msgspec.field(default_factory=PodSpec)


class _SchedulingSpec(Fields, kw_only=True):
    scheduler_name: str = ""
    node_name: str = ""
    scheduling_gates: tuple[Fields, ...] = ()


class PodHeader(Object, kw_only=True):
    """A pod's metadata, scheduler, gates and node, for watches that should not pay to decode the rest."""

    KIND = Pod.KIND
    spec: _SchedulingSpec = msgspec.field(default_factory=_SchedulingSpec)
