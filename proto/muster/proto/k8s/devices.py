"""Dynamic resource allocation: the devices that drivers offer, their classes, and pods' claims on them."""

from typing import Any

import msgspec

from muster.proto.k8s.meta import Fields, Kind, Object

_API = "resource.k8s.io/v1"


class DeviceTaint(Fields, kw_only=True):
    effect: str = ""


class Device(Fields, kw_only=True):
    name: str = ""
    attributes: dict[str, dict[str, Any]] = {}
    """Each has one of `string`, `int`, `bool` and `version`."""
    taints: list[DeviceTaint] = []
    consumes_counters: list[Fields] = []
    binding_conditions: list[str] = []


class SlicePool(Fields, kw_only=True):
    name: str = ""
    generation: int = 0


class SliceSpec(Fields, kw_only=True):
    driver: str = ""
    pool: SlicePool = msgspec.field(default_factory=SlicePool)
    node_name: str = ""
    devices: list[Device] = []


class ResourceSlice(Object, kw_only=True):
    KIND = Kind(_API, "ResourceSlice", "resourceslices")
    spec: SliceSpec = msgspec.field(default_factory=SliceSpec)


class Cel(Fields, kw_only=True):
    expression: str = ""


class DeviceSelector(Fields, kw_only=True):
    cel: Cel = msgspec.field(default_factory=Cel)


class ClassSpec(Fields, kw_only=True):
    selectors: list[DeviceSelector] = []


class DeviceClass(Object, kw_only=True):
    KIND = Kind(_API, "DeviceClass", "deviceclasses")
    spec: ClassSpec = msgspec.field(default_factory=ClassSpec)


class ExactRequest(Fields, kw_only=True):
    device_class_name: str = ""
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    selectors: list[DeviceSelector] = []
    capacity: Fields | None = None


class DeviceRequest(Fields, kw_only=True):
    name: str = ""
    exactly: ExactRequest | None = None


class DeviceClaim(Fields, kw_only=True):
    requests: list[DeviceRequest] = []
    constraints: list[Fields] = []


class ResourceClaimSpec(Fields, kw_only=True):
    devices: DeviceClaim = msgspec.field(default_factory=DeviceClaim)


class AllocatedDevice(Fields, kw_only=True):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False


class AllocatedDevices(Fields, kw_only=True):
    results: list[AllocatedDevice] = []


class Allocation(Fields, kw_only=True):
    devices: AllocatedDevices = msgspec.field(default_factory=AllocatedDevices)


class Consumer(Fields, kw_only=True):
    name: str = ""
    uid: str = ""


class ResourceClaimStatus(Fields, kw_only=True):
    allocation: Allocation | None = None
    reserved_for: list[Consumer] = []


class ResourceClaim(Object, kw_only=True):
    KIND = Kind(_API, "ResourceClaim", "resourceclaims", namespaced=True)
    spec: ResourceClaimSpec = msgspec.field(default_factory=ResourceClaimSpec)
    status: ResourceClaimStatus = msgspec.field(default_factory=ResourceClaimStatus)


class ClaimTemplateSpec(Fields, kw_only=True):
    spec: ResourceClaimSpec = msgspec.field(default_factory=ResourceClaimSpec)


class ResourceClaimTemplate(Object, kw_only=True):
    KIND = Kind(_API, "ResourceClaimTemplate", "resourceclaimtemplates", namespaced=True)
    spec: ClaimTemplateSpec = msgspec.field(default_factory=ClaimTemplateSpec)


DEVICE_KINDS: tuple[type[Object], ...] = (DeviceClass, ResourceSlice, ResourceClaim)
"""Kubernetes serves these from 1.34."""
