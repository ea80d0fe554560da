"""Response bodies for projects and departments. They name no org unit that the caller may not read."""

from collections.abc import Sequence

from msgspec.structs import asdict

from muster.api.organisation.clusters import CLUSTER_NAME
from muster.api.organisation.org_unit_objects import current_queues, department_of, project_of, queue_of
from muster.api.organisation.org_unit_specs import (
    RANKS,
    OrgUnitObject,
    default_pools_of,
    queue_config_of,
    sums_of,
)
from muster.api.organisation.pools import pool_id
from muster.api.organisation.quantities import GPU, MB, MILLICORE, in_unit, sum_amounts, sum_in_unit
from muster.api.web import Call, OrgUnit, Right, kube_objects
from muster.pipeline.queues.scheduling_rules import SchedulingLimits, limits
from muster.proto.api import organisation as bodies
from muster.proto.message import Amounts
from muster.proto.queues import QueueConfig
from muster.proto.reports import QueueReport
from muster.proto.resources import Department, Project
from muster.proto.units import InvalidFieldError

_PRIORITIES = {rank: word for word, rank in RANKS.items()}


def department_body(call: Call, unit: OrgUnit) -> bodies.DepartmentBody:
    org_units, read = call.cluster.org_units, Right("project", "read")
    projects = (each for each in org_units.projects.values() if each.scope[:-1] == unit.scope)
    children = [_reference(each) for each in projects if call.caller.may(read, each.scope)]
    department = department_of(org_units, unit.name)
    return bodies.DepartmentBody(
        **asdict(_unit_body(call, unit, department)),
        children=sorted(children, key=lambda child: child.name),
        sum_of_projects={pool: sums for pool in department.spec.pool_names if (sums := sums_of(department, pool))},
    )


def project_body(call: Call, unit: OrgUnit) -> bodies.ProjectBody:
    org_units = call.cluster.org_units
    project = project_of(org_units, unit.name)
    department_name = project.department_name
    parent, department = org_units.departments.get(department_name), org_units.watch.departments.get(department_name)
    shown = parent if parent and call.caller.may(Right("department", "read"), parent.scope) else None
    times, node_types = _rules([project, department] if department else [project])
    reports = _reports(call, unit, project)
    return bodies.ProjectBody(
        **asdict(_unit_body(call, unit, project)),
        parent_id=parent.id if parent else "",
        parent=_reference(shown) if shown else None,
        effective=bodies.EffectiveRules(
            scheduling_rules=times, node_types=node_types, default_node_pools=default_pools_of(project)
        ),
        allow=project.spec.allow,
        service_accounts=project.spec.service_accounts,
        secrets=project.spec.secrets,
        metadata=bodies.ProjectMetadata(
            project_id=int(unit.id),
            project_name=unit.name,
            department_id=int(parent.id) if parent else 0,
            department_name=shown.name if shown else "",
            cluster_id=org_units.cluster_id,
            cluster_name=CLUSTER_NAME,
        ),
        current=bodies.ProjectCurrent(
            resources=[_current(pool, queue_config_of(project, pool), reports[pool]) for pool in reports]
        ),
    )


def resources(call: Call, obj: OrgUnitObject) -> list[bodies.PoolResources]:
    queues = _queues(call, obj)
    return [_resources(call, pool, queues[pool]) for pool in obj.spec.pool_names]


def _unit_body(call: Call, unit: OrgUnit, obj: OrgUnitObject) -> bodies.UnitBody:
    queues = _queues(call, obj).values()
    times, node_types = _rules([obj])
    return bodies.UnitBody(
        id=unit.id,
        name=unit.name,
        cluster_id=call.cluster.id,
        description=obj.spec.description,
        resources=resources(call, obj),
        total_resources=bodies.TotalResources(
            gpu_quota=sum_in_unit((each.gpu.quota for each in queues), GPU),
            cpu_quota=sum_in_unit((each.cpu.quota for each in queues), MILLICORE),
            memory_quota=sum_in_unit((each.memory.quota for each in queues), MB),
        ),
        default_node_pools=default_pools_of(obj) if isinstance(obj, Project) else [],
        scheduling_rules=times,
        node_types=node_types,
        status=_status(call, obj, _reports(call, unit, obj)),
        **kube_objects.provenance(obj.metadata, call.cluster.inventory.created_at),
    )


