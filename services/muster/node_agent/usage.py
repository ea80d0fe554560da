"""Attributes each GPU's usage to pods, and times how long they idle. Usage that is in doubt is unknown, never idle."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from muster.node_agent.devices import PodDevices, Process, Reading, total
from muster.node_agent.pods import NodePod
from muster.proto.reports import GpuUse


class DeviceUsers(NamedTuple):
    """A device, the workloads' pods that it is given to, and its processes by the UID of their pod."""

    reading: Reading
    users: list[NodePod]
    processes: dict[str, list[Process]]

    def memory_mib(self, uid: str) -> int | None:
        if self.reading.processes is None:
            return None
        return total(process.memory_mib for process in self.processes.get(uid, ()))


def device_users(
    readings: Iterable[Reading], pods: Mapping[str, NodePod], pod_devices: PodDevices, pod_of: Callable[[int], str]
) -> list[DeviceUsers]:
    users: dict[str, dict[str, NodePod]] = defaultdict(dict)
    claimants = []
    for key, pod in pods.items():
        if not pod.reserves:
            for uuid in pod.share.uuids if pod.share else pod_devices.get(key, ()):
                users[uuid][pod.uid] = pod
            if pod.manifest.spec.resource_claims:
                claimants.append(pod)
    found = []
    for reading in readings:
        processes: dict[str, list[Process]] = {}
        for process in reading.processes or ():
            processes.setdefault(process.pod_uid or pod_of(process.pid), []).append(process)
        # Not every kubelet reports DRA claims, so a process on the device counts as proof too.
        here = users[reading.uuid] | {pod.uid: pod for pod in claimants if pod.uid in processes}
        found.append(DeviceUsers(reading, list(here.values()), processes))
    return found


class UsageMeter:
    def __init__(self, idle_percent: int, window_seconds: float) -> None:
        self.idle_since: dict[tuple[str, str], float] = {}  # By pod UID and device UUID.
        self._idle_percent, self._window_seconds = idle_percent, window_seconds
        self._read_at = 0.0

    def uses(self, devices: Iterable[DeviceUsers], now: float) -> tuple[GpuUse, ...]:
        before = self.idle_since if now - self._read_at <= self._window_seconds else {}
        self.idle_since, self._read_at = {}, now
        found = []
        for device in devices:
            for pod in device.users:
                if not pod.running:
                    continue
                percent, peak, memory_mib = self._measure(device, pod)
                key, idle_ms = (pod.uid, device.reading.uuid), 0
                if peak is not None and peak <= self._idle_percent:
                    self.idle_since[key] = before.get(key, now)
                    idle_ms = int(1000 * (now - self.idle_since[key]))
                if percent is not None or memory_mib is not None:
                    found.append(
                        GpuUse(
                            pod_uid=pod.uid,
                            uuid=device.reading.uuid,
                            utilization_percent=percent,
                            memory_mib=memory_mib,
                            idle_ms=idle_ms,
                        )
                    )
        return tuple(found)

    def _measure(self, device: DeviceUsers, pod: NodePod) -> tuple[int | None, int | None, int | None]:
        """Its utilisation, its peak utilisation and its memory."""
        reading, memory_mib = device.reading, device.memory_mib(pod.uid)
        if not pod.share and len(device.users) == 1:
            return reading.utilization_percent, reading.peak_percent, reading.memory_used_mib
        if reading.peak_percent is not None and reading.peak_percent <= self._idle_percent:
            return reading.utilization_percent, reading.peak_percent, memory_mib
        percent = self._part(device, pod)
        return percent, percent, memory_mib

    def _part(self, device: DeviceUsers, pod: NodePod) -> int | None:
        """A pod's part of a device that is not known to be idle."""
        percents = {uid: total(each.utilization_percent for each in own) for uid, own in device.processes.items()}
        own = percents.get(pod.uid, 0)
        if own is None or own > self._idle_percent:
            return own and min(own, 100)
        # It looks idle, which is believed only if the other pods account for the work. That of a process which has
        # ended, or of an MPS server, could be anyone's.
        users = {user.uid for user in device.users}
        if any(percent != 0 for uid, percent in percents.items() if uid not in users):
            return None
        if device.reading.peak_percent is None:
            return percents.get(pod.uid)
        return own if any((percent or 0) > self._idle_percent for percent in percents.values()) else None
