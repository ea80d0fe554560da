"""Merges the policies of a project's scopes (tenant, cluster, department, project) into one effective policy."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from muster.proto.resources.assets import Asset
from muster.proto.resources.policies import WorkloadPolicy
from muster.proto.resources.scopes import SCOPE_TYPES, ScopeRef
from muster.proto.units import InvalidFieldError
from muster.workloads.assets import with_asset
from muster.workloads.policies import documents
from muster.workloads.policies.documents import ATTRIBUTES, INSTANCES, PolicySection
from muster.workloads.policies.fields import NUMERIC, Field, Path, Role, dotted, fields_of, value_at
from muster.workloads.policies.rule_conflicts import find_conflict, stricter
from muster.workloads.policies.rules import Rule, ScopedValue, is_set_to

RESTRICTED_FIELDS = (
    *(("security",), ("compute",), ("storage", "hostPath"), ("storage", "nfs"), ("tolerations",)),
    *(("priorityClass",), ("preemptibility",), ("nodePools",)),
    *(("parallelism",), ("numWorkers",), ("maxReplicas",), ("autoscaling", "maxReplicas")),
)
"""The fields that affect other users. Every scope's rules on these hold, as do `min` and `max` on any field."""


@dataclass
class RolePolicy:
    """The merged defaults and rules for the workers or the master, keyed by path as in `PolicySection`."""

    shape: Field
    defaults: dict[Path, ScopedValue] = field(default_factory=dict)
    rules: dict[Path, Rule] = field(default_factory=dict)
    imposed: dict[str, ScopeRef] = field(default_factory=dict)
    imposed_items: dict[Path, ScopedValue] = field(default_factory=dict)
    """What those assets mount."""
    overruled: list[str] = field(default_factory=list)
    """A warning for each setting of the narrowest policy that has no effect."""

    def default(self, path: Path) -> Any:
        return self.defaults[path].value if path in self.defaults else None


@dataclass
class EffectivePolicy:
    """The merged policies for one project and workload type. It is falsy if there are none."""

    workload_type: str
    policies: list[WorkloadPolicy]
    """The widest first."""
    roles: dict[Role, RolePolicy]
    problem: str = ""
    """Why one of the policies is invalid. Every workload is then refused."""

    def __bool__(self) -> bool:
        return bool(self.policies)

    def imposed_on(self, role: Role) -> list[str]:
        return list(self.of(role).imposed)

    def of(self, role: Role) -> RolePolicy:
        return self.roles.get(role, self.roles["worker"])


def effective_policy(
    policies: Collection[WorkloadPolicy],
    department: str,
    project: str,
    workload_type: str,
    assets: Mapping[str, Asset] | None = None,
) -> EffectivePolicy:
    """The policy that a workload must satisfy. Given `assets`, `apply` mounts the imposed ones despite any rule.

    In each scope that has no policy for distributed trainings, they fall under its policy for trainings.
    """
    covering = [each for each in policies if each.spec.scope.covers(department, project)]
    applicable = [each for each in covering if each.spec.workload_type == workload_type]
    if workload_type == "distributed":
        taken = {scope_depth(each.spec.scope) for each in applicable}
        trainings = (each for each in covering if each.spec.workload_type == "trainings")
        applicable += [each for each in trainings if scope_depth(each.spec.scope) not in taken]
    applicable.sort(key=lambda policy: (scope_depth(policy.spec.scope), policy.metadata.name))
    made = EffectivePolicy(workload_type, applicable, empty_roles(workload_type))
    for policy in applicable:
        try:
            merge_into(made.roles, policy, assets)
        except InvalidFieldError as error:
            made.problem = (
                f"the policy of {policy.spec.scope} for {policy.spec.workload_type} "
                f"(WorkloadPolicy {policy.metadata.name}) is invalid, "
                f"so none is accepted until an administrator corrects it: {error}"
            )
            break
    return made


def scope_depth(scope: ScopeRef) -> int:
    return SCOPE_TYPES.index(scope.type) if scope.type in SCOPE_TYPES else 0


