"""Projects and departments: the organisation, as administrators write it."""

from typing import Annotated, Literal, get_args

import msgspec

from muster.proto.k8s.meta import Fields, Kind, Quantity
from muster.proto.labels import DEFAULT_POOL
from muster.proto.resources.schema import DURATION, LABEL_VALUE, READY_COLUMNS, Column, Readiness, Resource, about

DEFAULT_DEPARTMENT = "default"

Privilege = Literal["hostPath", "hostNetwork", "hostIpc", "privileged", "capabilities"]

_AMOUNT = r"^(-1|([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[numkMGTPE]|[KMGTPE]i)?)$"
_OR_SUM = "or for a department the sum of its projects'."


class Quotas(Fields, kw_only=True):
    deserved_gpus: Annotated[
        float | None, about(f"GPUs guaranteed. May be fractional; -1 is unlimited. Omitted: 0, {_OR_SUM}", minimum=-1)
    ] = None
    gpu_limit: Annotated[float | None, about("The most GPUs in use at once. Omitted or -1: none.", minimum=-1)] = None
    cpu_quota: Annotated[
        Quantity | None, about(f"CPUs guaranteed, such as 64. Omitted: any, {_OR_SUM}", pattern=_AMOUNT)
    ] = None
    cpu_limit: Annotated[Quantity | None, about("The most CPUs in use at once.", pattern=_AMOUNT)] = None
    memory_quota: Annotated[
        Quantity | None, about(f"Memory guaranteed, such as 512Gi. Omitted: any, {_OR_SUM}", pattern=_AMOUNT)
    ] = None
    memory_limit: Annotated[Quantity | None, about("The most memory in use at once.", pattern=_AMOUNT)] = None
    over_quota_weight: Annotated[
        float | None,
        about(
            "Its part of idle resources, relative to its siblings'."
            " Omitted: 1, or for the department default the sum of its projects'.",
            minimum=0,
        ),
    ] = None
    rank: Annotated[int | None, about("Higher ranks are served first. Default 100.", format="int32")] = None


class PoolQuotas(Quotas, kw_only=True):
    name: Annotated[str, about("The node pool.", pattern=LABEL_VALUE)]


class Rules(Fields, kw_only=True):
    max_running: Annotated[str, about("A workload is stopped after this long Running.", pattern=DURATION)] = ""
    max_idle: Annotated[str, about("A workload is stopped once its GPUs idle this long.", pattern=DURATION)] = ""
    node_types: Annotated[list[str], about("The values of run.ai/type that its nodes may have.", maxItems=256)] = []


class SchedulingRules(Fields, kw_only=True):
    training: Annotated[Rules | None, about("For Jobs, frameworks' jobs and anything of no other type.")] = None
    workspace: Annotated[Rules | None, about("For workspaces and Notebooks.")] = None
    inference: Annotated[Rules | None, about("For Deployments and other serving workloads.")] = None


class DepartmentSpec(Quotas, kw_only=True):
    description: Annotated[str, about("What it is for.", maxLength=1024)] = ""
    node_pools: Annotated[
        list[PoolQuotas],
        about(
            "Quotas by pool. Fields left out, except deservedGpus, come from the top of the spec. A project with"
            " this list runs only in these pools, tried in this order. Without it, deservedGpus is for pool default.",
            maxItems=256,
            **{"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
        ),
    ] = []
    preempt_min_runtime: Annotated[
        str, about("How long a gang runs before higher priority work may evict it, such as 10m.", pattern=DURATION)
    ] = ""
    reclaim_min_runtime: Annotated[
        str, about("How long a gang runs before another queue may evict it, such as 10m.", pattern=DURATION)
    ] = ""
    scheduling_rules: Annotated[
        SchedulingRules | None, about("Limits by type of workload. A project's and its department's both hold.")
    ] = None

    @property
    def pool_names(self) -> list[str]:
        return [entry.name for entry in self.node_pools] or [DEFAULT_POOL]


class ProjectSpec(DepartmentSpec, kw_only=True):
    department: Annotated[str, about("Its department. Omitted: default, which need not be defined.")] = ""
    default_node_pools: Annotated[
        list[str], about("The pools to try, in order, for a workload that names none. Omitted: all.", maxItems=256)
    ] = []
    adopt_namespace: Annotated[
        bool | None, about("Whether it governs the namespace of its own name, as well as runai-<name>. Omitted: true.")
    ] = None
    allow: Annotated[
        list[Annotated[str, about("A privilege.", enum=get_args(Privilege))]],
        about("What workloads submitted through the API may have of their nodes.", maxItems=16),
    ] = []
    service_accounts: Annotated[
        list[str], about("The ServiceAccounts that those workloads may run as, or *.", maxItems=256)
    ] = []
    secrets: Annotated[list[str], about("The Secrets that those workloads may use, or *.", maxItems=256)] = []


class ResourceStatus(Fields, kw_only=True):
    quota: Annotated[float, about("Guaranteed; -1 is unlimited.")]
    allocated: Annotated[float, about("Held by pods that have a node.")]
    fair_share: Annotated[float, about("What it is entitled to now: its quota and its part of what is idle.")]
    demand: Annotated[float, about("Held or waited for.")]


class QueueStatus(Fields, kw_only=True):
    gpus: Annotated[ResourceStatus | None, about("In GPUs.")] = None
    cpus: Annotated[ResourceStatus | None, about("In CPUs.")] = None
    memory_gib: Annotated[ResourceStatus | None, about("In GiB.")] = None


class PoolQueueStatus(QueueStatus, kw_only=True):
    name: Annotated[str, about("The node pool.")]


class UnitStatus(Readiness, kw_only=True):
    total: Annotated[QueueStatus | None, about("The sum over its pools.")] = None
    node_pools: Annotated[list[PoolQueueStatus], about("The pools that it lists, or has GPU quota or work in.")] = []


class ProjectStatus(UnitStatus, kw_only=True):
    namespace: Annotated[str, about("Where its workloads go.")] = ""


_QUOTA_COLUMNS = (
    Column("GPU quota", ".status.total.gpus.quota", "number"),
    Column("Allocated", ".status.total.gpus.allocated", "number"),
    Column("Fair share", ".status.total.gpus.fairShare", "number"),
    Column("Demand", ".status.total.gpus.demand", "number"),
    Column("GPU limit", ".spec.gpuLimit", "number", wide=True),
    Column("Weight", ".spec.overQuotaWeight", "number", wide=True),
    Column("Rank", ".spec.rank", "integer", wide=True),
    Column("First pool", ".spec.nodePools[0].name", wide=True),
    *READY_COLUMNS,
)


class Project(Resource, kw_only=True):
    """A team's quota. It governs the namespace of its own name, or runai-<name>."""

    KIND = Kind("run.ai/v1", "Project", "projects")
    COLUMNS = (Column("Namespace", ".status.namespace"), Column("Department", ".spec.department"), *_QUOTA_COLUMNS)
    spec: ProjectSpec = msgspec.field(default_factory=ProjectSpec)
    status: ProjectStatus = msgspec.field(default_factory=ProjectStatus)

    @property
    def department_name(self) -> str:
        return self.spec.department or DEFAULT_DEPARTMENT


class Department(Resource, kw_only=True):
    """A quota that several projects share."""

    KIND = Kind("run.ai/v1", "Department", "departments")
    COLUMNS = _QUOTA_COLUMNS
    spec: DepartmentSpec = msgspec.field(default_factory=DepartmentSpec)
    status: UnitStatus = msgspec.field(default_factory=UnitStatus)
