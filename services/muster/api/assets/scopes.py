"""Converts between a `ScopeRef`, by which an Asset or a WorkloadPolicy names its scope, and the API's scopes of ids."""

from typing import NamedTuple

from muster.api.cluster import Cluster
from muster.api.cluster.org_units import TENANT
from muster.api.web import Call, OrgUnit, ProblemError, Scope
from muster.proto.k8s.meta import OwnerReference
from muster.proto.resources import DEFAULT_DEPARTMENT
from muster.proto.resources.scopes import ScopeRef


class ResolvedScope(NamedTuple):
    """An existing scope in both forms. It is also the target of a request about a policy."""

    id: str
    name: str
    scope: Scope
    ref: ScopeRef
    department: str = ""
    project: str = ""


def resolve_scope(cluster: Cluster, ref: ScopeRef) -> ResolvedScope | None:
    """None if there is no such department or project."""
    if ref.type in ("tenant", "cluster"):
        scope = TENANT if ref.type == "tenant" else cluster.scope
        return ResolvedScope(ref.type, ref.type, scope, ScopeRef(type=ref.type))
    unit = (cluster.org_units.projects if ref.type == "project" else cluster.org_units.departments).get(ref.name)
    return resolve_unit(cluster, unit) if unit else None


def scope_of(cluster: Cluster, ref: ScopeRef) -> Scope:
    """A deleted department or project gives a scope that only the cluster's administrators can see."""
    found = resolve_scope(cluster, ref)
    return found.scope if found else (*cluster.scope, "gone")


def resolve_unit(cluster: Cluster, unit: OrgUnit) -> ResolvedScope:
    ref = ScopeRef(type=unit.type, name=unit.name)
    if unit.type == "department":
        return ResolvedScope(unit.id, unit.name, unit.scope, ref, unit.name)
    project = cluster.org_units.watch.projects.get(unit.name)
    department = project.department_name if project else DEFAULT_DEPARTMENT
    return ResolvedScope(unit.id, unit.name, unit.scope, ref, department, unit.name)


def scope_ref(call: Call, scope_type: str, scope_id: str | int, where: str) -> ScopeRef:
    org_units = call.cluster.org_units
    if scope_type in ("department", "project"):
        if scope_id == "":
            raise ProblemError(400, f"{where}: it is required for the scope {scope_type}")
        return ScopeRef(type=scope_type, name=org_units.get(scope_type, str(scope_id)).name)
    if scope_id not in ("", org_units.cluster_id):
        raise ProblemError(404, f"{where}: there is no cluster with id {scope_id!r}")
    return ScopeRef(type="cluster" if scope_type == "cluster" else "tenant")


def owner_references(cluster: Cluster, scope: ScopeRef) -> list[OwnerReference]:
    """Kubernetes deletes what they own with the project or department, so a later one of its name inherits nothing."""
    watch = cluster.org_units.watch
    units = watch.projects if scope.type == "project" else watch.departments
    if not (owner := units.get(scope.name)):
        return []
    kind, meta = owner.KIND, owner.metadata
    return [OwnerReference(api_version=kind.api_version, kind=kind.name, name=meta.name, uid=meta.uid)]
