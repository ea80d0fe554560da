"""Applies a policy to a list field: default items, `canAdd`, `locked`, and the defaults and rules for every item."""

import copy

from muster.workloads.policies.derived_values import implicit_default
from muster.workloads.policies.documents import ATTRIBUTES, INSTANCES
from muster.workloads.policies.fields import Field, Path, Spec, dotted, put, value_at
from muster.workloads.policies.precedence import RolePolicy
from muster.workloads.policies.rules import ScopedValue, check_field, is_set_to, same_value, violation

_DESCRIPTIVE_FIELDS = (("name",), ("description",))
_SOURCES = {"value", "secret", "configMap", "podFieldRef", "userCredential"}
"""An environment variable has one of these."""


def apply(merged: RolePolicy, shape: Field, path: Path, given: list[Spec] | None, where: str) -> list[Spec] | None:
    """The items given, then the policy's that they do not name. None if there are neither."""
    imposed = _items(merged.imposed_items, path)
    defaults = _items(merged.defaults, path) | imposed
    made: list[Spec] = []
    named: set[str] = set()
    for index, item in enumerate(given or ()):
        at, key = f"{where}[{index}]", _key_of(shape, path, item, defaults)
        if key is None:
            if not item.get("exclude"):
                _refuse_if_closed(merged, path, at, "nothing may be added to this list")
                made.append(with_attributes(merged, shape, path, item, at))
            continue
        named.add(key)
        default, lock = defaults[key].value, imposed.get(key) or _lock(merged, path, key)
        item = _merge_item(default, item, path)
        if item.get("exclude") or _differs(merged, shape, path, item, default, at):
            if lock:
                rule = "imposedAssets" if key in imposed else "locked"
                raise violation(at, f"{key} may be neither changed nor excluded", rule, lock.scope)
            if path[0] in ("storage", "tolerations") and not item.get("exclude"):  # Only the name would match.
                _refuse_if_closed(merged, path, at, f"{key} may be excluded, but not changed into another")
        if item.get("exclude"):
            made.append({shape.key: key, "exclude": True})
        else:
            made.append(item if key in imposed else with_attributes(merged, shape, path, item, at))
    for key in (key for key in defaults if key not in named):
        item = copy.deepcopy(defaults[key].value)
        made.append(item if key in imposed else with_attributes(merged, shape, path, item, f"{where}[{key}]"))
    return made if made or given is not None else None


def with_attributes(merged: RolePolicy, shape: Field, path: Path, item: Spec, where: str) -> Spec:
    for below, attribute in shape.leaves():
        at = (*path, ATTRIBUTES, *below)
        default = merged.default(at)
        if value_at(item, below) is None and default is not None:
            put(item, below, copy.deepcopy(default))
        if at in merged.rules:
            check_field(attribute, at, merged.rules[at], value_at(item, below), default, dotted(where, *below))
    return item


def _items(scoped: dict[Path, ScopedValue], path: Path) -> dict[str, ScopedValue]:
    return {at[-1]: each for at, each in scoped.items() if at[:-1] == (*path, INSTANCES)}


def _lock(merged: RolePolicy, path: Path, key: str) -> ScopedValue | None:
    return merged.rules.get((*path, INSTANCES, key), {}).get("locked")


def _key_of(shape: Field, path: Path, item: Spec, defaults: dict[str, ScopedValue]) -> str | None:
    """The key of the default item that this one overrides. A mount also matches by path, as it has no name in a pod."""
    place = "mountPath" if "mountPath" in shape.fields else "path"
    if path[0] == "storage" and (at := (item.get(place) or "").rstrip("/")):
        for key, default in defaults.items():
            if default.value.get(place, "").rstrip("/") == at:
                return key
    return str(item[shape.key]) if item.get(shape.key) in defaults else None


def _merge_item(default: Spec, item: Spec, path: Path) -> Spec:
    own = {name: value for name, value in item.items() if value is not None}
    replaced = _SOURCES if path == ("environmentVariables",) and _SOURCES & own.keys() else set()
    return {name: copy.deepcopy(value) for name, value in default.items() if name not in replaced} | own


def _differs(merged: RolePolicy, shape: Field, path: Path, item: Spec, default: Spec, where: str) -> bool:
    for below, attribute in shape.leaves():
        at = (*path, ATTRIBUTES, *below)
        otherwise = merged.defaults[at].value if at in merged.defaults else implicit_default(attribute, at)
        one, other = (otherwise if (value := value_at(each, below)) is None else value for each in (item, default))
        if below not in _DESCRIPTIVE_FIELDS and not same_value(attribute, one, other, where):
            return True
    return False


def _refuse_if_closed(merged: RolePolicy, path: Path, where: str, problem: str) -> None:
    if is_set_to(rule := merged.rules.get((*path, INSTANCES), {}), "canAdd", False):
        raise violation(where, problem, "canAdd", rule["canAdd"].scope)
