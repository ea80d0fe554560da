"""Writes Kubernetes objects for a caller. Edits retry on conflict, and each write waits until the watch shows it."""

import copy
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, TypedDict, TypeVar, overload

import msgspec

from muster.api.web import Call, ProblemError
from muster.infra.kube import ApiError, Client, Manifest, suppress_status
from muster.infra.kube.client import collection_path, decode_answer, object_path
from muster.infra.kube.connection import JSON
from muster.infra.kube.events import timestamp
from muster.proto.k8s.meta import Kind, Object, ObjectMeta
from muster.proto.resources.schema import CREATED_BY, UPDATED_AT, UPDATED_BY

TRIES = 10
_EPOCH = datetime.fromtimestamp(0, UTC)

T = TypeVar("T", bound=Object)


class Provenance(TypedDict):
    """Who created and last changed an object, and when."""

    created_at: datetime
    created_by: str
    updated_at: datetime
    updated_by: str


def provenance(meta: ObjectMeta, otherwise: datetime = _EPOCH, author: str = "") -> Provenance:
    """`otherwise` and `author` stand in for a time and a name that the object lacks."""
    created, notes = meta.creation_timestamp or otherwise, meta.annotations
    try:
        updated = msgspec.convert(notes.get(UPDATED_AT), datetime)
    except msgspec.ValidationError:
        updated = created
    return Provenance(
        created_at=created,
        created_by=notes.get(CREATED_BY) or author,
        updated_at=updated if updated.tzinfo else created,
        updated_by=notes.get(UPDATED_BY) or author,
    )


@overload
async def find(kube: Client, what: type[T], key: str) -> T | None: ...
@overload
async def find(kube: Client, what: Kind, key: str) -> Manifest | None: ...
async def find(kube: Client, what: type[Object] | Kind, key: str) -> Object | Manifest | None:
    """Reads from the API server. None if there is no such object."""
    with suppress_status(404):
        return await kube.get(what, key)
    return None


async def create(call: Call, obj: Object, watched: Mapping[str, Object], *, dry_run: bool = False) -> Manifest:
    """`watched` is the cache that reads are answered from."""
    obj.metadata.annotations |= {CREATED_BY: call.caller.name, **_update_annotations(call)}
    manifest = {"apiVersion": obj.KIND.api_version, "kind": obj.KIND.name, **msgspec.to_builtins(obj)}
    return await _write(call, "POST", collection_path(obj.KIND), manifest, watched, dry_run)


async def edit(
    call: Call, known: T, change: Callable[[T], object], watched: Mapping[str, Object], *, dry_run: bool = False
) -> Manifest:
    """Applies `change` to the latest version of `known`. An implicit object, which has no UID, is created."""
    if not known.metadata.uid:
        change(known)
        return await create(call, known, watched, dry_run=dry_run)
    kind, name = type(known), known.metadata.name
    for _ in range(TRIES):
        before = await call.cluster.kube.get(kind, name)
        if before.metadata.uid != known.metadata.uid:
            raise deleted_error(kind, name)
        change(after := copy.deepcopy(before))
        patch = merge_patch(msgspec.to_builtins(before), msgspec.to_builtins(after))
        annotations = merge_patch(before.metadata.annotations, after.metadata.annotations) | _update_annotations(call)
        patch["metadata"] = {"resourceVersion": before.metadata.resource_version, "annotations": annotations}
        with suppress_status(409):
            return await _write(call, "PATCH", object_path(kind, name), patch, watched, dry_run)
    raise ProblemError(409, f"{kind.KIND.name} {name} keeps being changed by someone else; try again")


async def delete(call: Call, known: Object, watched: Mapping[str, Object]) -> None:
    name, uid = known.metadata.name, known.metadata.uid
    try:
        await call.cluster.kube.delete(known.KIND, name, uid=uid)
    except ApiError as error:
        raise _webhook_denial(error, 409) from None
    await call.cluster.org_units.wait_until(lambda: name not in watched or watched[name].metadata.uid != uid)


async def delete_by_uid(kube: Client, kind: Kind, key: str, uid: str) -> None:
    """Does nothing if the object is gone, also when another of the same name has replaced it."""
    with suppress_status(409):
        await kube.delete(kind, key, uid=uid)


def get_or_404(watched: Mapping[str, T], kind: type[T], name: str) -> T:
    if name not in watched:
        raise deleted_error(kind, name)
    return watched[name]


def deleted_error(kind: type[Object], name: str) -> ProblemError:
    return ProblemError(404, f"{kind.KIND.name} {name} has been deleted")


async def _write(
    call: Call, method: str, path: str, body: Manifest, watched: Mapping[str, Object], dry_run: bool
) -> Manifest:
    content_type = "application/merge-patch+json" if method == "PATCH" else JSON
    try:
        answer = await call.cluster.kube.request(
            method, path, {"dryRun": "All"} if dry_run else None, body, content_type
        )
    except ApiError as error:
        raise _webhook_denial(error, 400) from None
    written = decode_answer(answer, Manifest)
    if not dry_run:
        await _wait_for_watch(call, written, watched)
    return written


async def _wait_for_watch(call: Call, written: Manifest, watched: Mapping[str, Object]) -> None:
    """A later version counts too, since a status write often follows at once."""
    name, version = written["metadata"]["name"], int(written["metadata"]["resourceVersion"])
    await call.cluster.org_units.wait_until(
        lambda: name in watched and int(watched[name].metadata.resource_version) >= version
    )


def _update_annotations(call: Call) -> dict[str, str]:
    return {UPDATED_BY: call.caller.name, UPDATED_AT: timestamp()}


def _webhook_denial(error: ApiError, status: int) -> Exception:
    _, denied, reason = error.message.partition(" denied the request: ")
    return ProblemError(status, reason) if denied else error


def merge_patch(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    patch: dict[str, Any] = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        if value != (old := before.get(key)):
            patch[key] = merge_patch(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return patch
