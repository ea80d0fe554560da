"""What is free on a node: CPU, memory, whole and shared GPUs, and the devices that ResourceClaims use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache

from msgspec.structs import replace

from muster.engine.amounts import Vector, add_count, plus
from muster.engine.facts import AssignedDevices, Shape
from muster.pipeline.accounting.accelerators import Replicas, gpu_milli_of, offered_gpu_milli
from muster.pipeline.accounting.claims import ClaimNeed, DeviceFilter, Request
from muster.pipeline.accounting.device_allocator import pick, spare_counters
from muster.pipeline.accounting.devices import DeviceId, NodeDevices, OfferedDevice, exclusive
from muster.pipeline.accounting.sharing import device_slivers
from muster.proto.allocations import EXTENDED, ClaimAllocation
from muster.proto.labels import GPU


def allocations_in(devices: AssignedDevices) -> Iterator[ClaimAllocation]:
    return (each for each in devices if not isinstance(each, str))


def shared_gpus_in(devices: AssignedDevices) -> tuple[str, ...]:
    return tuple(each for each in devices if isinstance(each, str))


@lru_cache(maxsize=4096)
def without_claim_names(shape: Shape) -> Shape:
    """The shape with its shared claims made anonymous. What fits a node does not depend on which ones they are."""
    return replace(shape, claims=tuple(replace(need, claim="/") if need.shared else need for need in shape.claims))


def own_charge(shape: Shape, devices: AssignedDevices, available: NodeResources) -> Vector:
    """What a pod costs with these devices, apart from the claims that it shares."""
    own = [each for each in allocations_in(devices) if not each.shared]
    if any(each.claim == EXTENDED for each in own):
        rest, needs = available.claim_devices.split(shape)
        if any(need.claim == EXTENDED for need in needs):
            shape = rest
        elif available.charge(shape)[0]:  # The class or the devices have gone, and the resource's name says enough.
            own = [each for each in own if each.claim != EXTENDED]
    return plus(available.charge(shape), (sum(each.gpu_milli for each in own), 0, 0))


class DeviceUsage:
    """Which of one node's own devices are in use. Victims and their successors may count one twice."""

    __slots__ = ("_holders", "_taken", "offer")

    def __init__(self, offer: NodeDevices) -> None:
        self.offer = offer
        self._taken: Counter[DeviceId] = Counter()
        self._holders: Counter[tuple[str, DeviceId]] = Counter()  # For shared claims.

    def copy(self) -> DeviceUsage:
        available = DeviceUsage(self.offer)
        available._taken, available._holders = self._taken.copy(), self._holders.copy()
        return available

    def is_taken(self, device: OfferedDevice) -> bool:
        return device.id in self._taken

    def split(self, shape: Shape) -> tuple[Shape, tuple[ClaimNeed, ...]]:
        """Split a shape into its plain resources, and the claims that this node's devices must meet."""
        provided = self.offer.extended_resources
        asked = [(name, count) for name, count in ((GPU, shape.gpus), *shape.extended) if count and name in provided]
        if not asked and not shape.claims:
            return shape, ()
        return _split(shape, tuple((name, provided[name], count) for name, count in asked))

    def fits(self, needs: tuple[ClaimNeed, ...], given: AssignedDevices) -> bool:
        """With no allocations `given`, shared claims and devices on the network are left to `DeviceClaims`."""
        if allocations := list(allocations_in(given)):
            return self.admits(allocations)
        own = [need for need in needs if not need.shared]
        return not own or pick(own, self.offer, self.is_taken) is not None

    def admits(self, allocations: list[ClaimAllocation]) -> bool:
        """Whether no other claim has these devices, or the counters that they draw on."""
        new = set()
        for allocation in allocations:
            for device in exclusive(allocation.devices):
                if self._taken[device] != self._holders[allocation.claim, device]:
                    return False
                new.add(device)
        if not self.offer.drawing:
            return True
        spare = spare_counters(self.offer, lambda device: device.id in new or device.id in self._taken)
        return all(spare[name] >= 0 for device in self.offer.drawing if device.id in new for name in device.counters)

    def change(self, devices: AssignedDevices, sign: int) -> None:
        """Take a pod's devices (-1) or give them back (+1)."""
        for allocation in allocations_in(devices):
            for device in exclusive(allocation.devices):
                if device in self.offer.local:
                    add_count(self._taken, device, -sign)
                    if allocation.shared:
                        add_count(self._holders, (allocation.claim, device), -sign)

    def free_gpu_milli(self) -> int:
        return max(self.offer.gpu_milli - sum(self.offer.local[device].gpu_milli for device in self._taken), 0)

    def free(self, resource: str) -> int:
        """How much of an extended resource its devices can still provide."""
        wanted = self.offer.extended_resources.get(resource)
        return sum(not self.is_taken(device) for device in self.offer.usable(wanted)) if wanted else 0


NO_DEVICES = DeviceUsage(NodeDevices())
"""For every node without devices. It never changes, since none is its own."""


