"""Validates WorkloadPolicy objects, and the deletion of an Asset that one imposes."""

from muster.proto.manifests import get
from muster.proto.resources import WorkloadPolicy
from muster.proto.units import InvalidFieldError
from muster.workloads import policies
from muster.workloads.admission.context import Context
from muster.workloads.admission.policy_checks import from_template
from muster.workloads.admission.policy_checks.to_template import render
from muster.workloads.admission.policy_set import PolicySet, PolicyTarget
from muster.workloads.assets.lookup import imposable
from muster.workloads.policies.precedence import scope_depth
from muster.workloads.specs.context import UNRESTRICTED

_CPU = (*from_template.CORES, "compute.cpuMemoryRequest", "compute.cpuMemoryLimit")
_RENDERED_FIELDS = frozenset({*_CPU, *from_template.LISTS})


def check_policy(policy: WorkloadPolicy, context: Context) -> list[str]:
    """Raises if it is invalid. Returns a warning for each setting that a wider scope's policy overrules."""
    spec, policy_set, scope = policy.spec, context.policy_set, policy.spec.scope
    project, department = (scope.name if scope.type == each else "" for each in ("project", "department"))
    if found := context.projects.get(project):
        department = found.department_name
    others = [
        other
        for name, other in policy_set.policies.items()
        if name != policy.metadata.name
        and other.spec.workload_type == spec.workload_type
        and other.spec.scope.covers(department, project)
    ]
    if rival := next((other for other in others if other.spec.scope.type == scope.type), None):
        raise InvalidFieldError(
            f"spec.scope: {scope} already has a policy for {spec.workload_type}; "
            f"change WorkloadPolicy {rival.metadata.name}"
        )
    sources = imposable(policy_set.assets, spec.all_imposed, department, project)
    wider = [other for other in others if scope_depth(other.spec.scope) < scope_depth(scope)]
    overruled = policies.validate(policy, sources, wider)
    saved = PolicySet({each.metadata.name: each for each in (*wider, policy)})
    _check_defaults_render(
        saved.for_fields(PolicyTarget(department, project, spec.workload_type), _RENDERED_FIELDS, rules=False)
    )
    return overruled


def _check_defaults_render(effective: policies.EffectivePolicy) -> None:
    """A default that no pod can have would reject every workload, for a field that its submitter never wrote."""
    for role in effective.roles:
        spec = policies.apply(effective, {}, role=role)
        top = f"defaults.{role}" if len(effective.roles) > 1 else "defaults"
        trials = {("policy", top): {field: value for field in _CPU if (value := get(spec, field))}}
        for field in from_template.LISTS:
            for item in get(spec, field) or ():
                key = from_template.item_key(item)
                trials[f"policy.{field}[0]", f"{top}.{field}.instances[{key}]"] = {field: [item]}
        for (rendered_at, written_at), flat in trials.items():
            try:
                render(flat, UNRESTRICTED)
            except InvalidFieldError as error:
                raise InvalidFieldError(str(error).replace(rendered_at, written_at, 1)) from None


def check_asset_deletion(name: str, policy_set: PolicySet) -> None:
    for policy in policy_set.policies.values():
        if name in policy.spec.all_imposed:
            raise InvalidFieldError(
                f"asset {name} is imposed by the {policy.spec.workload_type} policy of {policy.spec.scope}; "
                f"first take it out of WorkloadPolicy {policy.metadata.name}"
            )
