"""Decides which pods use too much memory on a shared GPU, and must be stopped.

A pod above its limit is always stopped. A pod between its request and its limit is borrowing, and is stopped once the
GPU has less free memory than the other pods may soon need. That is the rest of the request of each pod that is starting
or growing, plus some headroom for the quiet ones. The headroom lets a quiet pod begin to grow, and so be noticed.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from muster.node_agent.pods import NodePod, Share
from muster.node_agent.usage import DeviceUsers


class Violation(NamedTuple):
    pod: NodePod
    reason: str
    message: str


class _Sharer(NamedTuple):
    pod: NodePod
    share: Share
    used_mib: int
    growing: bool


class Limits:
    def __init__(self, headroom_mib: int, growth_seconds: float) -> None:
        self._headroom_mib, self._growth_seconds = headroom_mib, growth_seconds
        self._seen: dict[tuple[str, str], tuple[int, float]] = {}  # Its memory, and until when it counts as growing.

    def check(self, devices: Iterable[DeviceUsers], stopping: Collection[str], now: float) -> list[Violation]:
        """`stopping` are the UIDs of pods whose memory is already on its way back."""
        before, self._seen = self._seen, {}
        violations: dict[str, Violation] = {}
        shared = [(device, list(self._sharers(device, before, now))) for device in devices]
        for device, sharers in shared:
            for pod, share, used_mib, _ in sharers:
                if used_mib > share.limit_mib and pod.uid not in stopping:
                    message = f"{_uses(device, used_mib)}, above its limit of {share.limit_mib} MiB"
                    violations.setdefault(pod.uid, Violation(pod, "GpuMemoryLimitExceeded", message))
        for device, sharers in shared:
            if sharers:
                violations |= {each.pod.uid: each for each in self._reclaim(device, sharers, {*stopping, *violations})}
        return list(violations.values())

    def _sharers(
        self, device: DeviceUsers, before: dict[tuple[str, str], tuple[int, float]], now: float
    ) -> Iterator[_Sharer]:
        for pod in device.users:
            if pod.share and pod.share.limit_mib and (used_mib := device.memory_mib(pod.uid)) is not None:
                key = pod.uid, device.reading.uuid
                last_mib, until = before.get(key, (used_mib, 0))
                if used_mib > last_mib or not pod.running:
                    until = now + self._growth_seconds
                self._seen[key] = used_mib, until
                yield _Sharer(pod, pod.share, used_mib, now < until)

    def _reclaim(self, device: DeviceUsers, sharers: list[_Sharer], leaving: set[str]) -> Iterator[Violation]:
        if (free_mib := device.reading.memory_free_mib) is None:
            return
        staying = [each for each in sharers if each.pod.uid not in leaving]
        owed = {True: 0, False: 0}
        for each in staying:
            if not each.pod.manifest.metadata.deletion_timestamp:
                owed[each.growing] += max(0, each.share.request_mib - each.used_mib)
        needed_mib = owed[True] + min(owed[False], self._headroom_mib)
        coming_mib = free_mib + sum(each.used_mib for each in sharers if each.pod.uid in leaving)
        for pod, share, used_mib, _ in sorted(staying, key=lambda each: each.share.request_mib - each.used_mib):
            if coming_mib >= needed_mib or used_mib <= share.request_mib:
                return
            coming_mib += used_mib
            message = (
                f"{_uses(device, used_mib)}, above its request of {share.request_mib} MiB, while its neighbours need "
                f"{needed_mib} MiB of their own requests and {free_mib} MiB are free"
            )
            yield Violation(pod, "GpuMemoryReclaimed", message)


def _uses(device: DeviceUsers, used_mib: int) -> str:
    return f"The pod uses {used_mib} MiB of GPU {device.reading.uuid}"
