"""Keeps a workload stopped once Muster has stopped it at a limit, until somebody resumes it on purpose.

GitOps tools and autoscalers would start it again at once. Their writes are corrected with a warning rather than
refused, since a refusal would hold up the rest of a release.
"""

from muster.proto import labels
from muster.proto.manifests import ManifestMap, meta_of, typed
from muster.proto.units import InvalidFieldError
from muster.workloads.kinds import Workload


def keep_stopped(new: ManifestMap, stored: ManifestMap, adapter: type[Workload], warnings: list[str]) -> None:
    """Undo an update's attempt to start the workload, or resume it if its resume annotation has a new value."""
    earlier, annotations = stored["metadata"]["annotations"].data, new["metadata"]["annotations"]
    if labels.STOP_REASON not in earlier or not is_stopped_at_limit(before := typed(stored, adapter)):
        return
    annotations.set(labels.STOP_REASON, earlier[labels.STOP_REASON])
    for key in earlier.keys() & {labels.STOPPED_REPLICAS, labels.RESUME}:
        annotations.data.setdefault(key, earlier[key])
    if meta_of(new["metadata"]).controller not in (None, before.metadata.controller):
        # With an owner, it would seem to have only inherited the annotation.
        new["metadata"].set("ownerReferences", stored["metadata"].data.get("ownerReferences", []))
        warnings.append(f"metadata.ownerReferences is kept: {stopped_warning(before)}")
    after = typed(new, adapter)
    if annotations.text(labels.RESUME) not in ("", earlier.get(labels.RESUME)):
        if adapter.SUSPENDED_WITH:
            raise InvalidFieldError(
                f"{annotations.path}[{labels.RESUME}]: this would not restart the other objects of a "
                f"{adapter.KIND.name}; run `muster resume {after.metadata.name}`"
            )
        new.merge(after.resume_patch() or {})
        if after.metadata.controller:  # The workload-controller clears it only from a top owner.
            del annotations.data[labels.STOP_REASON]
    elif not after.suspended and adapter.STAYS_STOPPED_AT_LIMIT:
        patch = after.suspend_patch("") or {}
        new.merge(patch)
        for key, text in patch.get("metadata", {}).get("annotations", {}).items():
            annotations.set(key, text or earlier.get(key, ""))  # The time of the stop stays as it was.
        warnings.append(stopped_warning(before))


def is_stopped_at_limit(workload: Workload) -> bool:
    """Muster stops only top owners and a CronJob's Jobs. Other objects have merely inherited the annotation."""
    meta = workload.metadata
    stoppable = not meta.controller or meta.controller.kind == "CronJob"
    return stoppable and labels.STOP_REASON in meta.annotations and workload.suspended


def stopped_warning(workload: Workload) -> str:
    kind, meta = workload.KIND, workload.metadata
    ways = [] if meta.controller else [f"run `muster resume {meta.name}`"]
    ways += [] if workload.SUSPENDED_WITH else [f"give its annotation {labels.RESUME} a new value"]
    how = ", or ".join(ways)
    return f"{kind.name} {meta.name} stays stopped, since it reached a time or idle limit; to resume it, {how}"
