"""Converts a WorkloadPolicy to a response body, with its scope's effective policy and the origin of each value."""

from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

from muster.api.assets.scopes import ResolvedScope
from muster.api.cluster import Cluster
from muster.api.policies.store import effective_at, validate_at
from muster.api.web.kube_objects import provenance
from muster.proto.api.identity import TENANT_ID
from muster.proto.api.policies import ImposedByRole, PolicyBody, PolicyDocument, PolicyMeta, PolicyOrigin
from muster.proto.resources.policies import WorkloadPolicy
from muster.proto.resources.scopes import ScopeRef
from muster.proto.units import InvalidFieldError
from muster.workloads.policies.documents import PolicySection, is_item, unparse
from muster.workloads.policies.fields import Spec, dotted
from muster.workloads.policies.precedence import EffectivePolicy, RolePolicy

KUBERNETES = "kubernetes"
"""Stands for the author of a policy that did not come through the API."""


def body_of(cluster: Cluster, target: ResolvedScope, workload_type: str, own: WorkloadPolicy | None) -> PolicyBody:
    """`own` need not have been saved."""
    among = {**cluster.policies, **({own.metadata.name: own} if own else {})}
    merged = effective_at(cluster, target, workload_type, among.values())
    defaults, rules = _merged_document(merged)
    imposed = _imposed(workload_type, merged.imposed_on("worker"), merged.imposed_on("master"))
    warnings, problem = warnings_and_error(cluster, target, own) if own else ([], "")
    founded = cluster.inventory.created_at
    return PolicyBody(
        meta=meta_of(cluster, target, own) if own else None,
        policy=_document(own, problem) if own else None,
        effective=PolicyDocument(defaults=defaults, rules=rules, imposed_assets=imposed, status=status(merged.problem)),
        effective_updated_at=max(
            (provenance(p.metadata, founded)["updated_at"] for p in merged.policies), default=None
        ),
        origins=origins(merged),
        warnings=warnings,
        text=_text(_document(own, "")) if own else "",
    )


def warnings_and_error(cluster: Cluster, target: ResolvedScope, policy: WorkloadPolicy) -> tuple[list[str], str]:
    """The settings that wider scopes overrule, and the error that saving the policy now would give."""
    try:
        return validate_at(cluster, target, policy), ""
    except InvalidFieldError as error:
        return [], str(error)


def status(problem: str) -> dict[str, Any]:
    return {"validation": {"errorMessage": problem}} if problem else {}


def meta_of(cluster: Cluster, target: ResolvedScope, policy: WorkloadPolicy) -> PolicyMeta:
    cluster_id, department, project = (*target.scope, "", "", "")[:3]
    scope: Any = target.ref.type
    return PolicyMeta(
        id=policy.metadata.uid or policy.metadata.name,
        name=policy.spec.name or policy.metadata.name,
        scope=scope,
        scope_name=target.ref.name,
        tenant_id=TENANT_ID,
        cluster_id=cluster_id or None,
        department_id=department or None,
        project_id=int(project) if project else None,
        **provenance(policy.metadata, cluster.inventory.created_at, KUBERNETES),
    )


def _document(policy: WorkloadPolicy, problem: str) -> PolicyDocument:
    spec = policy.spec
    imposed = _imposed(spec.workload_type, spec.imposed_on("worker"), spec.imposed_on("master"))
    return PolicyDocument(defaults=spec.defaults, rules=spec.rules, imposed_assets=imposed, status=status(problem))


def _text(document: PolicyDocument) -> str:
    return yaml.safe_dump(msgspec.to_builtins(document), sort_keys=False, allow_unicode=True)


def _imposed(workload_type: str, worker: list[str], master: list[str]) -> list[str] | ImposedByRole | None:
    if not (worker or master):
        return None
    return ImposedByRole(worker=worker, master=master) if workload_type == "distributed" else worker


def origins(effective: EffectivePolicy) -> list[PolicyOrigin]:
    """Every value, with the scope that set it. Its setting is `default`, `imposed` or the name of a rule."""
    rows = []
    for role, merged in effective.roles.items():
        for path, setting, value, at in _values(merged):
            name = f"{dotted(*path[:-2])}[{path[-1]}]" if is_item(path) else dotted(*path)
            field = dotted(role if len(effective.roles) > 1 else "", name)
            rows.append(PolicyOrigin(field=field, setting=setting, value=value, scope=at.type, scope_name=at.name))
    return sorted(rows, key=lambda origin: origin.field)


def _values(merged: RolePolicy) -> Iterator[tuple[tuple[str, ...], str, Any, ScopeRef]]:
    for path, default in merged.defaults.items():
        yield path, "default", default.value, default.scope
    for path, rule in merged.rules.items():
        yield from ((path, name, each.value, each.scope) for name, each in rule.items())
    yield from ((("storage",), "imposed", asset_id, scope) for asset_id, scope in merged.imposed.items())


def _merged_document(effective: EffectivePolicy) -> tuple[Spec, Spec]:
    """The defaults and the rules, as a policy would write them. What a master inherits stays under `worker`."""
    sections = {
        role: PolicySection(
            {path: default.value for path, default in merged.defaults.items() if not default.from_workers},
            {
                path: own
                for path, rule in merged.rules.items()
                if (own := {name: each.value for name, each in rule.items() if not each.from_workers})
            },
        )
        for role, merged in effective.roles.items()
    }
    return unparse(sections, effective.workload_type)
