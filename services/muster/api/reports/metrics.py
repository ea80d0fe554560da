"""Routes for metrics over time. A sample is the mean of the interval that ends at its time, or the quota then."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC
from itertools import pairwise
from typing import NamedTuple

from muster.api.history.lookup import Workload, workload_in_path
from muster.api.organisation.clusters import check_cluster
from muster.api.organisation.org_unit_objects import department_in_path, project_in_path, queue_of
from muster.api.reports.consumption import READ
from muster.api.reports.periods import local, read_period
from muster.api.reports.snapshot import Account, UsageSnapshot, usage_snapshot
from muster.api.web import ROUTES, Call, On, OrgUnit, ProblemError, Right
from muster.infra.clock import now_ms
from muster.infra.database.consumption import (
    ALL_PODS,
    NO_QUOTA,
    OFFERED,
    PROMISED,
    Figures,
    PodFilter,
    Quota,
    total_quota,
)
from muster.proto.api.reports import Measurement, Measurements, MetricsQuery, MetricValue, PooledMetricsQuery
from muster.proto.k8s.meta import Object
from muster.proto.queues import UNLIMITED
from muster.proto.resources import DEFAULT_DEPARTMENT
from muster.proto.units import creation_ms

MIB, MB = 2**20, 10**6


class _Interval(NamedTuple):
    used: Figures
    ms: int
    quota: Quota | None
    offered: Quota | None


Metric = Callable[[_Interval], float | None]
"""None where nothing was recorded."""


def _mean(figure: str, scale: float) -> Metric:
    return lambda each: getattr(each.used, figure) * scale / each.ms


def _ratio(part: str, whole: str, scale: float) -> Metric:
    return lambda each: scale * getattr(each.used, part) / of if (of := getattr(each.used, whole)) else None


def _quota(index: int, scale: float) -> Metric:
    return lambda each: (
        (UNLIMITED if each.quota[index] == NO_QUOTA else each.quota[index] * scale) if each.quota else None
    )


_GPUS = _mean("gpu", 1 / 1000)
_UTILISATION = {
    "GPU_UTILIZATION": _ratio("busy", "measured", 100),
    "GPU_MEMORY_UTILIZATION": _ratio("gpu_memory_used", "gpu_memory_held", 100),
}
_OF_NODES: dict[str, Metric] = {
    "GPU_ALLOCATION": _GPUS,
    **_UTILISATION,
    "GPU_MEMORY_USAGE_BYTES": lambda each: (
        each.used.gpu_memory_used * MIB / each.used.measured * each.used.gpu / each.ms
        if each.used.measured and (each.used.gpu_memory_used or each.used.gpu_memory_held)
        else None
    ),
}
_OF_WORKLOADS: dict[str, Metric] = {
    **_OF_NODES,
    "CPU_REQUEST_CORES": _mean("cpu", 1 / 1000),
    "CPU_MEMORY_REQUEST_BYTES": _mean("memory", MIB),
    "RUNNING_POD_COUNT": _mean("pod_ms", 1),
    "POD_COUNT": lambda each: (each.used.pod_ms + each.used.waiting_ms) / each.ms,
}
_OF_UNITS: dict[str, Metric] = {
    "GPU_QUOTA": _quota(0, 1 / 1000),
    "CPU_QUOTA_MILLICORES": _quota(1, 1),
    "CPU_MEMORY_QUOTA_MB": _quota(2, MIB / MB),
    "GPU_ALLOCATION": _GPUS,
    "CPU_ALLOCATION_MILLICORES": _mean("cpu", 1),
    "CPU_MEMORY_ALLOCATION_MB": _mean("memory", MIB / MB),
    **_UTILISATION,
}
_OF_POOLS: dict[str, Metric] = {
    "TOTAL_GPU": lambda each: each.offered[0] / 1000 if each.offered else None,
    "GPU_QUOTA": _quota(0, 1 / 1000),
    "ALLOCATED_GPU": _GPUS,
    "UNALLOCATED_GPU": lambda each: max(each.offered[0] - each.used.gpu / each.ms, 0) / 1000 if each.offered else None,
    "AVG_WORKLOAD_WAIT_TIME": _ratio("waited_ms", "starts", 1 / 1000),
    **_UTILISATION,
}
_QUOTAS = """
    SELECT pool, since_ms, gpu, cpu, memory FROM usage_quotas
    WHERE cluster_id = $1 AND queue = $2 AND $3 IN ('', pool) ORDER BY since_ms
"""
_POD = "SELECT FROM workload_pods WHERE (cluster_id, workload_id, id) = ($1, $2, $3)"


@ROUTES.get("/api/v1/workloads/{workloadId}/metrics", Right("workloads", "read"), on=workload_in_path)
@ROUTES.get("/api/v1/workloads/inferences/{workloadId}/metrics", Right("workloads", "read"), on=workload_in_path)
async def workload_metrics(call: Call, target: Workload, query: MetricsQuery) -> Measurements:
    """Get a workload's allocation and utilisation over time."""
    return await _measure(call, query, _OF_WORKLOADS, lambda _: True, only=PodFilter(target.id))


@ROUTES.get("/api/v1/workloads/{workloadId}/pods/{podId}/metrics", Right("workloads", "read"), on=workload_in_path)
async def pod_metrics(call: Call, target: Workload, query: MetricsQuery) -> Measurements:
    """Get a pod's allocation and utilisation over time."""
    pod_id = call.path["podId"]
    if not await call.api.database.fetch(_POD, call.cluster.id, target.id, pod_id):
        raise ProblemError(404, f"workload {target.name} has no pod with id {pod_id[:64]!r}")
    return await _measure(call, query, _OF_WORKLOADS, lambda _: True, only=PodFilter(target.id, pod_id))


