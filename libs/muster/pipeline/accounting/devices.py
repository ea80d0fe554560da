"""The devices that ResourceSlices offer, the nodes that reach each, and what each costs in GPU quota."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from muster.pipeline.accounting.claims import DeviceFilter, class_filter
from muster.pipeline.accounting.device_selectors import Values, attributes_of, capacity_of, selects
from muster.proto.k8s.devices import AllocatedDevice, Device, DeviceClass, ResourceSlice, SliceSpec
from muster.proto.k8s.nodes import NodeSelector, Taint, only_node
from muster.proto.units import quantity_or_zero

CLASS_RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"

_ACCELERATOR_DRIVER = re.compile(r"gpu|\b(tpu|npu|neuron|gaudi|habana)\b")
_AMD_PARTITION_MILLI = {"dpx": 500, "tpx": 334, "qpx": 250, "cpx": 125}
_MAX_REMEMBERED_FILTERS = 256

PoolId = tuple[str, str]
CounterId = tuple[str, str, str, str]
"""Driver, pool, counter set and name."""


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str


@dataclass(frozen=True, slots=True)
class OfferedDevice:
    id: DeviceId
    gpu_milli: int
    attributes: Values
    capacity: Values
    taints: tuple[Taint, ...]
    counters: dict[CounterId, int]
    """How much it uses of counters that it shares with other devices, such as the other partitions of its GPU."""
    node: str
    """The one node that decides whether it is free. Empty for a device on the network."""
    reach: NodeSelector | None
    """The nodes that can use it. None is every node."""
    binds_to_node: bool
    complete: bool
    """Whether all of its pool's slices have been seen."""

    def suits(self, wanted: DeviceFilter) -> bool:
        return _matches(wanted, self) is True and _tolerates(wanted, self)


