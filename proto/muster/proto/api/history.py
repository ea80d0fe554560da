"""Queries and responses for current and past workloads, with their pods, Events and phases."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, field

from muster.proto.api.bodies import MAX_PAGE, FilterQuery, PageQuery, Request, Response
from muster.proto.reasons import Explanation
from muster.proto.workloads import Phase

Deleted = Annotated[bool, Meta(description="Only those that have been deleted, in place of those that have not.")]


class WorkloadCountQuery(FilterQuery, kw_only=True):
    deleted: Deleted = False


class WorkloadQuery(PageQuery, kw_only=True):
    deleted: Deleted = False


class PodQuery(PageQuery, kw_only=True):
    deleted: Deleted = False
    include_deleted: Annotated[bool, Meta(description="Those that have been deleted, and those that have not.")] = False
    completed: Literal["all", "true", "false"] = "all"
    verbosity: Annotated[Literal["brief", "verbose"], Meta(description="Every field is sent either way.")] = "brief"


class TimelineQuery(Request, kw_only=True):
    offset: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 50
    sort_order: Literal["asc", "desc"] = "asc"


class HistoryQuery(TimelineQuery, kw_only=True):
    without_events: Annotated[bool, Meta(description="Only phases, evictions and the deletion.")] = False


class RequestedCores(Response, kw_only=True):
    request: float


class RequestedQuantity(Response, kw_only=True):
    request: str


class RequestedResources(Response, kw_only=True):
    gpu: RequestedCores
    gpu_memory: RequestedQuantity | None
    cpu: RequestedCores
    cpu_memory: RequestedQuantity


class HeldResources(Response, kw_only=True):
    gpu: float
    gpu_memory: str | None
    cpu: float
    cpu_memory: str


class RequestedPods(Response, kw_only=True):
    number: int


class WorkloadCondition(Response, kw_only=True):
    type: str
    status: str
    message: str
    last_transition_time: datetime


class PendingMessage(Response, kw_only=True):
    node_pool: str
    phase_reason: str
    reason: str


class LastEviction(Response, kw_only=True):
    at: datetime
    message: str
    """Why it was displaced, and by whom if you may read that workload."""


class _WorkloadOrPod(Response, kw_only=True):
    id: str
    name: str
    tenant_id: int
    cluster_id: str
    project_id: str
    project_name: str
    priority_class_name: str
    allocated_resources: HeldResources
    created_at: datetime
    updated_at: datetime
    k8s_phase_updated_at: datetime = field(name="k8sPhaseUpdatedAt")
    completed_at: datetime | None
    deleted_at: datetime | None


class WorkloadBody(_WorkloadOrPod, kw_only=True):
    """The fields from `apiVersion` on are Muster's own. Those of its project are empty for work in none."""

    type: str
    category: str
    source: Literal["Control-plane", "Other"]
    department_id: str
    department_name: str
    namespace: str
    submitted_by: str
    priority: int | None
    preemptible: bool
    images: list[str]
    phase: Phase
    phase_message: str
    phase_reason: str | None
    pending_scheduling_messages: list[PendingMessage]
    k8s_phase: Phase = field(name="k8sPhase")
    conditions: list[WorkloadCondition]
    running_pods: int
    requested_pods: RequestedPods
    workload_requested_resources: RequestedResources
    current_node_pools: list[str]
    total_running_time_seconds: int
    phase_updated_at: datetime

    api_version: str
    kind: str
    queue: str
    node_pool: str
    """Where it runs, waits or last ran."""
    nodes: list[str]
    pending_pods: int
    started_at: datetime | None
    explanation: Explanation | None
    position: int | None
    """Its place among the waiting gangs of its queue, from 1."""
    last_eviction: LastEviction | None
    idle_seconds: int


class WorkloadPage(Response, kw_only=True):
    workloads: list[WorkloadBody]
    next: int | None


class PodContainer(Response, kw_only=True):
    name: str
    image: str


class PodBody(_WorkloadOrPod, kw_only=True):
    """The fields from `startedAt` on are Muster's own."""

    workload_id: str
    workload_name: str
    node_name: str | None
    current_node_pool: str | None
    containers: list[PodContainer]
    requested_resources: RequestedResources
    k8s_phase: str = field(name="k8sPhase")

    started_at: datetime | None
    exit_code: int | None
    reason: str
    message: str


class PodPage(Response, kw_only=True):
    pods: list[PodBody]
    next: int | None


class InvolvedObject(Response, kw_only=True):
    uid: str
    kind: str
    name: str
    namespace: str


class WorkloadEvent(Response, kw_only=True):
    id: str
    cluster_id: str
    created_at: datetime
    type: str
    reason: str
    message: str
    source: str
    involved_object: InvolvedObject
    count: int


class WorkloadEventPage(Response, kw_only=True):
    events: list[WorkloadEvent]
    next: int | None


class PhaseUpdate(Response, kw_only=True):
    phase: Phase
    phase_message: str


class HistoryMeta(Response, kw_only=True):
    creation_timestamp: datetime
    type: Literal["Event", "PhaseUpdate"]


class HistorySpec(Response, kw_only=True):
    event: WorkloadEvent | None = None
    phase_update: PhaseUpdate | None = None


class HistoryRecord(Response, kw_only=True):
    meta: HistoryMeta
    spec: HistorySpec


class HistoryPage(Response, kw_only=True):
    records: list[HistoryRecord]
    next: int | None
