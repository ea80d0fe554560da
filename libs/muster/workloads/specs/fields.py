"""Small validators for the fields of a spec. `where` is always the field's path, for the error message."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from muster.proto.api.submission_parts import Item
from muster.proto.units import InvalidFieldError, quantity_at

Manifest = dict[str, Any]

T = TypeVar("T")
ItemT = TypeVar("ItemT", bound=Item)


def included(items: Sequence[ItemT] | None, where: str) -> Iterator[tuple[ItemT, str]]:
    """The items that are not excluded, each with its path."""
    return ((item, f"{where}[{index}]") for index, item in enumerate(items or ()) if not item.exclude)


def required(value: T | None, where: str) -> T:
    if value is None or value == "":
        raise InvalidFieldError(f"{where}: it is required")
    return value


def refuse_if(value: object, where: str, why: str = "Muster does not support it") -> None:
    if value:
        raise InvalidFieldError(f"{where}: {why}")


def quantity(text: str | None, where: str) -> str | None:
    if not text:
        return None
    quantity_at(text, where)
    return text.strip()


def absolute_path(path: str | None, where: str) -> str:
    path = required(path, where)
    refuse_if(not path.startswith("/") or ".." in path.split("/"), where, "a path starts with / and has no ..")
    return path


def compact(**fields: Any) -> Manifest:
    """The fields that are not None or empty. False and 0 are kept."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}
