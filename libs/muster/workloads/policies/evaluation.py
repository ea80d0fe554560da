"""Applies an effective policy to a spec: fills in its defaults, and then checks its rules."""

import copy
import math
from fractions import Fraction
from typing import Any

from muster.proto.workload_types import TYPES_BY_PLURAL
from muster.workloads.masters import WORKLOAD_WIDE_FIELDS, split_roles
from muster.workloads.policies import lists
from muster.workloads.policies.derived_values import (
    DEVICES,
    LIMITS,
    PORTION,
    REQUEST_FIELDS,
    DerivedValue,
    default_fits_request,
    derive,
    gpu_count,
    gpu_request_type,
    is_gpu_path,
)
from muster.workloads.policies.fields import Field, Path, Role, Spec, dotted, exact, put, value_at
from muster.workloads.policies.precedence import EffectivePolicy, RolePolicy, default_source, scope_depth
from muster.workloads.policies.rules import PolicyError, check_field, is_set_to, violation

_IDS = (("security", "runAsUid"), ("security", "runAsGid"))
_UNITS = (("Ti", 2**40), ("T", 10**12), ("Gi", 2**30), ("G", 10**9), ("Mi", 2**20), ("M", 10**6), ("", 1))


def apply(effective: EffectivePolicy, spec: Spec, *, role: Role = "worker", where: str = "spec") -> Spec:
    """A copy of `spec`, in the API's field names, with its defaults. Applying it again changes nothing.

    For that, an item that excludes a default stays, still marked `exclude`. A master's spec must already have what it
    inherits from the workers'.
    """
    if effective.problem:
        raise PolicyError(effective.problem)
    merged, made = effective.of(role), copy.deepcopy(spec)
    if role == "master" and not gpu_count(spec):
        merged = _without_worker_gpus(merged)
    shapes = dict(merged.shape.leaves())
    plain = {path: shape for path, shape in shapes.items() if shape.kind != "items"}
    for path in plain:
        _fill(merged, plain, spec, made, path)
    if role == "worker":
        _fill_from_options(merged, made, effective.workload_type)
    if _fill_requests(merged, spec, made):
        for path in plain:  # Others may take their defaults from those.
            _fill(merged, plain, spec, made, path)
    for path, shape in shapes.items():
        if path not in plain:
            items = lists.apply(merged, shape, path, value_at(made, path), dotted(where, *path))
            if items is not None:
                put(made, path, items)
    _check_rules(merged, plain, made, where)
    return made


def apply_to_distributed(effective: EffectivePolicy, request: Spec) -> Spec:
    """A copy of `request` with the policy applied. If that makes the master differ, it gets its own `masterSpec`.

    The master is checked whether or not it has a spec of its own.
    """
    given, own = request.get("spec") or {}, request.get("masterSpec")
    made = request | {"spec": apply(effective, given)}
    workers, derived = split_roles(made)
    is_contradictory = request.get("masterSpecSameAsWorker") and own  # `specs` refuses it.
    if not effective or derived is None or is_contradictory:
        return made
    start = _without_workers_defaults(effective.of("master"), given, derived) | (own or {})
    master = apply(effective, start, role="master", where="spec (as the master)" if own is None else "masterSpec")
    if own is None and master == derived:
        return made
    if workers.get("numWorkers") == 0:  # The master is the only pod.
        return made | {"spec": made["spec"] | master}
    # The master will inherit what its spec leaves out, so that is checked too.
    master = apply(effective, derived | master, role="master", where="masterSpec")
    return made | {"spec": workers, "masterSpec": master, "masterSpecSameAsWorker": None}


def _check_rules(merged: RolePolicy, shapes: dict[Path, Field], made: Spec, where: str) -> None:
    derived, has_gpus = derive(made), gpu_count(made)
    for path, shape in shapes.items():
        rule, at = merged.rules.get(path), dotted(where, *path)
        if not rule or (is_gpu_path(path) and path != DEVICES and not has_gpus):
            continue
        value, note = derived.get(path) or DerivedValue(value_at(made, path))
        _refuse_if_unbounded(merged, path, value, made, at)
        fixed = _default(merged, shape, path, made)
        if path == DEVICES and fixed and fixed == derived.get(PORTION, DerivedValue(value_at(made, PORTION))).value:
            fixed = 1  # A default of 0.5 devices is half of one.
        elif path == PORTION and fixed is None and not value_at(made, PORTION) and value == 1:
            fixed = 1  # A whole GPU sets no portion.
        check_field(shape, path, rule, value, fixed, at, note)


def _without_worker_gpus(merged: RolePolicy) -> RolePolicy:
    """Drops the GPU defaults and rules that a master inherits from the workers, since it may do without GPUs."""
    merged = copy.copy(merged)
    merged.defaults = {p: d for p, d in merged.defaults.items() if not (d.from_workers and is_gpu_path(p))}
    merged.rules = {
        path: {name: each for name, each in rule.items() if not (each.from_workers and is_gpu_path(path))}
        for path, rule in merged.rules.items()
    }
    return merged


