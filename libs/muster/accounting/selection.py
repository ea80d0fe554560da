"""A DeviceClass's selectors, which are CEL expressions."""

from functools import cache, lru_cache
from typing import Any

from muster.proto.k8s.devices import Device
from muster.proto.units import InvalidFieldError

_Attributes = tuple[tuple[str, str | int | bool], ...]


def attribute(device: Device, name: str) -> str | int | bool | None:
    return next(iter(device.attributes.get(name, {}).values()), None)


def selects(expression: str, driver: str, device: Device) -> bool:
    """Raises `InvalidFieldError` for an expression that goes beyond a device's driver and attributes."""
    # Evaluating takes milliseconds. Without what it never mentions, such as a UUID, most devices are the same.
    mentioned = (name for name in device.attributes if name.rpartition("/")[2] in expression)
    values = ((name, attribute(device, name)) for name in mentioned)
    verdict = _evaluate(expression, driver, tuple(pair for pair in values if isinstance(pair[1], str | int)))
    if verdict is None:
        raise InvalidFieldError(f"the selector {expression[:120]!r} is not understood")
    return verdict


@lru_cache(maxsize=65_536)
def _evaluate(expression: str, driver: str, attributes: _Attributes) -> bool | None:
    # The library takes a second to load, which a cluster without device classes is spared.
    from celpy.adapter import json_to_cel
    from celpy.celparser import CELParseError
    from celpy.evaluation import CELEvalError

    domains: dict[str, dict[str, Any]] = {driver: {}}
    for qualified, value in attributes:
        domain, _, name = qualified.rpartition("/")
        domains.setdefault(domain or driver, {})[name] = value
    device = json_to_cel({"driver": driver, "attributes": domains})
    try:
        return bool(_program(expression).evaluate({"device": device}))
    except CELEvalError as error:
        lacks_attribute = str(error.args[0]).startswith("no such") and "capacity" not in expression
        return False if lacks_attribute else None
    except (CELParseError, RecursionError):
        return None


@lru_cache(maxsize=256)
def _program(expression: str) -> Any:
    return _environment().program(_environment().compile(expression))


@cache
def _environment() -> Any:
    import celpy

    return celpy.Environment()
