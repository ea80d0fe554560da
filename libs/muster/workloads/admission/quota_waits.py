"""Admits updates to a workload that Muster has suspended until its pods fit a ResourceQuota."""

from muster.proto import labels
from muster.proto.manifests import ManifestMap, get, typed
from muster.proto.validation import decode_annotation
from muster.workloads.admission import applied_fields
from muster.workloads.kinds import Workload
from muster.workloads.kinds.suspend import Suspendable, waits_for_quota

_PATCHERS = ("kubectl-patch", "")
"""The field managers of `kubectl patch` and of client libraries. Other tools send a whole file again."""


def end_if_suspended(
    new: ManifestMap, stored: ManifestMap, adapter: type[Workload], field_manager: str, warnings: list[str]
) -> None:
    """Ends the wait if the user suspends the workload. Call it before admission changes anything.

    The workload is already suspended, so the user's patch arrives as a write that changes nothing.
    """
    annotations = new["metadata"]["annotations"]
    if labels.WAITS_FOR_QUOTA not in annotations.data or not waits_for_quota(before := typed(stored, adapter)):
        return
    is_patched = field_manager in _PATCHERS and new.data == stored.data
    applied = applied_fields.server_side_applied(new, stored, field_manager)
    if is_patched or (isinstance(before, Suspendable) and get(applied.data, before.SUSPEND_PATH)):
        del annotations.data[labels.WAITS_FOR_QUOTA]
        warnings.append(
            f"{adapter.KIND.name} {before.metadata.name} no longer waits for a ResourceQuota: "
            "it stays suspended until you resume it"
        )


def keep_waiting(new: ManifestMap, stored: ManifestMap, adapter: type[Workload], warnings: list[str]) -> None:
    """Keeps the workload suspended. Call it last, so that what admission writes does not count as a change.

    A GitOps tool would otherwise resume it at once, and its pods would take back the quota that it gave up.
    """
    annotations = new["metadata"]["annotations"]
    if labels.WAITS_FOR_QUOTA not in annotations.data or not issubclass(adapter, Suspendable):
        return
    if not waits_for_quota(before := typed(stored, adapter)):
        return
    after = typed(new, adapter)
    if after.suspended and _applied_as_suspended(after) and not _applied_as_suspended(before):
        del annotations.data[labels.WAITS_FOR_QUOTA]
        return
    new.merge({"spec": (before.suspend_patch("") or {})["spec"]})
    if _request(new) != _request(stored):
        annotations.set(labels.WAITS_FOR_QUOTA, "{}")  # It now needs nothing, so it is resumed and checked again.
        return
    warnings.append(
        f"{adapter.KIND.name} {before.metadata.name} is suspended until its pods fit a ResourceQuota, and Muster then "
        f"resumes it; to decide that yourself, remove its annotation {labels.WAITS_FOR_QUOTA}"
    )


def _applied_as_suspended(workload: Workload) -> bool:
    """Whether the last applied file suspends it. The object cannot tell, since Muster has suspended it already."""
    applied = decode_annotation(workload.metadata.annotations.get(labels.LAST_APPLIED), type(workload))
    return applied is not None and applied.suspended


def _request(workload: ManifestMap) -> tuple[object, ...]:
    """The fields that decide what it needs and its priority."""
    metadata = workload["metadata"]
    priority, minimum = metadata["labels"].text(labels.PRIORITY_CLASS), metadata["annotations"].text(labels.MIN_MEMBER)
    return workload["spec"].data, priority, minimum
