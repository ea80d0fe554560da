"""Bind claims: the annotation that keeps two leaders from overfilling one shared GPU, which no kubelet would notice.

A binder claims the pod, then sees that it still leads, then binds only if the pod is as the claim left it. So a claim
that can still be bound was written before the next leader listed the pods. That leader counts it, and then voids it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from secrets import token_hex

import structlog

from muster.binder.accounting import Accounting
from muster.infra.kube import ApiError, Client, LeadershipLostError
from muster.pipeline.accounting.bind_claims import BIND_CLAIM, BindClaim
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.k8s.pods import Pod
from muster.proto.labels import GPU_GROUP
from muster.proto.plans import Bind

RETRY_SECONDS = 1

log = structlog.get_logger()


class BindClaims:
    """Writes the claim that comes before a fraction's Binding, and removes claims that were never bound."""

    def __init__(self, kube: Client, accounting: Accounting, confirm_lead: Callable[[], Awaitable[None]]) -> None:
        self._kube, self._accounting, self._confirm_lead = kube, accounting, confirm_lead
        self._wake = asyncio.Event()
        accounting.on_orphaned_claim = self._wake.set

    async def claim(self, bind: Bind) -> str:
        """The resourceVersion to bind with. Raises `ApiError` or `LeadershipLostError`."""
        pod = await self._kube.get(Pod, bind.pod.key)
        if pod.metadata.uid != bind.pod.uid or pod.spec.node_name or pod.metadata.deletion_timestamp:
            raise ApiError(409, "Conflict", "the pod no longer waits for a node")
        groups = {f"{GPU_GROUP}/{device}" if len(bind.devices) > 1 else GPU_GROUP: device for device in bind.devices}
        version = await self._write(pod.metadata, str(BindClaim(bind.node, bind.devices, token_hex(4))), groups)
        await self._confirm_lead()
        return version

    async def run(self) -> None:
        """Void the claims that no plan is using. Each counts as allocated until the watch shows it gone."""
        while True:
            self._wake.clear()
            if all(await asyncio.gather(*map(self._void, list(self._accounting.orphaned_claims.values())))):
                await self._wake.wait()
            else:
                await asyncio.sleep(RETRY_SECONDS)

    async def _void(self, meta: ObjectMeta) -> bool:
        try:
            await self._confirm_lead()  # To a deposed leader, its successor's claims look orphaned.
            await self._write(meta, None, {})
        except LeadershipLostError:
            return False
        except ApiError as error:
            if error.status not in (404, 409):  # The pod has changed, and the watch will show how.
                log.warning("cannot void a claim", pod=meta.key, error=str(error))
                return False
        return True

    async def _write(self, meta: ObjectMeta, claim: str | None, groups: Mapping[str, str]) -> str:
        change = {
            "resourceVersion": meta.resource_version,
            "annotations": {BIND_CLAIM: claim},
            "labels": {**dict.fromkeys(_groups(meta.labels)), **groups},
        }
        written = await self._kube.merge_patch(Pod, meta.key, {"metadata": change})
        return str(written["metadata"]["resourceVersion"])


def _groups(labels: Iterable[str]) -> list[str]:
    return [label for label in labels if label.partition("/")[0] == GPU_GROUP]
