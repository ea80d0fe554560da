"""What a pod's ResourceClaims ask for, with their device classes looked up."""

from collections.abc import Mapping

import msgspec

from muster.pipeline.accounting import device_selectors
from muster.proto.k8s.devices import DeviceClass, DeviceRequest, ExactRequest, ResourceClaim
from muster.proto.k8s.pods import Pod, Toleration
from muster.proto.units import InvalidFieldError

MAX_CLAIMED = 32
"""Kubernetes' limit on the devices of one claim."""
MAX_CONSUMERS = 256
"""Kubernetes' limit on the pods that share one."""


class DeviceFilter(msgspec.Struct, frozen=True, cache_hash=True):
    """The CEL selectors and tolerations that a device must meet."""

    device_class: str
    of_class: tuple[str, ...] = ()
    of_request: tuple[str, ...] = ()
    """These two are CEL selectors."""
    tolerations: tuple[Toleration, ...] = ()

    def __str__(self) -> str:
        return f"devices of class {self.device_class}{' matching its selectors' if self.of_request else ''}"


class Request(msgspec.Struct, frozen=True):
    name: str
    """`request/subrequest` for one of `firstAvailable`."""
    filter: DeviceFilter
    count: int | None
    """None asks for all that match."""
    admin_access: bool = False


class Constraint(msgspec.Struct, frozen=True):
    attribute: tuple[str, str]
    requests: tuple[str, ...] = ()
    distinct: bool = False

    def covers(self, request: Request) -> bool:
        return not self.requests or request.name in self.requests or request.name.partition("/")[0] in self.requests


class ClaimNeed(msgspec.Struct, frozen=True, cache_hash=True):
    claim: str
    """As in `ClaimAllocation`. The claims made from one template are equal here, so their pods have one shape."""
    requests: tuple[tuple[Request, ...], ...] = ()
    """Each has its alternatives, best first."""
    constraints: tuple[Constraint, ...] = ()

    @property
    def shared(self) -> bool:
        return "/" in self.claim


def claim_names(pod: Pod) -> dict[str, str]:
    """The claim for each name in `spec.resourceClaims`. It is empty until Kubernetes has made it from its template."""
    made = {status.name: status.resource_claim_name for status in pod.status.resource_claim_statuses}
    needed = (each for each in pod.spec.resource_claims if each.resource_claim_name or made.get(each.name) != "")
    return {each.name: each.resource_claim_name or made.get(each.name, "") for each in needed}


def need_of(name: str, claim: ResourceClaim, classes: Mapping[str, DeviceClass]) -> ClaimNeed:
    """Raises `InvalidFieldError` for a claim that cannot be allocated on any node."""
    requests = tuple(
        tuple(_request(*option, classes) for option in options_of(request).items())
        for request in claim.spec.devices.requests
    )
    if not all(requests):
        raise InvalidFieldError("a request names no deviceClassName, under exactly or firstAvailable")
    if sum(min(option.count or 1 for option in options) for options in requests) > MAX_CLAIMED:
        raise InvalidFieldError(f"a claim has from 1 to {MAX_CLAIMED} devices")
    constraints = []
    for each in claim.spec.devices.constraints:
        domain, _, attribute = (each.match_attribute or each.distinct_attribute).rpartition("/")
        if not domain:
            raise InvalidFieldError("a constraint needs matchAttribute or distinctAttribute, written as DOMAIN/NAME")
        constraints.append(Constraint((domain, attribute), tuple(each.requests), not each.match_attribute))
    return ClaimNeed(name, requests, tuple(constraints))


def options_of(request: DeviceRequest) -> dict[str, ExactRequest]:
    """By the name that an allocation gives each."""
    if request.exactly:
        return {request.name: request.exactly}
    return {f"{request.name}/{option.name}": option for option in request.first_available}


def class_filter(device_class: DeviceClass) -> DeviceFilter:
    return DeviceFilter(device_class.metadata.name, tuple(each.cel.expression for each in device_class.spec.selectors))


def _request(name: str, request: ExactRequest, classes: Mapping[str, DeviceClass]) -> Request:
    if request.device_class_name not in classes:
        raise InvalidFieldError(f"there is no DeviceClass {request.device_class_name!r}")
    if request.capacity:
        raise InvalidFieldError(f"request {name} asks for part of a device's capacity, which is not supported")
    if request.allocation_mode not in ("ExactCount", "All"):
        raise InvalidFieldError(f"request {name} has allocationMode {request.allocation_mode!r}; use ExactCount or All")
    count = None if request.allocation_mode == "All" else request.count
    if count is not None and count < 1:
        raise InvalidFieldError(f"a claim has from 1 to {MAX_CLAIMED} devices")
    of_class = class_filter(classes[request.device_class_name]).of_class
    of_request = tuple(each.cel.expression for each in request.selectors)
    for expression in (*of_class, *of_request):
        device_selectors.check(expression)
    wanted = DeviceFilter(request.device_class_name, of_class, of_request, tuple(request.tolerations))
    return Request(name, wanted, count, request.admin_access)
