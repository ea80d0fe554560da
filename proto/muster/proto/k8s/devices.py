"""Dynamic resource allocation: the devices that drivers offer, their classes, and pods' claims on them.

The structs have the layout of `v1`, which `v1beta2` shares. What `v1beta1` keeps elsewhere is moved as it is decoded.
The API server writes null for a slice without devices, and for a claim without requests.
"""

from typing import Any

import msgspec

from muster.proto.k8s.meta import Fields, FrozenFields, Kind, Object, Quantity
from muster.proto.k8s.nodes import NodeSelector, Taint
from muster.proto.k8s.pods import Toleration

_API = "resource.k8s.io/v1"
_OLDER = ("resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1")


class Amount(Fields, kw_only=True):
    value: Quantity = 0


class CounterSet(Fields, kw_only=True):
    name: str = ""
    counters: dict[str, Amount] = {}


class CounterUse(Fields, kw_only=True):
    counter_set: str = ""
    counters: dict[str, Amount] = {}


class BasicDevice(Fields, kw_only=True):
    attributes: dict[str, dict[str, Any]] = {}
    """Each has one of `string`, `int`, `bool` and `version`."""
    capacity: dict[str, Amount] = {}
    taints: list[Taint] = []
    consumes_counters: list[CounterUse] = []
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    binds_to_node: bool = False
    binding_conditions: list[str] = []


class Device(BasicDevice, kw_only=True):
    name: str = ""
    basic: BasicDevice | None = None

    def __post_init__(self) -> None:
        if self.basic:
            _copy(BasicDevice, self.basic, self)
            self.basic = None


class SlicePool(Fields, kw_only=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 0


class SliceSpec(Fields, kw_only=True):
    driver: str = ""
    pool: SlicePool = msgspec.field(default_factory=SlicePool)
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    shared_counters: list[CounterSet] = []
    devices_or_null: list[Device] | None = msgspec.field(default=None, name="devices")

    @property
    def devices(self) -> list[Device]:
        return self.devices_or_null or []


class ResourceSlice(Object, kw_only=True):
    KIND = Kind(_API, "ResourceSlice", "resourceslices", older_versions=_OLDER)
    spec: SliceSpec = msgspec.field(default_factory=SliceSpec)


class Cel(Fields, kw_only=True):
    expression: str = ""


class DeviceSelector(Fields, kw_only=True):
    cel: Cel = msgspec.field(default_factory=Cel)


class ClassSpec(Fields, kw_only=True):
    selectors: list[DeviceSelector] = []
    extended_resource_name: str = ""


class DeviceClass(Object, kw_only=True):
    KIND = Kind(_API, "DeviceClass", "deviceclasses", older_versions=_OLDER)
    spec: ClassSpec = msgspec.field(default_factory=ClassSpec)


class ExactRequest(Fields, kw_only=True):
    device_class_name: str = ""
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    selectors: list[DeviceSelector] = []
    tolerations: list[Toleration] = []
    capacity: Fields | None = None


class SubRequest(ExactRequest, kw_only=True):
    name: str = ""


class DeviceRequest(SubRequest, kw_only=True):
    exactly: ExactRequest | None = None
    first_available: list[SubRequest] = []

    def __post_init__(self) -> None:
        if self.device_class_name and not self.exactly:
            self.exactly = ExactRequest()
            _copy(ExactRequest, self, self.exactly)
            _copy(ExactRequest, ExactRequest(), self)


class DeviceConstraint(Fields, kw_only=True):
    requests: list[str] = []
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Fields, kw_only=True):
    requests_or_null: list[DeviceRequest] | None = msgspec.field(default=None, name="requests")
    constraints: list[DeviceConstraint] = []

    @property
    def requests(self) -> list[DeviceRequest]:
        return self.requests_or_null or []


class ResourceClaimSpec(Fields, kw_only=True):
    devices: DeviceClaim = msgspec.field(default_factory=DeviceClaim)


class AllocatedDevice(FrozenFields, kw_only=True, frozen=True):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False


class AllocatedDevices(Fields, kw_only=True):
    results: list[AllocatedDevice] = []


class Allocation(Fields, kw_only=True):
    devices: AllocatedDevices = msgspec.field(default_factory=AllocatedDevices)
    node_selector: NodeSelector | None = None


class Consumer(Fields, kw_only=True):
    resource: str = "pods"
    name: str = ""
    uid: str = ""


class ResourceClaimStatus(Fields, kw_only=True):
    allocation: Allocation | None = None
    reserved_for: list[Consumer] = []


class ResourceClaim(Object, kw_only=True):
    KIND = Kind(_API, "ResourceClaim", "resourceclaims", namespaced=True, older_versions=_OLDER)
    spec: ResourceClaimSpec = msgspec.field(default_factory=ResourceClaimSpec)
    status: ResourceClaimStatus = msgspec.field(default_factory=ResourceClaimStatus)


class ClaimTemplateSpec(Fields, kw_only=True):
    spec: ResourceClaimSpec = msgspec.field(default_factory=ResourceClaimSpec)


class ResourceClaimTemplate(Object, kw_only=True):
    KIND = Kind(_API, "ResourceClaimTemplate", "resourceclaimtemplates", namespaced=True, older_versions=_OLDER)
    spec: ClaimTemplateSpec = msgspec.field(default_factory=ClaimTemplateSpec)


DEVICE_KINDS: tuple[type[Object], ...] = (DeviceClass, ResourceSlice, ResourceClaim)
"""Kubernetes serves these from 1.34, and earlier where the beta versions are switched on."""


def _copy(kind: type[Fields], source: Fields, target: Fields) -> None:
    for name in kind.__struct_fields__:
        setattr(target, name, getattr(source, name))