class NodeResources:
    """What is free. It goes negative when a node shrinks under its pods."""

    __slots__ = (
        "claim_devices",
        "cpu_milli",
        "device_mib",
        "extended",
        "gpus",
        "memory_bytes",
        "replicas",
        "shared",
        "slots",
    )

    def __init__(self, allocatable: Mapping[str, int], device_mib: int, replicas: Replicas = ()) -> None:
        self.extended = dict(allocatable)
        self.gpus = self.extended.pop(GPU, 0)
        self.cpu_milli = self.extended.pop("cpu", 0)
        self.memory_bytes = self.extended.pop("memory", 0)
        self.slots = self.extended.pop("pods", 110)
        self.device_mib, self.replicas = device_mib, replicas
        self.shared: dict[str, int] = {}
        """The free slivers of each GPU that fractions are using."""
        self.claim_devices = NO_DEVICES

    def copy(self) -> NodeResources:
        available = NodeResources(self.extended, self.device_mib, self.replicas)
        available.gpus, available.cpu_milli, available.memory_bytes = self.gpus, self.cpu_milli, self.memory_bytes
        available.slots, available.shared = self.slots, dict(self.shared)
        if self.claim_devices is not NO_DEVICES:
            available.claim_devices = self.claim_devices.copy()
        return available

    def fits(self, shape: Shape, devices: AssignedDevices = ()) -> bool:
        """Whether a pod fits, on the given devices if any are given. Only what it asks for counts."""
        needs: tuple[ClaimNeed, ...] = ()
        if shape.claims or self.claim_devices is not NO_DEVICES:
            shape, needs = self.claim_devices.split(shape)
        if (
            self.slots < 1
            or (shape.gpus > self.gpus and shape.gpus)
            or (shape.cpu_milli > self.cpu_milli and shape.cpu_milli)
            or (shape.memory_bytes > self.memory_bytes and shape.memory_bytes)
        ):
            return False
        for name, count in shape.extended:
            if count > self.extended.get(name, 0):
                return False
        if needs and not self.claim_devices.fits(needs, devices):
            return False
        if not shape.share:
            return True
        slivers = shape.share.slivers(self.device_mib)
        if names := shared_gpus_in(devices) if devices else ():
            if any(self.shared.get(device, slivers) < slivers for device in names):
                return False
            unopened = sum(device not in self.shared for device in names)
        else:
            unopened = shape.share.devices - sum(free >= slivers for free in self.shared.values())
        # Each GPU that it opens gets a reservation pod, which takes a slot.
        return unopened <= 0 or (
            unopened <= min(self.gpus, self.slots - 1) and slivers <= device_slivers(self.device_mib)
        )

    def change(self, shape: Shape, devices: AssignedDevices, sign: int) -> None:
        """Take a pod's resources (-1) or give them back (+1)."""
        if self.claim_devices is not NO_DEVICES:
            shape, _ = self.claim_devices.split(shape)
            self.claim_devices.change(devices, sign)
        self.slots += sign * shape.slots
        self.gpus += sign * shape.gpus
        self.cpu_milli += sign * shape.cpu_milli
        self.memory_bytes += sign * shape.memory_bytes
        for name, count in shape.extended:
            self.extended[name] = self.extended.get(name, 0) + sign * count
        if shape.share:
            whole = device_slivers(self.device_mib)
            for device in shared_gpus_in(devices):
                before = self.shared.pop(device, whole)
                after = before + sign * shape.share.slivers(self.device_mib)
                freed = (after == whole) - (before == whole)
                self.gpus += freed
                self.slots += freed  # Its reservation pod's.
                if after != whole:
                    self.shared[device] = after

    def charge(self, shape: Shape) -> Vector:
        """What a pod costs its queue here."""
        return shape.charge(self.device_mib, self.replicas)

    def whole_gpu_milli(self) -> int:
        """The physical GPUs behind the free `nvidia.com/gpu`."""
        return offered_gpu_milli({GPU: self.gpus}, self.replicas) if self.replicas else 1000 * max(self.gpus, 0)

    def gpu_room(self) -> tuple[int, int]:
        """The milli-GPUs of its free whole GPUs, in claims too, and those of its emptiest device."""
        whole = self.whole_gpu_milli() + 1000 * self.claim_devices.free(GPU)
        return whole, 1000 if self.gpus > 0 else max(self.shared.values(), default=0) // (self.device_mib or 1)

    def accelerators(self) -> frozenset[str]:
        """The resources that it has any of, and that cost GPUs."""
        return frozenset(n for n, count in ((GPU, self.gpus), *self.extended.items()) if count > 0 and gpu_milli_of(n))

    def row(self) -> tuple[int, int, int, int]:
        """Free milli-GPUs in any form, millicores, bytes and slots: an upper bound on what can fit."""
        gpu_milli = self.whole_gpu_milli()
        for free in self.shared.values():
            gpu_milli += max(-(-free // (self.device_mib or 1)), 0)
        if self.extended:
            gpu_milli += offered_gpu_milli(self.extended, self.replicas)
        if self.claim_devices is not NO_DEVICES:
            gpu_milli += self.claim_devices.free_gpu_milli()
        return gpu_milli, max(self.cpu_milli, 0), max(self.memory_bytes, 0), max(self.slots, 0)


@lru_cache(maxsize=4096)
def _split(shape: Shape, provided: tuple[tuple[str, DeviceFilter, int], ...]) -> tuple[Shape, tuple[ClaimNeed, ...]]:
    names = {name for name, _, _ in provided}
    extended = tuple(each for each in shape.extended if each[0] not in names)
    rest = replace(shape, gpus=0 if GPU in names else shape.gpus, extended=extended, claims=())
    requests = tuple((Request(*each),) for each in provided)
    return rest, (*shape.claims, ClaimNeed(EXTENDED, requests)) if provided else shape.claims
