"""With a simulated driver: NVML's functions are replaced."""

from types import SimpleNamespace

import pynvml

from muster.node_agent import nvml
from muster.proto.reports import GpuDevice


def test_a_lost_gpu_is_reported_beside_the_others(monkeypatch):
    def handle(index):
        if index == 0:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
        return index

    driver = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 2,
        "nvmlDeviceGetHandleByIndex": handle,
        "nvmlDeviceGetUUID": lambda index: f"GPU-{index}",
        "nvmlDeviceGetName": lambda _: "NVIDIA L4",
        "nvmlDeviceGetMemoryInfo": lambda _: SimpleNamespace(total=23034 * 2**20),
    }
    for name, function in driver.items():
        monkeypatch.setattr(pynvml, name, function)
    report = nvml.read("n")
    assert report.devices == (GpuDevice(index=1, uuid="GPU-1", model="NVIDIA L4", memory_mib=23034),)
    assert report.problem.startswith("cannot read GPU 0: ")
