"""Saving and deleting an asset of any kind."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from uuid import uuid4

import msgspec

from muster import assets
from muster.api.assets import lending
from muster.api.assets.catalogue import Catalogue, assets_of, held, scope_of, unit_of, usable_in
from muster.api.organisation import stored
from muster.api.policies import policies_of
from muster.api.web import Api, Call, ProblemError
from muster.proto.api.submission import ASSET_IDS
from muster.proto.k8s.meta import Object, ObjectMeta, OwnerReference
from muster.proto.resources.assets import Asset, AssetSpec
from muster.proto.resources.scopes import ScopeRef
from muster.proto.units import InvalidFieldError

MAX_IN_A_SCOPE = 500
MAX_BYTES = 2**17
NAMED_USERS = 5

_LIVE_WORKLOADS = f"""
SELECT name, project_id FROM workloads
WHERE cluster_id = $1 AND NOT deleted AND phase NOT IN ('Completed', 'Failed')
AND strpos(spec, $2) > 0 AND spec::jsonb -> '{ASSET_IDS}' ? $2
ORDER BY name LIMIT {NAMED_USERS + 1}
"""


async def create(call: Call, spec: AssetSpec) -> Asset:
    asset = Asset(metadata=ObjectMeta(name=str(uuid4()), owner_references=_owners(call.api, spec.scope)), spec=spec)
    if sum(each.spec.scope == spec.scope for each in assets_of(call.api).values()) >= MAX_IN_A_SCOPE:
        raise ProblemError(409, f"{spec.scope} has {MAX_IN_A_SCOPE} assets, which is the most; delete some")
    _check(call, asset)
    call.about = held(call.api, asset)
    return msgspec.convert(await stored.create(call, asset, call.api[Catalogue].stored), Asset)


async def edit(call: Call, asset: Asset, change: Callable[[AssetSpec], object]) -> Asset:
    def changed(latest: Asset) -> None:
        keys = set(latest.spec.definition.get("keys", ()))
        change(latest.spec)
        _check(call, latest)
        _refuse_loss(call.api, latest, keys.difference(latest.spec.definition.get("keys", ())))

    _refuse_preset(asset)
    return msgspec.convert(await stored.edit(call, deepcopy(asset), changed, call.api[Catalogue].stored), Asset)


async def delete(call: Call, asset: Asset) -> None:
    _refuse_preset(asset)
    if users := await _users(call, asset):
        some = ", ".join(users[:NAMED_USERS]) + " and more" * (len(users) > NAMED_USERS)
        raise ProblemError(409, f"{asset.spec.name} is used by {some}; delete or change those first")
    await lending.recall(call.api, await call.api.runtime.kube.get(Asset, asset.metadata.name), everywhere=True)
    await stored.delete(call, asset, call.api[Catalogue].stored)


def _check(call: Call, asset: Asset) -> None:
    api, spec = call.api, asset.spec
    if len(msgspec.json.encode(spec)) > MAX_BYTES:
        raise ProblemError(400, f"spec: an asset is at most {MAX_BYTES} bytes")
    assets.check(asset)
    assets.check_references(asset, usable_in(api, scope_of(api, spec.scope)))
    group = assets.KINDS[spec.kind].group
    for key, other in api[Catalogue].stored.items():
        same_place = (other.spec.name, other.spec.scope) == (spec.name, spec.scope) and key != asset.metadata.name
        if same_place and other.spec.kind in assets.KINDS and assets.KINDS[other.spec.kind].group == group:
            raise ProblemError(409, f"name: {spec.scope} already has the {group} {spec.name}")


def _refuse_loss(api: Api, credential: Asset, lost_keys: set[str]) -> None:
    for other, key in _naming(api, credential) if lost_keys else ():
        if key in lost_keys:
            user = f"{assets.KINDS[other.spec.kind].group} {other.spec.name}"
            raise ProblemError(409, f"spec: the key {key} is used by {user}; keep it, or change that first")


def _naming(api: Api, asset: Asset) -> Iterator[tuple[Asset, str]]:
    """The assets that name it, each with the key that it takes, if any."""
    for other in assets_of(api).values():
        with suppress(InvalidFieldError):  # A malformed asset is of no use to anyone.
            yield from ((other, each.key) for each in assets.references(other) if each.id == asset.metadata.name)


def _refuse_preset(asset: Asset) -> None:
    if asset.metadata.name in assets.PRESETS:
        raise ProblemError(409, f"{asset.spec.name} is built in; make an environment of that name to replace it")


def _owners(api: Api, scope: ScopeRef) -> list[OwnerReference]:
    """It goes with its project or department, so that a later one of the same name inherits no credential."""
    watch = api.directory.watch
    owner: Object | None = None
    if unit := unit_of(api, scope):
        owner = watch.projects.get(unit.name) if unit.type == "project" else watch.departments.get(unit.name)
    if not owner:
        return []
    kind, meta = owner.KIND, owner.metadata
    return [OwnerReference(api_version=kind.api_version, kind=kind.name, name=meta.name, uid=meta.uid)]


async def _users(call: Call, asset: Asset) -> list[str]:
    """A data volume's may be in projects that the caller cannot see, and those are not named."""
    api, asset_id, users = call.api, asset.metadata.name, []

    def add(scope: tuple[str, ...] | None, what: str, name: str) -> None:
        visible = call.right and call.caller.may(call.right, api.directory.cluster if scope is None else scope)
        users.append(f"{what} {name}" if visible else f"someone else's {what}")

    for policy in policies_of(api).values():
        if asset_id in (*policy.spec.imposed_on("worker"), *policy.spec.imposed_on("master")):
            add(scope_of(api, policy.spec.scope), "policy", f"for {policy.spec.workload_type} in {policy.spec.scope}")
    for other in {other.metadata.name: other for other, _ in _naming(api, asset)}.values():
        add(scope_of(api, other.spec.scope), assets.KINDS[other.spec.kind].group, other.spec.name)
    for row in await api.database.fetch(_LIVE_WORKLOADS, api.directory.cluster_id, asset_id):
        add(api.directory.scope("project", str(row["project_id"])), "workload", row["name"])
    return users
