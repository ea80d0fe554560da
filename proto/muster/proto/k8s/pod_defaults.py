"""LimitRanges and RuntimeClasses, from which the API server completes a new pod."""

import msgspec

from muster.proto.k8s.meta import Fields, Kind, Object, Quantity
from muster.proto.k8s.pods import Toleration


class LimitRangeItem(Fields, kw_only=True):
    type: str = ""
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    max_limit_request_ratio: dict[str, Quantity] = {}


class LimitRangeSpec(Fields, kw_only=True):
    limits: list[LimitRangeItem] = []


class LimitRange(Object, kw_only=True):
    KIND = Kind("v1", "LimitRange", "limitranges", namespaced=True)
    spec: LimitRangeSpec = msgspec.field(default_factory=LimitRangeSpec)


class Overhead(Fields, kw_only=True):
    pod_fixed: dict[str, Quantity] = {}


class RuntimeScheduling(Fields, kw_only=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object, kw_only=True):
    KIND = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses")
    overhead: Overhead = msgspec.field(default_factory=Overhead)
    scheduling: RuntimeScheduling = msgspec.field(default_factory=RuntimeScheduling)
