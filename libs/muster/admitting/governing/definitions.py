"""Checks of WorkloadPolicy and Asset objects themselves."""

from muster import assets, policies
from muster.admitting.context import Context
from muster.admitting.governing.rulebook import Rulebook
from muster.policies.precedence import depth
from muster.proto.resources import WorkloadPolicy
from muster.proto.units import InvalidFieldError
from muster.queueing.organisation import DEFAULT_DEPARTMENT


def check_policy(policy: WorkloadPolicy, context: Context) -> list[str]:
    """Returns what wider policies overrule in it."""
    spec, rulebook, scope = policy.spec, context.rulebook, policy.spec.scope
    project, department = (scope.name if scope.type == each else "" for each in ("project", "department"))
    if found := context.projects.get(project):
        department = found.spec.department or DEFAULT_DEPARTMENT
    others = [
        other
        for name, other in rulebook.policies.items()
        if name != policy.metadata.name
        and other.spec.workload_type == spec.workload_type
        and other.spec.scope.covers(department, project)
    ]
    if rival := next((other for other in others if other.spec.scope.type == scope.type), None):
        raise InvalidFieldError(
            f"spec.scope: {scope} already has a policy for {spec.workload_type}; "
            f"change WorkloadPolicy {rival.metadata.name}"
        )
    sources = [
        name
        for name, asset in rulebook.assets.items()
        if asset.spec.kind in assets.DATA_SOURCES and assets.reaches(asset, department, project)
    ]
    return policies.check(policy, sources, [other for other in others if depth(other.spec.scope) < depth(scope)])


def check_asset_deletion(name: str, rulebook: Rulebook) -> None:
    for policy in rulebook.policies.values():
        if name in (*policy.spec.imposed_on("worker"), *policy.spec.imposed_on("master")):
            raise InvalidFieldError(
                f"asset {name} is imposed by the {policy.spec.workload_type} policy of {policy.spec.scope}; "
                f"first take it out of WorkloadPolicy {policy.metadata.name}"
            )
