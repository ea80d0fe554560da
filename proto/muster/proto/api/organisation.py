"""Requests and responses for departments, projects and their quotas.

CPU is in millicores, memory is in MB unless `units` says otherwise, and -1 is unlimited.
"""

from typing import Annotated, Literal

from msgspec import Meta

from muster.proto.api.bodies import PageQuery, Request, Response, StoredResponse
from muster.proto.resources.projects import Privilege

MAX_POOLS = 256

Word = Annotated[str, Meta(max_length=63)]
_Name = Annotated[str, Meta(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")]
_Words = Annotated[list[Annotated[str, Meta(min_length=1, max_length=63)]], Meta(max_length=MAX_POOLS)]
_ObjectNames = Annotated[
    list[Annotated[str, Meta(max_length=253, pattern=r"^(\*|[a-z0-9]([-a-z0-9.]*[a-z0-9])?)$")]], Meta(max_length=256)
]
_Amount = Annotated[float, Meta(ge=-1, le=10**9)]
Summed = Literal["gpu", "cpu", "memory", "overQuotaWeight"]
"""A quota or weight of a department that can be the sum of its projects'."""
_Seconds = Annotated[int, Meta(ge=1, le=3 * 10**9)]


class PoolReference(Request, kw_only=True):
    """A node pool, by id or by name."""

    id: Word = ""
    name: Word = ""


class ResourceQuota(Request, kw_only=True):
    deserved: _Amount | None = None
    limit: _Amount | None = None
    over_quota_weight: Annotated[float, Meta(ge=0, le=10**6)] | None = None


class MemoryQuota(ResourceQuota, kw_only=True):
    units: Literal["Mib", "MB", "GB"]


class PoolResources(Request, kw_only=True):
    """A unit's quota in one pool, which is `default` unless named."""

    node_pool: PoolReference | None = None
    gpu: ResourceQuota | None = None
    cpu: ResourceQuota | None = None
    memory: MemoryQuota | None = None
    priority: Annotated[Word, Meta(description="Its rank: a whole number, or a word such as Normal or High.")] = ""
    sum_of_projects: (
        Annotated[list[Summed], Meta(max_length=4, description="In a request, what a department stops stating.")] | None
    ) = None


class TimeRules(Request, kw_only=True):
    interactive_job_time_limit_seconds: _Seconds | None = None
    interactive_job_max_idle_duration_seconds: _Seconds | None = None
    interactive_job_preempt_idle_duration_seconds: _Seconds | None = None
    training_job_max_idle_duration_seconds: _Seconds | None = None
    training_job_time_limit_seconds: _Seconds | None = None


class NodeTypes(Request, kw_only=True):
    """Values of the label run.ai/type, or ids that `names` turns into such values."""

    training: _Words = []
    workspace: _Words = []
    names: Annotated[dict[Word, Word], Meta(max_length=512)] = {}


class DepartmentUpdate(Request, kw_only=True):
    """A field that is left out stays as it is. One that is given is replaced whole."""

    description: Annotated[str, Meta(max_length=1024)] | None = None
    resources: Annotated[list[PoolResources], Meta(max_length=MAX_POOLS)] | None = None
    default_node_pools: _Words | None = None
    scheduling_rules: TimeRules | None = None
    node_types: NodeTypes | None = None


class DepartmentCreation(DepartmentUpdate, kw_only=True):
    name: _Name
    cluster_id: Word = ""


class ProjectUpdate(DepartmentUpdate, kw_only=True):
    parent_id: Word = ""
    enforce_runai_scheduler: bool = True
    allow: Annotated[list[Privilege], Meta(max_length=16)] | None = None
    service_accounts: _ObjectNames | None = None
    secrets: _ObjectNames | None = None


class ProjectCreation(ProjectUpdate, kw_only=True):
    name: _Name
    cluster_id: Word = ""
    requested_namespace: Word = ""


class UnitChangeQuery(Request, kw_only=True):
    dry_run: Annotated[bool, Meta(description="Change nothing, and say who would start and who be evicted.")] = False


class DepartmentsQuery(PageQuery, kw_only=True):
    verbosity: Literal["meta", "brief", "verbose"] = "verbose"


class UnitReference(Response, kw_only=True):
    id: str
    name: str


class TotalResources(Response, kw_only=True):
    gpu_quota: float
    cpu_quota: float
    memory_quota: float


class ResourceAmounts(Response, kw_only=True):
    gpu: float
    cpu: float
    memory: float


class QuotaStatus(Response, kw_only=True):
    allocated: ResourceAmounts
    requested: ResourceAmounts


class PoolQuotaStatus(QuotaStatus, kw_only=True):
    node_pool_name: str
    node_pool_id: str


class UnitStatusBody(Response, kw_only=True):
    phase: Literal["Creating", "Ready", "NotReady"]
    phase_message: str
    namespace: str | None
    quota_status: QuotaStatus
    node_pool_quota_statuses: list[PoolQuotaStatus]


class UnitBody(StoredResponse, kw_only=True):
    id: str
    name: str
    cluster_id: str
    description: str
    resources: list[PoolResources]
    total_resources: TotalResources
    default_node_pools: list[str]
    scheduling_rules: TimeRules
    node_types: NodeTypes
    status: UnitStatusBody


class DepartmentBody(UnitBody, kw_only=True):
    children: list[UnitReference]
    sum_of_projects: dict[str, list[Summed]] = {}
    """By pool, the figures in `resources` that are the sum of its projects'."""


class EffectiveRules(Response, kw_only=True):
    """The stricter of a project's rules and its department's."""

    scheduling_rules: TimeRules
    node_types: NodeTypes
    default_node_pools: list[str]


class ProjectMetadata(Response, kw_only=True):
    project_id: int
    project_name: str
    department_id: int
    department_name: str
    cluster_id: str
    cluster_name: str


class QuotaAndUse(Response, kw_only=True):
    quota: float
    allocated: float


class CurrentInPool(Response, kw_only=True):
    nodepool_name: str
    number_of_pending_workloads: int
    gpu: QuotaAndUse
    cpu: QuotaAndUse
    memory: QuotaAndUse


class ProjectCurrent(Response, kw_only=True):
    resources: list[CurrentInPool]


class ProjectBody(UnitBody, kw_only=True):
    parent_id: str
    parent: UnitReference | None
    """None for a caller who may not read the department."""
    effective: EffectiveRules
    allow: list[str]
    service_accounts: list[str]
    secrets: list[str]
    metadata: ProjectMetadata
    current: ProjectCurrent
    """These two repeat the rest in the shape of Run:ai's project metrics, which runapy's model of a project needs."""


class DepartmentPage(Response, kw_only=True):
    departments: list[DepartmentBody]
    next: int | None


class ProjectPage(Response, kw_only=True):
    projects: list[ProjectBody]
    next: int | None


class QuotasQuery(Request, kw_only=True):
    node_pool: Word = ""


class QuotaFigures(Response, kw_only=True):
    quota: float
    guaranteed: float | None = None
    """The part of its quota that the pool can provide. Less than `quota` where more has been promised than exists."""
    limit: float
    fair_share: float
    allocated: float
    borrowed: float
    """What it holds beyond its quota."""
    demand: float


class QuotaUnit(Response, kw_only=True):
    type: Literal["department", "project"]
    id: str
    name: str
    description: str
    rank: int
    over_quota_weight: float
    sum_of_projects: list[Summed] = []
    """The figures of a department that are the sum of its projects'."""
    gpu: QuotaFigures
    cpu: QuotaFigures
    memory: QuotaFigures
    pending_workloads: int
    children: list["QuotaUnit"]


class QuotaPool(Response, kw_only=True):
    id: str
    name: str
    offered: ResourceAmounts
    units: list[QuotaUnit]
    """Departments, and the projects of those that the caller may not read."""


class QuotaTree(Response, kw_only=True):
    pools: list[QuotaPool]
    problem: str
    """Why the scheduler's figures are missing or old, if they are. Quotas and limits are always current."""
