"""This node's GPUs, from the NVIDIA driver."""

import asyncio

import pynvml

from muster.bus import ViewWriter
from muster.proto.reports import GpuDevice, GpuReport


class NvmlInventory:
    """A missing driver is something to report, not a `problem` of the agent's: it may be installed later."""

    name = "GPU inventory"

    def __init__(self, node: str, reports: ViewWriter[GpuReport], every_seconds: float) -> None:
        self.synced = asyncio.Event()
        self._node, self._reports, self._every_seconds = node, reports, every_seconds

    @property
    def problem(self) -> str:
        return "" if self.synced.is_set() else "asking the driver"

    async def run(self) -> None:
        while True:
            self._reports.put(self._node, await asyncio.to_thread(read, self._node))
            self.synced.set()
            await asyncio.sleep(self._every_seconds)


def read(node: str) -> GpuReport:
    """One failed GPU does not hide the others. The driver is held only briefly, so that it can be upgraded."""
    devices, problems = [], []
    try:
        pynvml.nvmlInit()
        try:
            for index in range(pynvml.nvmlDeviceGetCount()):
                try:
                    devices.append(_device(index))
                except pynvml.NVMLError as error:
                    problems.append(f"cannot read GPU {index}: {error}")
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        problems.append(f"cannot use the NVIDIA driver: {error}")
    return GpuReport(node=node, devices=tuple(devices), problem="; ".join(problems))


def _device(index: int) -> GpuDevice:
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    return GpuDevice(
        index=index,
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        model=pynvml.nvmlDeviceGetName(handle),
        memory_mib=pynvml.nvmlDeviceGetMemoryInfo(handle).total // 2**20,
    )