def _queues(call: Call, obj: OrgUnitObject) -> dict[str, QueueConfig]:
    """In the pools that it lists, and for a department wherever else its projects give it GPU quota."""
    listed = {pool: queue_config_of(obj, pool) for pool in obj.spec.pool_names}
    held = current_queues(call.cluster.org_units, obj) if isinstance(obj, Department) else {}
    return listed | {pool: config for pool, config in held.items() if pool in listed or config.gpu.quota}


def _resources(call: Call, pool: str, config: QueueConfig) -> bodies.PoolResources:
    gpu, cpu, memory = config.gpu, config.cpu, config.memory
    return bodies.PoolResources(
        node_pool=bodies.PoolReference(id=pool_id(call.cluster.id, pool), name=pool),
        gpu=bodies.ResourceQuota(
            deserved=in_unit(gpu.quota, GPU), limit=in_unit(gpu.limit, GPU), over_quota_weight=gpu.weight_milli / 1000
        ),
        cpu=bodies.ResourceQuota(deserved=cpu.quota, limit=cpu.limit),
        memory=bodies.MemoryQuota(deserved=in_unit(memory.quota, MB), limit=in_unit(memory.limit, MB), units="MB"),
        priority=_PRIORITIES.get(config.rank, str(config.rank)),
    )


def _reports(call: Call, unit: OrgUnit, obj: OrgUnitObject) -> dict[str, QueueReport]:
    """For the pools that it lists or has work in."""
    queue, listed, inventory = queue_of(call.cluster.org_units, unit), obj.spec.pool_names, call.cluster.inventory
    idle = QueueReport(name=queue)
    found = {pool: inventory.queues(pool).get(queue, idle) for pool in (*listed, *inventory.offered)}
    return {pool: report for pool, report in found.items() if pool in listed or report.demand != Amounts()}


def _status(call: Call, obj: OrgUnitObject, reports: dict[str, QueueReport]) -> bodies.UnitStatusBody:
    ready = next((each for each in obj.status.conditions if each.type == "Ready"), None)
    awaited = not ready and isinstance(obj, Project)
    return bodies.UnitStatusBody(
        phase="NotReady" if ready and ready.status != "True" else "Creating" if awaited else "Ready",
        phase_message=ready.message if ready else "",
        namespace=(obj.status.namespace or None) if isinstance(obj, Project) else None,
        quota_status=bodies.QuotaStatus(
            allocated=sum_amounts([each.allocated for each in reports.values()]),
            requested=sum_amounts([each.demand for each in reports.values()]),
        ),
        node_pool_quota_statuses=[
            bodies.PoolQuotaStatus(
                node_pool_name=pool,
                node_pool_id=pool_id(call.cluster.id, pool),
                allocated=sum_amounts([report.allocated]),
                requested=sum_amounts([report.demand]),
            )
            for pool, report in reports.items()
        ],
    )


def _current(pool: str, config: QueueConfig, report: QueueReport) -> bodies.CurrentInPool:
    held = sum_amounts([report.allocated])
    return bodies.CurrentInPool(
        nodepool_name=pool,
        number_of_pending_workloads=report.waiting_gangs,
        gpu=bodies.QuotaAndUse(quota=in_unit(config.gpu.quota, GPU), allocated=held.gpu),
        cpu=bodies.QuotaAndUse(quota=config.cpu.quota, allocated=held.cpu),
        memory=bodies.QuotaAndUse(quota=in_unit(config.memory.quota, MB), allocated=held.memory),
    )


def _rules(units: Sequence[OrgUnitObject]) -> tuple[bodies.TimeRules, bodies.NodeTypes]:
    try:
        training, workspace = limits(units, "training"), limits(units, "workspace")
    except InvalidFieldError:  # The unit's status names the fault.
        training = workspace = SchedulingLimits()
    times = bodies.TimeRules(
        interactive_job_time_limit_seconds=_seconds(workspace.running_ms),
        interactive_job_max_idle_duration_seconds=_seconds(workspace.idle_ms),
        training_job_time_limit_seconds=_seconds(training.running_ms),
        training_job_max_idle_duration_seconds=_seconds(training.idle_ms),
    )
    for_training, for_workspaces = list(training.node_types or ()), list(workspace.node_types or ())
    names = {each: each for each in for_training + for_workspaces}
    return times, bodies.NodeTypes(training=for_training, workspace=for_workspaces, names=names)


def _seconds(ms: int | None) -> int | None:
    return -(-ms // 1000) if ms else None


def _reference(unit: OrgUnit) -> bodies.UnitReference:
    return bodies.UnitReference(id=unit.id, name=unit.name)
