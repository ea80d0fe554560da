"""A stand-in for libnvidia-ml, beneath nvidia-ml-py: the library's own wrappers, structs and errors all run.

Its functions fill the buffers that the wrappers pass, and return NVML's codes. Any other is not supported.
"""

# ruff: noqa: N802
import ctypes
import json
from pathlib import Path

import pynvml

MIB = 2**20
OK, NOT_FOUND = pynvml.NVML_SUCCESS, pynvml.NVML_ERROR_NOT_FOUND
UNSUPPORTED, TOO_SMALL = pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_INSUFFICIENT_SIZE


def gpu(uuid, **more):
    """`processes` are [pid, MiB or None], `work` [pid, percent], and `errors` a code by function, or for "*"."""
    return {"uuid": uuid, "name": "NVIDIA L4", "memory": 10000, "processes": [], "samples": [0], "errors": {}} | more


class Driver:
    def __init__(self, *gpus, file=None):
        """With `file`, the GPUs are read from there at each reading, and list only the processes that are alive."""
        self.gpus, self.xids, self._file, self._listening = list(gpus), [], file, set()

    def install(self, setattr=setattr):  # noqa: A002
        setattr(pynvml, "_LoadNvmlLibrary", lambda: None)
        setattr(pynvml, "_nvmlGetFunctionPointer", self._function)
        return self

    def _function(self, name):
        if name == "nvmlErrorString":
            return lambda code: b"Unknown Error"
        short = name.removeprefix("nvml").removeprefix("Device").split("_v")[0]
        answer = getattr(self, f"_{short}", lambda *_: UNSUPPORTED)

        def call(*arguments):
            arguments = [getattr(each, "_obj", each) for each in arguments]
            if arguments and isinstance(arguments[0], pynvml.c_nvmlDevice_t):
                index, slot = divmod(ctypes.cast(arguments[0], ctypes.c_void_p).value - 16, 16)
                device = self.gpus[index]["mig"][slot - 1] if slot else self.gpus[index]
                if code := device["errors"].get(short) or (short != "GetIndex" and device["errors"].get("*")):
                    return code
                arguments[0] = device | {"index": index}
            return answer(*arguments) or OK

        return call

    def _InitWithFlags(self, *_):
        return OK

    _Shutdown = _EventSetFree = _InitWithFlags

    def _GetCount(self, count):
        if self._file:
            self.gpus = json.loads(Path(self._file).read_text())
            for each in self.gpus:
                each["processes"] = [entry for entry in each["processes"] if Path(f"/proc/{entry[0]}").exists()]
        count.value = len(self.gpus)

    def _GetHandleByIndex(self, index, handle):
        _point(handle, 16 + 16 * index.value)

    def _GetIndex(self, device, index):
        index.value = device["index"]

    def _GetUUID(self, device, text, _):
        text.value = device["uuid"].encode()

    def _GetName(self, device, text, _):
        text.value = device["name"].encode()

    def _GetMemoryInfo(self, device, memory):
        memory.total, memory.used = device["memory"] * MIB, sum(size or 0 for _, size in device["processes"]) * MIB
        memory.free = max(0, memory.total - memory.used)

    def _GetUtilizationRates(self, device, rates):
        rates.gpu = device["samples"][-1]

    def _GetSamples(self, device, engine, _since, _shape, count, samples):
        if engine.value != pynvml.NVML_GPU_UTILIZATION_SAMPLES:
            return NOT_FOUND
        count.value = len(device["samples"])
        for sample, value in zip(samples or (), device["samples"], strict=False):
            sample.sampleValue.uiVal = value
        return OK

    def _GetComputeRunningProcesses(self, device, count, found):
        count.value = len(device["processes"])
        for entry, (pid, size) in zip(found or (), device["processes"], strict=False):
            entry.pid, entry.usedGpuMemory = pid, 2**64 - 1 if size is None else size * MIB
        return TOO_SMALL if found is None and count.value else OK

    def _GetProcessUtilization(self, device, found, count, _since):
        count.value = len(device.get("work", ()))
        for entry, (pid, percent) in zip(found or (), device.get("work", ()), strict=False):
            entry.pid, entry.smUtil = pid, percent
        return NOT_FOUND if not count.value else TOO_SMALL if found is None else OK

    def _GetTotalEccErrors(self, device, kind, counter, errors):
        wanted = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC
        errors.value = device.get("ecc", 0) if (kind.value, counter.value) == wanted else 99

    def _GetMigMode(self, device, current, _pending):
        current.value = "mig" in device

    def _GetMaxMigDeviceCount(self, _device, count):
        count.value = 7

    def _GetMigDeviceHandleByIndex(self, device, slot, handle):
        _point(handle, 17 + 16 * device["index"] + slot.value)
        return OK if slot.value < len(device["mig"]) else NOT_FOUND

    def _GetGpuInstanceId(self, device, number):
        number.value = device["instance"]

    def _EventSetCreate(self, events):
        _point(events, 1)

    def _RegisterEvents(self, device, kinds, _events):
        if kinds.value & pynvml.nvmlEventTypeXidCriticalError:
            self._listening.add(device["index"])

    def _EventSetWait(self, _events, event, _timeout):
        if not self.xids or self.xids[0][0] not in self._listening:
            return pynvml.NVML_ERROR_TIMEOUT
        index, event.eventData = self.xids.pop(0)
        event.device = ctypes.cast(16 + 16 * index, pynvml.c_nvmlDevice_t)
        return OK


def _point(pointer, address):
    ctypes.c_void_p.from_buffer(pointer).value = address
