"""Suspends or resumes the objects that depend on a workload, which the patch to its top owner does not reach."""

from muster.infra.kube.client import Client
from muster.infra.kube.events import timestamp
from muster.workloads.kinds import Workload


async def suspend_dependents(kube: Client, workload: Workload, *, suspend: bool) -> None:
    """Call it before the top owner is patched, so that a failure leaves the workload looking as it was."""
    if command := workload.suspend_command(suspend=suspend):
        await kube.create(command)
    for kind in workload.SUSPENDED_WITH:
        for each in filter(workload.suspends_with_it, await kube.list(kind, workload.metadata.namespace)):
            if patch := each.suspend_patch(timestamp()) if suspend else each.resume_patch():
                patch["metadata"] = patch.get("metadata", {}) | {"uid": each.metadata.uid}
                await kube.merge_patch(kind, each.metadata.key, patch)
