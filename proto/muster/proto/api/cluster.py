"""Requests and responses for the cluster, its nodes, node pools and topologies."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from muster.proto.api.bodies import PageQuery, Request, Response, StoredResponse
from muster.proto.api.organisation import ResourceAmounts, Word
from muster.proto.queues import GpuSharingMode, Placement

_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LabelKey = Annotated[str, Meta(max_length=317, pattern=f"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?{_WORD}$")]
_LabelValue = Annotated[str, Meta(max_length=63, pattern=f"^{_WORD}$")]


class ClustersQuery(Request, kw_only=True):
    verbosity: Literal["metadata", "full"] = "full"
    include_requested_for_delete: bool = False


class ClusterStatusBody(Response, kw_only=True):
    state: Literal["Connected", "ServiceIssues"]


class ClusterBody(Response, kw_only=True):
    uuid: str
    tenant_id: int
    name: str
    domain: str | None
    version: str
    created_at: datetime
    status: ClusterStatusBody


class NodesQuery(PageQuery, kw_only=True):
    node_name: Annotated[str, Meta(max_length=253)] = ""


class NodeConditionBody(Response, kw_only=True):
    type: str
    reason: str
    message: str


class NodeTaintBody(Response, kw_only=True):
    key: str
    value: str
    effect: str


class GpuInfo(Response, kw_only=True):
    gpu_type: str
    gpu_count: int


class GpuDeviceBody(Response, kw_only=True):
    index: int
    uuid: str
    model: str
    healthy: bool
    problem: str
    held: bool
    memory_mib: int
    memory_used_mib: int | None
    utilization_percent: int | None
    simulated: bool


class NodeBody(Response, kw_only=True):
    id: str
    name: str
    cluster_uuid: str
    status: Literal["Ready", "NotReady", "Unknown"]
    unschedulable: bool
    conditions: list[NodeConditionBody]
    """Only the unhealthy conditions."""
    taints: list[NodeTaintBody]
    node_pool: str
    node_type: str
    gpu_info: GpuInfo | None
    nv_link_domain_uid: str | None
    nv_link_clique_id: str | None
    allocatable: ResourceAmounts
    allocated: ResourceAmounts
    devices: list[GpuDeviceBody]
    """Empty while the node's agent does not report."""
    devices_problem: str
    simulated: bool
    created_at: datetime
    updated_at: datetime


class NodePage(Response, kw_only=True):
    nodes: list[NodeBody]
    next: int | None


class PlacementStrategy(Request, kw_only=True):
    cpu: Placement | None = None
    gpu: Placement | None = None


class SchedulingConfiguration(Request, kw_only=True):
    placement_strategy: PlacementStrategy | None = None
    min_guaranteed_runtime: Word = ""


class GpuResourceOptimization(Request, kw_only=True):
    swap_enabled: bool = False
    cpu_swap_memory_size: Word = "100G"
    reserved_gpu_memory_for_swap_operations: Word = "2G"
    node_level_scheduler_enabled: bool = False


class NodePoolUpdate(Request, kw_only=True):
    """A field that is left out stays as it is."""

    label_key: _LabelKey | None = None
    label_value: _LabelValue | None = None
    placement_strategy: PlacementStrategy | None = None
    scheduling_configuration: SchedulingConfiguration | None = None
    network_topology_id: Annotated[str, Meta(max_length=63, description="Empty for none.")] | None = None
    gpu_sharing: GpuSharingMode | None = None
    over_provisioning_ratio: Annotated[int, Meta(ge=1, le=5)] = 1
    gpu_network_acceleration_label_key: Annotated[str, Meta(max_length=317)] = ""
    gpu_network_acceleration_detection: Literal["Use", "DontUse", "Auto"] = "Auto"
    gpu_resource_optimization: GpuResourceOptimization | None = None


class NodePoolCreation(NodePoolUpdate, kw_only=True):
    name: Annotated[str, Meta(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]
    cluster_id: Word = ""


class NodePoolStatusBody(Response, kw_only=True):
    nodes: list[str]
    """Empty for a caller who may not read nodes."""
    node_count: int
    gpus: float
    """The GPUs of its ready, uncordoned nodes."""
    allocated_gpus: float
    gpu_network_acceleration_detected: bool


class NodePoolBody(StoredResponse, kw_only=True):
    id: str
    name: str
    tenant_id: int
    cluster_id: str
    cluster_name: str
    is_default: bool
    label_key: str
    label_value: str
    placement_strategy: PlacementStrategy
    scheduling_configuration: SchedulingConfiguration
    gpu_sharing: GpuSharingMode
    network_topology_id: str | None
    network_topology_name: str | None
    phase: Literal["Empty", "Unschedulable", "Ready"]
    phase_message: str
    status: NodePoolStatusBody


class NodePoolPage(Response, kw_only=True):
    nodepools: list[NodePoolBody]
    next: int | None


class TopologyUpdate(Request, kw_only=True):
    levels: Annotated[list[_LabelKey], Meta(min_length=1, max_length=16, description="Node labels, widest first.")]


class TopologyCreation(TopologyUpdate, kw_only=True):
    name: Annotated[str, Meta(max_length=63, pattern=r"^[a-z]([-a-z0-9]*[a-z0-9])?$")]
    cluster_id: Word = ""


class TopologyBody(StoredResponse, kw_only=True):
    id: str
    name: str
    tenant_id: int
    cluster_id: str
    levels: list[str]
    node_pools: list[str]
    phase: Literal["Ready"]


class TopologyPage(Response, kw_only=True):
    network_topologies: list[TopologyBody]
    next: int | None
