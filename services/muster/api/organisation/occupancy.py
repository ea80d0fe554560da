"""Routes for GPU occupancy and the cluster map, which hide the workloads that the caller may not see."""

from msgspec.structs import replace

from muster.api.cluster.occupancy import TimedWorkload
from muster.api.organisation.pools import check_pool
from muster.api.web import ROUTES, Call, On, Right
from muster.api.web.visibility import Visibility
from muster.infra.database.values import moment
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

MAX_LISTED = 8
_READ = Right("nodes", "read")
_HIDDEN = MapWorkload()


@ROUTES.get("/api/v1/nodes/occupancy", _READ, on=On.ANYWHERE)
async def get_occupancy(call: Call, query: OccupancyQuery) -> Occupancy:
    """Count GPUs by what they are doing, and tell who has waited longest and who holds idle ones."""
    check_pool(call, query.node_pool)
    snapshot, visibility = await call.cluster.occupancy.snapshot(), call.visibility
    return Occupancy(
        cluster_id=call.cluster.id,
        gpus=snapshot.count(pool.name for pool in snapshot.pools if query.node_pool in ("", pool.name)),
        pools=[PoolOccupancy(name=pool.name, nodes=len(pool.nodes), gpus=pool.gpus) for pool in snapshot.pools],
        waiting=_summary(snapshot.waiting, query.node_pool, visibility),
        idle=_summary(snapshot.idle, query.node_pool, visibility),
        simulated=snapshot.simulated,
        problem=snapshot.problem,
    )


@ROUTES.get("/api/v1/nodes/map", _READ, on=On.ANYWHERE)
async def get_map(call: Call) -> ClusterMap:
    """Show every node in its place, and who has each of its GPUs."""
    snapshot, visibility = await call.cluster.occupancy.snapshot(), call.visibility
    workloads = [
        shown if (visibility.workload(report) if report else visibility.namespace(namespace)) else _HIDDEN
        for shown, namespace, report in snapshot.holders
    ]
    return ClusterMap(pools=snapshot.pools, workloads=workloads, simulated=snapshot.simulated, problem=snapshot.problem)


def _summary(workloads: list[TimedWorkload], pool: str, visibility: Visibility) -> NotedWorkloads:
    in_pool = [each for each in workloads if pool in ("", each.report.pool)]
    visible = [each for each in in_pool if visibility.workload(each.report)]
    return NotedWorkloads(
        count=len(visible),
        gpus=sum(each.gpu_milli for each in visible) / 1000,
        longest=[_body(visibility.reasons_of(report), *figures) for report, *figures in visible[:MAX_LISTED]],
        hidden=len(in_pool) - len(visible),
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