def merge_into(
    roles: dict[Role, RolePolicy], policy: WorkloadPolicy, assets: Mapping[str, Asset] | None = None
) -> None:
    """Adds a policy to those of wider scopes."""
    spec, sections = policy.spec, documents.parse(policy.spec)
    for role, merged in roles.items():
        top = role if spec.workload_type == "distributed" else ""
        section = sections.get(role, sections["worker"])
        by = ScopedValue(None, spec.scope, from_workers=role not in sections)
        pinned = {path: scope for path in merged.rules if (scope := _pinned_by(merged, path))}
        overruled = _merge_defaults(merged, section, by, top, pinned) + _merge_rules(merged, section, by, top, pinned)
        merged.overruled = [] if by.from_workers else overruled
        if "master" in roles and spec.workload_type == "trainings":
            _cap_workers(merged, from_workers=by.from_workers)
        if role in sections:
            _check_sources(merged, sections[role], top)
        for asset_id in spec.imposed_on(role):
            merged.imposed.setdefault(asset_id, spec.scope)
            if assets is not None:
                _impose(merged, asset_id, assets, spec.scope)


def upper_bounds(merged: RolePolicy, path: Path) -> dict[str, int]:
    """The most that each rule on a number allows, by the rule's name."""
    rule, bounds = merged.rules.get(path, {}), {}
    if "max" in rule:
        bounds["max"] = rule["max"].value
    if "options" in rule:
        bounds["options"] = max(option["value"] for option in rule["options"].value)
    if is_set_to(rule, "canEdit", False) and path in merged.defaults:
        bounds["canEdit"] = merged.defaults[path].value
    return bounds


def _cap_workers(merged: RolePolicy, *, from_workers: bool) -> None:
    """A bound on `parallelism` holds for `numWorkers`, or a JobSet would be a way round it."""
    for name, most in upper_bounds(merged, ("parallelism",)).items():
        by = ScopedValue(None, merged.rules["parallelism",][name].scope, from_workers)
        _merge_rules(merged, PolicySection(rules={("numWorkers",): {"max": most}}), by, "", {})


def empty_roles(workload_type: str) -> dict[Role, RolePolicy]:
    roles: tuple[Role, ...] = ("worker", "master") if workload_type == "distributed" else ("worker",)
    return {role: RolePolicy(fields_of(workload_type, role)) for role in roles}


def _merge_defaults(
    merged: RolePolicy, section: PolicySection, by: ScopedValue, top: str, pinned: dict[Path, ScopeRef]
) -> list[str]:
    overruled = []
    for path, value in section.defaults.items():
        closer = _closed_by(merged, path[:-1]) if documents.is_item(path) else None
        if not closer and path not in pinned:
            merged.defaults[path] = by._replace(value=value)
        elif merged.default(path) != value:
            why = f"{closer} has closed that list" if closer else f"{pinned[path]} has fixed that field"
            overruled.append(f"{dotted('defaults', top, *path)} has no effect: {why}")
    return overruled


def _merge_rules(
    merged: RolePolicy, section: PolicySection, by: ScopedValue, top: str, pinned: dict[Path, ScopeRef]
) -> list[str]:
    shapes, overruled = _shapes(merged.shape), []
    for path, rule in section.rules.items():
        held = merged.rules.setdefault(path, {})
        wider, fixed = dict(held), merged.defaults.get(path) if path in pinned else None
        for name, value in rule.items():
            at, scoped = dotted("rules", top, *path, name), by._replace(value=value)
            if name == "step":
                scoped = scoped._replace(start=rule.get("min", wider["min"].value if "min" in wider else 0))
            if name == "defaultFrom" and path in pinned:
                overruled.append(f"{at} has no effect: {pinned[path]} has fixed that field")
            elif name not in ("min", "max") and not _is_restricted(path):
                held[name] = scoped
            elif other := find_conflict(shapes.get(path), name, scoped, wider, fixed):
                overruled.append(f"{at} has no effect: no value could satisfy both it and the policy of {other.scope}")
            elif name not in wider:
                held[name] = scoped
            else:
                held[name] = stricter(shapes.get(path), name, wider[name], scoped)
                if held[name] is wider[name] and wider[name].value != value:
                    overruled.append(f"{at} has no effect: the rule of {wider[name].scope} holds too")
    return overruled


