"""Asks whether the object that a reference names is still there."""

from muster.kube.client import Client
from muster.kube.connection import ApiError
from muster.proto.gangs import WorkloadRef


async def exists(kube: Client, namespace: str, ref: WorkloadRef) -> bool:
    """True also if Kubernetes cannot answer just now."""
    if not all(name.isprintable() for name in (ref.api_version, ref.name, namespace)):
        return False
    try:
        kind = await kube.discover(ref.api_version, ref.kind)
        return bool((await kube.get(kind, f"{namespace}/{ref.name}"))["metadata"]["uid"] == ref.uid)
    except ApiError as error:
        return error.transient or error.status == 401
