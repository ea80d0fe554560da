"""Finds assets, and decides which of them a caller or a scope can see."""

from collections import ChainMap
from collections.abc import Mapping
from typing import NamedTuple

from muster.api.assets.scopes import scope_of
from muster.api.cluster import Cluster
from muster.api.web import Call, ProblemError, Scope
from muster.api.web.access import overlap
from muster.proto.resources import Asset
from muster.workloads.assets import PRESETS, is_available_in, shared_scopes


class AssetTarget(NamedTuple):
    """An asset as the target of a request."""

    id: str
    name: str
    scope: Scope
    asset: Asset


def assets_of(cluster: Cluster) -> Mapping[str, Asset]:
    """By id, with the built-in ones."""
    return ChainMap(PRESETS, cluster.assets)


def usable_in(cluster: Cluster, scope: Scope) -> dict[str, Asset]:
    """The assets that are available throughout a scope."""
    org_units = cluster.org_units
    department = next((unit.name for unit in org_units.departments.values() if unit.scope == scope[:2]), "")
    project = org_units.project(scope[2]).name if scope[2:] else ""
    return {key: asset for key, asset in assets_of(cluster).items() if is_available_in(asset, department, project)}


def as_target(cluster: Cluster, asset: Asset) -> AssetTarget:
    return AssetTarget(asset.metadata.name, asset.spec.name, scope_of(cluster, asset.spec.scope), asset)


def visible_scope(call: Call, asset: Asset) -> Scope | None:
    """A scope in which the caller has the route's right, and the asset is defined or available."""
    homes = [scope_of(call.cluster, ref) for ref in (asset.spec.scope, *shared_scopes(asset))]
    return next((max(own, home, key=len) for own in call.scopes for home in homes if overlap(own, home)), None)


async def in_path(kind: str, call: Call) -> AssetTarget:
    """The asset in the URL. It can be read wherever it is available, but changed only in its own scope."""
    asset = assets_of(call.cluster).get(call.path["assetId"])
    if not asset or asset.spec.kind != kind:
        raise ProblemError(404, f"there is no {kind} asset with id {call.path['assetId'][:64]!r}")
    target = as_target(call.cluster, asset)
    seen = visible_scope(call, asset) if call.http.method == "GET" else None
    return target if seen is None else target._replace(scope=seen)
