"""The interfaces through which the agent reads a node's GPUs, and asks the kubelet which pod has which."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import msgspec

from muster.proto.reports import MAX_GPU_COUNT

PodDevices = dict[str, tuple[str, ...]]
"""The UUIDs of the devices that a pod holds, by `namespace/name`."""


class Process(NamedTuple):
    pid: int
    memory_mib: int | None = None
    utilization_percent: int | None = None
    pod_uid: str = ""
    """Set only for a simulated process, which has no pid. A real one is traced through its cgroup."""


class Reading(msgspec.Struct, kw_only=True, frozen=True):
    """A GPU or a MIG instance. None always means that something could not be measured."""

    index: int
    uuid: str
    model: str
    memory_mib: int
    parent: str = ""
    """For a MIG instance, its GPU's UUID."""
    instance_id: int | None = None
    memory_used_mib: int | None = None
    memory_free_mib: int | None = None
    utilization_percent: int | None = None
    peak_percent: int | None = None
    """The highest utilisation since before the last reading, as far as the source remembers."""
    processes: tuple[Process, ...] | None = None
    fault: str = ""
    """What is wrong with it now."""
    xids: tuple[int, ...] = ()
    """The errors that it has raised since the last reading."""
    holder: str = ""
    """The pod that the source believes to hold it."""


def sanitized(reading: Reading) -> Reading:
    """A figure that cannot be true becomes unknown, since readers would refuse the whole report for it."""
    if not 0 <= (reading.utilization_percent or 0) <= 100:
        reading = msgspec.structs.replace(reading, utilization_percent=None, peak_percent=None)
    if not 0 <= (reading.memory_used_mib or 0) <= MAX_GPU_COUNT:
        reading = msgspec.structs.replace(reading, memory_used_mib=None, memory_free_mib=None)
    return reading


def total(figures: Iterable[int | None]) -> int | None:
    """Their sum, which is unknown if any of them is."""
    each = list(figures)
    return None if None in each else sum(filter(None, each))


class Sample(NamedTuple):
    readings: tuple[Reading, ...] = ()
    problem: str = ""


class Devices(Protocol):
    async def read(self) -> Sample:
        """A failure is the sample's `problem`, never an exception."""


class KubeletError(Exception):
    """The kubelet did not say which pod has which device."""


class Machine(Devices, Protocol):
    """A real or simulated node: its GPUs and its kubelet."""

    async def pod_devices(self) -> PodDevices:
        """Raises `KubeletError`."""
