"""Creates, edits and deletes Asset objects, and refuses a change that would break something that uses one."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from uuid import uuid4

import msgspec

from muster.api.assets import copies
from muster.api.assets.lookup import as_target, assets_of, usable_in
from muster.api.assets.scopes import owner_references, resolve_scope, scope_of
from muster.api.cluster import Cluster
from muster.api.web import Call, ProblemError, Scope, kube_objects
from muster.proto.api.asset_kinds import KINDS
from muster.proto.api.submission import ASSET_IDS
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.resources.assets import Asset, AssetSpec
from muster.proto.resources.policies import WorkloadPolicy
from muster.proto.units import InvalidFieldError
from muster.workloads import assets

MAX_IN_A_SCOPE = 500
MAX_BYTES = 2**17
MAX_USERS_SHOWN = 5

_LIVE_WORKLOADS = f"""
SELECT name, project_id FROM workloads
WHERE cluster_id = $1 AND NOT deleted AND phase NOT IN ('Completed', 'Failed')
AND strpos(spec, $2) > 0 AND spec::jsonb -> '{ASSET_IDS}' ? $2
ORDER BY name LIMIT {MAX_USERS_SHOWN + 1}
"""


async def create(call: Call, spec: AssetSpec) -> Asset:
    meta = ObjectMeta(name=str(uuid4()), owner_references=owner_references(call.cluster, spec.scope))
    asset = Asset(metadata=meta, spec=spec)
    if sum(each.spec.scope == spec.scope for each in assets_of(call.cluster).values()) >= MAX_IN_A_SCOPE:
        raise ProblemError(409, f"{spec.scope} has {MAX_IN_A_SCOPE} assets, which is the most; delete some")
    _check(call, asset)
    call.about = as_target(call.cluster, asset)
    return msgspec.convert(await kube_objects.create(call, asset, call.cluster.assets), Asset)


async def edit(call: Call, asset: Asset, change: Callable[[AssetSpec], object]) -> Asset:
    def changed(latest: Asset) -> None:
        before, keys = deepcopy(latest), set(latest.spec.definition.get("keys", ()))
        change(latest.spec)
        _check(call, latest)
        _check_removed_keys(call.cluster, latest, keys.difference(latest.spec.definition.get("keys", ())))
        _check_still_available(call, before, latest)

    _refuse_preset(asset)
    return msgspec.convert(await kube_objects.edit(call, deepcopy(asset), changed, call.cluster.assets), Asset)


async def delete(call: Call, asset: Asset) -> None:
    _refuse_preset(asset)
    if users := await _users(call, asset):
        raise ProblemError(409, f"{asset.spec.name} is used by {_first_few(users)}; delete or change those first")
    latest = await call.cluster.kube.get(Asset, asset.metadata.name)
    await copies.remove_unavailable(call.cluster, latest, everywhere=True)
    await kube_objects.delete(call, asset, call.cluster.assets)


def _check(call: Call, asset: Asset) -> None:
    cluster, spec = call.cluster, asset.spec
    if len(msgspec.json.encode(spec)) > MAX_BYTES:
        raise ProblemError(400, f"spec: an asset is at most {MAX_BYTES} bytes")
    assets.validate(asset)
    assets.check_references(asset, usable_in(cluster, scope_of(cluster, spec.scope)))
    group = KINDS[spec.kind].group
    for key, other in cluster.assets.items():
        same_place = (other.spec.name, other.spec.scope) == (spec.name, spec.scope) and key != asset.metadata.name
        if same_place and other.spec.kind in KINDS and KINDS[other.spec.kind].group == group:
            raise ProblemError(409, f"name: {spec.scope} already has the {group} {spec.name}")


def _check_removed_keys(cluster: Cluster, credential: Asset, lost_keys: set[str]) -> None:
    for other, key in _referrers(cluster, credential) if lost_keys else ():
        if key in lost_keys:
            user = f"{KINDS[other.spec.kind].group} {other.spec.name}"
            raise ProblemError(409, f"spec: the key {key} is used by {user}; keep it, or change that first")


def _referrers(cluster: Cluster, asset: Asset) -> Iterator[tuple[Asset, str]]:
    """The assets that refer to it, each with the credential key that it reads, if any."""
    for other in assets_of(cluster).values():
        with suppress(InvalidFieldError):  # A malformed asset is of no use to anyone.
            yield from ((other, each.key) for each in assets.references(other) if each.id == asset.metadata.name)


def _refuse_preset(asset: Asset) -> None:
    if asset.metadata.name in assets.PRESETS:
        raise ProblemError(409, f"{asset.spec.name} is built in; make an environment of that name to replace it")


def _check_still_available(call: Call, before: Asset, after: Asset) -> None:
    """Refuses to unshare an imposed asset, since every workload in the policy's scope would then be rejected."""
    stranded = [
        _describe_policy(call, policy)
        for policy in _policies_imposing(call.cluster, after)
        if (target := resolve_scope(call.cluster, policy.spec.scope))
        and assets.is_available_in(before, target.department, target.project)
        and not assets.is_available_in(after, target.department, target.project)
    ]
    if stranded:
        raise ProblemError(
            409, f"remove: {after.spec.name} is imposed there by {_first_few(stranded)}; change that first"
        )


def _policies_imposing(cluster: Cluster, asset: Asset) -> Iterator[WorkloadPolicy]:
    return (policy for policy in cluster.policies.values() if asset.metadata.name in policy.spec.all_imposed)


async def _users(call: Call, asset: Asset) -> list[str]:
    cluster = call.cluster
    users = [_describe_policy(call, policy) for policy in _policies_imposing(cluster, asset)]
    for other in {other.metadata.name: other for other, _ in _referrers(cluster, asset)}.values():
        group = KINDS[other.spec.kind].group
        users.append(_describe(call, scope_of(cluster, other.spec.scope), group, other.spec.name))
    for row in await cluster.database.fetch(_LIVE_WORKLOADS, cluster.id, asset.metadata.name):
        scope = cluster.org_units.scope("project", str(row["project_id"])) or cluster.scope
        users.append(_describe(call, scope, "workload", row["name"]))
    return users


def _describe_policy(call: Call, policy: WorkloadPolicy) -> str:
    spec = policy.spec
    return _describe(call, scope_of(call.cluster, spec.scope), "policy", f"for {spec.workload_type} in {spec.scope}")


def _describe(call: Call, scope: Scope, what: str, name: str) -> str:
    """A data volume's users may be in projects that the caller cannot see, and those are not named."""
    visible = call.right and call.caller.may(call.right, scope)
    return f"{what} {name}" if visible else f"someone else's {what}"


def _first_few(users: list[str]) -> str:
    return ", ".join(users[:MAX_USERS_SHOWN]) + " and more" * (len(users) > MAX_USERS_SHOWN)
