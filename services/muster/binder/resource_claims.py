"""Allocates a pod's ResourceClaims and reserves them for it, before its bind. Kubernetes frees them when it ends."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from muster.accounting.devices import DeviceId, Inventory, allocated, requests
from muster.binder.writes import RefusedError
from muster.kube import ApiError, Client, Manifest
from muster.proto.k8s.devices import DeviceClass, ResourceClaim
from muster.proto.plans import Bind
from muster.proto.units import InvalidFieldError

FINALIZER = "resource.kubernetes.io/delete-protection"
ALLOCATED_BY = "muster.dev/allocated-by"
RETRY_SECONDS = 1

Results = list[tuple[str, DeviceId]]
"""Each device, with the request that it meets."""


class Allocator:
    def __init__(self, kube: Client, catch_up_seconds: float) -> None:
        self.inventory = Inventory()
        self._kube, self._catch_up_seconds = kube, catch_up_seconds
        self._seen: dict[str, ResourceClaim] = {}  # The allocated claims.
        self._chosen: dict[str, set[DeviceId]] = {}  # Our allocations that the watch has yet to show.
        self._in_use: Counter[DeviceId] = Counter()

    def put_claim(self, key: str, claim: ResourceClaim | None) -> None:
        if before := self._seen.pop(key, None):
            self._count(allocated(before), -1)
        if claim and claim.status.allocation:
            self._seen[key] = claim
            self._count(allocated(claim), +1)
        if not claim or allocated(claim) == self._chosen.get(key):
            self._count(self._chosen.pop(key, ()), -1)

    async def reserve(self, bind: Bind, name: str) -> None:
        """Raises `RefusedError`. Call `release` if the pod is not bound after all, even then."""
        key, step = f"{bind.pod.namespace}/{name}", f"allocate claim {name} of"
        try:
            await self._free(key, bind.pod.uid)  # An earlier attempt may have been for another node.
            manifest = await self._kube.get(ResourceClaim.KIND, key)
            claim = msgspec.convert(manifest, ResourceClaim)
            if claim.status.allocation or key in self._chosen:
                raise RefusedError(bind.pod, step, "it is allocated for another pod", blame=True)
            if (results := await self._choose(claim, bind.node)) is None:
                raise RefusedError(bind.pod, step, f"too few of its devices are free on {bind.node}", blame=False)
            await self._write(manifest, claim, bind, results)
        except InvalidFieldError as error:
            raise RefusedError(bind.pod, step, error, blame=True) from None
        except ApiError as error:
            raise RefusedError(bind.pod, step, error.message, blame=error.status not in (404, 409)) from None

    async def release(self, key: str, pod_uid: str) -> None:
        """This waits out an outage, since a device that stays allocated is lost to everyone."""
        while True:
            try:
                await self._free(key, pod_uid)
                return
            except ApiError as error:
                if not (error.transient or error.status == 409):
                    return
            await asyncio.sleep(RETRY_SECONDS)

    async def release_abandoned(self, is_unbound: Callable[[str], bool]) -> None:
        """Free what an earlier leader allocated for pods that it never bound."""
        for key, claim in list(self._seen.items()):
            users = claim.status.reserved_for
            if ALLOCATED_BY in claim.metadata.annotations and len(users) == 1 and is_unbound(users[0].uid):
                await self.release(key, users[0].uid)

    async def _choose(self, claim: ResourceClaim, node: str) -> Results | None:
        """A pod's devices come free a moment after the pod has gone, so that is waited for."""
        deadline = time.monotonic() + self._catch_up_seconds
        while (results := self._pick(claim, node)) is None and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        if results is not None:
            self._chosen[claim.metadata.key] = devices = {device for _, device in results}
            self._count(devices, +1)
        return results

    def _pick(self, claim: ResourceClaim, node: str) -> Results | None:
        options = [(request, self.inventory.devices(node, request.device_class)) for request in requests(claim)]
        picked: dict[DeviceId, str] = {}
        for request, devices in sorted(options, key=lambda option: len(option[1])):
            free = [device for device in devices if device not in self._in_use and device not in picked]
            if len(free) < request.devices:
                return None
            picked |= dict.fromkeys(free[: request.devices], request.name)
        return [(name, device) for device, name in picked.items()]

    async def _write(self, manifest: Manifest, claim: ResourceClaim, bind: Bind, results: Results) -> None:
        key, meta = claim.metadata.key, manifest["metadata"]
        on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [bind.node]}]}
        devices = [{"request": name, "driver": d.driver, "pool": d.pool, "device": d.name} for name, d in results]
        protection = {
            "resourceVersion": meta["resourceVersion"],
            "finalizers": list(dict.fromkeys([*meta.get("finalizers", ()), FINALIZER])),
            "annotations": {ALLOCATED_BY: "muster"},
        }
        try:
            status = {
                "allocation": {
                    "devices": {"results": devices, "config": await self._config(manifest, claim)},
                    "nodeSelector": {"nodeSelectorTerms": [on_node]},
                },
                "reservedFor": [{"resource": "pods", "name": bind.pod.name, "uid": bind.pod.uid}],
            }
            protected = await self._kube.merge_patch(ResourceClaim, key, {"metadata": protection})
            patch = {"metadata": {"resourceVersion": protected["metadata"]["resourceVersion"]}, "status": status}
            await self._kube.merge_patch(ResourceClaim, key, patch, subresource="status")
        except ApiError:
            await self.release(key, bind.pod.uid)
            self._count(self._chosen.pop(key, ()), -1)
            raise

    async def _config(self, manifest: Manifest, claim: ResourceClaim) -> list[dict[str, Any]]:
        """The driver reads its settings from the allocation, such as which NVLink domain a channel is for."""
        config = []
        for request in requests(claim):
            device_class = await self._kube.get(DeviceClass.KIND, request.device_class)
            written = device_class["spec"].get("config", ())
            config += [each | {"source": "FromClass", "requests": [request.name]} for each in written]
        return config + [each | {"source": "FromClaim"} for each in manifest["spec"]["devices"].get("config", ())]

    async def _free(self, key: str, pod_uid: str) -> None:
        claim = await self._kube.get(ResourceClaim, key)
        if [user.uid for user in claim.status.reserved_for] == [pod_uid]:
            cleared = {"allocation": None, "reservedFor": None, "devices": None}
            patch = {"metadata": {"resourceVersion": claim.metadata.resource_version}, "status": cleared}
            await self._kube.merge_patch(ResourceClaim, key, patch, subresource="status")
            self._count(self._chosen.pop(key, ()), -1)

    def _count(self, devices: Iterable[DeviceId], sign: int) -> None:
        for device in devices:
            self._in_use[device] += sign
            if not self._in_use[device]:
                del self._in_use[device]
