"""The route for the quota tree: each department's and project's quota, fair share and allocation in each pool."""

from collections import defaultdict

from muster.api.organisation.org_unit_objects import department_of, exists, queue_of
from muster.api.organisation.org_unit_specs import OrgUnitObject, sums_of
from muster.api.organisation.pools import check_pool, pool_id
from muster.api.organisation.quantities import GPU, MB, MILLICORE, in_unit, sum_amounts
from muster.api.web import ROUTES, Call, On, OrgUnit, Right, Scope
from muster.pipeline.queues.guarantees import guaranteed
from muster.proto.api.organisation import QuotaFigures, QuotaPool, QuotasQuery, QuotaTree, QuotaUnit
from muster.proto.message import Amounts
from muster.proto.queues import UNLIMITED, PoolConfig, QueueQuota
from muster.proto.reports import QueueReport

_RESOURCES = {"gpu": ("gpu_milli", GPU), "cpu": ("cpu_milli", MILLICORE), "memory": ("memory_bytes", MB)}


@ROUTES.get("/api/v1/org-unit/quotas", Right("project", "read"), on=On.ROWS)
async def get_quotas(call: Call, query: QuotasQuery) -> QuotaTree:
    """Show quota, guarantee, limit, fair share, use, borrowing and demand, by pool, department and project."""
    pools = call.cluster.organisation.pools
    check_pool(call, query.node_pool)
    return QuotaTree(
        pools=[_pool(call, config) for name, config in pools.items() if query.node_pool in ("", name)],
        problem=call.cluster.inventory.pool_reports.problem,
    )


def _pool(call: Call, pool: PoolConfig) -> QuotaPool:
    """A unit appears where it lists the pool, has work in it or has a project that appears."""
    org_units, inventory = call.cluster.org_units, call.cluster.inventory
    queues, reports = {queue.name: queue for queue in pool.queues}, inventory.queues(pool.name)
    has = inventory.offered.get(pool.name, Amounts(UNLIMITED, UNLIMITED, UNLIMITED))  # Until the scheduler reports.
    guarantees = {name: guaranteed(pool, name, getattr(has, field)) for name, (field, _) in _RESOURCES.items()}

    def row(unit: OrgUnit, obj: OrgUnitObject | None, children: list[QuotaUnit]) -> QuotaUnit | None:
        queue = queue_of(org_units, unit)
        if queue not in queues or not call.caller.may(Right(unit.type, "read"), unit.scope):
            return None
        report = reports.get(queue) or QueueReport(name=queue)
        belongs = children or report.demand != Amounts() or (obj and pool.name in obj.spec.pool_names)
        if not belongs:
            return None
        config = queues[queue]
        gpu, cpu, memory = (
            _figures(name, getattr(config, name), guarantees[name][queue], report) for name in _RESOURCES
        )
        is_department = unit.type == "department" and exists(org_units, unit)
        return QuotaUnit(
            type=unit.type,
            id=unit.id,
            name=unit.name,
            description=obj.spec.description if obj else "",
            rank=config.rank,
            over_quota_weight=config.gpu.weight_milli / 1000,
            sum_of_projects=sums_of(department_of(org_units, unit.name), pool.name) if is_department else [],
            gpu=gpu,
            cpu=cpu,
            memory=memory,
            pending_workloads=report.waiting_gangs,
            children=children,
        )

    below: dict[Scope, list[QuotaUnit]] = defaultdict(list)
    for name, project in sorted(org_units.projects.items()):
        if found := row(project, org_units.watch.projects.get(name), []):
            below[project.scope[:-1]].append(found)
    tops = []
    for name, department in sorted(org_units.departments.items()):
        found = row(department, org_units.watch.departments.get(name), below[department.scope])
        tops += [found] if found else below[department.scope]
    offered = sum_amounts([inventory.offered.get(pool.name, Amounts())])
    return QuotaPool(id=pool_id(org_units.cluster_id, pool.name), name=pool.name, offered=offered, units=tops)


def _figures(resource: str, quotas: QueueQuota, guarantee: int, report: QueueReport) -> QuotaFigures:
    field, unit = _RESOURCES[resource]
    share, held, demand = (getattr(each, field) for each in (report.fair_share, report.allocated, report.demand))
    return QuotaFigures(
        quota=in_unit(quotas.quota, unit),
        guaranteed=in_unit(guarantee, unit),
        limit=in_unit(quotas.limit, unit),
        fair_share=in_unit(share, unit),
        allocated=held / unit,
        borrowed=0 if quotas.quota == UNLIMITED else max(held - quotas.quota, 0) / unit,
        demand=demand / unit,
    )
