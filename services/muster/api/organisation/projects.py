"""Routes for projects."""

from functools import partial

from muster.api.organisation import org_unit_objects, org_unit_specs
from muster.api.organisation.clusters import check_cluster
from muster.api.organisation.org_unit_bodies import project_body, resources
from muster.api.organisation.org_unit_objects import change, known_pools, project_in_path, project_of
from muster.api.web import ROUTES, Call, On, OrgUnit, ProblemError, Right, kube_objects
from muster.api.web.access import ADMINISTER
from muster.api.web.listing import Field, list_and_count
from muster.pipeline.queues.organisation import namespaces_for
from muster.proto.api import organisation as bodies
from muster.proto.api.dry_runs import DryRun
from muster.proto.k8s.meta import Namespace, ObjectMeta
from muster.proto.resources import DEFAULT_DEPARTMENT, Project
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
    org_units, parent_id = call.cluster.org_units, call.body.parent_id
    return org_units.department(parent_id) if parent_id else org_units.departments[DEFAULT_DEPARTMENT]


@list_and_count(_PATH, _READ, On.ROWS, _FIELDS, bodies.ProjectPage)
async def list_projects(call: Call) -> list[bodies.ProjectBody]:
    """List projects."""
    return [project_body(call, unit) for unit in org_unit_objects.visible(call, call.cluster.org_units.projects)]


@ROUTES.get(_ONE, _READ, on=project_in_path)
async def get_project(call: Call, target: OrgUnit) -> bodies.ProjectBody:
    """Get a project."""
    return project_body(call, target)


@ROUTES.post(_PATH, Right("project", "create"), on=_parent_in_body, status=201)
async def create_project(call: Call, target: OrgUnit, body: bodies.ProjectCreation) -> bodies.ProjectBody:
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
    call: Call, target: OrgUnit, body: bodies.ProjectUpdate, query: bodies.UnitChangeQuery
) -> bodies.ProjectBody | DryRun:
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

    known = project_of(call.cluster.org_units, target.name)
    return await change(call, target, known, edit) or project_body(call, target)


@ROUTES.put(f"{_ONE}/resources", _UPDATE, on=project_in_path)
@ROUTES.patch(f"{_ONE}/resources", _UPDATE, on=project_in_path)
async def set_project_resources(
    call: Call, target: OrgUnit, body: list[bodies.PoolResources], query: bodies.UnitChangeQuery
) -> list[bodies.PoolResources] | DryRun:
    """Change a project's quotas.

    PUT replaces them all, and PATCH changes only what it is given. Both need this right in its department.
    """
    org_units, whole = call.cluster.org_units, call.http.method == "PUT"
    known = project_of(org_units, target.name)
    edit = partial(org_unit_specs.set_resources, resources=body, pools=known_pools(org_units), whole=whole)
    return await change(call, target, known, edit) or resources(call, project_of(org_units, target.name))


@ROUTES.delete(_ONE, Right("project", "delete"), on=project_in_path, status=204)
async def delete_project(call: Call, target: OrgUnit) -> None:
    """Delete a project in which no workload runs."""
    org_units = call.cluster.org_units
    await kube_objects.delete(call, project_of(org_units, target.name), org_units.watch.projects)


def _set_department(project: Project, department: OrgUnit) -> None:
    project.spec.department = "" if department.name == DEFAULT_DEPARTMENT else department.name


def _update(call: Call, body: bodies.ProjectUpdate, project: Project) -> None:
    if not body.enforce_runai_scheduler:
        raise InvalidFieldError(
            "enforceRunaiScheduler: false is not supported; "
            "annotate the project's namespace with muster.dev/enforce-scheduler-name=false"
        )
    org_unit_specs.update(project, body, known_pools(call.cluster.org_units))
    for field in ("allow", "service_accounts", "secrets"):
        if (given := getattr(body, field)) is not None and set(given) != set(getattr(project.spec, field)):
            action = "changing a project's allow, serviceAccounts or secrets"
            org_unit_objects.require(call, ADMINISTER, call.cluster.scope, action)
            setattr(project.spec, field, list(dict.fromkeys(given)))


async def _check_namespace(call: Call, body: bodies.ProjectCreation) -> None:
    """A project takes over any namespace that its name fits. Admission refuses the system's."""
    own, made = namespaces_for(body.name)
    found = [await kube_objects.find(call.cluster.kube, Namespace, name) for name in (own, made)]
    existing = [each.metadata.name for each in found if each and not each.metadata.deletion_timestamp]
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