def _closed_by(merged: RolePolicy, items: Path) -> ScopeRef | None:
    """The scope whose `canAdd: false` closes a list. A narrower scope's default item must not get round it."""
    rule = merged.rules.get(items, {}).get("canAdd")
    return rule.scope if rule and not rule.value and _is_restricted(items) else None


def _is_restricted(path: Path) -> bool:
    return path[:1] in RESTRICTED_FIELDS or path[:2] in RESTRICTED_FIELDS


def _shapes(spec: Field) -> dict[Path, Field]:
    """By the path of its rules, each field of a spec and of its lists' items."""
    shapes = dict(spec.leaves())
    lists = [(path, shape) for path, shape in shapes.items() if shape.kind == "items"]
    return shapes | {at: each for path, shape in lists for at, each in shape.leaves((*path, ATTRIBUTES))}


def _pinned_by(merged: RolePolicy, path: Path) -> ScopeRef | None:
    """The scope that fixes a field's value, so a narrower default is ignored. A number with no default stays open."""
    rule = merged.rules[path]
    if not _is_restricted(path):
        return None
    if "locked" in rule:
        return rule["locked"].scope
    if "canEdit" not in rule or rule["canEdit"].value:
        return None
    is_number = any(at == path and shape.kind in NUMERIC for at, shape in merged.shape.leaves())
    return None if is_number and path not in merged.defaults and "defaultFrom" not in rule else rule["canEdit"].scope


def default_source(rule: Rule) -> Path | None:
    return tuple(rule["defaultFrom"].value["field"].split(".")) if "defaultFrom" in rule else None


def _check_sources(merged: RolePolicy, section: PolicySection, top: str) -> None:
    """Validates `defaultFrom` on the merged rules, since two scopes can make a cycle between them."""
    kinds = {path: shape.kind for path, shape in merged.shape.leaves()}
    for path in section.rules:
        where, chain = dotted("rules", top, *path, "defaultFrom.field"), [path]
        while source := default_source(merged.rules.get(chain[-1], {})):
            if kinds.get(source) not in NUMERIC or (kinds[source] == "quantity") != (kinds[chain[-1]] == "quantity"):
                wanted = "quantity" if kinds[chain[-1]] == "quantity" else "number"
                raise InvalidFieldError(f"{where}: {dotted(*source)!r} is not a field that holds a {wanted}")
            if source in chain:
                raise InvalidFieldError(
                    f"{where}: it is a cycle: {' from '.join(dotted(*p) for p in (*chain, source))}"
                )
            chain.append(source)


def check_imposed(merged: RolePolicy, asset: Asset, scope: ScopeRef) -> None:
    """Imposing a host path or NFS export is no way round a wider ban, unless a cluster administrator saved it."""
    closer = _closed_by(merged, ("storage", asset.spec.kind, INSTANCES))
    if not asset.spec.vouched and closer and scope_depth(closer) < scope_depth(scope):
        raise InvalidFieldError(
            f"imposedAssets: {scope} imposes the {asset.spec.kind} data source {asset.spec.name}, "
            f"but {closer} allows none to be added; a cluster administrator can allow it by saving that data source"
        )


def _impose(merged: RolePolicy, asset_id: str, assets: Mapping[str, Asset], scope: ScopeRef) -> None:
    if asset_id not in assets:
        raise InvalidFieldError(f"imposedAssets: there is no data source {asset_id[:64]!r}")
    check_imposed(merged, assets[asset_id], scope)
    part = with_asset({}, assets[asset_id])
    for path, shape in merged.shape.leaves():
        for item in (value_at(part, path) or ()) if shape.kind == "items" else ():
            key = item.get(shape.key) or asset_id
            if (taken := merged.imposed_items.get((*path, INSTANCES, key))) and taken.value != item:
                key = asset_id  # Assets of two scopes may have one name.
            merged.imposed_items.setdefault((*path, INSTANCES, key), ScopedValue(item, scope))
