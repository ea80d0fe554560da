"""Copies a credential's Secret or a data volume's claim into a project's namespace when a workload first needs it.

Each copy's UID is recorded in an annotation on the Asset. The API cannot read a project's Secrets, so that UID is how
it replaces and deletes its own and no other.
"""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

import structlog

from muster.api.assets import secrets, volumes
from muster.api.assets.lookup import assets_of, usable_in
from muster.api.assets.scopes import scope_of
from muster.api.cluster import Cluster
from muster.api.web import ProblemError
from muster.api.web.access import is_within
from muster.infra.database import StoreError
from muster.infra.kube import ApiError
from muster.proto.resources import Asset
from muster.proto.resources.assets import claim_name, secret_name
from muster.proto.units import InvalidFieldError
from muster.workloads.assets import is_credential, references, shared_scopes

COPY_ANNOTATION_PREFIX = "loans.muster.dev/"
"""A namespace's name follows it, and the value is the UID of the copy there."""

log = structlog.get_logger()


def copies_of(asset: Asset) -> dict[str, str]:
    return {
        key.removeprefix(COPY_ANNOTATION_PREFIX): uid
        for key, uid in asset.metadata.annotations.items()
        if key.startswith(COPY_ANNOTATION_PREFIX)
    }


def copy_names(assets: Mapping[str, Asset]) -> dict[str, str]:
    """For each credential and data volume in `assets`, by id, the name of its copy in a namespace."""
    names = {key: secret_name(key) for key, asset in assets.items() if is_credential(asset)}
    return names | {key: claim_name(key) for key, asset in assets.items() if asset.spec.kind == "data-volume"}


async def copy_to_namespace(cluster: Cluster, assets: Iterable[Asset], namespace: str) -> None:
    for asset in assets:
        if asset.spec.kind == "data-volume":
            uid = await volumes.create_copy(cluster, asset, namespace)
        else:
            uid = await _copy_credential(cluster, asset, namespace)
        if uid != copies_of(asset).get(namespace):
            await _record_copy(cluster, asset, namespace, uid)


async def refresh(cluster: Cluster, credential: Asset) -> None:
    """Gives every copy the original's values."""
    current = await cluster.kube.get(Asset, credential.metadata.name)
    original = await secrets.original(cluster, current)
    for namespace, uid in copies_of(current).items():
        if not await secrets.replace(cluster, current, namespace, original, uid):
            await _record_copy(cluster, current, namespace, None)


async def remove_unavailable(cluster: Cluster, asset: Asset, *, everywhere: bool = False) -> None:
    """Deletes its copies from the namespaces where it is no longer available."""
    reach = [] if everywhere else [scope_of(cluster, ref) for ref in (asset.spec.scope, *shared_scopes(asset))]
    for namespace, uid in copies_of(asset).items():
        project = cluster.org_units.project_of_namespace(namespace)
        if not project or not is_within(project.scope, reach):
            delete = volumes.delete_copy if asset.spec.kind == "data-volume" else secrets.remove
            await delete(cluster, asset, namespace, uid)
            await _record_copy(cluster, asset, namespace, None)


async def reconcile_copies(cluster: Cluster, interval_seconds: float) -> None:
    """Adds and removes copies, since projects change department and policies impose assets on kubectl's workloads."""
    await cluster.synced()
    while True:
        await asyncio.sleep(interval_seconds)
        with _logged(""):
            await cluster.org_units.refresh()
            for asset in list(cluster.assets.values()):
                with _logged(asset.metadata.name):
                    await volumes.drop_deleted_scopes(cluster, asset)
                    await remove_unavailable(cluster, asset)
            for asset, namespace in list(_missing_imposed_copies(cluster)):
                with _logged(asset.metadata.name):
                    await copy_to_namespace(cluster, [asset], namespace)


def _missing_imposed_copies(cluster: Cluster) -> Iterator[tuple[Asset, str]]:
    for policy in cluster.policies.values():
        imposed = policy.spec.all_imposed
        scope = scope_of(cluster, policy.spec.scope)
        for name, project in cluster.org_units.watch.projects.items() if imposed else ():
            unit = cluster.org_units.project_of_namespace(namespace := project.status.namespace)
            if unit and unit.name == name and is_within(unit.scope, [scope]):
                for asset in _copied_assets_of(imposed, usable_in(cluster, unit.scope)):
                    if namespace not in copies_of(asset):
                        yield asset, namespace


def _copied_assets_of(ids: set[str], usable: dict[str, Asset]) -> list[Asset]:
    needed = set(ids)
    for key in ids & usable.keys():
        with suppress(InvalidFieldError):
            needed |= {reference.id for reference in references(usable[key])}
    return [usable[key] for key in copy_names(usable) if key in needed]


@contextmanager
def _logged(asset_id: str) -> Iterator[None]:
    try:
        yield
    except (ApiError, StoreError, ProblemError, InvalidFieldError) as error:
        log.warning("cannot copy an asset to a namespace, or remove the copy", asset=asset_id, error=str(error))


async def _copy_credential(cluster: Cluster, credential: Asset, namespace: str) -> str:
    def recorded_uid() -> str:
        return copies_of(assets_of(cluster).get(credential.metadata.name, credential)).get(namespace, "")

    original = await secrets.original(cluster, credential)
    if uid := await secrets.create(cluster, credential, namespace, original):
        return uid
    await cluster.org_units.wait_until(recorded_uid)  # Another submission may have made it a moment ago.
    if (uid := recorded_uid()) and await secrets.replace(cluster, credential, namespace, original, uid):
        return uid
    name = original["metadata"]["name"]
    raise ProblemError(409, f"{namespace} has a Secret {name} that Muster does not know as its own; delete it")


async def _record_copy(cluster: Cluster, asset: Asset, namespace: str, uid: str | None) -> None:
    patch = {"metadata": {"uid": asset.metadata.uid, "annotations": {COPY_ANNOTATION_PREFIX + namespace: uid}}}
    await cluster.kube.merge_patch(Asset, asset.metadata.name, patch)
