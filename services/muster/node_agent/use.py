"""Crediting a device's use to pods, and timing their idleness. What is in doubt is unknown, and never idle."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from muster.node_agent.devices import Holders, Process, Reading
from muster.node_agent.pods import Tenant
from muster.proto.reports import GpuUse


class Occupancy(NamedTuple):
    """A device, the workloads' pods that it is given to, and its processes by the UID of their pod."""

    reading: Reading
    users: list[Tenant]
    processes: dict[str, list[Process]]

    def memory_mib(self, uid: str) -> int | None:
        if self.reading.processes is None:
            return None
        return _total(process.memory_mib for process in self.processes.get(uid, ()))


def occupancies(
    readings: Iterable[Reading], tenants: Mapping[str, Tenant], holders: Holders, pod_of: Callable[[int], str]
) -> list[Occupancy]:
    users: dict[str, dict[str, Tenant]] = defaultdict(dict)
    claimants = []
    for key, tenant in tenants.items():
        if not tenant.reserves:
            for uuid in tenant.share.uuids if tenant.share else holders.get(key, ()):
                users[uuid][tenant.uid] = tenant
            if tenant.bound.spec.resource_claims:
                claimants.append(tenant)
    found = []
    for reading in readings:
        processes: dict[str, list[Process]] = {}
        for process in reading.processes or ():
            processes.setdefault(process.pod_uid or pod_of(process.pid), []).append(process)
        # Not every kubelet tells of claims, but a process on the device does.
        here = users[reading.uuid] | {tenant.uid: tenant for tenant in claimants if tenant.uid in processes}
        found.append(Occupancy(reading, list(here.values()), processes))
    return found


class Meter:
    def __init__(self, idle_percent: int, window_seconds: float) -> None:
        self.idle_since: dict[tuple[str, str], float] = {}  # By pod UID and device UUID.
        self._idle_percent, self._window_seconds = idle_percent, window_seconds
        self._read_at = 0.0

    def uses(self, devices: Iterable[Occupancy], now: float) -> tuple[GpuUse, ...]:
        before = self.idle_since if now - self._read_at <= self._window_seconds else {}
        self.idle_since, self._read_at = {}, now
        found = []
        for device in devices:
            for tenant in device.users:
                if not tenant.running:
                    continue
                percent, peak, memory_mib = self._measure(device, tenant)
                key, idle_ms = (tenant.uid, device.reading.uuid), 0
                if peak is not None and peak <= self._idle_percent:
                    self.idle_since[key] = before.get(key, now)
                    idle_ms = int(1000 * (now - self.idle_since[key]))
                if percent is not None or memory_mib is not None:
                    found.append(
                        GpuUse(
                            pod_uid=tenant.uid,
                            uuid=device.reading.uuid,
                            utilization_percent=percent,
                            memory_mib=memory_mib,
                            idle_ms=idle_ms,
                        )
                    )
        return tuple(found)

    def _measure(self, device: Occupancy, tenant: Tenant) -> tuple[int | None, int | None, int | None]:
        """Its utilisation, its peak utilisation and its memory."""
        reading, memory_mib = device.reading, device.memory_mib(tenant.uid)
        if not tenant.share and len(device.users) == 1:
            return reading.utilization_percent, reading.peak_percent, reading.memory_used_mib
        if reading.peak_percent is not None and reading.peak_percent <= self._idle_percent:
            return reading.utilization_percent, reading.peak_percent, memory_mib
        percent = self._part(device, tenant)
        return percent, percent, memory_mib

    def _part(self, device: Occupancy, tenant: Tenant) -> int | None:
        """A pod's part of a device that is not known to be idle."""
        percents = {uid: _total(each.utilization_percent for each in own) for uid, own in device.processes.items()}
        own = percents.get(tenant.uid, 0)
        if own is None or own > self._idle_percent:
            return own and min(own, 100)
        # It looks idle, which is believed only if its neighbours account for the work. That of a process which has
        # ended, or of an MPS server, could be anyone's.
        users = {user.uid for user in device.users}
        if any(percent != 0 for uid, percent in percents.items() if uid not in users):
            return None
        if device.reading.peak_percent is None:
            return percents.get(tenant.uid)
        return own if any((percent or 0) > self._idle_percent for percent in percents.values()) else None


def _total(values: Iterable[int | None]) -> int | None:
    total = 0
    for value in values:
        if value is None:
            return None
        total += value
    return total
