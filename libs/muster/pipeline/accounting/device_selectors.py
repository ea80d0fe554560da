"""Device selectors: whether a device meets the CEL expressions of a DeviceClass or a request."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from muster.pipeline.accounting.deadline import check_deadline
from muster.proto.k8s.devices import Device
from muster.proto.units import InvalidFieldError, errors_at

MAX_EXPRESSION = 10_240
"""Kubernetes' limit, in characters."""

Values = dict[tuple[str, str], tuple[str, Any]]
"""The type and value of each attribute, by its domain and name."""

_READS_ANY_NAME = re.compile(r"\b(size|all|exists|exists_one|map|filter)\s*\(|\+|\bin\s+device\.\w+(?![\w\[])")


@dataclass(slots=True)
class _Selector:
    reads_any_name: bool
    too_costly: str = ""
    """The error, once it has been too costly on one device. It is then tried on no other."""


def attributes_of(driver: str, device: Device) -> Values:
    typed = ((name, next(iter(value.items()), ("", None))) for name, value in device.attributes.items())
    return {_qualified(driver, name): pair for name, pair in typed if isinstance(pair[1], str | int)}


def capacity_of(driver: str, device: Device) -> Values:
    return {_qualified(driver, name): ("quantity", amount.value) for name, amount in device.capacity.items()}


def check(expression: str) -> None:
    """Raises `InvalidFieldError` for a selector that could not be evaluated on any device."""
    # The library takes a second to load, which a cluster without device classes is spared.
    from muster.pipeline.accounting import cel

    check_deadline()
    with errors_at(f"the selector {expression[:120]!r} is not understood"):
        if len(expression) > MAX_EXPRESSION:
            raise InvalidFieldError(f"it is longer than the limit of {MAX_EXPRESSION} characters")
        cel.parse(expression)


def selects(expression: str, driver: str, *values: Values) -> bool | str:
    """True, false, or why the expression fails on this device."""
    # Evaluating takes a millisecond. Without what it never mentions, such as a UUID, most devices are the same.
    selector = _selector(expression)
    everything = selector.reads_any_name
    mentioned = tuple(item for each in values for item in each.items() if everything or item[0][1] in expression)
    return selector.too_costly or _evaluate(expression, driver, mentioned)


def _qualified(driver: str, name: str) -> tuple[str, str]:
    domain, _, name = name.rpartition("/")
    return domain or driver, name


@lru_cache(maxsize=1024)
def _selector(expression: str) -> _Selector:
    return _Selector(bool(_READS_ANY_NAME.search(expression)))


@lru_cache(maxsize=65_536)
def _evaluate(expression: str, driver: str, values: tuple[tuple[tuple[str, str], tuple[str, Any]], ...]) -> bool | str:
    from muster.pipeline.accounting import cel

    check_deadline()
    try:
        return cel.evaluate(expression, driver, values)
    except (InvalidFieldError, cel.TooCostlyError) as error:
        failure = f"the selector {expression[:120]!r} fails: {error}"
        if isinstance(error, cel.TooCostlyError):
            _selector(expression).too_costly = failure
        return failure
