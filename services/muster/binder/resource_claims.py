"""Allocates a plan's DRA devices in a pod's ResourceClaims. Kubernetes frees them when the pod ends."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec

from muster.binder.catch_up import CatchUp
from muster.binder.extended_claims import ANNOTATION, extended_claim
from muster.binder.writes import RefusedError
from muster.infra.kube import ApiError, Client, Manifest
from muster.pipeline.accounting.claims import need_of, options_of
from muster.pipeline.accounting.devices import DeviceId, Inventory, exclusive
from muster.proto.allocations import EXTENDED, ClaimAllocation
from muster.proto.k8s.devices import DeviceClass, ResourceClaim
from muster.proto.k8s.pods import Pod
from muster.proto.plans import Bind
from muster.proto.units import InvalidFieldError

FINALIZER = "resource.kubernetes.io/delete-protection"
ALLOCATED_BY = "muster.dev/allocated-by"
RETRY_SECONDS = 1
CONFLICTS_TRIED = 5


class PodClaims(NamedTuple):
    bind: Bind
    names: Mapping[str, str]
    """The claim for each name in the pod's `spec.resourceClaims`."""
    written: list[str]
    """The keys of the claims that `reserve` may have changed."""


class _OutdatedError(Exception):
    """The plan was made from another state of the claim or its devices."""


