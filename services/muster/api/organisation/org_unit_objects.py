"""Finds and edits the Project or Department object behind an org unit, for the routes of both."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from datetime import datetime
from typing import TypeVar

from msgspec.structs import replace

from muster.api.cluster.org_units import OrgUnits
from muster.api.organisation.org_unit_specs import OrgUnitObject, Pools, QueuesByPool, queue_config_of
from muster.api.organisation.pools import pool_id
from muster.api.web import Call, OrgUnit, ProblemError, Right, Scope, kube_objects
from muster.api.web.dry_runs import dry_run_response
from muster.api.web.listing import Field
from muster.pipeline.queues.departments import summed_fields, with_sums
from muster.pipeline.queues.migration import EXPLICIT_QUOTAS, migrated
from muster.proto.api.dry_runs import DryRun
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.resources import DEFAULT_DEPARTMENT, Department, Project

S = TypeVar("S", Project, Department)

FIELDS = {
    "name": Field("name", searched=True),
    "id": Field("id", int),
    "description": Field("description", searched=True),
    "clusterId": Field("cluster_id"),
    "phase": Field("status.phase"),
    "totalGpuQuota": Field("total_resources.gpu_quota", float),
    "gpuAllocated": Field("status.quota_status.allocated.gpu", float),
    "createdAt": Field("created_at", datetime),
}


async def project_in_path(call: Call) -> OrgUnit:
    await call.cluster.org_units.refresh()  # While the body came in, its name may have passed to another project.
    return call.cluster.org_units.project(call.path["projectId"])


async def department_in_path(call: Call) -> OrgUnit:
    await call.cluster.org_units.refresh()  # While the body came in, its name may have passed to another department.
    return call.cluster.org_units.department(call.path["departmentId"])


def just_created(units: Mapping[str, OrgUnit], name: str) -> OrgUnit:
    """Raises a 503 if the watch has not shown the new unit yet."""
    if name not in units:
        raise ProblemError(503, f"{name} has been created, but is not listed yet", {"Retry-After": "2"})
    return units[name]


def exists(org_units: OrgUnits, unit: OrgUnit) -> bool:
    """False for a unit that has been deleted since the request began."""
    if unit.type == "project":
        return unit.name in org_units.watch.projects
    return unit.name in org_units.watch.departments or unit.name == DEFAULT_DEPARTMENT


def visible(call: Call, units: Mapping[str, OrgUnit]) -> list[OrgUnit]:
    return [unit for unit in call.visible(units.values()) if exists(call.cluster.org_units, unit)]


def project_of(org_units: OrgUnits, name: str) -> Project:
    return kube_objects.get_or_404(org_units.watch.projects, Project, name)


def department_of(org_units: OrgUnits, name: str) -> Department:
    """Until it is defined, `default` is an object without a UID that states nothing."""
    if name != DEFAULT_DEPARTMENT or name in org_units.watch.departments:
        return migrated(kube_objects.get_or_404(org_units.watch.departments, Department, name))
    return new_department(name)


def new_department(name: str) -> Department:
    return Department(metadata=ObjectMeta(name=name, annotations={EXPLICIT_QUOTAS: "true"}))


def queue_of(org_units: OrgUnits, unit: OrgUnit) -> str:
    return org_units.watch.current.queue_of_department(unit.name) if unit.type == "department" else unit.name


def current_queues(org_units: OrgUnits, department: Department) -> QueuesByPool:
    """The department's queue in each pool. Where it has none, as `default` without projects, its sums are 0."""
    organisation = org_units.watch.current
    queue = organisation.queue_of_department(department.metadata.name)
    return {
        pool: organisation.queue(pool, queue)
        or with_sums(queue_config_of(department, pool), summed_fields(department, pool), [])
        for pool in organisation.pools
    }


def known_pools(org_units: OrgUnits) -> Pools:
    return {key: name for name in org_units.watch.current.pools for key in (name, pool_id(org_units.cluster_id, name))}


def require(call: Call, right: Right, scope: Scope, action: str) -> None:
    if not call.caller.may(right, scope):
        where = "across the cluster" if scope == call.cluster.scope else "in the whole department"
        raise ProblemError(403, f"{action} needs the right to {right} {where}; ask an administrator")


async def change(call: Call, target: OrgUnit, known: S, edit: Callable[[S], object]) -> DryRun | None:
    """Edits the object, or dry-runs the edit. Nobody raises their own quota: that needs the right one level up."""
    org_units, dry_run = call.cluster.org_units, call.query.dry_run

    def checked(unit: S) -> None:
        if isinstance(unit, Department):
            unit.spec = migrated(unit).spec
            unit.metadata.annotations[EXPLICIT_QUOTAS] = "true"
        else:
            parent = org_units.departments.get(unit.department_name)
            if (parent.id if parent else "") != target.scope[1]:
                raise ProblemError(409, f"project {target.name} has just moved to another department; try again")
        before = _quota_fields(unit)
        edit(unit)
        if _quota_fields(unit) != before:
            action = f"changing a {target.type}'s resources or rules"
            require(call, Right(target.type, "update"), target.scope[:-1], action)

    watched = org_units.watch.projects if target.type == "project" else org_units.watch.departments
    written = await kube_objects.edit(call, known, checked, watched, dry_run=dry_run)
    return await dry_run_response(call, [written]) if dry_run else None


def _quota_fields(unit: OrgUnitObject) -> object:
    """A copy of all but what the unit's own editors may change: its description and the order of its pools."""
    pools = sorted(unit.spec.node_pools, key=lambda pool: pool.name)
    spec = replace(unit.spec, default_node_pools=[]) if isinstance(unit, Project) else unit.spec
    return deepcopy(replace(spec, description="", node_pools=pools))
