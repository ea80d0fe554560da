"""Claimed devices: what ResourceSlices offer on each node, and what a ResourceClaim asks for.

Muster allocates a count of a class's whole GPUs, and the IMEX channels of NVLink domains. It counts them as extended
resources: one for each class, and one for GPUs of any class, which is what quota pays for.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from muster.accounting.selection import attribute, selects
from muster.proto.k8s.devices import Device, DeviceClass, ResourceClaim, ResourceSlice
from muster.proto.k8s.pods import Pod
from muster.proto.units import InvalidFieldError

CLAIMED_GPUS = "claimed GPUs"
CHANNEL_DRIVER = "compute-domain.nvidia.com"
MAX_CLAIMED = 32
"""Kubernetes' limit for one claim."""

_SUPPORTED = "Muster allocates only a count of whole GPUs of a device class"


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str


class Request(NamedTuple):
    name: str
    device_class: str
    devices: int


class Inventory:
    def __init__(self) -> None:
        self._classes: dict[str, DeviceClass] = {}
        self._slices: dict[str, dict[str, ResourceSlice]] = {}  # By node and name.
        self._nodes: dict[str, str] = {}  # By the name of a slice.
        self._drivers: dict[str, frozenset[str]] = {}  # Those whose usable devices each class selects.

    def put_class(self, name: str, device_class: DeviceClass | None) -> list[str]:
        """Returns the nodes whose offer may have changed, as `put_slice` does."""
        self._classes.pop(name, None)
        self._classes |= {name: device_class} if device_class else {}
        self._drivers.clear()
        return list(self._slices)

    def put_slice(self, name: str, offered: ResourceSlice | None) -> list[str]:
        nodes = []
        if (node := self._nodes.pop(name, None)) is not None:
            nodes.append(node)
            del self._slices[node][name]
            if not self._slices[node]:
                del self._slices[node]
        if offered:
            nodes.append(node := offered.spec.node_name)
            self._nodes[name], self._slices.setdefault(node, {})[name] = node, offered
        self._drivers.clear()
        return nodes

    def devices(self, node: str, class_name: str) -> list[DeviceId]:
        """Those that Muster may allocate, free or not. Raises `InvalidFieldError`."""
        return [each for each, device in self._selected(node, class_name) if _is_usable(each.driver, device)]

    def offer(self, node: str) -> dict[str, int]:
        offer: dict[str, int] = {}
        gpus: set[DeviceId] = set()
        for name in self._classes if node in self._slices else ():
            with suppress(InvalidFieldError):  # The pods that ask for the class are told.
                if devices := self.devices(node, name):
                    offer[_resource(name)] = len(devices)
                    gpus.update(device for device in devices if _makes_gpus(device.driver))
        return offer | {CLAIMED_GPUS: len(gpus)} if gpus else offer

    def asked(self, claim: ResourceClaim) -> Counter[str]:
        """What a claim needs of a node. Raises `InvalidFieldError` for any other form than those supported."""
        asked: Counter[str] = Counter()
        for request in requests(claim):
            asked[_resource(request.device_class)] += request.devices
            if any(map(_makes_gpus, self._drivers_of(request.device_class))):
                asked[CLAIMED_GPUS] += request.devices
        return asked

    def taken(self, claim: ResourceClaim, node: str) -> Counter[str]:
        """What a claim that anyone has allocated, in any form, takes of a node's offer."""
        held, taken = allocated(claim), Counter[str]()
        gpus: set[DeviceId] = set()
        for name in self._classes:
            with suppress(InvalidFieldError):
                devices = held.intersection(self.devices(node, name))
                taken[_resource(name)] = len(devices)
                gpus.update(device for device in devices if _makes_gpus(device.driver))
        return +(taken + Counter({CLAIMED_GPUS: len(gpus)}))

    def _drivers_of(self, class_name: str) -> frozenset[str]:
        if class_name not in self._drivers:
            if class_name not in self._classes:
                raise InvalidFieldError(f"there is no DeviceClass {class_name!r}")
            usable = (devices for node in self._slices if node and (devices := self.devices(node, class_name)))
            drivers = frozenset(device.driver for device in next(usable, ()))
            if not drivers and any(any(self._selected(node, class_name)) for node in self._slices):
                raise InvalidFieldError(f"DeviceClass {class_name} has no whole GPU that can be used; {_SUPPORTED}")
            self._drivers[class_name] = drivers
        return self._drivers[class_name]

    def _selected(self, node: str, class_name: str) -> Iterator[tuple[DeviceId, Device]]:
        if not (device_class := self._classes.get(class_name)):
            return
        expressions = [selector.cel.expression for selector in device_class.spec.selectors]
        specs = [each.spec for _, each in sorted(self._slices.get(node, {}).items())]
        for spec in specs:
            fellows = (other for other in specs if (other.driver, other.pool.name) == (spec.driver, spec.pool.name))
            if spec.pool.generation < max(other.pool.generation for other in fellows):
                continue
            for device in spec.devices:
                try:
                    if all(selects(expression, spec.driver, device) for expression in expressions):
                        yield DeviceId(spec.driver, spec.pool.name, device.name), device
                except InvalidFieldError as error:
                    raise InvalidFieldError(f"DeviceClass {class_name}: {error}") from None


def claim_names(pod: Pod) -> tuple[str, ...]:
    """A claim that Kubernetes has yet to make from its template has an empty name."""
    made = {status.name: status.resource_claim_name for status in pod.status.resource_claim_statuses}
    names = (each.resource_claim_name or made.get(each.name, "") for each in pod.spec.resource_claims)
    return tuple(dict.fromkeys(names))


def requests(claim: ResourceClaim) -> list[Request]:
    """Raises `InvalidFieldError`."""
    found = []
    for request in claim.spec.devices.requests:
        exactly = request.exactly
        others = {
            "firstAvailable": not exactly,
            "constraints": claim.spec.devices.constraints,
            "allocationMode All": exactly and exactly.allocation_mode != "ExactCount",
            "selectors": exactly and exactly.selectors,
            "adminAccess": exactly and exactly.admin_access,
            "capacity": exactly and exactly.capacity,
        }
        if not exactly or any(others.values()):
            form = next(name for name, used in others.items() if used)
            raise InvalidFieldError(f"request {request.name} uses {form}, which is not supported; {_SUPPORTED}")
        found.append(Request(request.name, exactly.device_class_name, exactly.count))
    if any(each.devices < 1 for each in found) or sum(each.devices for each in found) > MAX_CLAIMED:
        raise InvalidFieldError(f"a claim has from 1 to {MAX_CLAIMED} devices")
    return found


def allocated(claim: ResourceClaim) -> set[DeviceId]:
    results = claim.status.allocation.devices.results if claim.status.allocation else ()
    return {DeviceId(each.driver, each.pool, each.device) for each in results if not each.admin_access}


def _resource(class_name: str) -> str:
    return f"devices of class {class_name}"


def _makes_gpus(driver: str) -> bool:
    return "gpu" in driver


def _is_usable(driver: str, device: Device) -> bool:
    """A partition is no whole GPU, and neither is a GPU whose memory partitions draw on."""
    whole = _makes_gpus(driver) and attribute(device, "type") in (None, "gpu") and not device.consumes_counters
    tainted = any(taint.effect in ("NoSchedule", "NoExecute") for taint in device.taints)
    return (whole or driver == CHANNEL_DRIVER) and not tainted and not device.binding_conditions
