"""The routes for assets. Every kind has the same five, which `_declare` adds."""

from collections.abc import Collection
from typing import Any

import msgspec

from muster.api.assets import copies, secrets, store
from muster.api.assets.bodies import body_of
from muster.api.assets.lookup import AssetTarget, as_target, assets_of, in_path, visible_scope
from muster.api.assets.scopes import scope_ref
from muster.api.web import ROUTES, Call, On, ProblemError, Right
from muster.proto.api.asset_kinds import KINDS, AssetKind
from muster.proto.api.assets import AssetBody, AssetList, AssetNaming, AssetPlacing, AssetQuery, CredentialFacts
from muster.proto.api.bodies import Request
from muster.proto.api.submission import Accepted
from muster.proto.resources.assets import Asset, AssetSpec

_ROOT = "/api/v1/asset"


def _list(call: Call, kinds: Collection[str], query: AssetQuery) -> AssetList:
    found = [a for a in assets_of(call.cluster).values() if a.spec.kind in kinds and visible_scope(call, a) is not None]
    entries = [body_of(call.cluster, asset, among_other_kinds=len(kinds) > 1) for asset in found]
    for field, wanted in msgspec.structs.asdict(query).items():
        entries = [entry for entry in entries if not wanted or str(getattr(entry.meta, field)) == wanted]
    return AssetList(entries=sorted(entries, key=lambda entry: (entry.meta.name, entry.meta.id)))


def _new(call: Call, kind: AssetKind, meta: AssetPlacing) -> AssetTarget:
    field = meta.scope if meta.scope in ("department", "project") else "cluster"
    scope = scope_ref(call, meta.scope, getattr(meta, f"{field}_id"), f"meta.{field}Id")
    if meta.auto_delete or meta.private:
        raise ProblemError(400, f"meta.{'private' if meta.private else 'autoDelete'}: Muster does not support it")
    spec = AssetSpec(kind=kind.name, name=meta.name, description=meta.description, scope=scope)
    spec.workload_types = msgspec.to_builtins(meta.workload_supported_types) or {}
    return as_target(call.cluster, Asset(spec=spec))


def _define(call: Call, kind: AssetKind, spec: AssetSpec, given: Request) -> None:
    """Sets the definition. A host path or NFS export is trusted only if an administrator defined it last."""
    if kind.values:
        given = CredentialFacts(keys=sorted(secrets.content_of(given)["data"]), url=getattr(given, "url", None))
    kept = spec.definition if kind.name == "pvc" else {}  # Run:ai's clients update a claim by its path alone.
    spec.definition = kept | msgspec.to_builtins(given)
    spec.vouched = kind.name in ("hostPath", "nfs") and call.by_administrator


async def _create(call: Call, kind: AssetKind, spec: AssetSpec, given: Request) -> Asset:
    _define(call, kind, spec, given)
    asset = await store.create(call, spec)
    if kind.values:
        try:
            await secrets.store(call.cluster, asset, secrets.content_of(given))
        except Exception:
            await call.cluster.kube.delete(Asset, asset.metadata.name)
            raise
    return asset


async def _update(call: Call, kind: AssetKind, asset: Asset, meta: AssetNaming, given: Request | None) -> Asset:
    def change(spec: AssetSpec) -> None:
        spec.name = meta.name or spec.name
        spec.description = spec.description if meta.description is None else meta.description
        if given is not None:
            _define(call, kind, spec, given)

    asset = await store.edit(call, asset, change)
    if kind.values and given is not None:
        await secrets.store(call.cluster, asset, secrets.content_of(given))
        await copies.refresh(call.cluster, asset)
    return asset


def _declare(kind: AssetKind) -> None:
    async def new_target(call: Call) -> AssetTarget:
        return _new(call, kind, call.body.meta)

    async def existing(call: Call) -> AssetTarget:
        return in_path(call, kind.name)

    async def create(call: Call, target: AssetTarget, body: Any) -> AssetBody:
        """Make an asset."""
        return body_of(call.cluster, await _create(call, kind, target.asset.spec, body.spec))

    async def show(call: Call, target: AssetTarget) -> AssetBody:
        """Show an asset. A credential's values are never shown."""
        return body_of(call.cluster, target.asset)

    async def update(call: Call, target: AssetTarget, body: Any) -> AssetBody:
        """Change an asset. A spec replaces the old one, and without one that stays."""
        return body_of(call.cluster, await _update(call, kind, target.asset, body.meta or AssetNaming(), body.spec))

    async def delete(call: Call, target: AssetTarget) -> Accepted:
        """Delete an asset, unless a policy, another asset or a workload that has not ended uses it."""
        await store.delete(call, target.asset)
        return Accepted(code=202, message=f"{target.name} has been deleted")

    title, spec = kind.path.replace("/", "-").title().replace("-", ""), kind.values or kind.definition
    creation: list[Any] = [("meta", AssetPlacing), ("spec", spec)]
    change: list[Any] = [("meta", AssetNaming | None, None), ("spec", spec | None, None)]
    create.__annotations__["body"] = msgspec.defstruct(f"{title}AssetCreation", creation, bases=(Request,))
    update.__annotations__["body"] = msgspec.defstruct(f"{title}AssetUpdate", change, bases=(Request,))
    path = f"{_ROOT}/{kind.path}"
    _declare_list(path, kind.rights, [kind.name])
    ROUTES.post(path, Right(kind.rights, "create"), on=new_target, status=201)(create)
    ROUTES.get(f"{path}/{{assetId}}", Right(kind.rights, "read"), on=existing)(show)
    ROUTES.put(f"{path}/{{assetId}}", Right(kind.rights, "update"), on=existing)(update)
    ROUTES.delete(f"{path}/{{assetId}}", Right(kind.rights, "delete"), on=existing, status=202)(delete)


def _declare_list(path: str, rights: str, kinds: list[str]) -> None:
    @ROUTES.get(path, Right(rights, "read"), on=On.ROWS)
    async def list_assets(call: Call, query: AssetQuery) -> AssetList:
        """List the assets in the caller's scopes, and those from above that reach them."""
        return _list(call, kinds, query)


for _kind in KINDS.values():
    if _kind.path:
        _declare(_kind)
for _path, _rights in (("credentials", "credentials"), ("datasource", "pvc-assets")):
    _declare_list(f"{_ROOT}/{_path}", _rights, [kind.name for kind in KINDS.values() if kind.rights == _rights])
