"""Routes for departments."""

from collections.abc import Callable
from functools import partial

from muster.api.organisation import org_unit_objects, org_unit_specs
from muster.api.organisation.clusters import check_cluster
from muster.api.organisation.org_unit_bodies import department_body, resources
from muster.api.organisation.org_unit_objects import department_in_path
from muster.api.web import ROUTES, Call, On, OrgUnit, ProblemError, Right, kube_objects
from muster.api.web.listing import filtered, paged
from muster.proto.api.bodies import Count, FilterQuery
from muster.proto.api.dry_runs import DryRun
from muster.proto.api.organisation import (
    DepartmentBody,
    DepartmentCreation,
    DepartmentPage,
    DepartmentsQuery,
    DepartmentUpdate,
    PoolResources,
    UnitChangeQuery,
)
from muster.proto.resources import Department

_PATH = "/api/v1/org-unit/departments"
_ONE = f"{_PATH}/{{departmentId}}"
_READ, _UPDATE, _DELETE = Right("department", "read"), Right("department", "update"), Right("department", "delete")


@ROUTES.get(_PATH, _READ, on=On.ROWS)
async def list_departments(call: Call, query: DepartmentsQuery) -> DepartmentPage:
    """List departments."""
    rows, following = paged(_bodies(call), query, org_unit_objects.FIELDS)
    return DepartmentPage(departments=rows, next=following)


@ROUTES.get(f"{_PATH}/count", _READ, on=On.ROWS)
async def count_departments(call: Call, query: FilterQuery) -> Count:
    """Count departments."""
    return Count(count=len(filtered(_bodies(call), query, org_unit_objects.FIELDS)))


@ROUTES.get(_ONE, _READ, on=department_in_path)
async def get_department(call: Call, target: OrgUnit) -> DepartmentBody:
    """Get a department."""
    return department_body(call, target)


@ROUTES.post(_PATH, Right("department", "create"), on=On.CLUSTER, status=201)
async def create_department(call: Call, body: DepartmentCreation) -> DepartmentBody:
    """Create a department."""
    check_cluster(call, body.cluster_id)
    org_units = call.cluster.org_units
    if body.name in org_units.departments:
        raise ProblemError(409, f"name: department {body.name} already exists")
    org_unit_specs.update(
        department := org_unit_objects.new_department(body.name), body, org_unit_objects.known_pools(org_units)
    )
    await kube_objects.create(call, department, org_units.watch.departments)
    call.about = unit = org_unit_objects.just_created(org_units.departments, body.name)
    return department_body(call, unit)


@ROUTES.put(_ONE, _UPDATE, on=department_in_path)
async def update_department(
    call: Call, target: OrgUnit, body: DepartmentUpdate, query: UnitChangeQuery
) -> DepartmentBody | DryRun:
    """Change a department.

    Its resources and rules need this right across the cluster.
    """
    org_units = call.cluster.org_units
    current = org_unit_objects.current_queues(org_units, org_unit_objects.department_of(org_units, target.name))
    edit = partial(org_unit_specs.update, body=body, pools=org_unit_objects.known_pools(org_units), current=current)
    return await _change(call, target, edit, query) or department_body(call, target)


@ROUTES.put(f"{_ONE}/resources", _UPDATE, on=department_in_path)
@ROUTES.patch(f"{_ONE}/resources", _UPDATE, on=department_in_path)
async def set_department_resources(
    call: Call, target: OrgUnit, body: list[PoolResources], query: UnitChangeQuery
) -> list[PoolResources] | DryRun:
    """Change a department's quotas.

    PUT replaces them all, and PATCH changes only what it is given. Both need this right across the cluster.
    """
    org_units, whole = call.cluster.org_units, call.http.method == "PUT"
    pools = org_unit_objects.known_pools(org_units)
    current = org_unit_objects.current_queues(org_units, org_unit_objects.department_of(org_units, target.name))
    edit = partial(org_unit_specs.set_resources, resources=body, pools=pools, current=current, whole=whole)
    return await _change(call, target, edit, query) or resources(
        call, org_unit_objects.department_of(org_units, target.name)
    )


@ROUTES.delete(_ONE, _DELETE, on=department_in_path, status=204)
async def delete_department(call: Call, target: OrgUnit) -> None:
    """Delete a department that has no projects.

    It needs this right across the cluster. Deleting `default` gives it the sum of its projects' quotas again.
    """
    org_units = call.cluster.org_units
    org_unit_objects.require(call, _DELETE, org_units.cluster_scope, "deleting a department")
    members = sum(project.scope[:-1] == target.scope for project in org_units.projects.values())
    members += sum(queue.spec.parent_queue == target.name for queue in org_units.watch.queues.values())
    if members:
        raise ProblemError(
            409, f"department {target.name} has projects or Queues ({members}); move or delete them first"
        )
    if not (department := org_units.watch.departments.get(target.name)):
        raise ProblemError(409, f"department {target.name} is built in, for projects that name no other")
    await kube_objects.delete(call, department, org_units.watch.departments)


async def _change(
    call: Call, target: OrgUnit, edit: Callable[[Department], object], query: UnitChangeQuery
) -> DryRun | None:
    org_units = call.cluster.org_units
    known = org_unit_objects.department_of(org_units, target.name)
    return await org_unit_objects.change(call, target, known, edit, org_units.watch.departments, query.dry_run)


def _bodies(call: Call) -> list[DepartmentBody]:
    return [department_body(call, unit) for unit in org_unit_objects.visible(call, call.cluster.org_units.departments)]
