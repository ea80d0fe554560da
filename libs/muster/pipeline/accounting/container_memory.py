"""KAI's per-container form of a request for GPU memory: `nvidia.com/container.<name>.gpu-memory.request`."""

from collections.abc import Mapping
from typing import NamedTuple

from muster.proto.units import InvalidFieldError, quantity_at

PREFIX = "nvidia.com/container."
DEVICES_SUFFIX = ".gpus.devices"
"""KAI's binder names the GPUs in this one."""
COMPUTE = ".gpu-compute."
"""Muster does not read these: a pool's `gpuSharing` decides how compute is shared."""

_MIB = 2**20
_MAX_MIB = 10**9


class ContainerMemory(NamedTuple):
    container: str
    request_mib: int
    limit_mib: int
    """0 if none is given."""


def container_memory(annotations: Mapping[str, str]) -> ContainerMemory | None:
    """A limit alone is also the request. Raises `InvalidFieldError`."""
    sizes: dict[str, dict[str, int]] = {}
    for key in annotations:
        if not key.startswith(PREFIX) or key.endswith(DEVICES_SUFFIX) or COMPUTE in key:
            continue
        container, _, part = key.removeprefix(PREFIX).partition(".gpu-memory.")
        if not container or part not in ("request", "limit"):
            raise InvalidFieldError(f"annotation {key} is not known; write {PREFIX}<name>.gpu-memory.request or .limit")
        sizes.setdefault(container, {})[part] = _mib(key, annotations[key])
    if not sizes:
        return None
    if len(sizes) > 1:
        names = " and ".join(sorted(sizes)[:2])
        raise InvalidFieldError(f"annotations {PREFIX}*: only one container can have part of a GPU, not {names}")
    ((container, size),) = sizes.items()
    limit = size.get("limit", 0)
    request = size.get("request", limit)
    if 0 < limit < request:
        where = f"{PREFIX}{container}.gpu-memory.limit"
        raise InvalidFieldError(f"annotation {where}: {limit}Mi is below the request of {request}Mi")
    return ContainerMemory(container, request, limit)


def _mib(key: str, text: str) -> int:
    size = quantity_at(text, f"annotation {key}")
    if not _MIB <= size <= _MAX_MIB * _MIB:
        raise InvalidFieldError(f"annotation {key}: {text[:40]!r} is not a size from 1Mi to 900Ti, such as 16Gi")
    return -(-size // _MIB)
