"""Which resources are GPUs, what one device of each costs, and how many a node offers.

The list of accelerators is a setting of the whole process: `configure` is called once, before anything is counted.
"""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from fractions import Fraction
from functools import lru_cache

from muster.proto.k8s.meta import Quantity
from muster.proto.labels import GPU, MIG_PREFIX
from muster.proto.units import InvalidFieldError, quantity_or_zero

BUILT_IN = (
    # NVIDIA's network operator and HAMi also use this domain, so GPUs that were renamed are told by their names.
    *("nvidia.com/*nvswitch*=0", "nvidia.com/gpu[._-]*", "nvidia.com/[pv]gpu", "nvidia.com/[abhlptv][0-9]*"),
    *("nvidia.com/g[abhpv][0-9]*", "nvidia.com/ad[0-9]*", "nvidia.com/tu[0-9]*"),
    *("nvidia.com/rtx*", "nvidia.com/tesla*", "nvidia.com/grid*", "nvidia.com/nvidia*"),
    *("amd.com/gpu", "amd.com/spx_*", "amd.com/dpx_*=0.5", "amd.com/qpx_*=0.25", "amd.com/cpx_*=0.125"),
    *("gpu.intel.com/i915", "gpu.intel.com/xe", "habana.ai/gaudi", "google.com/tpu"),
    *("aws.amazon.com/neuron", "aws.amazon.com/neurondevice", "aws.amazon.com/neuroncore=0.5"),
    *("huawei.com/ascend*-*=0", "huawei.com/ascend[0-9]*", "huawei.com/npu", "cambricon.com/mlu", "hygon.com/dcu"),
)
"""In the setting's form. The first match counts."""
MAX_REPLICAS = 1000
"""A replica costs at least a thousandth of its device."""

_SHARED = ".shared"
_NEURON = "aws.amazon.com/neuron"
_GKE_REPLICAS = "cloud.google.com/gke-max-shared-clients-per-gpu"
_ENTRY = re.compile(r"([\w.*?\[\]-]+/[\w.*?\[\]-]+)(?:\s*=\s*([0-9]{1,3}(?:\.[0-9]{1,3})?))?")

Replicas = tuple[tuple[str, int], ...]
"""The resources that a node time-slices or shares with MPS, each with the replicas of one device."""


def _parse(entry: str) -> tuple[str, int]:
    if not (match := _ENTRY.fullmatch(entry.strip())):
        raise InvalidFieldError(f"{entry[:80]!r} is not like example.com/npu, example.com/npu-* or example.com/npu=0.5")
    return match[1].lower(), int(Fraction(match[2] or 1) * 1000)


_costs = [_parse(entry) for entry in BUILT_IN]


def configure(entries: Iterable[str]) -> None:
    """Put a site's accelerators, `NAME` or `NAME=GPUS`, before the built-in ones. Raises `InvalidFieldError`."""
    costs = [_parse(entry) for entry in (*entries, *BUILT_IN)]
    if any(name == GPU and milli != 1000 for name, milli in costs):
        raise InvalidFieldError(f"{GPU} always costs one GPU")
    _costs[:] = costs
    gpu_milli_of.cache_clear()


@lru_cache(maxsize=1024)
def gpu_milli_of(resource: str) -> int:
    """What one device of a resource costs, or 0 if it is no accelerator. A MIG slice `<g>g.<m>gb` costs g GPUs."""
    if resource == GPU:
        return 1000
    names = resource.lower(), resource.lower().removesuffix(_SHARED)
    for pattern, milli in _costs:
        if any(fnmatchcase(name, pattern) for name in names):
            return milli
    match = re.match(rf"{re.escape(MIG_PREFIX)}(?:\dc\.)?(\d{{1,2}})g", resource)
    return 1000 * int(match[1]) if match else 0


def offered_gpu_milli(offer: Mapping[str, int], replicas: Replicas = ()) -> int:
    """The physical GPUs behind what a node offers. A Neuron device is offered both whole and by core."""
    amount: Fraction | int = 0
    neuron = 0
    for name, count in offer.items():
        if count > 0 and (milli := gpu_milli_of(name)):
            if name.startswith(_NEURON):
                neuron = max(neuron, count * milli)
            else:
                amount += Fraction(count * milli, dict(replicas).get(name, 1)) if replicas else count * milli
    return int(amount) + neuron


def whole_devices(capacity: Mapping[str, Quantity], replicas: Replicas) -> int:
    """How many accelerators a node has, apart from those that MIG has split."""
    offer = {name: quantity_or_zero(count) for name, count in capacity.items() if not name.startswith(MIG_PREFIX)}
    return offered_gpu_milli(offer, replicas) // 1000


def replicas_of(labels: Mapping[str, str], capacity: Mapping[str, Quantity]) -> Replicas:
    """From the labels of GPU Feature Discovery or GKE. Where they do not say, a replica counts as a whole device."""

    def label(key: str) -> int:
        return quantity_or_zero(labels.get(key, 0))

    found = []
    for name in sorted(filter(gpu_milli_of, capacity)):
        plain = name.removesuffix(_SHARED)
        offered, devices = quantity_or_zero(capacity[name]), label(f"{plain}.count")
        replicas = label(_GKE_REPLICAS if name == GPU and f"{GPU}.replicas" not in labels else f"{plain}.replicas")
        if name != plain:
            replicas = replicas or label(f"{GPU}.replicas") or (offered // devices if devices else 0)
        elif offered <= devices or quantity_or_zero(capacity.get(name + _SHARED, 0)):
            continue  # The labels are ahead of the device plugin, or speak of the devices that it has renamed.
        if replicas > 1 and offered:
            found.append((name, min(replicas, MAX_REPLICAS, gpu_milli_of(name))))
    return tuple(found)
