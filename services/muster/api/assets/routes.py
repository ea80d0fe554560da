"""The routes for assets. Every kind has the same five, which `_declare` adds."""

from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from muster.api.assets import copies, secrets, store
from muster.api.assets.lookup import AssetTarget, as_target, assets_of, in_path, visible_scope
from muster.api.assets.scopes import scope_of, scope_ref
from muster.api.cluster import Cluster
from muster.api.web import ROUTES, Call, On, ProblemError, Right
from muster.api.web.kube_objects import provenance
from muster.proto.api.asset_kinds import KINDS, AssetKind
from muster.proto.api.assets import (
    AssetBody,
    AssetList,
    AssetMeta,
    AssetNaming,
    AssetPlacing,
    AssetQuery,
    CredentialFacts,
)
from muster.proto.api.bodies import Request
from muster.proto.api.submission import Accepted
from muster.proto.resources.assets import Asset, AssetSpec
from muster.proto.units import InvalidFieldError
from muster.workloads.assets import definition_of, is_credential

_ROOT = "/api/v1/asset"
_IN_MIXED_LISTS = {"config-map": "config_map", "secret-volume": "secret"}


async def _new_target(kind: AssetKind, call: Call) -> AssetTarget:
    meta: AssetPlacing = call.body.meta
    field = meta.scope if meta.scope in ("department", "project") else "cluster"
    scope = scope_ref(call, meta.scope, getattr(meta, f"{field}_id"), f"meta.{field}Id")
    if meta.auto_delete or meta.private:
        raise ProblemError(400, f"meta.{'private' if meta.private else 'autoDelete'}: Muster does not support it")
    spec = AssetSpec(kind=kind.name, name=meta.name, description=meta.description, scope=scope)
    spec.workload_types = msgspec.to_builtins(meta.workload_supported_types) or {}
    return as_target(call.cluster, Asset(spec=spec))


async def create_asset(call: Call, target: AssetTarget, body: Any) -> AssetBody:
    """Make an asset."""
    _define(call, target.asset.spec, body.spec)
    asset = await store.create(call, target.asset.spec)
    if is_credential(asset):
        try:
            await secrets.store(call.cluster, asset, secrets.content_of(body.spec))
        except Exception:
            await call.cluster.kube.delete(Asset, asset.metadata.name)
            raise
    return _body(call.cluster, asset)


async def get_asset(call: Call, target: AssetTarget) -> AssetBody:
    """Show an asset. A credential's values are never shown."""
    return _body(call.cluster, target.asset)


async def update_asset(call: Call, target: AssetTarget, body: Any) -> AssetBody:
    """Change an asset. A spec replaces the old one, and without one that stays."""
    meta = body.meta or AssetNaming()

    def change(spec: AssetSpec) -> None:
        spec.name = meta.name or spec.name
        spec.description = spec.description if meta.description is None else meta.description
        if body.spec is not None:
            _define(call, spec, body.spec)

    asset = await store.edit(call, target.asset, change)
    if is_credential(asset) and body.spec is not None:
        await secrets.store(call.cluster, asset, secrets.content_of(body.spec))
        await copies.refresh(call.cluster, asset)
    return _body(call.cluster, asset)


async def delete_asset(call: Call, target: AssetTarget) -> Accepted:
    """Delete an asset, unless a policy, another asset or a workload that has not ended uses it."""
    await store.delete(call, target.asset)
    return Accepted(code=202, message=f"{target.name} has been deleted")


def _define(call: Call, spec: AssetSpec, given: Request) -> None:
    """Sets the definition. A host path or NFS export is trusted only if an administrator defined it last."""
    if KINDS[spec.kind].values:
        given = CredentialFacts(keys=sorted(secrets.content_of(given)["data"]), url=getattr(given, "url", None))
    kept = spec.definition if spec.kind == "pvc" else {}  # Run:ai's clients update a claim by its path alone.
    spec.definition = kept | msgspec.to_builtins(given)
    spec.vouched = spec.kind in ("hostPath", "nfs") and call.by_administrator