@ROUTES.get("/api/v1/nodes/{nodeId}/metrics", Right("nodes", "read"), on=On.ANYWHERE)
async def node_metrics(call: Call, query: MetricsQuery) -> Measurements:
    """Get the allocation and utilisation of a node's GPUs over time."""
    uid = call.path["nodeId"]
    if not (name := next((node.name for node in call.cluster.inventory.nodes.values() if node.uid == uid), None)):
        raise ProblemError(404, f"there is no node with id {uid[:64]!r}")
    return await _measure(call, query, _OF_NODES, lambda _: True, only=PodFilter(node=name))


@ROUTES.get("/api/v1/org-unit/projects/{projectId}/metrics", READ, on=project_in_path)
async def project_metrics(call: Call, target: OrgUnit, query: PooledMetricsQuery) -> Measurements:
    """Get a project's quota, allocation and utilisation over time."""
    number, since_ms = int(target.id), _created_ms(call.cluster.org_units.watch.projects.get(target.name))
    return await _measure(
        call, query, _OF_UNITS, lambda a: a.project_id == number, query.nodepool_name, target.name, since_ms=since_ms
    )


@ROUTES.get("/api/v1/org-unit/departments/{departmentId}/metrics", READ, on=department_in_path)
async def department_metrics(call: Call, target: OrgUnit, query: PooledMetricsQuery) -> Measurements:
    """Get a department's quota, allocation and utilisation over time."""
    org_units, name, pool = call.cluster.org_units, target.name, query.nodepool_name
    queue = queue_of(org_units, target)
    since_ms = 0 if name == DEFAULT_DEPARTMENT else _created_ms(org_units.watch.departments.get(name))
    return await _measure(call, query, _OF_UNITS, lambda a: a.department == name, pool, queue, since_ms=since_ms)


@ROUTES.get("/api/v1/clusters/{clusterId}/metrics", READ, on=On.CLUSTER)
async def cluster_metrics(call: Call, query: PooledMetricsQuery) -> Measurements:
    """Get the cluster's GPUs, quota, allocation and utilisation over time."""
    check_cluster(call, call.path["clusterId"], 404)
    return await _measure(call, query, _OF_POOLS, lambda _: True, query.nodepool_name, PROMISED)


@ROUTES.get("/api/v1/clusters/{clusterId}/nodepools/{nodepoolName}/metrics", READ, on=On.CLUSTER)
async def pool_metrics(call: Call, query: MetricsQuery) -> Measurements:
    """Get a node pool's GPUs, quota, allocation and utilisation over time."""
    check_cluster(call, call.path["clusterId"], 404)
    return await _measure(call, query, _OF_POOLS, lambda _: True, call.path["nodepoolName"], PROMISED)


async def _measure(
    call: Call,
    query: MetricsQuery,
    metrics: Mapping[str, Metric],
    counts: Callable[[Account], bool],
    pool: str = "",
    queue: str = "",
    only: PodFilter = ALL_PODS,
    since_ms: int = 0,
) -> Measurements:
    if unknown := [name[:64] for name in query.metric_type if name not in metrics]:
        raise ProblemError(400, f"metricType: {', '.join(unknown)} is not recorded; here are {', '.join(metrics)}")
    if pool and pool not in call.cluster.organisation.pools:
        raise ProblemError(404, f"nodepoolName: there is no node pool {pool[:64]!r}")
    now, samples = now_ms(), query.number_of_samples
    start, end = read_period(query.start, query.end, UTC, now)
    edges = sorted({min(start + (end - start) * index // samples, now) for index in range(samples + 1)})
    async with usage_snapshot(call.api.database, call.cluster.id, now) as snapshot:
        known_ms = max(since_ms, snapshot.watermarks.began_ms, snapshot.watermarks.detail_ms if any(only) else 0)
        edges = sorted({max(edge, known_ms) for edge in edges})
        groups = {account.id: 0 for account in snapshot.accounts if counts(account) and pool in ("", account.pool)}
        used = await snapshot.sum_usage(edges, groups, only)
        quotas, offers = [await _quotas_at(snapshot, name, pool, edges[1:]) for name in (queue, OFFERED)]
    intervals = {
        local(until, UTC): _Interval(used[part, 0], until - since, quotas[part], offers[part])
        for part, (since, until) in enumerate(pairwise(edges))
    }
    return Measurements(
        measurements=[
            Measurement(
                type=name,
                values=[
                    MetricValue(value=f"{round(value, 6):.15g}", timestamp=at)
                    for at, interval in intervals.items()
                    if (value := metrics[name](interval)) is not None
                ],
            )
            for name in dict.fromkeys(query.metric_type)
        ]
    )


def _created_ms(unit: Object | None) -> int:
    """Quotas and departments are recorded by name, so what is older than the unit is a deleted namesake's."""
    return creation_ms(unit.metadata) if unit else 0


async def _quotas_at(snapshot: UsageSnapshot, queue: str, pool: str, moments: Sequence[int]) -> list[Quota | None]:
    """A queue's quota at each moment, summed over its pools."""
    times, quotas = defaultdict(list), defaultdict(list)
    for name, since_ms, *quota in await snapshot.sql.fetch(_QUOTAS, snapshot.cluster_id, queue, pool):
        times[name].append(since_ms)
        quotas[name].append(tuple(quota))
    current = ([quotas[name][n - 1] for name in times if (n := bisect_right(times[name], at))] for at in moments)
    return [total_quota(each) if each else None for each in current]
