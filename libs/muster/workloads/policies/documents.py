"""Converts between Run:ai's nested policy document and flat maps by path, which are simple to merge."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Annotated, Any

from msgspec import Meta

from muster.proto.api.submission_parts import Text, Word
from muster.proto.resources.policies import WorkloadPolicySpec
from muster.proto.units import InvalidFieldError
from muster.workloads.policies.fields import NUMERIC, Field, Path, Role, Spec, as_text, dotted, fields_of, parse_value

MAX_ENTRIES = 512
INSTANCES, ATTRIBUTES = "instances", "attributes"

_FLAG, _WORD, _TEXT = Field("boolean", bool), Field("text", Word), Field("text", Text)
_FACTOR = Field("number", Annotated[float, Meta(ge=1e-6, le=1e6)])
_RULES_BY_KIND = {
    **dict.fromkeys(NUMERIC, ("min", "max", "step", "options", "defaultFrom")),
    **dict.fromkeys(("text", "words"), ("options",)),
}


@dataclass
class PolicySection:
    """One role's defaults and rules. A default item and its `locked` rule are at (*list, "instances", its key)."""

    defaults: dict[Path, Any] = field(default_factory=dict)
    rules: dict[Path, dict[str, Any]] = field(default_factory=dict)


def parse(spec: WorkloadPolicySpec) -> dict[Role, PolicySection]:
    """Refuses what is unknown or of the wrong type. There is a master's section only if the policy has one."""
    defaults, rules = spec.defaults, spec.rules
    if spec.workload_type != "distributed":
        return {"worker": _section(fields_of(spec.workload_type), defaults, rules, "")}
    roles: tuple[Role, ...] = ("worker", "master")
    defaults, rules = _mapping(defaults, "defaults", roles), _mapping(rules, "rules", roles)
    sections = {r: _section(fields_of("distributed", r), defaults.get(r, {}), rules.get(r, {}), r) for r in roles}
    return {role: each for role, each in sections.items() if role == "worker" or each.defaults or each.rules}


def unparse(sections: dict[Role, PolicySection], workload_type: str) -> tuple[Spec, Spec]:
    """The defaults and the rules, nested again."""
    defaults: Spec = {}
    rules: Spec = {}
    for role, section in sections.items():
        top = (role,) if workload_type == "distributed" else ()
        for path, value in section.defaults.items():
            if is_item(path):
                _group(defaults, (*top, *path[:-2])).setdefault(INSTANCES, []).append(value)
            else:
                _group(defaults, (*top, *path[:-1]))[path[-1]] = value
        for path, rule in section.rules.items():
            if is_item(path):
                _group(rules, (*top, *path[:-1])).setdefault("locked", []).append(path[-1])
            else:
                _group(rules, (*top, *path)).update(rule)
    return defaults, rules


def is_item(path: Path) -> bool:
    return path[-2:-1] == (INSTANCES,)


def _group(document: Spec, path: Path) -> Spec:
    for name in path:
        document = document.setdefault(name, {})
    return document


def _section(shape: Field, defaults: Any, rules: Any, role: str) -> PolicySection:
    section = PolicySection()
    _read_defaults(section, shape, defaults, (), dotted("defaults", role))
    _read_rules(section, shape, rules, (), dotted("rules", role))
    return section


def _read_defaults(section: PolicySection, shape: Field, given: Any, path: Path, where: str) -> None:
    if shape.kind == "group":
        for name, value in _mapping(given, where, tuple(shape.fields)).items():
            _read_defaults(section, shape.fields[name], value, (*path, name), f"{where}.{name}")
    elif shape.kind == "items":
        given, each = _mapping(given, where, (INSTANCES, ATTRIBUTES)), Field("group", None, shape.fields)
        if ATTRIBUTES in given:
            _read_defaults(section, each, _item(given[ATTRIBUTES]), (*path, ATTRIBUTES), f"{where}.{ATTRIBUTES}")
        for at, value in _entries(given.get(INSTANCES, []), f"{where}.{INSTANCES}"):
            _read_defaults(item := PolicySection(), each, _item(value), (), at)
            if not (key := item.defaults.get((shape.key,))):
                raise InvalidFieldError(f"{at}.{shape.key}: it is required, since the item is known by it")
            if (*path, INSTANCES, key) in section.defaults:
                raise InvalidFieldError(f"{at}.{shape.key}: {key!r} is there twice")
            section.defaults[*path, INSTANCES, key] = unparse({"worker": item}, "")[0]
    else:
        section.defaults[path] = parse_value(shape, given, where)


