"""One-off questions to the API server: the cluster's id, the kinds that it serves, and whether an object exists."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

import msgspec

from muster.infra.kube.client import Client
from muster.infra.kube.connection import ApiError
from muster.proto.gangs import WorkloadRef
from muster.proto.k8s.meta import Namespace, ObjectMeta


async def cluster_id(kube: Client) -> str:
    """By convention, the UID of the kube-system namespace. Waits until the API server answers."""
    while True:
        try:
            return (await kube.get(Namespace, "kube-system")).metadata.uid
        except ApiError as error:
            if not error.transient:
                raise
        await asyncio.sleep(1)


async def served_kinds(kube: Client, groups: Collection[str]) -> list[tuple[str, str]]:
    """The API version and name of each kind in `groups`, preferred versions first. What does not answer is left out.

    It uses discovery, which needs no permission to read CRDs.
    """
    found = []
    with suppress(ApiError):
        for group in (await kube.request_json("GET", "/apis"))["groups"]:
            for version in group["versions"] if group["name"] in groups else ():
                with suppress(ApiError):
                    found += [(kind.api_version, kind.name) for kind in await kube.kinds_in(version["groupVersion"])]
    return found


async def find(kube: Client, namespace: str, ref: WorkloadRef) -> ObjectMeta | None:
    """Raises `ApiError` if Kubernetes cannot answer just now."""
    if not all(name.isprintable() for name in (ref.api_version, ref.name, namespace)):
        return None
    try:
        kind = await kube.discover(ref.api_version, ref.kind)
        meta = msgspec.convert((await kube.get(kind, f"{namespace}/{ref.name}"))["metadata"], ObjectMeta)
    except ApiError as error:
        if error.transient or error.status == 401:
            raise
        return None
    return meta if meta.uid == ref.uid else None


async def exists(kube: Client, namespace: str, ref: WorkloadRef) -> bool:
    """True also if Kubernetes cannot answer just now."""
    try:
        return await find(kube, namespace, ref) is not None
    except ApiError:
        return True
