"""Telling Kubernetes where a `WaitForFirstConsumer` claim belongs. The kubelet waits for the volume; we do not."""

from muster.binder.writes import RefusedError
from muster.kube import ApiError, Client
from muster.proto.k8s.storage import PersistentVolume, PersistentVolumeClaim
from muster.proto.labels import SELECTED_NODE
from muster.proto.plans import Bind, ClaimChoice, Plan

BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
"""Says that no administrator set the volume's claimRef, so Kubernetes may clear it again."""


def choices(plan: Plan) -> list[tuple[Bind, ClaimChoice]]:
    """Each claim once. Among pods that share one, the first decides."""
    first = {(bind.pod.namespace, c.claim): (bind, c) for bind in reversed(plan.binds) for c in bind.claims}
    return list(first.values())


async def settle(kube: Client, bind: Bind, choice: ClaimChoice) -> None:
    step = f"settle claim {choice.claim} of"
    try:
        claim = await kube.get(PersistentVolumeClaim, f"{bind.pod.namespace}/{choice.claim}")
        problem = await (_take(kube, claim, choice.volume) if choice.volume else _select(kube, claim, bind.node))
    except ApiError as error:
        raise RefusedError(bind.pod, step, error.message, blame=error.status not in (404, 409)) from None
    if problem:
        raise RefusedError(bind.pod, step, problem, blame=False)


async def _select(kube: Client, claim: PersistentVolumeClaim, node: str) -> str:
    meta = claim.metadata
    if selected := meta.annotations.get(SELECTED_NODE):
        return "" if selected == node else f"it is already meant for node {selected}"
    if claim.spec.volume_name:
        return f"it already has volume {claim.spec.volume_name}"
    patch = {"metadata": {"resourceVersion": meta.resource_version, "annotations": {SELECTED_NODE: node}}}
    await kube.merge_patch(PersistentVolumeClaim, meta.key, patch)
    return ""


async def _take(kube: Client, claim: PersistentVolumeClaim, name: str) -> str:
    meta = claim.metadata
    if claim.spec.volume_name:
        return "" if claim.spec.volume_name == name else f"it already has volume {claim.spec.volume_name}"
    volume = await kube.get(PersistentVolume, name)
    if held := volume.spec.claim_ref:
        ours = (held.namespace, held.name) == (meta.namespace, meta.name) and held.uid in ("", meta.uid)
        return "" if ours else f"volume {name} belongs to claim {held.namespace}/{held.name}"
    reference = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": meta.namespace, "name": meta.name}
    patch = {
        "metadata": {"resourceVersion": volume.metadata.resource_version, "annotations": {BOUND_BY_CONTROLLER: "yes"}},
        "spec": {"claimRef": reference | {"uid": meta.uid}},
    }
    await kube.merge_patch(PersistentVolume, name, patch)
    return ""
