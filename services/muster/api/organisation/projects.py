"""Routes for projects."""

from collections.abc import Callable
from functools import partial

from muster.api.organisation import org_unit_objects, org_unit_specs
from muster.api.organisation.clusters import check_cluster
from muster.api.organisation.org_unit_bodies import project_body, resources
from muster.api.organisation.org_unit_objects import project_in_path
from muster.api.web import ROUTES, Call, On, OrgUnit, ProblemError, Right, kube_objects
from muster.api.web.access import ADMINISTER
from muster.api.web.listing import Field, filtered, paged
from muster.pipeline.queues.departments import DEFAULT_DEPARTMENT
from muster.pipeline.queues.organisation import namespaces_for
from muster.proto.api.bodies import Count, FilterQuery, PageQuery
from muster.proto.api.dry_runs import DryRun
from muster.proto.api.organisation import (
    PoolResources,
    ProjectBody,
    ProjectCreation,
    ProjectPage,
    ProjectUpdate,
    UnitChangeQuery,
)
from muster.proto.k8s.meta import Namespace, ObjectMeta
from muster.proto.resources import Project
from muster.proto.units import InvalidFieldError

_PATH = "/api/v1/org-unit/projects"
_ONE = f"{_PATH}/{{projectId}}"
_READ, _UPDATE = Right("project", "read"), Right("project", "update")
_FIELDS = org_unit_objects.FIELDS | {
    "parentId": Field("parent_id"),
    "departmentId": Field("parent_id"),
    "parentName": Field("metadata.department_name"),
    "namespace": Field("status.namespace"),
}


async def _parent_in_body(call: Call) -> OrgUnit:
    org_units = call.cluster.org_units
    return (
        org_units.department(call.body.parent_id) if call.body.parent_id else org_units.departments[DEFAULT_DEPARTMENT]
    )


@ROUTES.get(_PATH, _READ, on=On.ROWS)
async def list_projects(call: Call, query: PageQuery) -> ProjectPage:
    """List projects."""
    rows, following = paged(_bodies(call), query, _FIELDS)
    return ProjectPage(projects=rows, next=following)


@ROUTES.get(f"{_PATH}/count", _READ, on=On.ROWS)
async def count_projects(call: Call, query: FilterQuery) -> Count:
    """Count projects."""
    return Count(count=len(filtered(_bodies(call), query, _FIELDS)))


@ROUTES.get(_ONE, _READ, on=project_in_path)
async def get_project(call: Call, target: OrgUnit) -> ProjectBody:
    """Get a project."""
    return project_body(call, target)


@ROUTES.post(_PATH, Right("project", "create"), on=_parent_in_body, status=201)
async def create_project(call: Call, target: OrgUnit, body: ProjectCreation) -> ProjectBody:
    """Create a project in a department, and wait a few seconds for its namespace."""
    check_cluster(call, body.cluster_id)
    org_units, name = call.cluster.org_units, body.name
    projects = org_units.watch.projects
    if name in projects or name in org_units.watch.queues:
        raise ProblemError(409, f"name: a project or Queue named {name} already exists")
    await _check_namespace(call, body)
    project = Project(metadata=ObjectMeta(name=name))
    if not call.by_administrator:
        # Otherwise its creator would get access to whatever is later installed in a namespace of that name.
        project.spec.adopt_namespace = False
    _set_department(project, target)
    _update(call, body, project)
    await kube_objects.create(call, project, projects)
    call.about = unit = org_unit_objects.just_created(org_units.projects, name)
    await org_units.wait_until(lambda: name not in projects or projects[name].status.namespace)
    return project_body(call, unit)


@ROUTES.put(_ONE, _UPDATE, on=project_in_path)
async def update_project(
    call: Call, target: OrgUnit, body: ProjectUpdate, query: UnitChangeQuery
) -> ProjectBody | DryRun:
    """Change a project, or move it.

    Its resources and rules need this right in its department, and a move needs it in both departments.
    """
    parent = await _parent_in_body(call) if body.parent_id not in ("", target.scope[1]) else None
    for scope in (target.scope[:-1], parent.scope) if parent else ():
        org_unit_objects.require(call, _UPDATE, scope, "moving a project out of or into a department")

    def edit(project: Project) -> None:
        _update(call, body, project)
        if parent:
            _set_department(project, parent)

    return await _change(call, target, edit, query) or project_body(call, target)


