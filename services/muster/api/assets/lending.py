"""What a project borrows when a workload first needs it: a copy of a credential, or a claim on a data volume.

Each loan is noted on its Asset, with the UID of what was made. The API cannot read a project's Secrets, so that UID is
how it replaces and deletes its own and no other.
"""

import asyncio
from collections.abc import Iterable

import structlog

from muster.api.assets import secrets, volumes
from muster.api.assets.catalogue import Catalogue, assets_of, usable_in
from muster.api.web import Api, ProblemError
from muster.kube import ApiError
from muster.proto.resources import Asset
from muster.store import StoreError

LOAN = "loans.muster.dev/"
"""Before a namespace's name."""
RECALL_SECONDS = 10

log = structlog.get_logger()


def loans_of(asset: Asset) -> dict[str, str]:
    return {key.removeprefix(LOAN): uid for key, uid in asset.metadata.annotations.items() if key.startswith(LOAN)}


async def lend(api: Api, assets: Iterable[Asset], namespace: str) -> None:
    for asset in assets:
        if asset.spec.kind == "data-volume":
            uid = await volumes.offer(api, asset, namespace)
        else:
            uid = await _copy(api, asset, namespace)
        if uid != loans_of(asset).get(namespace):
            await _note(api, asset, namespace, uid)


async def refresh(api: Api, credential: Asset) -> None:
    """Gives every copy the original's values."""
    current = await api.runtime.kube.get(Asset, credential.metadata.name)
    original = await secrets.original(api, current)
    for namespace, uid in loans_of(current).items():
        if not await secrets.replace(api, current, namespace, original, uid):
            await _note(api, current, namespace, None)


async def recall(api: Api, asset: Asset, *, everywhere: bool = False) -> None:
    """Takes it back from the namespaces that it no longer reaches."""
    for namespace, uid in loans_of(asset).items():
        project = api.directory.governor(namespace)
        if everywhere or not project or asset.metadata.name not in usable_in(api, project.scope):
            await (volumes.withdraw if asset.spec.kind == "data-volume" else secrets.remove)(api, asset, namespace, uid)
            await _note(api, asset, namespace, None)


async def keep_recalling(api: Api) -> None:
    """A project may move to another department at any time."""
    await api.runtime.synced()
    while True:
        await asyncio.sleep(RECALL_SECONDS)
        for asset in [each for each in api[Catalogue].stored.values() if loans_of(each)]:
            try:
                await api.directory.refresh()
                await recall(api, asset)
            except (ApiError, StoreError) as error:
                log.warning("cannot take an asset back", asset=asset.metadata.name, error=str(error))


async def _copy(api: Api, credential: Asset, namespace: str) -> str:
    def noted() -> str:
        return loans_of(assets_of(api).get(credential.metadata.name, credential)).get(namespace, "")

    original = await secrets.original(api, credential)
    if uid := await secrets.create(api, credential, namespace, original):
        return uid
    await api.directory.catch_up(noted)  # Another submission may have made it a moment ago.
    if (uid := noted()) and await secrets.replace(api, credential, namespace, original, uid):
        return uid
    name = original["metadata"]["name"]
    raise ProblemError(409, f"{namespace} has a Secret {name} that Muster does not know as its own; delete it")


async def _note(api: Api, asset: Asset, namespace: str, uid: str | None) -> None:
    patch = {"metadata": {"uid": asset.metadata.uid, "annotations": {LOAN + namespace: uid}}}
    await api.runtime.kube.merge_patch(Asset, asset.metadata.name, patch)
