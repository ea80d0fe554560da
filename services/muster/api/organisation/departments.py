"""Routes for departments."""

from functools import partial

from muster.api.organisation import org_unit_objects, org_unit_specs
from muster.api.organisation.clusters import check_cluster
from muster.api.organisation.org_unit_bodies import department_body, resources
from muster.api.organisation.org_unit_objects import (
    change,
    current_queues,
    department_in_path,
    department_of,
    known_pools,
)
from muster.api.web import ROUTES, Call, On, OrgUnit, ProblemError, Right, kube_objects
from muster.api.web.listing import list_and_count
from muster.proto.api import organisation as bodies
from muster.proto.api.dry_runs import DryRun

_PATH = "/api/v1/org-unit/departments"
_ONE = f"{_PATH}/{{departmentId}}"
_READ, _UPDATE, _DELETE = Right("department", "read"), Right("department", "update"), Right("department", "delete")


@list_and_count(_PATH, _READ, On.ROWS, org_unit_objects.FIELDS, bodies.DepartmentPage, bodies.DepartmentsQuery)
async def list_departments(call: Call) -> list[bodies.DepartmentBody]:
    """List departments."""
    return [department_body(call, unit) for unit in org_unit_objects.visible(call, call.cluster.org_units.departments)]


@ROUTES.get(_ONE, _READ, on=department_in_path)
async def get_department(call: Call, target: OrgUnit) -> bodies.DepartmentBody:
    """Get a department."""
    return department_body(call, target)


@ROUTES.post(_PATH, Right("department", "create"), on=On.CLUSTER, status=201)
async def create_department(call: Call, body: bodies.DepartmentCreation) -> bodies.DepartmentBody:
    """Create a department."""
    check_cluster(call, body.cluster_id)
    org_units = call.cluster.org_units
    if body.name in org_units.departments:
        raise ProblemError(409, f"name: department {body.name} already exists")
    department = org_unit_objects.new_department(body.name)
    org_unit_specs.update(department, body, known_pools(org_units))
    await kube_objects.create(call, department, org_units.watch.departments)
    call.about = unit = org_unit_objects.just_created(org_units.departments, body.name)
    return department_body(call, unit)


@ROUTES.put(_ONE, _UPDATE, on=department_in_path)
async def update_department(
    call: Call, target: OrgUnit, body: bodies.DepartmentUpdate, query: bodies.UnitChangeQuery
) -> bodies.DepartmentBody | DryRun:
    """Change a department.

    Its resources and rules need this right across the cluster.
    """
    org_units = call.cluster.org_units
    known = department_of(org_units, target.name)
    pools, current = known_pools(org_units), current_queues(org_units, known)
    edit = partial(org_unit_specs.update, body=body, pools=pools, current=current)
    return await change(call, target, known, edit) or department_body(call, target)


@ROUTES.put(f"{_ONE}/resources", _UPDATE, on=department_in_path)
@ROUTES.patch(f"{_ONE}/resources", _UPDATE, on=department_in_path)
async def set_department_resources(
    call: Call, target: OrgUnit, body: list[bodies.PoolResources], query: bodies.UnitChangeQuery
) -> list[bodies.PoolResources] | DryRun:
    """Change a department's quotas.

    PUT replaces them all, and PATCH changes only what it is given. Both need this right across the cluster.
    """
    org_units, whole = call.cluster.org_units, call.http.method == "PUT"
    known = department_of(org_units, target.name)
    pools, current = known_pools(org_units), current_queues(org_units, known)
    edit = partial(org_unit_specs.set_resources, resources=body, pools=pools, current=current, whole=whole)
    return await change(call, target, known, edit) or resources(call, department_of(org_units, target.name))


@ROUTES.delete(_ONE, _DELETE, on=department_in_path, status=204)
async def delete_department(call: Call, target: OrgUnit) -> None:
    """Delete a department that has no projects.

    It needs this right across the cluster. Deleting `default` gives it the sum of its projects' quotas again.
    """
    org_units, name = call.cluster.org_units, target.name
    org_unit_objects.require(call, _DELETE, org_units.cluster_scope, "deleting a department")
    members = sum(project.scope[:-1] == target.scope for project in org_units.projects.values())
    members += sum(queue.spec.parent_queue == name for queue in org_units.watch.queues.values())
    if members:
        raise ProblemError(409, f"department {name} has projects or Queues ({members}); move or delete them first")
    if not (department := org_units.watch.departments.get(name)):
        raise ProblemError(409, f"department {name} is built in, for projects that name no other")
    await kube_objects.delete(call, department, org_units.watch.departments)
