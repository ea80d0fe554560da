"""Binds or evicts one pod. After an error it reads the pod, to learn whether the request took effect."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from muster.infra.kube import ApiError, Client
from muster.infra.kube.events import timestamp
from muster.proto import labels
from muster.proto.k8s.pods import Pod
from muster.proto.plans import Bind, Eviction, Plan, PodRef
from muster.proto.units import format_time

RETRY_SECONDS = (0.05, 0.2, 1)


class RefusedError(Exception):
    """A step did not happen. With `blame`, Kubernetes refused it, rather than the plan being out of date."""

    def __init__(self, pod: PodRef, step: str, cause: object, *, blame: bool) -> None:
        super().__init__(f"cannot {step} pod {pod.key}: {cause}")
        self.namespace = pod.namespace
        self.culprit_uid = pod.uid if blame else None


async def bind_pod(
    kube: Client,
    plan: Plan,
    bind: Bind,
    extra: Mapping[str, str],
    claim: Callable[[Bind], Awaitable[str]],
    lease_seconds_left: Callable[[], float],
) -> None:
    """Each try at a fraction begins with `claim`, which gives the resourceVersion that the pod must still have.

    Each expires with the Lease. A Binding that landed later could over-fill a node that the next leader has used.
    """
    annotations = {
        **extra,
        labels.BOUND_GANG: plan.gang_id,
        labels.BOUND_QUEUE: f"{plan.pool}/{plan.queue}",
        labels.BOUND_AT: format_time(plan.at_ms),
    }
    if bind.devices:
        annotations[labels.BOUND_DEVICES] = ",".join(bind.devices)
    metadata = {"name": bind.pod.name, "uid": bind.pod.uid, "annotations": annotations}
    target = {"kind": "Node", "name": bind.node}
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target}

    async def send() -> None:
        if bind.devices:
            metadata["resourceVersion"] = await claim(bind)
        await kube.post(Pod, bind.pod.key, "binding", binding, seconds=lease_seconds_left())

    def landed(pod: Pod | None) -> bool:
        if pod and pod.spec.node_name == bind.node:
            return True
        if not pod or pod.metadata.deletion_timestamp:
            raise RefusedError(bind.pod, "bind", "it has been deleted", blame=False)
        if pod.spec.node_name:
            raise RefusedError(bind.pod, "bind", f"it is already on node {pod.spec.node_name}", blame=False)
        return False

    await _send_with_retries(kube, bind.pod, "bind", send, landed)


async def evict_pod(kube: Client, victim: Eviction, *, dry_run: bool = False, grace_seconds: int | None = None) -> bool:
    """False if the pod was leaving anyway. `grace_seconds` replaces the pod's own."""
    pod = victim.pod

    async def send() -> None:
        if not victim.force:
            options = {"preconditions": {"uid": pod.uid}, "gracePeriodSeconds": grace_seconds}
            body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
            await kube.post(Pod, pod.key, "eviction", body | {"deleteOptions": options}, dry_run=dry_run)
            return
        if not dry_run:  # The Eviction API would have set this. A Job's podFailurePolicy looks for it.
            condition = {
                "type": "DisruptionTarget",
                "status": "True",
                "reason": "PreemptionByScheduler",
                "message": victim.message,
                "lastTransitionTime": timestamp(),
            }
            patch = {"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}}
            await kube.strategic_patch(Pod, pod.key, patch, subresource="status")
        await kube.delete(Pod, pod.key, uid=pod.uid, grace_seconds=grace_seconds, dry_run=dry_run)

    return await _send_with_retries(
        kube, pod, "evict", send, lambda now: not now or now.metadata.deletion_timestamp is not None
    )


async def _send_with_retries(
    kube: Client, pod: PodRef, step: str, send: Callable[[], Awaitable[object]], done: Callable[[Pod | None], bool]
) -> bool:
    """Send until it works, the pod shows it `done`, or it is refused. False if it was not our request that did it."""
    delays = iter(RETRY_SECONDS)
    while True:
        try:
            await send()
            return True
        except ApiError as error:
            uncertain = error.status == 0 or error.status >= 500
            if done(await _read(kube, pod)):
                return uncertain
            if not (uncertain or error.status == 409) or (delay := next(delays, None)) is None:
                raise RefusedError(pod, step, error.message, blame=True) from None
        await asyncio.sleep(delay)


async def _read(kube: Client, pod: PodRef) -> Pod | None:
    """The pod, unless it is gone or replaced. This waits out an outage, since a guess could free room that is taken."""
    while True:
        try:
            found = await kube.get(Pod, pod.key)
            return found if found.metadata.uid == pod.uid else None
        except ApiError as error:
            if error.status in (400, 404):
                return None
        await asyncio.sleep(RETRY_SECONDS[-1])
