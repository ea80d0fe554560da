"""The tree of departments and projects in each pool, with what each is promised, entitled to and holding."""

from collections import defaultdict

from muster.api.organisation.inventory import Inventory
from muster.api.organisation.measures import GPU, MB, MILLICORE, measured, summed
from muster.api.organisation.pools import pool_id
from muster.api.organisation.unit_specs import Stored, pools_of
from muster.api.organisation.units import queue_of
from muster.api.web import Call, On, ProblemError, Right, Routes, Scope, Unit
from muster.proto.api.organisation import QuotaFigures, QuotaPool, QuotasQuery, QuotaTree, QuotaUnit
from muster.proto.message import Amounts
from muster.proto.queues import UNLIMITED, Allowance, PoolTerms, QueueTerms
from muster.proto.reports import QueueReport

ROUTES = Routes()


@ROUTES.get("/api/v1/org-unit/quotas", Right("project", "read"), on=On.ROWS)
async def get_quotas(call: Call, query: QuotasQuery) -> QuotaTree:
    """Show quota, limit, fair share, use, borrowing and demand, by pool, department and project."""
    pools = call.api.directory.watch.current.pools
    if query.node_pool and query.node_pool not in pools:
        raise ProblemError(404, f"nodePool: there is no node pool {query.node_pool!r}")
    return QuotaTree(
        pools=[_pool(call, terms) for name, terms in pools.items() if query.node_pool in ("", name)],
        problem=call.api[Inventory].pool_reports.problem,
    )


def _pool(call: Call, pool: PoolTerms) -> QuotaPool:
    """A unit appears where it lists the pool, has work in it or has a project that appears."""
    directory, inventory = call.api.directory, call.api[Inventory]
    queues, reports = {queue.name: queue for queue in pool.queues}, inventory.queues(pool.name)

    def row(unit: Unit, obj: Stored | None, children: list[QuotaUnit]) -> QuotaUnit | None:
        queue = queue_of(directory, unit)
        if queue not in queues or not call.caller.may(Right(unit.type, "read"), unit.scope):
            return None
        report = reports.get(queue) or QueueReport(name=queue)
        belongs = children or report.demand != Amounts() or (obj and pool.name in pools_of(obj))
        return _unit(unit, obj.spec.description if obj else "", queues[queue], report, children) if belongs else None

    below: dict[Scope, list[QuotaUnit]] = defaultdict(list)
    for name, project in sorted(directory.projects.items()):
        if found := row(project, directory.watch.projects.get(name), []):
            below[project.scope[:-1]].append(found)
    tops = []
    for name, department in sorted(directory.departments.items()):
        found = row(department, directory.watch.departments.get(name), below[department.scope])
        tops += [found] if found else below[department.scope]
    offered = summed([inventory.offered.get(pool.name, Amounts())])
    return QuotaPool(id=pool_id(directory.cluster_id, pool.name), name=pool.name, offered=offered, units=tops)


def _unit(unit: Unit, description: str, terms: QueueTerms, report: QueueReport, children: list[QuotaUnit]) -> QuotaUnit:
    return QuotaUnit(
        type=unit.type,
        id=unit.id,
        name=unit.name,
        description=description,
        rank=terms.rank,
        over_quota_weight=terms.gpu.weight_milli / 1000,
        gpu=_figures(terms.gpu, report, "gpu_milli", GPU),
        cpu=_figures(terms.cpu, report, "cpu_milli", MILLICORE),
        memory=_figures(terms.memory, report, "memory_bytes", MB),
        pending_workloads=report.waiting_gangs,
        children=children,
    )


def _figures(allowance: Allowance, report: QueueReport, resource: str, unit: int) -> QuotaFigures:
    share, held, demand = (getattr(each, resource) for each in (report.fair_share, report.allocated, report.demand))
    return QuotaFigures(
        quota=measured(allowance.quota, unit),
        limit=measured(allowance.limit, unit),
        fair_share=measured(share, unit),
        allocated=held / unit,
        borrowed=0 if allowance.quota == UNLIMITED else max(held - allowance.quota, 0) / unit,
        demand=demand / unit,
    )
