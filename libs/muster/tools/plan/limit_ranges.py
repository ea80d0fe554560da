"""A namespace's LimitRanges, applied to a new pod as Kubernetes' LimitRanger does."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from msgspec.structs import replace

from muster.pipeline.accounting.requests import pod_requests
from muster.proto.k8s.meta import Quantity
from muster.proto.k8s.pod_defaults import LimitRange, LimitRangeItem
from muster.proto.k8s.pods import Container, Pod, PodSpec, Resources
from muster.proto.units import InvalidFieldError, errors_at, parse_quantity


def with_defaults(spec: PodSpec, ranges: Sequence[LimitRange]) -> PodSpec:
    """A range's `max` is its default limit, and its default limit, or else its `min`, is its default request."""
    limits: dict[str, Quantity] = {}
    requests: dict[str, Quantity] = {}
    for item in (item for each in ranges for item in each.spec.limits if item.type == "Container"):
        limits = item.max | item.default | limits
        requests = item.min | item.max | item.default | item.default_request | requests

    def completed(container: Container) -> Container:
        own = container.resources
        resources = replace(own, limits=limits | own.limits, requests=requests | own.limits | own.requests)
        return replace(container, resources=resources)

    containers, init_containers = (list(map(completed, each)) for each in (spec.containers, spec.init_containers))
    return replace(spec, containers=containers, init_containers=init_containers)


def checked(spec: PodSpec, ranges: Sequence[LimitRange]) -> PodSpec:
    """Raises `InvalidFieldError` if a pod that has its defaults is outside a range."""
    containers = [*spec.containers, *spec.init_containers]
    for each in ranges:
        for item in each.spec.limits:
            with errors_at(f"LimitRange {each.metadata.name}"):
                if item.type == "Pod":
                    _check("the pod", _totals(spec, "requests"), _totals(spec, "limits"), item)
                for container in containers if item.type == "Container" else ():
                    resources = container.resources
                    _check(f"container {container.name}", _milli(resources.requests), _milli(resources.limits), item)
    return spec


def _check(who: str, requests: Mapping[str, int], limits: Mapping[str, int], item: LimitRangeItem) -> None:
    for name, least in _milli(item.min).items():
        if min(requests.get(name, -1), limits.get(name, least)) < least:
            raise InvalidFieldError(f"{who} must request at least {item.min[name]} of {name}")
    for name, most in _milli(item.max).items():
        if name not in limits or max(limits[name], requests.get(name, 0)) > most:
            raise InvalidFieldError(f"{who} must have a limit of at most {item.max[name]} of {name}")
    for name, ratio in _milli(item.max_limit_request_ratio).items():
        if not requests.get(name) or not limits.get(name) or Fraction(1000 * limits[name], requests[name]) > ratio:
            times = item.max_limit_request_ratio[name]
            raise InvalidFieldError(f"{who} must have a limit of {name} that is at most {times} times its request")
    for name, default in (item.max | item.default).items() if item.type == "Container" else ():
        if requests.get(name, 0) > limits[name] == parse_quantity(default, 1000):
            raise InvalidFieldError(f"{who} requests more {name} than its default limit of {default}; give it a limit")


def _totals(spec: PodSpec, side: str) -> dict[str, int]:
    def one_side(containers: list[Container]) -> list[Container]:
        return [replace(each, resources=Resources(requests=getattr(each.resources, side))) for each in containers]

    whole = spec.resources and Resources(requests=getattr(spec.resources, side))
    alone = PodSpec(containers=one_side(spec.containers), init_containers=one_side(spec.init_containers))
    totals = pod_requests(Pod(spec=replace(alone, resources=whole)))
    return {name: amount * (1 if name == "cpu" else 1000) for name, amount in totals.items()}


def _milli(quantities: Mapping[str, Quantity]) -> dict[str, int]:
    return {name: parse_quantity(value, 1000) for name, value in quantities.items()}