@ROUTES.put(f"{_ONE}/resources", _UPDATE, on=project_in_path)
@ROUTES.patch(f"{_ONE}/resources", _UPDATE, on=project_in_path)
async def set_project_resources(
    call: Call, target: OrgUnit, body: list[PoolResources], query: UnitChangeQuery
) -> list[PoolResources] | DryRun:
    """Change a project's quotas.

    PUT replaces them all, and PATCH changes only what it is given. Both need this right in its department.
    """
    org_units, whole = call.cluster.org_units, call.http.method == "PUT"
    edit = partial(
        org_unit_specs.set_resources, resources=body, pools=org_unit_objects.known_pools(org_units), whole=whole
    )
    return await _change(call, target, edit, query) or resources(
        call, org_unit_objects.project_of(org_units, target.name)
    )


@ROUTES.delete(_ONE, Right("project", "delete"), on=project_in_path, status=204)
async def delete_project(call: Call, target: OrgUnit) -> None:
    """Delete a project in which no workload runs."""
    org_units = call.cluster.org_units
    await kube_objects.delete(call, org_unit_objects.project_of(org_units, target.name), org_units.watch.projects)


async def _change(
    call: Call, target: OrgUnit, edit: Callable[[Project], object], query: UnitChangeQuery
) -> DryRun | None:
    org_units = call.cluster.org_units

    def edit_unless_moved(project: Project) -> None:
        parent = org_units.departments.get(project.spec.department or DEFAULT_DEPARTMENT)
        if (parent.id if parent else "") != target.scope[1]:
            raise ProblemError(409, f"project {target.name} has just moved to another department; try again")
        edit(project)

    known = org_unit_objects.project_of(org_units, target.name)
    return await org_unit_objects.change(
        call, target, known, edit_unless_moved, org_units.watch.projects, query.dry_run
    )


def _set_department(project: Project, department: OrgUnit) -> None:
    project.spec.department = "" if department.name == DEFAULT_DEPARTMENT else department.name


def _update(call: Call, body: ProjectUpdate, project: Project) -> None:
    if not body.enforce_runai_scheduler:
        raise InvalidFieldError(
            "enforceRunaiScheduler: false is not supported; "
            "annotate the project's namespace with muster.dev/enforce-scheduler-name=false"
        )
    org_unit_specs.update(project, body, org_unit_objects.known_pools(call.cluster.org_units))
    for field in ("allow", "service_accounts", "secrets"):
        if (given := getattr(body, field)) is not None and set(given) != set(getattr(project.spec, field)):
            action = "changing a project's allow, serviceAccounts or secrets"
            org_unit_objects.require(call, ADMINISTER, call.cluster.scope, action)
            setattr(project.spec, field, list(dict.fromkeys(given)))


async def _check_namespace(call: Call, body: ProjectCreation) -> None:
    """A project takes over any namespace that its name fits. Admission refuses the system's."""
    own, made = namespaces_for(body.name)
    existing = [name for name in (own, made) if await _is_namespace(call, name)]
    if existing:
        action = f"name: namespace {existing[0]} exists, and attaching it to a project"
        org_unit_objects.require(call, ADMINISTER, call.cluster.scope, action)
    namespace = own if own in existing else made
    if body.requested_namespace not in ("", namespace):
        raise InvalidFieldError(
            f"requestedNamespace: this project's would be {namespace}; to attach another, name the project after it"
        )
    if len(namespace) > 63:
        raise InvalidFieldError(f"name: it has at most 57 characters, so that {made} can name its namespace")


async def _is_namespace(call: Call, name: str) -> bool:
    found = await kube_objects.find(call.cluster.kube, Namespace, name)
    return found is not None and not found.metadata.deletion_timestamp


def _bodies(call: Call) -> list[ProjectBody]:
    return [project_body(call, unit) for unit in org_unit_objects.visible(call, call.cluster.org_units.projects)]
