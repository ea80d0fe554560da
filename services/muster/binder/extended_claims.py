"""Builds the ResourceClaim for a pod whose extended resource, such as `nvidia.com/gpu`, is provided through DRA."""

from itertools import pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from muster.pipeline.accounting.devices import Inventory
from muster.proto.allocations import ClaimAllocation
from muster.proto.k8s.devices import AllocatedDevice
from muster.proto.k8s.pods import Pod
from muster.proto.units import InvalidFieldError, parse_quantity

ANNOTATION = "resource.kubernetes.io/extended-resource-claim"


class ExtendedClaim(NamedTuple):
    manifest: dict[str, Any]
    devices: tuple[AllocatedDevice, ...]
    mappings: list[dict[str, str]]
    """Which of its requests each container gets."""


def extended_claim(pod: Pod, planned: ClaimAllocation, inventory: Inventory, api_version: str) -> ExtendedClaim:
    """The plan has a request for each resource; here those are cut up by container."""
    requests, mappings = [], []
    devices: list[AllocatedDevice] = []
    for number, resource in enumerate(dict.fromkeys(each.request for each in planned.devices)):
        if not (wanted := inventory.extended_resources().get(resource)):
            raise InvalidFieldError(f"no DeviceClass provides {resource}")
        given, spans = [each for each in planned.devices if each.request == resource], _spans(pod, resource)
        cuts = sorted({0, len(given), *(cut for span in spans.values() for cut in (span.start, span.stop))})
        for start, stop in pairwise(cuts):
            name = f"resource-{number}-from-{start}"
            request = {"deviceClassName": wanted.device_class, "count": stop - start}
            requests.append({"name": name, **(request if api_version.endswith("v1beta1") else {"exactly": request})})
            devices += (replace(each, request=name) for each in given[start:stop])
            users = (container for container, span in spans.items() if start in span)
            mappings += [{"containerName": user, "resourceName": resource, "requestName": name} for user in users]
    meta = pod.metadata
    owner = {"apiVersion": "v1", "kind": "Pod", "name": meta.name, "uid": meta.uid, "controller": True}
    metadata = {
        "generateName": f"{meta.name[:37].rstrip('.-')}-extended-resources-",
        "namespace": meta.namespace,
        "annotations": {ANNOTATION: "true"},
        "ownerReferences": [owner],
    }
    spec = {"devices": {"requests": requests}}
    manifest = {"apiVersion": api_version, "kind": "ResourceClaim", "metadata": metadata, "spec": spec}
    return ExtendedClaim(manifest, tuple(devices), mappings)


def _spans(pod: Pod, resource: str) -> dict[str, range]:
    """Each container's devices, by position. An init container borrows those of the containers that start later."""
    spans, start = {}, 0
    lasting = [each.restart_policy == "Always" for each in pod.spec.init_containers] + [True] * len(pod.spec.containers)
    for container, lasts in zip([*pod.spec.init_containers, *pod.spec.containers], lasting, strict=True):
        requested = container.resources.limits | container.resources.requests
        if count := parse_quantity(requested.get(resource, 0)):
            spans[container.name] = range(start, start + count)
            start += count * lasts
    return spans
