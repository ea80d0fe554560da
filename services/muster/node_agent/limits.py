"""Which pods on shared GPUs must stop.

One above its limit always must. One between its request and its limit borrows, and must once the device has less free
than its neighbours may be about to take: the whole rest of the request of each that is starting or growing, and some
headroom for the quiet ones. The headroom lets a quiet one begin to grow, which is how it is noticed.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from muster.node_agent.pods import Share, Tenant
from muster.node_agent.use import Occupancy


class Verdict(NamedTuple):
    tenant: Tenant
    reason: str
    message: str


class _Sharer(NamedTuple):
    tenant: Tenant
    share: Share
    used_mib: int
    growing: bool


class Limits:
    def __init__(self, headroom_mib: int, growth_seconds: float) -> None:
        self._headroom_mib, self._growth_seconds = headroom_mib, growth_seconds
        self._seen: dict[tuple[str, str], tuple[int, float]] = {}  # Its memory, and until when it counts as growing.

    def judge(self, devices: Iterable[Occupancy], stopping: Collection[str], now: float) -> list[Verdict]:
        """`stopping` are the UIDs of pods whose memory is already on its way back."""
        before, self._seen = self._seen, {}
        verdicts: dict[str, Verdict] = {}
        shared = [(device, list(self._sharers(device, before, now))) for device in devices]
        for device, sharers in shared:
            for tenant, share, used_mib, _ in sharers:
                if used_mib > share.limit_mib and tenant.uid not in stopping:
                    message = f"{_uses(device, used_mib)}, above its limit of {share.limit_mib} MiB"
                    verdicts.setdefault(tenant.uid, Verdict(tenant, "GpuMemoryLimitExceeded", message))
        for device, sharers in shared:
            if sharers:
                verdicts |= {each.tenant.uid: each for each in self._reclaim(device, sharers, {*stopping, *verdicts})}
        return list(verdicts.values())

    def _sharers(
        self, device: Occupancy, before: dict[tuple[str, str], tuple[int, float]], now: float
    ) -> Iterator[_Sharer]:
        for tenant in device.users:
            if tenant.share and tenant.share.limit_mib and (used_mib := device.memory_mib(tenant.uid)) is not None:
                key = tenant.uid, device.reading.uuid
                last_mib, until = before.get(key, (used_mib, 0))
                if used_mib > last_mib or not tenant.running:
                    until = now + self._growth_seconds
                self._seen[key] = used_mib, until
                yield _Sharer(tenant, tenant.share, used_mib, now < until)

    def _reclaim(self, device: Occupancy, sharers: list[_Sharer], leaving: set[str]) -> Iterator[Verdict]:
        if (free_mib := device.reading.memory_free_mib) is None:
            return
        staying = [each for each in sharers if each.tenant.uid not in leaving]
        owed = {True: 0, False: 0}
        for each in staying:
            if not each.tenant.bound.metadata.deletion_timestamp:
                owed[each.growing] += max(0, each.share.request_mib - each.used_mib)
        needed_mib = owed[True] + min(owed[False], self._headroom_mib)
        coming_mib = free_mib + sum(each.used_mib for each in sharers if each.tenant.uid in leaving)
        for tenant, share, used_mib, _ in sorted(staying, key=lambda each: each.share.request_mib - each.used_mib):
            if coming_mib >= needed_mib or used_mib <= share.request_mib:
                return
            coming_mib += used_mib
            message = (
                f"{_uses(device, used_mib)}, above its request of {share.request_mib} MiB, while its neighbours need "
                f"{needed_mib} MiB of their own requests and {free_mib} MiB are free"
            )
            yield Verdict(tenant, "GpuMemoryReclaimed", message)


def _uses(device: Occupancy, used_mib: int) -> str:
    return f"The pod uses {used_mib} MiB of GPU {device.reading.uuid}"
