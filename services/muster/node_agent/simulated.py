"""Simulates a node's GPUs from its capacity and labels, and the kubelet's allocation of them to pods.

Their use and faults come from annotations. No annotation names a process, so none can lead to a signal.
"""

import re
from collections import Counter
from contextlib import suppress

from muster.node_agent.checkpoint import Checkpoint
from muster.node_agent.devices import PodDevices, Process, Reading, Sample, total
from muster.node_agent.dra import ClaimIndex, SliceIndex
from muster.node_agent.health import xid_fault
from muster.node_agent.pods import NodePod, NodeState, whole_number
from muster.pipeline.accounting.accelerators import replicas_of, whole_devices
from muster.pipeline.accounting.sharing import device_memory_mib
from muster.proto import labels
from muster.proto.k8s.nodes import Node
from muster.proto.units import InvalidFieldError, parse_quantity

MAX_GPUS = 1024
RESOURCES = (labels.GPU, f"{labels.GPU}.shared")
UTILIZATION = "muster.dev/gpu-utilization"
MEMORY_USED = "muster.dev/gpu-memory-used"
FAULTS = "muster.dev/gpu-faults"


class SimulatedNode:
    """A simulated `Machine`."""

    def __init__(self, host: NodeState, slices: SliceIndex, claims: ClaimIndex, state_folder: str = "") -> None:
        self._host, self._slices, self._claims = host, slices, claims
        self._checkpoint = Checkpoint(state_folder, f"allocations/{host.name}", dict[str, tuple[str, ...]])
        self._given = self._checkpoint.load()  # By pod UID.
        self._pod_devices: PodDevices = {}

    async def pod_devices(self) -> PodDevices:
        pods, (uuids, faults, _) = self._host.pods, self._inventory()
        given = {pod.uid: kept for pod in pods.values() if (kept := self._allocated(pod, uuids))}
        taken = Counter(uuid for kept in given.values() for uuid in kept)
        node = self._host.node or Node()
        sliced = replicas_of(node.metadata.labels, node.status.capacity or node.status.allocatable)
        replicas = max((count for name, count in sliced if name in RESOURCES), default=1)
        free = [uuid for index, uuid in enumerate(uuids) if not faults.get(index) for _ in range(taken[uuid], replicas)]
        for pod in pods.values():
            if pod.uid not in given and 0 < (count := _requested(pod)) <= len(free):
                given[pod.uid], free = tuple(free[:count]), free[count:]
        if given != self._given:
            self._given = given
            self._checkpoint.save(given)
        offered = self._slices.on(self._host.name)
        self._pod_devices = {
            key: (
                *dict.fromkeys(given.get(pod.uid, ())),
                *(offered[n] for n in self._claims.of(pod.uid) if n in offered),
            )
            for key, pod in pods.items()
        }
        return self._pod_devices

    async def read(self) -> Sample:
        uuids, faults, problem = self._inventory()
        processes: dict[str, list[Process]] = {
            uuid: [] for uuid in (*uuids, *self._slices.on(self._host.name).values())
        }
        for key, pod in self._host.pods.items():
            if pod.running and not pod.reserves:
                for uuid in pod.share.uuids if pod.share else self._pod_devices.get(key, ()):
                    processes.get(uuid, []).extend(self.processes_of(pod))
        node_labels = (self._host.node or Node()).metadata.labels
        model, memory_mib = node_labels.get(labels.NODE_GPU_PRODUCT, "unknown"), device_memory_mib(node_labels)
        readings = (
            _reading(index, uuid, model, memory_mib, faults.get(index, ""), running)
            for index, (uuid, running) in enumerate(processes.items())
        )
        return Sample(tuple(readings), problem)

    def processes_of(self, pod: NodePod) -> list[Process]:
        """What a running pod has on each of its GPUs. What is not a number is not measured."""
        annotations = pod.manifest.metadata.annotations
        percent = whole_number(annotations.get(UTILIZATION, "100"))
        memory_mib = whole_number(annotations.get(MEMORY_USED, "" if percent is None else "0"))
        return [Process(0, memory_mib, percent, pod.uid)]

    def _allocated(self, pod: NodePod, uuids: list[str]) -> tuple[str, ...]:
        named = pod.manifest.metadata.annotations.get(labels.RESERVED_GPU) if pod.reserves else None
        return (named,) if named and named in uuids else self._given.get(pod.uid, ())

    def _inventory(self) -> tuple[list[str], dict[int, str], str]:
        """The device plugin's GPUs, faults by index, and what is wrong with the Node."""
        node = self._host.node or Node()
        try:
            capacity = node.status.capacity or node.status.allocatable
            offer = {name: parse_quantity(capacity.get(name, 0)) for name in RESOURCES}
            count = whole_devices(offer, replicas_of(node.metadata.labels, capacity))
            if count > MAX_GPUS:
                raise InvalidFieldError(f"{count} is more than the {MAX_GPUS} GPUs that a node can simulate")
        except InvalidFieldError as error:
            return [], {}, f"status.capacity[{labels.GPU}]: {error}"
        faults, problem = {}, ""
        for entry in filter(str.strip, node.metadata.annotations.get(FAULTS, "").split(",")):
            if found := re.fullmatch(r"([0-9]{1,4}) *= *(XID ([0-9]{1,4})|.{1,200})", entry.strip()):
                faults[int(found[1])] = xid_fault(int(found[3])) if found[3] else found[2]
            else:
                problem = f"annotation {FAULTS}: {entry[:40]!r} is not like 0=XID 79"
        return [f"simulated-{self._host.name}-{index}" for index in range(count)], faults, problem


def _requested(pod: NodePod) -> int:
    with suppress(InvalidFieldError):
        containers = pod.manifest.spec.containers
        return sum(parse_quantity(each.resources.limits.get(name, 0)) for each in containers for name in RESOURCES)
    return 0


def _reading(index: int, uuid: str, model: str, memory_mib: int, fault: str, processes: list[Process]) -> Reading:
    summed = total(each.utilization_percent for each in processes)
    percent = None if summed is None else min(summed, 100)
    used_mib = total(each.memory_mib for each in processes)
    return Reading(
        index=index,
        uuid=uuid,
        model=model,
        memory_mib=memory_mib,
        memory_used_mib=used_mib,
        memory_free_mib=None if used_mib is None or not memory_mib else max(0, memory_mib - used_mib),
        utilization_percent=percent,
        peak_percent=percent,
        processes=tuple(processes),
        fault=fault,
    )