def _fill(merged: RolePolicy, shapes: dict[Path, Field], submitted: Spec, made: Spec, path: Path) -> None:
    if value_at(made, path) is not None:
        return
    rule = merged.rules.get(path, {})
    if (source := default_source(rule)) and source in shapes:
        _fill(merged, shapes, submitted, made, source)
    value = _default(merged, shapes[path], path, made)
    if value is None and path in LIMITS.values() and "max" in rule and not is_set_to(rule, "required", True):
        value = rule["max"].value  # As with a LimitRange: left out, it would be no limit at all.
    if value is not None and (not is_gpu_path(path) or default_fits_request(submitted, made, path, value)):
        put(made, path, copy.deepcopy(value))


def _fill_from_options(merged: RolePolicy, made: Spec, workload_type: str) -> None:
    """Chooses one of the allowed options where the built-in default of an unset field might not be allowed."""
    usual_class = TYPES_BY_PLURAL[workload_type].priority_class
    for field in ("priorityClass", "preemptibility", "nodePools"):
        rule = merged.rules.get((field,), {})
        is_left_to_rule = is_set_to(rule, "required", True) or is_set_to(rule, "canEdit", False)
        if "options" not in rule or made.get(field) or is_left_to_rule:
            continue
        allowed = [option["value"] for option in rule["options"].value]
        if field == "nodePools":
            made[field] = allowed
        elif len(set(allowed)) == 1 if field == "preemptibility" else usual_class not in allowed:
            made[field] = allowed[0]


def _fill_requests(merged: RolePolicy, submitted: Spec, made: Spec) -> bool:
    """Sets an unset CPU or memory request that would be below its minimum, or be a default limit above its maximum."""
    filled = False
    for request, limit in LIMITS.items():
        rule, ceiling = merged.rules.get(request, {}), value_at(made, limit)
        if value_at(made, request) is not None or value_at(submitted, limit) or is_set_to(rule, "required", True):
            continue
        bound = rule.get("max" if ceiling else "min")
        if bound and (not ceiling or exact(ceiling) > exact(bound.value)):
            put(made, request, bound.value)
            filled = True
    return filled


def _default(merged: RolePolicy, shape: Field, path: Path, made: Spec) -> Any:
    rule = merged.rules.get(path, {})
    if (source := default_source(rule)) and (base := value_at(made, source)) is not None:
        return _as_field_value(shape, exact(base, dotted(*source)) * exact(rule["defaultFrom"].value["factor"]))
    return merged.default(path)


def _as_field_value(shape: Field, number: Fraction) -> str | float:
    whole = math.ceil(number)
    if shape.kind == "quantity":
        return next(f"{whole // size}{unit}" for unit, size in _UNITS if whole % size == 0)
    return float(number) if shape.kind == "number" and whole != number else whole


def _refuse_if_unbounded(merged: RolePolicy, path: Path, value: Any, made: Spec, where: str) -> None:
    """Rejects an unset field, a 0 or another type of GPU request where that would escape a bound."""
    least, most = (merged.rules[path].get(name) for name in ("min", "max"))
    if most and path in LIMITS.values() and value is not None and not exact(value, where):
        raise violation(where, f"0 means no limit, which is above the maximum of {most.value}", "max", most.scope)
    if least and least.value and path in _IDS and value is None:
        raise violation(where, f"give one of at least {least.value}, as the image's may be lower", "min", least.scope)
    other = REQUEST_FIELDS.get(gpu_request_type(made) or "", PORTION)
    if not most or path != PORTION or other == PORTION:
        return
    bounds = (rule for name, rule in merged.rules.get(other, {}).items() if name in ("max", "options"))
    depths = [scope_depth(each.scope) for rule in bounds for each in rule.with_wider()]
    for cap in most.with_wider():  # A nearer scope's bound on memory does not lift a wider one's on portions.
        if cap.value < 1 and not any(each <= scope_depth(cap.scope) for each in depths):
            problem = f"ask for a portion of at most {most.value}, since {other[1]} could be more"
            raise violation(where, problem, "max", cap.scope)


def _without_workers_defaults(merged: RolePolicy, given: Spec, inherited: Spec) -> Spec:
    """Drops inherited values that are only the workers' defaults, where the master has a default of its own."""
    kept: Spec = {}
    for path, _ in merged.shape.leaves():
        default, value = merged.defaults.get(path), value_at(inherited, path)
        is_overridden = default and not default.from_workers and value_at(given, path) is None
        if value is not None and (not is_overridden or path[0] in WORKLOAD_WIDE_FIELDS):
            put(kept, path, value)
    return kept