@dataclass(frozen=True)
class NodeDevices:
    """All the devices that pods on one node can be given."""

    devices: tuple[OfferedDevice, ...] = ()
    counters: dict[CounterId, int] = field(default_factory=dict)
    drawing: tuple[OfferedDevice, ...] = ()
    """The devices that draw on those counters, including any that only other nodes reach."""
    extended_resources: dict[str, DeviceFilter] = field(default_factory=dict)
    """The extended resources that are met from these devices, since no device plugin offers them here."""
    failures: dict[DeviceFilter, str] = field(default_factory=dict, compare=False)
    """Why a filter's selectors could not be evaluated on some device."""
    _selected: dict[DeviceFilter, tuple[OfferedDevice, ...]] = field(default_factory=dict, compare=False)

    @cached_property
    def local(self) -> dict[DeviceId, OfferedDevice]:
        return {device.id: device for device in self.devices if device.node}

    @cached_property
    def gpu_milli(self) -> int:
        """The most that its own devices can cost at once. Partitions that overlap count once."""
        by_set: dict[frozenset[object], list[OfferedDevice]] = defaultdict(list)
        for device in self.local.values():
            if device.gpu_milli:
                by_set[frozenset(counter[:3] for counter in device.counters)].append(device)
        return sum(map(self._most_milli, by_set.values()))

    def selected(self, wanted: DeviceFilter) -> tuple[OfferedDevice, ...]:
        """Those that its selectors match, cheapest first, whether or not they are free or tainted."""
        if (found := self._selected.get(wanted)) is None:
            if len(self._selected) >= _MAX_REMEMBERED_FILTERS:
                self._selected.clear()
                self.failures.clear()
            results = [(device, _matches(wanted, device)) for device in self.devices]
            if failure := next((result for _, result in results if isinstance(result, str)), ""):
                self.failures[wanted] = failure
            matching = (device for device, result in results if result is True)
            found = self._selected[wanted] = tuple(sorted(matching, key=lambda device: device.gpu_milli))
        return found

    def usable(self, wanted: DeviceFilter) -> list[OfferedDevice]:
        return [device for device in self.selected(wanted) if not device.taints or _tolerates(wanted, device)]

    def _most_milli(self, devices: list[OfferedDevice]) -> int:
        common = (counter for counter in devices[0].counters if all(d.counters.get(counter) for d in devices))
        bounds = (max(self.counters.get(c, 0) * d.gpu_milli // d.counters[c] for d in devices) for c in common)
        return min([sum(device.gpu_milli for device in devices), *bounds])


class _Pool(NamedTuple):
    devices: dict[DeviceId, OfferedDevice]
    counters: dict[CounterId, int]


class Inventory:
    """DeviceClasses and ResourceSlices, kept current by changes."""

    def __init__(self) -> None:
        self.classes: dict[str, DeviceClass] = {}
        self._slices: dict[PoolId, dict[str, SliceSpec]] = {}
        self._pool_of: dict[str, PoolId] = {}
        self._pools: dict[PoolId, _Pool] = {}
        self._by_node: dict[str, set[PoolId]] = defaultdict(set)  # Pools on the network are under "".

    def put_class(self, name: str, device_class: DeviceClass | None) -> set[str]:
        """Returns the nodes whose devices may have changed, as `put_slice` does. An empty name stands for any."""
        self.classes.pop(name, None)
        self.classes |= {name: device_class} if device_class else {}
        return set(self._by_node)

    def put_slice(self, name: str, offered: ResourceSlice | None) -> set[str]:
        changed = set()
        if pool := self._pool_of.pop(name, None):
            del self._slices[pool][name]
            changed.add(pool)
        if offered:
            self._pool_of[name] = pool = offered.spec.driver, offered.spec.pool.name
            self._slices.setdefault(pool, {})[name] = offered.spec
            changed.add(pool)
        return {node for pool in changed for node in self._read_pool(pool)}

    def device(self, device_id: DeviceId) -> OfferedDevice | None:
        pool = self._pools.get(device_id[:2])
        return pool.devices.get(device_id) if pool else None

    def on(
        self,
        node: str,
        reaches: Callable[[NodeSelector | None], bool],
        has_plugin: Callable[[str], object],
        gpu_milli_of: Callable[[str], int],
    ) -> NodeDevices | None:
        """None for a node without devices. The last two arguments take the name of an extended resource."""
        pools = [self._pools[pool] for pool in sorted({*self._by_node.get(node, ()), *self._by_node.get("", ())})]
        everything = [device for pool in pools for device in pool.devices.values()]
        if not (devices := [d for d in everything if (d.node == node if d.node else reaches(d.reach))]):
            return None
        provided = {name: wanted for name, wanted in self.extended_resources().items() if not has_plugin(name)}
        for name, wanted in provided.items():
            # A device that provides a GPU resource counts as a GPU, whatever its driver is called.
            if milli := gpu_milli_of(name):
                devices = [
                    d if d.gpu_milli or _matches(wanted, d) is not True else replace(d, gpu_milli=milli)
                    for d in devices
                ]
        counters = {counter: amount for pool in pools for counter, amount in pool.counters.items()}
        return NodeDevices(tuple(devices), counters, tuple(d for d in everything if d.counters), provided)

    def overdraws(self, new: set[DeviceId], in_use: Container[DeviceId]) -> bool:
        """Whether devices would take more of a counter than those in use have left."""
        for pool in (self._pools[pool_id] for pool_id in {each[:2] for each in new}):
            taken = [device for device in pool.devices.values() if device.id in new or device.id in in_use]
            for name in {name for device in taken if device.id in new for name in device.counters}:
                if sum(device.counters.get(name, 0) for device in taken) > pool.counters.get(name, 0):
                    return True
        return False

    def gpu_milli(self, results: Iterable[AllocatedDevice], node: NodeDevices | None) -> int:
        """What allocated devices cost. One that is no longer on offer is judged by its driver."""
        offered = {device.id: device for device in node.devices} if node else {}
        found = ((each, offered.get(each) or self.device(each)) for each in exclusive(results))
        return sum(device.gpu_milli if device else _gpu_milli(each.driver, {}) for each, device in found)

    def extended_resources(self) -> dict[str, DeviceFilter]:
        """Of classes that name one resource, the newest has it, and then the first by name."""
        by_name = sorted(self.classes.values(), key=lambda each: each.metadata.name, reverse=True)
        names = {}
        for each in sorted(by_name, key=lambda each: str(each.metadata.creation_timestamp)):
            for name in filter(None, (CLASS_RESOURCE_PREFIX + each.metadata.name, each.spec.extended_resource_name)):
                names[name] = class_filter(each)
        return names

    def _read_pool(self, pool_id: PoolId) -> set[str]:
        before = self._pools.pop(pool_id, None)
        nodes = {device.node for device in before.devices.values()} if before else set()
        for node in nodes:
            self._by_node[node].discard(pool_id)
            if not self._by_node[node]:
                del self._by_node[node]
        if not self._slices[pool_id]:
            del self._slices[pool_id]
            return nodes
        specs = [spec for _, spec in sorted(self._slices[pool_id].items())]
        generation = max(spec.pool.generation for spec in specs)
        specs = [spec for spec in specs if spec.pool.generation == generation]
        counters = {
            (*pool_id, each.name, name): quantity_or_zero(amount.value, 1000)
            for spec in specs
            for each in spec.shared_counters
            for name, amount in each.counters.items()
        }
        self._pools[pool_id] = pool = _Pool({device.id: device for device in _offered(specs)}, counters)
        for device in pool.devices.values():
            self._by_node[device.node].add(pool_id)
            nodes.add(device.node)
        return nodes


def exclusive(results: Iterable[AllocatedDevice]) -> Iterator[DeviceId]:
    """The devices that an allocation keeps from others. Admin access keeps none."""
    return (DeviceId(each.driver, each.pool, each.device) for each in results if not each.admin_access)


def _offered(specs: list[SliceSpec]) -> Iterator[OfferedDevice]:
    places = [(spec, d, d if spec.per_device_node_selection else spec) for spec in specs for d in spec.devices]
    spans_nodes = len({place.node_name for _, _, place in places}) > 1
    for spec, device, place in places:
        # Muster does not wait for binding conditions, so it cannot use a device that has them.
        if (place.node_name or place.node_selector or place.all_nodes) and not device.binding_conditions:
            attributes = attributes_of(spec.driver, device)
            yield OfferedDevice(
                id=DeviceId(spec.driver, spec.pool.name, device.name),
                gpu_milli=_gpu_milli(spec.driver, attributes),
                attributes=attributes,
                capacity=capacity_of(spec.driver, device),
                taints=tuple(taint for taint in device.taints if taint.effect in ("NoSchedule", "NoExecute")),
                counters=_counters(spec, device),
                node="" if spans_nodes and device.consumes_counters else place.node_name,
                reach=only_node(place.node_name) if place.node_name else place.node_selector,
                binds_to_node=device.binds_to_node or bool(place.node_name),
                complete=len(specs) >= spec.pool.resource_slice_count,
            )


def _counters(spec: SliceSpec, device: Device) -> dict[CounterId, int]:
    return {
        (spec.driver, spec.pool.name, use.counter_set, name): quantity_or_zero(amount.value, 1000)
        for use in device.consumes_counters
        for name, amount in use.counters.items()
    }


def _gpu_milli(driver: str, attributes: Values) -> int:
    def text(name: str) -> str:
        return str(attributes.get((driver, name), ("", ""))[1]).lower()

    if text("type") == "mig":
        profile = re.match(r"(?:\dc\.)?(\d{1,2})g", text("profile"))
        return 1000 * int(profile[1]) if profile else 1000
    if text("type") != "gpu" and (not _ACCELERATOR_DRIVER.search(driver) or "channel" in text("type")):
        return 0
    return _AMD_PARTITION_MILLI.get(text("partitionProfile")[:3], 1000)


def _matches(wanted: DeviceFilter, device: OfferedDevice) -> bool | str:
    for expression in (*wanted.of_class, *wanted.of_request):
        if (result := selects(expression, device.id.driver, device.attributes, device.capacity)) is not True:
            return result
    return True


def _tolerates(wanted: DeviceFilter, device: OfferedDevice) -> bool:
    return all(any(each.tolerates(taint) for each in wanted.tolerations) for taint in device.taints)
