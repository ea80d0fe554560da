"""The fields that a policy can refer to. They come from the API's spec structs, so a new field needs nothing here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from typing import Any, Literal

import msgspec
from msgspec import inspect

from muster.proto.api import submission, submission_parts
from muster.proto.units import InvalidFieldError, quantity_at
from muster.proto.validation import field_problem

Path = tuple[str, ...]
Spec = dict[str, Any]
Role = Literal["worker", "master"]
Kind = Literal["text", "boolean", "integer", "number", "quantity", "words", "whole", "group", "items"]
"""`items` is a keyed list. A `whole` is a structure that is taken or left in one piece."""

NUMERIC = ("integer", "number", "quantity")
_SPECS = {info.plural: bodies.spec for info, bodies in submission.BODIES.items()}
_SCALARS: dict[type, Kind] = {inspect.BoolType: "boolean", inspect.IntType: "integer", inspect.FloatType: "number"}
_AMOUNT = inspect.type_info(submission_parts.Amount)
_TRUTH = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)


@dataclass(frozen=True)
class Field:
    kind: Kind
    annotation: Any
    fields: Mapping[str, "Field"] = field(default_factory=dict)
    """The fields of a group, or of each item of a list."""

    @property
    def key(self) -> str:
        """The field by which an item is known."""
        return next(name for name in ("name", "resource", "id") if name in self.fields)

    def leaves(self, path: Path = ()) -> Iterator[tuple[Path, "Field"]]:
        """Every field below it, with its path. It descends into groups but not into lists."""
        for name, below in self.fields.items():
            yield from below.leaves((*path, name)) if below.kind == "group" else [((*path, name), below)]


def fields_of(workload_type: str, role: Role = "worker") -> Field:
    if workload_type not in _SPECS:
        raise InvalidFieldError(f"workloadType: use one of {', '.join(_SPECS)}")
    return _field(submission.WorkspaceSpec if role == "master" else _SPECS[workload_type])


@cache
def _field(annotation: Any) -> Field:
    info = inspect.type_info(annotation)
    if isinstance(info, inspect.UnionType):
        info = [each for each in info.types if not isinstance(each, inspect.NoneType)][-1]
    if info == _AMOUNT:
        return Field("quantity", annotation)
    match info.type if isinstance(info, inspect.Metadata) else info:
        case inspect.StructType(cls=cls) if cls is not submission_parts.NodeAffinityRequired:
            return Field("group", cls, _members(cls))
        case inspect.ListType(item_type=inspect.StructType(cls=cls)) if issubclass(cls, submission_parts.Item):
            return Field("items", annotation, _members(cls))
        case inspect.ListType(item_type=inspect.StrType()):
            return Field("words", annotation)
        case inspect.ListType() | inspect.StructType():
            return Field("whole", annotation)
        case other:
            return Field(_SCALARS.get(type(other), "text"), annotation)


def _members(struct: type[msgspec.Struct]) -> dict[str, Field]:
    return {each.encode_name: _field(each.type) for each in msgspec.structs.fields(struct) if each.name != "exclude"}


def parse_value(shape: Field, value: Any, where: str) -> Any:
    """Converts `value` to the field's type. In YAML, 8 may be meant as a number or as text."""
    if shape.kind == "words" and isinstance(value, list):
        value = [as_text(each) for each in value]
    elif shape.kind in ("text", "quantity"):
        value = as_text(value)
    elif shape.kind == "boolean" and isinstance(value, str):
        value = _TRUTH.get(value.lower(), value)
    try:
        value = msgspec.to_builtins(msgspec.convert(value, shape.annotation, strict=False))
    except msgspec.ValidationError as error:
        if shape.kind in NUMERIC and isinstance(value, str) and "got `str`" in str(error):
            wanted = "a whole number" if shape.kind == "integer" else "a number like 2 or 0.5"
            raise InvalidFieldError(f"{where}: write {wanted}, not {value[:64]!r}") from None
        raise InvalidFieldError(field_problem(error, where).replace(" | null", "")) from None
    if value is None:
        raise InvalidFieldError(f"{where}: it has no value")
    if shape.kind == "quantity":
        exact(value, where)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


def exact(value: str | float, where: str = "") -> Fraction:
    """A number or a quantity, such that 0.1 + 0.2 is 0.3 and 1G is 1000M."""
    if isinstance(value, int | float):
        return Fraction(str(round(value, 9)))
    return Fraction(quantity_at(str(value), where))


def value_at(spec: Any, path: Path) -> Any:
    """None for what is left out or empty text."""
    for name in path:
        spec = spec.get(name) if isinstance(spec, dict) else None
    return None if spec == "" else spec


def put(spec: Spec, path: Path, value: Any) -> None:
    for name in path[:-1]:
        spec[name] = spec.get(name) or {}
        spec = spec[name]
    spec[path[-1]] = value


def dotted(*path: str) -> str:
    return ".".join(filter(None, path))
