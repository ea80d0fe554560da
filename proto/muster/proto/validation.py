"""Typed reading of what users wrote, with msgspec's validation errors worded as Muster's own."""

from typing import TypeVar

import msgspec

from muster.proto.units import InvalidFieldError

T = TypeVar("T")

_LONGEST_PROBLEM = 300


def field_problem(error: msgspec.ValidationError, where: str = "") -> str:
    """Such as `spec.replicas: expected int, got str`. `where` is the path of the value that was being read."""
    text = str(error).replace("`", "")
    problem, at, below = text.rpartition(" - at $")
    problem, path = (problem, where + below) if at else (text, where)
    problem = problem[:1].lower() + problem[1:_LONGEST_PROBLEM]
    return f"{path.removeprefix('.')}: {problem}" if path else problem


def convert_field(value: object, shape: type[T], where: str = "") -> T:
    """Raises `InvalidFieldError`."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise InvalidFieldError(field_problem(error, where)) from None


def decode_annotation(text: str | None, shape: type[T]) -> T | None:
    """The JSON in an annotation. None if it is absent or malformed, since anyone may have edited it."""
    try:
        return msgspec.json.decode(text, type=shape) if text else None
    except (msgspec.DecodeError, RecursionError):
        return None
