"""The policies of a project's scopes, as one."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from muster.assets import with_asset
from muster.policies import documents
from muster.policies.documents import INSTANCES, Section
from muster.policies.fields import NUMERIC, Field, Path, Role, dotted, fields_of, value_at
from muster.proto.resources.assets import Asset
from muster.proto.resources.policies import WorkloadPolicy
from muster.proto.resources.scopes import SCOPE_TYPES, ScopeRef
from muster.proto.units import InvalidFieldError

GUARDED = ("security", "compute")
"""For rules on these, the widest scope wins."""


class Stated(NamedTuple):
    value: Any
    scope: ScopeRef
    borrowed: bool = False
    """The master has it from the workers, since that policy has no section for the master."""


Rule = dict[str, Stated]


@dataclass
class Merged:
    """What holds for one role, by the paths of `Section`."""

    shape: Field
    defaults: dict[Path, Stated] = field(default_factory=dict)
    rules: dict[Path, Rule] = field(default_factory=dict)
    imposed: dict[str, ScopeRef] = field(default_factory=dict)
    imposed_items: dict[Path, Stated] = field(default_factory=dict)
    """What those assets mount."""
    overruled: list[str] = field(default_factory=list)
    """What the nearest policy says in vain, and why."""


@dataclass
class Effective:
    """Falsy if no policy applies."""

    workload_type: str
    policies: list[WorkloadPolicy]
    """The widest first."""
    roles: dict[Role, Merged]
    problem: str = ""
    """Why one of the policies is invalid. Every workload is then refused."""

    def __bool__(self) -> bool:
        return bool(self.policies)

    def imposed_on(self, role: Role) -> list[str]:
        return list(self.of(role).imposed)

    def of(self, role: Role) -> Merged:
        return self.roles.get(role, self.roles["worker"])


def effective(
    policies: Iterable[WorkloadPolicy],
    department: str,
    project: str,
    workload_type: str,
    assets: Mapping[str, Asset] | None = None,
    *,
    judging: str = "",
) -> Effective:
    """Given `assets`, `apply` mounts the imposed ones itself, whatever the rules on storage say.

    `judging` is the type of the workload, where the policies of another type stand in for its own.
    """
    binding = [
        p for p in policies if p.spec.workload_type == workload_type and p.spec.scope.covers(department, project)
    ]
    binding.sort(key=lambda policy: (depth(policy.spec.scope), policy.metadata.name))
    made = Effective(judging or workload_type, binding, blank(judging or workload_type))
    for policy in binding:
        try:
            lay_over(made.roles, policy, assets)
        except InvalidFieldError as error:
            made.problem = (
                f"the policy of {policy.spec.scope} for {workload_type} (WorkloadPolicy {policy.metadata.name}) is "
                f"invalid, so none is accepted until an administrator corrects it: {error}"
            )
            break
    return made


def in_force(
    policies: Collection[WorkloadPolicy],
    department: str,
    project: str,
    workload_type: str,
    assets: Mapping[str, Asset] | None = None,
) -> Effective:
    """What a workload is held to. A distributed training without a policy of its type is a training like any other."""
    own = effective(policies, department, project, workload_type, assets)
    if own or workload_type != "distributed":
        return own
    return effective(policies, department, project, "trainings", assets, judging=workload_type)


def depth(scope: ScopeRef) -> int:
    return SCOPE_TYPES.index(scope.type) if scope.type in SCOPE_TYPES else 0


def lay_over(roles: dict[Role, Merged], policy: WorkloadPolicy, assets: Mapping[str, Asset] | None = None) -> None:
    """Adds a policy to those of wider scopes."""
    spec, sections = policy.spec, documents.read(policy.spec)
    for role, merged in roles.items():
        top = role if spec.workload_type == "distributed" else ""
        _merge(merged, sections.get(role, sections["worker"]), spec.scope, top, borrowed=role not in sections)
        if role in sections:
            _check_sources(merged, sections[role], top)
        for asset_id in spec.imposed_on(role):
            merged.imposed.setdefault(asset_id, spec.scope)
            if assets is not None:
                _impose(merged, asset_id, assets, spec.scope)


def blank(workload_type: str) -> dict[Role, Merged]:
    roles: tuple[Role, ...] = ("worker", "master") if workload_type == "distributed" else ("worker",)
    return {role: Merged(fields_of(workload_type, role)) for role in roles}


def _merge(merged: Merged, section: Section, scope: ScopeRef, top: str, *, borrowed: bool) -> None:
    pinned = {path: by for path in merged.rules if (by := _pinned_by(merged, path))}
    overruled = []
    for path, value in section.defaults.items():
        if path not in pinned:
            merged.defaults[path] = Stated(value, scope, borrowed)
        elif path not in merged.defaults or merged.defaults[path].value != value:
            overruled.append(f"{dotted('defaults', top, *path)} has no effect: {pinned[path]} has fixed that field")
    for path, rule in section.rules.items():
        held = merged.rules.setdefault(path, {})
        for name, value in rule.items():
            at = dotted("rules", top, *path, name)
            if name == "defaultFrom" and path in pinned:
                overruled.append(f"{at} has no effect: {pinned[path]} has fixed that field")
            elif name not in held or path[0] not in GUARDED:
                held[name] = Stated(value, scope, borrowed)
            elif held[name].value != value:
                overruled.append(f"{at} has no effect: {held[name].scope} sets it, and on {path[0]} the widest wins")
    merged.overruled = [] if borrowed else overruled


def _pinned_by(merged: Merged, path: Path) -> ScopeRef | None:
    """A nearer default would undo a wider `canEdit: false`. Only a number that was left open may still be given."""
    rule = merged.rules[path]
    if path[0] not in GUARDED:
        return None
    if "locked" in rule:
        return rule["locked"].scope
    if "canEdit" not in rule or rule["canEdit"].value:
        return None
    is_number = any(at == path and shape.kind in NUMERIC for at, shape in merged.shape.leaves())
    return None if is_number and path not in merged.defaults and "defaultFrom" not in rule else rule["canEdit"].scope


def source_of(rule: Rule) -> Path | None:
    return tuple(rule["defaultFrom"].value["field"].split(".")) if "defaultFrom" in rule else None


def _check_sources(merged: Merged, section: Section, top: str) -> None:
    """On the merged rules, since two scopes can make a cycle between them."""
    kinds = {path: shape.kind for path, shape in merged.shape.leaves()}
    for path in section.rules:
        where, chain = dotted("rules", top, *path, "defaultFrom.field"), [path]
        while source := source_of(merged.rules.get(chain[-1], {})):
            if kinds.get(source) not in NUMERIC or (kinds[source] == "quantity") != (kinds[chain[-1]] == "quantity"):
                wanted = "quantity" if kinds[chain[-1]] == "quantity" else "number"
                raise InvalidFieldError(f"{where}: {dotted(*source)!r} is not a field that holds a {wanted}")
            if source in chain:
                raise InvalidFieldError(
                    f"{where}: it is a cycle: {' from '.join(dotted(*p) for p in (*chain, source))}"
                )
            chain.append(source)


def _impose(merged: Merged, asset_id: str, assets: Mapping[str, Asset], scope: ScopeRef) -> None:
    if asset_id not in assets:
        raise InvalidFieldError(f"imposedAssets: there is no data source {asset_id[:64]!r}")
    part = with_asset({}, assets[asset_id])
    for path, shape in merged.shape.leaves():
        for item in (value_at(part, path) or ()) if shape.kind == "items" else ():
            key = item.get(shape.key) or asset_id
            if (taken := merged.imposed_items.get((*path, INSTANCES, key))) and taken.value != item:
                key = asset_id  # Assets of two scopes may have one name.
            merged.imposed_items.setdefault((*path, INSTANCES, key), Stated(item, scope))
