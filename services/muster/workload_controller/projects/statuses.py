"""Computes the status of Projects, Departments and NodePools. Pure."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import asdict, replace

from muster.pipeline.queues import Organisation
from muster.proto.k8s.meta import Object
from muster.proto.message import Amounts
from muster.proto.queues import UNLIMITED, PoolConfig
from muster.proto.reports import PoolReport, QueueReport
from muster.proto.resources import Department, NodePool, Project, Queue
from muster.proto.resources.node_pools import NodePoolStatus
from muster.proto.resources.projects import PoolQueueStatus, ProjectStatus, QueueStatus, ResourceStatus, UnitStatus
from muster.proto.resources.schema import ReadyCondition


class Problems:
    """What is wrong with each object of the organisation, and the queue of each department."""

    def __init__(
        self,
        projects: Collection[Project],
        departments: Collection[Department],
        queues: Collection[Queue],
        node_pools: Collection[NodePool],
    ) -> None:
        units: list[Project | Department] = [*projects, *departments]
        # A pool without nodes is no fault: an autoscaler may grow it.
        mentioned = {entry.name for unit in units for entry in unit.spec.node_pools}
        self._problems: dict[str, list[str]] = defaultdict(list)
        self._organisation = Organisation(projects, departments, queues, node_pools, mentioned)
        for problem in self._organisation.problems:
            self._problems[problem.partition(": ")[0]].append(problem)

    def of(self, obj: Object) -> list[str]:
        who = f"{obj.KIND.name} {obj.metadata.name}"
        found = [problem.removeprefix(f"{who}: ") for problem in self._problems.get(who, ())]
        if isinstance(obj, Project):
            found += self._problems.get(f"Department {obj.department_name}", ())
        return found

    def queue_of(self, unit: Project | Department) -> str:
        name = unit.metadata.name
        return self._organisation.queue_of_department(name) if isinstance(unit, Department) else name


class Statuses:
    """While `reports` or `configs` is None, the figures that come from it stay as they are."""

    def __init__(
        self,
        problems: Problems,
        reports: Mapping[str, PoolReport] | None,
        configs: Mapping[str, PoolConfig] | None,
        now: str,
    ) -> None:
        self._problems, self._reports, self._configs, self._now = problems, reports, configs, now
        self._queues: dict[str, dict[str, QueueReport]] = defaultdict(dict)
        for pool, report in sorted((reports or {}).items()):
            for queue in report.queues:
                self._queues[queue.name][pool] = queue

    def project(self, project: Project, namespace: str, why_none: str) -> ProjectStatus:
        lack = [] if namespace else [why_none or "its namespace is being set up"]
        return ProjectStatus(namespace=namespace, **asdict(self.unit(project, lack)))

    def unit(self, unit: Project | Department, lack: Sequence[str] = ()) -> UnitStatus:
        before, listed = unit.status, [entry.name for entry in unit.spec.node_pools]
        if self._reports is None:
            return UnitStatus(conditions=self._ready(unit, lack), total=before.total, node_pools=before.node_pools)
        queues = {
            pool: queue
            for pool, queue in self._queues[self._problems.queue_of(unit)].items()
            if pool in listed or queue.quota.gpu_milli or queue.demand != Amounts() or queue.allocated != Amounts()
        }
        empty = [pool for pool in listed if pool in self._reports and not self._reports[pool].nodes]
        return UnitStatus(
            conditions=self._ready(unit, lack, [f"pool {pool} has no nodes" for pool in empty]),
            total=standings(self._queues[self._problems.queue_of(unit)].values()),
            node_pools=[PoolQueueStatus(name=pool, **asdict(standings([queue]))) for pool, queue in queues.items()],
        )

    def node_pool(self, pool: NodePool) -> NodePoolStatus:
        name = pool.metadata.name
        status = replace(pool.status, conditions=self._ready(pool))
        if report := (self._reports or {}).get(name):
            status.nodes, status.gpus = report.nodes, report.offered.gpu_milli / 1000
            status.allocated_gpus = sum(queue.allocated.gpu_milli for queue in report.queues if not queue.parent) / 1000
        if config := (self._configs or {}).get(name):
            status.nvlink = config.nvlink
        return status

    def _ready(
        self, obj: Project | Department | NodePool, lack: Sequence[str] = (), notes: Sequence[str] = ()
    ) -> list[ReadyCondition]:
        problems = self._problems.of(obj)
        holds = str(not problems and not lack)
        since = next((each.last_transition_time for each in obj.status.conditions if each.status == holds), self._now)
        reason = "Invalid" if problems else "NoNamespace" if lack else "Accepted"
        message = "; ".join([*problems, *lack, *notes])
        return [ReadyCondition(type="Ready", status=holds, reason=reason, message=message, last_transition_time=since)]


def standings(queues: Collection[QueueReport]) -> QueueStatus:
    def standing(resource: str, unit: int) -> ResourceStatus:
        def total(amounts: Iterable[Amounts]) -> float:
            values: list[int] = [getattr(each, resource) for each in amounts]
            return UNLIMITED if UNLIMITED in values else round(sum(values) / unit, 3)

        return ResourceStatus(
            quota=total(queue.quota for queue in queues),
            allocated=total(queue.allocated for queue in queues),
            fair_share=total(queue.fair_share for queue in queues),
            demand=total(queue.demand for queue in queues),
        )

    return QueueStatus(
        gpus=standing("gpu_milli", 1000), cpus=standing("cpu_milli", 1000), memory_gib=standing("memory_bytes", 2**30)
    )