def _body(cluster: Cluster, asset: Asset, *, among_other_kinds: bool = False) -> AssetBody:
    cluster_id, department, project = (*scope_of(cluster, asset.spec.scope), None, None, None)[:3]
    meta = AssetMeta(
        id=asset.metadata.name,
        name=asset.spec.name,
        kind=asset.spec.kind,
        description=asset.spec.description or None,
        scope=asset.spec.scope.type,
        scope_name=asset.spec.scope.name,
        cluster_id=cluster_id,
        department_id=department,
        project_id=int(project) if project else None,
        workload_supported_types=asset.spec.workload_types or None,
        **provenance(asset.metadata, author="-"),
    )
    spec: dict[str, Any] = {}
    with suppress(InvalidFieldError):  # So that a malformed one can still be found, and deleted.
        spec = _spec_of(cluster, asset)
    return AssetBody(meta=meta, spec={_IN_MIXED_LISTS.get(meta.kind, meta.kind): spec} if among_other_kinds else spec)


def _spec_of(cluster: Cluster, asset: Asset) -> dict[str, Any]:
    def named(asset_id: str) -> dict[str, str]:
        other = assets_of(cluster).get(asset_id)
        return {"id": asset_id, "name": other.spec.name if other else "-", "kind": other.spec.kind if other else ""}

    spec = definition_of(asset)
    if is_credential(asset):
        return spec | {"keyId": 1}  # Run:ai's clients require a number here.
    if own := spec.get("assets"):
        own |= {key: named(own[key]) for key in ("environment", "compute") if key in own}
        own["datasources"] = [source | named(source["id"]) for source in own.get("datasources", ())]
    return spec


def _declare(kind: AssetKind) -> None:
    title, spec = kind.path.replace("/", "-").title().replace("-", ""), kind.values or kind.definition
    required: list[Any] = [("meta", AssetPlacing), ("spec", spec)]
    optional: list[Any] = [("meta", AssetNaming | None, None), ("spec", spec | None, None)]
    creation = msgspec.defstruct(f"{title}AssetCreation", required, bases=(Request,))
    update = msgspec.defstruct(f"{title}AssetUpdate", optional, bases=(Request,))
    path, rights = f"{_ROOT}/{kind.path}", kind.rights
    one, new, existing = f"{path}/{{assetId}}", partial(_new_target, kind), partial(in_path, kind.name)
    _declare_list(path, rights, [kind.name])
    ROUTES.post(path, Right(rights, "create"), on=new, status=201, types={"body": creation})(create_asset)
    ROUTES.get(one, Right(rights, "read"), on=existing)(get_asset)
    ROUTES.put(one, Right(rights, "update"), on=existing, types={"body": update})(update_asset)
    ROUTES.delete(one, Right(rights, "delete"), on=existing, status=202)(delete_asset)


def _declare_list(path: str, rights: str, kinds: list[str]) -> None:
    @ROUTES.get(path, Right(rights, "read"), on=On.ROWS)
    async def list_assets(call: Call, query: AssetQuery) -> AssetList:
        """List the assets in the caller's scopes, and those from above that reach them."""
        of_kinds = [asset for asset in assets_of(call.cluster).values() if asset.spec.kind in kinds]
        seen = [asset for asset in of_kinds if visible_scope(call, asset) is not None]
        entries = [_body(call.cluster, asset, among_other_kinds=len(kinds) > 1) for asset in seen]
        for field, wanted in msgspec.structs.asdict(query).items():
            entries = [entry for entry in entries if not wanted or str(getattr(entry.meta, field)) == wanted]
        return AssetList(entries=sorted(entries, key=lambda entry: (entry.meta.name, entry.meta.id)))


for _kind in KINDS.values():
    if _kind.path:
        _declare(_kind)
for _path, _rights in (("credentials", "credentials"), ("datasource", "pvc-assets")):
    _declare_list(f"{_ROOT}/{_path}", _rights, [kind.name for kind in KINDS.values() if kind.rights == _rights])