def _item(given: Any) -> Any:
    """Run:ai's clients send `exclude: false` with every item."""
    return {k: v for k, v in given.items() if k != "exclude" or v} if isinstance(given, dict) else given


def _read_rules(section: PolicySection, shape: Field, given: Any, path: Path, where: str) -> None:
    if shape.kind == "group":
        for name, value in _mapping(given, where, tuple(shape.fields)).items():
            _read_rules(section, shape.fields[name], value, (*path, name), f"{where}.{name}")
    elif shape.kind == "items":
        given, each = _mapping(given, where, (INSTANCES, ATTRIBUTES)), Field("group", None, shape.fields)
        _read_rules(section, each, given.get(ATTRIBUTES, {}), (*path, ATTRIBUTES), f"{where}.{ATTRIBUTES}")
        where = f"{where}.{INSTANCES}"
        rule = _mapping(given.get(INSTANCES, {}), where, ("canAdd", "locked"))
        if "canAdd" in rule:
            section.rules[*path, INSTANCES] = {"canAdd": parse_value(_FLAG, rule["canAdd"], f"{where}.canAdd")}
        for at, key in _entries(rule.get("locked", []), f"{where}.locked"):
            section.rules[*path, INSTANCES, parse_value(_WORD, key, at)] = {"locked": True}
    else:
        known = ("required", "canEdit", *_RULES_BY_KIND.get(shape.kind, ()))
        rule = _mapping(given, where, tuple(n for n in known if n != "defaultFrom" or ATTRIBUTES not in path))
        if rule := {name: _rule(shape, name, value, f"{where}.{name}") for name, value in rule.items() if value != []}:
            section.rules[path] = rule


def _rule(shape: Field, name: str, given: Any, where: str) -> Any:
    if name in ("required", "canEdit"):
        return parse_value(_FLAG, given, where)
    if name == "options":
        return [_option(_WORD if shape.kind == "words" else shape, each, at) for at, each in _entries(given, where)]
    if name == "defaultFrom":
        given = _mapping(given, where, ("field", "factor"))
        source = parse_value(_WORD, given.get("field"), f"{where}.field")
        return {"field": source, "factor": parse_value(_FACTOR, given.get("factor", 1), f"{where}.factor")}
    return parse_value(shape, given, where)


def _option(shape: Field, given: Any, where: str) -> Spec:
    given = _mapping(given if isinstance(given, dict) else {"value": given}, where, ("value", "displayed"))
    label = {"displayed": parse_value(_TEXT, given["displayed"], f"{where}.displayed")} if "displayed" in given else {}
    return {"value": parse_value(shape, given.get("value"), f"{where}.value"), **label}


def _mapping(given: Any, where: str, known: tuple[str, ...]) -> Spec:
    """Validates the keys. Drops nulls, and `sourceOfRule`, which only Muster sets."""
    if not isinstance(given, dict):
        raise InvalidFieldError(f"{where}: write a mapping, with any of {', '.join(known)}")
    given = {as_text(name): value for name, value in given.items() if value is not None and name != "sourceOfRule"}
    for name in given:
        if name not in known:
            close = get_close_matches(name[:64], known, 1, 0.75)
            hint = f"did you mean {close[0]}?" if close else f"use {', '.join(known)}"
            raise InvalidFieldError(f"{where}.{name[:64]}: it is unknown here; {hint}")
    return dict(given)


def _entries(given: Any, where: str) -> list[tuple[str, Any]]:
    if not isinstance(given, list) or len(given) > MAX_ENTRIES:
        raise InvalidFieldError(f"{where}: write a list, of at most {MAX_ENTRIES}")
    return [(f"{where}[{index}]", each) for index, each in enumerate(given)]
