"""A survey, as far as the caller may see it."""

from functools import cache

from msgspec.structs import replace

from muster.api.history.values import moment
from muster.api.occupancy.survey import Noted, Survey
from muster.api.occupancy.surveyor import Surveyor
from muster.api.web import Call, On, ProblemError, Right, Routes
from muster.proto.api.occupancy import (
    ClusterMap,
    MapWorkload,
    NotedWorkload,
    NotedWorkloads,
    Occupancy,
    OccupancyQuery,
    PoolOccupancy,
)
from muster.proto.workloads import WorkloadReport

ROUTES = Routes()

LONGEST = 8
_READ, _SEE = Right("nodes", "read"), Right("workloads", "read")
_ANONYMOUS = MapWorkload()


class _Sight:
    """Which workloads the caller may see. Each project is asked about once."""

    def __init__(self, call: Call) -> None:
        self._caller, self._directory = call.caller, call.api.directory
        self._project, self.namespace = cache(self._sees_project), cache(self._sees_namespace)

    def workload(self, report: WorkloadReport) -> bool:
        return self._project(report.project, report.project_uid)

    def _sees_project(self, name: str, uid: str) -> bool:
        return self._caller.may(_SEE, self._directory.scope_of_work(name, uid))

    def _sees_namespace(self, name: str) -> bool:
        project = self._directory.governor(name)
        return self._caller.may(_SEE, project.scope if project else self._directory.cluster)


@ROUTES.get("/api/v1/nodes/occupancy", _READ, on=On.ANYWHERE)
async def get_occupancy(call: Call, query: OccupancyQuery) -> Occupancy:
    """Count GPUs by what they are doing, and tell who has waited longest and who holds idle ones."""
    survey, sight = await _survey(call, query), _Sight(call)
    return Occupancy(
        cluster_id=call.api.directory.cluster_id,
        gpus=survey.count(pool.name for pool in survey.pools if query.node_pool in ("", pool.name)),
        pools=[PoolOccupancy(name=pool.name, nodes=len(pool.nodes), gpus=pool.gpus) for pool in survey.pools],
        waiting=_noted(survey.waiting, query.node_pool, sight),
        idle=_noted(survey.idle, query.node_pool, sight),
        simulated=survey.simulated,
        problem=survey.problem,
    )


@ROUTES.get("/api/v1/nodes/map", _READ, on=On.ANYWHERE)
async def get_map(call: Call) -> ClusterMap:
    """Show every node in its place, and who has each of its GPUs."""
    survey, sight = await call.api[Surveyor].survey(), _Sight(call)
    workloads = [
        shown if (sight.workload(report) if report else sight.namespace(namespace)) else _ANONYMOUS
        for shown, namespace, report in survey.holders
    ]
    return ClusterMap(pools=survey.pools, workloads=workloads, simulated=survey.simulated, problem=survey.problem)


async def _survey(call: Call, query: OccupancyQuery) -> Survey:
    if query.node_pool and query.node_pool not in call.api.directory.watch.current.pools:
        raise ProblemError(404, f"nodePool: there is no node pool {query.node_pool!r}")
    return await call.api[Surveyor].survey()


def _noted(noted: list[Noted], pool: str, sight: _Sight) -> NotedWorkloads:
    here = [each for each in noted if pool in ("", each.report.pool)]
    seen = [each for each in here if sight.workload(each.report)]
    return NotedWorkloads(
        count=len(seen),
        gpus=sum(each.gpu_milli for each in seen) / 1000,
        longest=[_body(*each) for each in seen[:LONGEST]],
        hidden=len(here) - len(seen),
    )


def _body(report: WorkloadReport, gpu_milli: int, since_ms: int) -> NotedWorkload:
    why = report.explanation
    return NotedWorkload(
        id=report.workload.uid,
        name=report.workload.name,
        project_name=report.project,
        submitted_by=report.submitted_by,
        node_pool=report.pool,
        gpus=gpu_milli / 1000,
        since=moment(since_ms),
        reason=str(replace(why, position=None)) if why else report.message,
        position=why.position if why else None,
    )
