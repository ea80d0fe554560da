"""Converts a spec's `compute` field to container resources, and to the annotations that ask for part of a GPU."""

import math
import re
from dataclasses import dataclass, field
from typing import TypeVar

from msgspec.structs import replace

from muster.proto import labels
from muster.proto.api.submission import UpdatableSpec
from muster.proto.api.submission_parts import Compute
from muster.proto.units import format_milli, quantity_at, to_milli
from muster.workloads.specs.fields import included, quantity, refuse_if, required
from muster.workloads.specs.process import VISIBLE_DEVICES

S = TypeVar("S", bound=UpdatableSpec)


@dataclass
class Resources:
    requests: dict[str, str] = field(default_factory=dict)
    limits: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)


def with_whole_devices(spec: S) -> S:
    """The same request in a form that Run:ai's clients can read: without 0.1 devices or the type `migProfile`."""
    if not (compute := spec.compute):
        return spec
    devices = compute.gpu_devices_request
    if devices and devices < 1:
        compute = replace(compute, gpu_devices_request=1, gpu_request_type="portion", gpu_portion_request=devices)
    elif devices is not None:
        compute = replace(compute, gpu_devices_request=int(devices))
    if compute.gpu_request_type == "migProfile":
        compute = replace(compute, gpu_request_type=None)
    return replace(spec, compute=compute)


def resources(compute: Compute, where: str) -> Resources:
    made = Resources()
    _add_gpus(made, compute, where)
    cores = [f"{to_milli(each)}m" if each else None for each in (compute.cpu_core_request, compute.cpu_core_limit)]
    _add_range(made, "cpu", cores[0], cores[1], f"{where}.cpuCore")
    _add_range(made, "memory", compute.cpu_memory_request, compute.cpu_memory_limit, f"{where}.cpuMemory")
    for extended, at in included(compute.extended_resources, f"{where}.extendedResources"):
        name = required(extended.resource, f"{at}.resource")
        refuse_if(name in ("cpu", "memory", labels.GPU), f"{at}.resource", f"{name} has fields of its own")
        refuse_if(name in made.limits, f"{at}.resource", f"{name} is asked for twice")
        made.limits[name] = required(quantity(extended.quantity, f"{at}.quantity"), f"{at}.quantity")
    devices = (quantity_at(text, where) for name, text in made.limits.items() if name.startswith("nvidia.com/"))
    if not made.annotations and not any(devices):
        made.variables[VISIBLE_DEVICES] = "void"  # CUDA images ask for every GPU of the node.
    return made


def _add_range(made: Resources, name: str, request: str | None, limit: str | None, where: str) -> None:
    if request := quantity(request, f"{where}Request"):
        made.requests[name] = request
    if (limit := quantity(limit, f"{where}Limit")) and (most := quantity_at(limit, f"{where}Limit", 1000)):
        refuse_if(
            most < quantity_at(request or "0", f"{where}Request", 1000), f"{where}Limit", "it is below the request"
        )
        made.limits[name] = limit


def _add_gpus(made: Resources, compute: Compute, where: str) -> None:
    count, at = compute.gpu_devices_request, f"{where}.gpuDevicesRequest"
    kind: str | None = compute.gpu_request_type
    portion, memory, profile = compute.gpu_portion_request, compute.gpu_memory_request, compute.mig_profile
    if count and count < 1:
        refuse_if(
            portion or memory or profile or kind not in (None, "portion"), at, "below 1, it is itself the portion"
        )
        count, portion = 1, count
    refuse_if(
        count and count % 1, at, "it is neither whole nor below 1; for part of several GPUs add gpuPortionRequest"
    )
    ways = [way for way, given in (("portion", portion), ("memory", memory), ("migProfile", profile)) if given]
    refuse_if(not kind and len(ways) > 1, f"{where}.gpuRequestType", f"say which of {' and '.join(ways)} applies")
    kind = kind or (ways[0] if ways else "portion")
    refuse_if(ways and kind not in ways, f"{where}.gpuRequestType", f"it is {kind}, but no {kind} is asked for")
    refuse_if(count == 0 and ways, at, "it is 0, but part of a GPU is asked for")
    devices = int(count or bool(ways))
    if kind == "migProfile":
        at = f"{where}.migProfile"
        refuse_if(not re.fullmatch(r"\d[-.a-z0-9]*gb[-.a-z]*", required(profile, at)), at, "write one like 1g.10gb")
        made.limits[f"{labels.MIG_PREFIX}{profile}"] = str(devices)
    elif kind == "memory" and devices:
        _add_memory(made, compute, where)
    elif portion and to_milli(portion) < 1000:
        _add_portion(made, portion, compute, where)
    elif devices:
        made.limits[labels.GPU] = str(devices)
    if not made.annotations:
        limited = compute.gpu_memory_limit or compute.gpu_portion_limit not in (None, 0, 1)
        refuse_if(limited, where, "gpuPortionLimit and gpuMemoryLimit need a request for part of a GPU")
    elif devices > 1:
        made.annotations[labels.GPU_DEVICES] = str(devices)


def _add_portion(made: Resources, portion: float, compute: Compute, where: str) -> None:
    made.annotations[labels.GPU_FRACTION] = format_milli(to_milli(portion))
    if limit := compute.gpu_portion_limit:
        refuse_if(limit < portion, f"{where}.gpuPortionLimit", "it is below the request")
        made.variables[labels.GPU_LIMIT_VARIABLE] = str(to_milli(limit) / 1000)
    elif compute.gpu_memory_limit and not compute.gpu_memory_request:
        made.variables[labels.GPU_LIMIT_VARIABLE] = f"{_mib(compute.gpu_memory_limit, f'{where}.gpuMemoryLimit')}Mi"


def _add_memory(made: Resources, compute: Compute, where: str) -> None:
    request = _mib(compute.gpu_memory_request, f"{where}.gpuMemoryRequest")
    made.annotations[labels.GPU_MEMORY] = str(request)
    if compute.gpu_memory_limit:
        limit = _mib(compute.gpu_memory_limit, f"{where}.gpuMemoryLimit")
        refuse_if(limit < request, f"{where}.gpuMemoryLimit", "it is below the request")
        made.variables[labels.GPU_LIMIT_VARIABLE] = f"{limit}Mi"
    elif compute.gpu_portion_limit and not compute.gpu_portion_request:
        made.variables[labels.GPU_LIMIT_VARIABLE] = str(to_milli(compute.gpu_portion_limit) / 1000)


def _mib(text: str | None, where: str) -> int:
    size = quantity_at(required(text, where), where)
    refuse_if(size < 10**6, where, "it is less than 1M; write a size such as 4G")
    return math.ceil(size / 2**20)