class ClaimAllocator:
    def __init__(self, kube: Client, catch_up_seconds: float) -> None:
        self.inventory = Inventory()
        self._kube, self.catch_up = kube, CatchUp(catch_up_seconds)
        self._seen: dict[str, ResourceClaim] = {}  # The allocated claims.
        self._chosen: dict[str, set[DeviceId]] = {}  # Our allocations that the watch has yet to show.
        self._in_use: Counter[DeviceId] = Counter()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def put_claim(self, key: str, claim: ResourceClaim | None) -> None:
        if before := self._seen.pop(key, None):
            self._count(_held(before), -1)
        if claim and claim.status.allocation:
            self._seen[key] = claim
            self._count(_held(claim), +1)
        if not claim or (claim.status.allocation and _held(claim) == self._chosen.get(key)):
            self._count(self._chosen.pop(key, ()), -1)

    async def reserve(self, claims: PodClaims) -> None:
        """Raises `RefusedError`. Release what is `written` if the pod is not bound after all, even then."""
        bind, names, written = claims
        planned = {each.claim: each for each in bind.allocations}
        keys = {f"{bind.pod.namespace}/{name}": entry for entry, name in names.items()}
        step = "allocate the devices of"
        try:
            for key, entry in keys.items():
                step = f"allocate claim {names[entry]} of"
                if not (allocation := planned.get(key) or planned.get(entry)):
                    raise _OutdatedError("the plan names no devices for it")
                written.append(key)
                await self._reserve(key, bind, allocation)
            if EXTENDED in planned:
                step = "claim the extended resources of"
                await self._reserve_extended(bind, planned[EXTENDED], written)
        except (_OutdatedError, InvalidFieldError) as error:
            raise RefusedError(bind.pod, step, error, blame=isinstance(error, InvalidFieldError)) from None
        except ApiError as error:
            raise RefusedError(bind.pod, step, error.message, blame=error.status not in (404, 409)) from None

    async def release(self, key: str, pod_uid: str) -> None:
        """This waits out an outage, since a device that stays allocated is lost to everyone."""
        while True:
            try:
                async with self._lock(key):
                    await self._free(key, pod_uid)
                return
            except ApiError as error:
                if not (error.transient or error.status == 409):
                    return
            await asyncio.sleep(RETRY_SECONDS)

    async def release_abandoned(self, is_unbound: Callable[[str], bool]) -> None:
        """Free what an earlier leader allocated for pods that it never bound."""
        for key, claim in list(self._seen.items()):
            for user in claim.status.reserved_for if ALLOCATED_BY in claim.metadata.annotations else ():
                if is_unbound(user.uid):
                    await self.release(key, user.uid)

    async def _reserve_extended(self, bind: Bind, planned: ClaimAllocation, written: list[str]) -> None:
        kind = await self._kube.served(ResourceClaim)
        pod = await self._kube.get(Pod, bind.pod.key)
        if pod.metadata.uid != bind.pod.uid:
            raise _OutdatedError("the pod has been replaced")
        manifest, devices, mappings = extended_claim(pod, planned, self.inventory, kind.api_version)
        name = (await self._kube.create(manifest))["metadata"]["name"]
        key = f"{bind.pod.namespace}/{name}"
        written.append(key)
        await self._reserve(key, bind, msgspec.structs.replace(planned, devices=devices))
        status = {"extendedResourceClaimStatus": {"resourceClaimName": name, "requestMappings": mappings}}
        patch = {"metadata": {"uid": bind.pod.uid}, "status": status}
        stored = await self._kube.merge_patch(Pod, bind.pod.key, patch, subresource="status")
        if "extendedResourceClaimStatus" not in stored["status"]:
            raise InvalidFieldError("the API server's feature gate DRAExtendedResource is off")

    async def _reserve(self, key: str, bind: Bind, planned: ClaimAllocation) -> None:
        """Kubernetes' controller also writes to a shared claim, whenever one of its pods ends."""
        async with self._lock(key):
            for tries_left in reversed(range(CONFLICTS_TRIED)):
                try:
                    await self._write(key, bind, planned)
                    return
                except ApiError as error:
                    if error.status != 409 or not tries_left:
                        raise

    async def _write(self, key: str, bind: Bind, planned: ClaimAllocation) -> None:
        kind = await self._kube.served(ResourceClaim)
        manifest = await self._kube.get(kind, key)
        claim, version = msgspec.convert(manifest, ResourceClaim), manifest["metadata"]["resourceVersion"]
        consumers = manifest.get("status", {}).get("reservedFor", [])
        if all(each["uid"] != bind.pod.uid for each in consumers):
            consumers.append({"resource": "pods", "name": bind.pod.name, "uid": bind.pod.uid})
        status: dict[str, Any] = {"reservedFor": consumers}
        if claim.metadata.deletion_timestamp:
            raise _OutdatedError("it is being deleted")
        if allocation := claim.status.allocation:
            same = {(d.driver, d.pool, d.device) for d in allocation.devices.results} == {
                (d.driver, d.pool, d.device) for d in planned.devices
            }
            if not same or allocation.node_selector != planned.node_selector:
                raise _OutdatedError("it has been given other devices")
        else:
            await self._take(key, claim, planned, bind.node)
            status["allocation"] = await self._allocation(manifest, claim, planned)
            finalizers = list(dict.fromkeys([*manifest["metadata"].get("finalizers", ()), FINALIZER]))
            meta = {"resourceVersion": version, "finalizers": finalizers, "annotations": {ALLOCATED_BY: "muster"}}
            version = (await self._kube.merge_patch(kind, key, {"metadata": meta}))["metadata"]["resourceVersion"]
        patch = {"metadata": {"resourceVersion": version}, "status": status}
        await self._kube.merge_patch(kind, key, patch, subresource="status")

    async def _take(self, key: str, claim: ResourceClaim, planned: ClaimAllocation, node: str) -> None:
        """A pod's devices come free a moment after the pod has gone, so that is waited for."""
        self._count(self._chosen.pop(key, ()), -1)
        elapsed = self.catch_up.stopwatch()
        while problem := self._problem(claim, planned, node):
            if elapsed() >= self.catch_up.seconds:
                await self._check_chosen(set(exclusive(planned.devices)))
                raise _OutdatedError(problem)
            await asyncio.sleep(0.05)
        self._chosen[key] = set(exclusive(planned.devices))
        self._count(self._chosen[key], +1)

    async def _check_chosen(self, wanted: set[DeviceId]) -> None:
        """The watch never shows a choice of ours that lost a race, or that came and went while it was listing."""
        for key, devices in list(self._chosen.items()):
            if devices & wanted and not self._lock(key).locked():
                namespace, name = key.split("/")
                found = await self._kube.list(ResourceClaim, namespace, fields=f"metadata.name={name}")
                if self._chosen.get(key) is devices and [_held(each) for each in found] != [devices]:
                    self._count(self._chosen.pop(key), -1)

    def _problem(self, claim: ResourceClaim, planned: ClaimAllocation, node: str) -> str:
        need = need_of(planned.claim, claim, self.inventory.classes)
        requests = {option.name: option for options in need.requests for option in options}
        for each in planned.devices:
            device = self.inventory.device(DeviceId(each.driver, each.pool, each.device))
            if not device or device.node not in ("", node):
                return f"device {each.device} is not on offer on {node}"
            if each.request not in requests or not device.suits(requests[each.request].filter):
                return f"device {each.device} does not suit request {each.request}"
            if device.id in self._in_use and not each.admin_access:
                return f"device {each.device} on {node} is in use"
        if self.inventory.overdraws(set(exclusive(planned.devices)), self._in_use):
            return f"its devices on {node} overlap others that are in use"
        return ""

    async def _allocation(self, manifest: Manifest, claim: ResourceClaim, planned: ClaimAllocation) -> dict[str, Any]:
        """The driver reads its settings from the allocation, such as which NVLink domain a channel is for."""
        options = {name: o for request in claim.spec.devices.requests for name, o in options_of(request).items()}
        chosen = list(dict.fromkeys(each.request for each in planned.devices))
        config = []
        for name in chosen:
            device_class = await self._kube.get(await self._kube.served(DeviceClass), options[name].device_class_name)
            written = device_class["spec"].get("config", ())
            config += [each | {"source": "FromClass", "requests": [name]} for each in written]
        used = {*chosen, *(name.partition("/")[0] for name in chosen)}
        for each in manifest["spec"].get("devices", {}).get("config", ()):
            if not each.get("requests") or used.intersection(each["requests"]):
                config.append(each | {"source": "FromClaim"})
        results = [
            # Kubernetes evicts a pod from a tainted device by the tolerations that it finds here.
            msgspec.to_builtins(each) | {"tolerations": _tolerations(manifest, each.request)}
            for each in planned.devices
        ]
        return {"devices": {"results": results, "config": config}, "nodeSelector": planned.node_selector}

    async def _free(self, key: str, pod_uid: str) -> None:
        kind = await self._kube.served(ResourceClaim)
        manifest = await self._kube.get(kind, key)
        meta, consumers = manifest["metadata"], manifest.get("status", {}).get("reservedFor", [])
        others = [each for each in consumers if each["uid"] != pod_uid]
        allocated = "allocation" in manifest.get("status", {})
        if others != consumers:
            status: dict[str, Any] = {"reservedFor": others}
            if not others and ALLOCATED_BY in meta.get("annotations", {}):
                status, allocated = {"allocation": None, "reservedFor": None, "devices": None}, False
            patch = {"metadata": {"resourceVersion": meta["resourceVersion"]}, "status": status}
            await self._kube.merge_patch(kind, key, patch, subresource="status")
        if not allocated:
            self._count(self._chosen.pop(key, ()), -1)
            if ANNOTATION in meta.get("annotations", {}):
                await self._kube.delete(kind, key, uid=meta["uid"])

    def _lock(self, key: str) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())

    def _count(self, devices: Iterable[DeviceId], sign: int) -> None:
        for device in devices:
            self._in_use[device] += sign
            if not self._in_use[device]:
                del self._in_use[device]


def _held(claim: ResourceClaim) -> set[DeviceId]:
    return set(exclusive(claim.status.allocation.devices.results if claim.status.allocation else ()))


def _tolerations(manifest: Manifest, name: str) -> list[dict[str, Any]]:
    """As they were written, with the seconds for which each lasts."""
    outer, _, inner = name.partition("/")
    request = next(each for each in manifest["spec"]["devices"]["requests"] if each["name"] == outer)
    requested = next((each for each in request.get("firstAvailable", ()) if each["name"] == inner), None)
    return list((requested or request.get("exactly", request)).get("tolerations", ()))
