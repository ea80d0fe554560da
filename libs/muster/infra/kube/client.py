"""A Kubernetes API client: get, list, create, patch and delete, for any kind."""

import builtins
import re
import sys
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, overload
from urllib.parse import quote

import msgspec

from muster.infra.kube.connection import JSON, ApiError, Connection, Query, suppress_status
from muster.proto.k8s.meta import Kind, Object

PAGE_SIZE = 500
MAX_NESTING = 10_000
"""How deep the API server lets an object be."""

_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9][a-z0-9-]*")

T = TypeVar("T", bound=Object)
D = TypeVar("D")
Manifest = dict[str, Any]
KindOrType = type[Object] | Kind


class _PageMeta(msgspec.Struct, rename={"version": "resourceVersion", "next": "continue"}):
    version: str = ""
    next: str = ""


class Page(msgspec.Struct):
    """Part of a list. Its items are left encoded, so that an odd one spoils no other."""

    metadata: _PageMeta
    items: list[msgspec.Raw] | None = None


class Client(Connection):
    """Every method raises `ApiError`. Most writes return the object as the server stored it."""

    def __init__(
        self, kubeconfig: str | Path | None = None, *, concurrency: int = 64, timeout_seconds: float = 30
    ) -> None:
        super().__init__(kubeconfig, concurrency, timeout_seconds)
        self._kinds: dict[tuple[str, str], Kind] = {}
        self._served: dict[Kind, Kind] = {}

    async def request_json(
        self, method: str, path: str, body: object = None, content_type: str = JSON, query: Query | None = None
    ) -> Manifest:
        return decode_answer(await self.request(method, path, query, body, content_type), Manifest)

    @overload
    async def get(self, what: type[T], key: str) -> T: ...
    @overload
    async def get(self, what: Kind, key: str) -> Manifest: ...
    async def get(self, what: KindOrType, key: str) -> Object | Manifest:
        return _decode_object(await self.request("GET", object_path(what, key)), what)

    @overload
    async def list(self, what: type[T], namespace: str = "", *, labels: str = "", fields: str = "") -> list[T]: ...
    @overload
    async def list(
        self, what: Kind, namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> builtins.list[Manifest]: ...
    async def list(
        self, what: KindOrType, namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> builtins.list[Any]:
        path = collection_path(await self.served(what), namespace)
        pages = self.pages(path, {"labelSelector": labels, "fieldSelector": fields})
        return [_decode_object(item, what) async for page in pages for item in page.items or ()]

    async def pages(self, path: str, query: Query) -> AsyncIterator[Page]:
        """A consistent list, read afresh and never from a stale cache."""
        token = ""
        while True:
            body = await self.request("GET", path, {**query, "limit": PAGE_SIZE, "continue": token})
            page = decode_answer(body, Page)
            yield page
            if not (token := page.metadata.next):
                return

    async def create(self, manifest: Mapping[str, Any] | Object) -> Manifest:
        kind, namespace, body = await self._resolve(manifest)
        return await self.request_json("POST", collection_path(kind, namespace), body)

    async def replace(self, manifest: Mapping[str, Any]) -> Manifest:
        """Fails with 409 if the manifest's resourceVersion is not the latest."""
        kind, namespace, body = await self._resolve(manifest)
        return await self.request_json("PUT", object_path(kind, f"{namespace}/{body['metadata']['name']}"), body)

    async def apply(
        self, manifest: Mapping[str, Any] | Object, *, subresource: str = "", manager: str = "muster"
    ) -> Manifest:
        """Server-side apply, taking over the fields that it sets."""
        kind, namespace, body = await self._resolve(manifest)
        path = object_path(kind, f"{namespace}/{body['metadata']['name']}", subresource)
        query = {"fieldManager": manager, "force": "true"}
        return await self.request_json("PATCH", path, body, "application/apply-patch+yaml", query)

    async def merge_patch(self, what: KindOrType, key: str, patch: object, *, subresource: str = "") -> Manifest:
        """Lists are replaced and None removes a field. A `metadata.uid` or `resourceVersion` is a precondition."""
        path = object_path(what, key, subresource)
        return await self.request_json("PATCH", path, patch, "application/merge-patch+json")

    async def strategic_patch(self, what: KindOrType, key: str, patch: object, *, subresource: str = "") -> Manifest:
        """Like `merge_patch`, but lists such as conditions merge by key. Only for Kubernetes' own kinds."""
        path = object_path(what, key, subresource)
        return await self.request_json("PATCH", path, patch, "application/strategic-merge-patch+json")

    async def replace_status(self, of: Object, status: object) -> None:
        """Replace the whole status. A merge patch would leave behind the fields that the new one omits."""
        steps = [
            {"op": "test", "path": "/metadata/uid", "value": of.metadata.uid},
            {"op": "add", "path": "/status", "value": status},
        ]
        path = object_path(of.KIND, of.metadata.key, "status")
        await self.request("PATCH", path, None, steps, "application/json-patch+json")

    async def post(
        self, what: KindOrType, key: str, subresource: str, body: object, *, dry_run: bool = False, seconds: float = 0
    ) -> Manifest:
        """Create a subresource, such as a pod's `binding`. The API server abandons it after `seconds`, if given."""
        query = {"dryRun": "All"} if dry_run else {}
        if seconds:
            query["timeout"] = f"{seconds:.3f}s"
        return await self.request_json("POST", object_path(what, key, subresource), body, query=query)

    async def delete(
        self, what: KindOrType, key: str, *, uid: str = "", grace_seconds: int | None = None, dry_run: bool = False
    ) -> bool:
        """Delete an object and, in the background, what it owns. False if it was gone. Another UID gives 409."""
        options = {
            "propagationPolicy": "Background",
            "preconditions": {"uid": uid or None},
            "gracePeriodSeconds": grace_seconds,
            "dryRun": ["All"] if dry_run else None,
        }
        with suppress_status(404):
            await self.request("DELETE", object_path(what, key), body=options)
            return True
        return False

    async def discover(self, api_version: str, kind: str) -> Kind:
        """Ask the server where it keeps a kind."""
        if (api_version, kind) not in self._kinds:
            self._kinds |= {(api_version, each.name): each for each in await self.kinds_in(api_version)}
        if (api_version, kind) not in self._kinds:
            raise ApiError(404, "NotFound", f"the cluster has no kind {kind} in {api_version}")
        return self._kinds[api_version, kind]

    async def kinds_in(self, api_version: str) -> builtins.list[Kind]:
        if not _API_VERSION.fullmatch(api_version):  # It may be a user's, and must not lead to another path.
            raise ApiError(404, "NotFound", f"{api_version[:80]!r} is not an API version")
        listed = (await self.request_json("GET", _root(api_version))).get("resources") or ()
        return [Kind(api_version, r["kind"], r["name"], r["namespaced"]) for r in listed if "/" not in r["name"]]

    async def served(self, what: KindOrType, *, afresh: bool = False) -> Kind:
        """The kind at the newest of its versions that the server has."""
        kind = what if isinstance(what, Kind) else what.KIND
        if kind.older_versions and (afresh or kind not in self._served):
            group = await self.request_json("GET", f"/apis/{kind.group}")
            present = {each["groupVersion"] for each in group["versions"]}
            version = next((v for v in (kind.api_version, *kind.older_versions) if v in present), kind.api_version)
            self._served[kind] = kind._replace(api_version=version, older_versions=())
        return self._served.get(kind, kind)

    async def _resolve(self, manifest: Mapping[str, Any] | Object) -> tuple[Kind, str, Manifest]:
        if isinstance(manifest, Object):
            kind = manifest.KIND
            body = {"apiVersion": kind.api_version, "kind": kind.name, **msgspec.to_builtins(manifest)}
        else:
            kind, body = await self.discover(manifest["apiVersion"], manifest["kind"]), dict(manifest)
        return kind, body["metadata"].get("namespace") or "default", body


def collection_path(what: KindOrType, namespace: str = "") -> str:
    kind = what if isinstance(what, Kind) else what.KIND
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and kind.namespaced else ""
    return f"{_root(kind.api_version)}{scope}/{kind.plural}"


def object_path(what: KindOrType, key: str, subresource: str = "") -> str:
    namespace, _, name = key.rpartition("/")
    if not name.strip("."):  # The path would be the collection's, and a delete would empty it.
        raise ApiError(400, "BadRequest", f"{key!r} does not name an object")
    return f"{collection_path(what, namespace)}/{quote(name, safe='')}/{subresource}".removesuffix("/")


def decode(data: bytes | msgspec.Raw, shape: type[D]) -> D:
    """Decode JSON that may be nested more deeply than Python allows by default. Raises `msgspec.DecodeError`."""
    try:
        return msgspec.json.decode(data, type=shape)
    except RecursionError:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + MAX_NESTING)
        try:
            return msgspec.json.decode(data, type=shape)
        except RecursionError:
            raise msgspec.DecodeError("JSON is nested too deeply") from None
        finally:
            sys.setrecursionlimit(limit)


def decode_answer(data: bytes | msgspec.Raw, shape: type[D]) -> D:
    try:
        return decode(data, shape)
    except msgspec.DecodeError as error:
        raise ApiError(0, "Unreadable", f"cannot read the API server's answer: {error}") from None


def _decode_object(data: bytes | msgspec.Raw, what: KindOrType) -> Object | Manifest:
    return decode_answer(data, Manifest) if isinstance(what, Kind) else decode_answer(data, what)


def _root(api_version: str) -> str:
    return f"/apis/{quote(api_version)}" if "/" in api_version else f"/api/{quote(api_version)}"
