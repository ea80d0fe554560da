"""The labels and annotations that only Muster writes."""

from collections.abc import Collection, Iterable

from muster.pipeline.accounting.bind_claims import BIND_CLAIM
from muster.pipeline.gangs import STATE_ANNOTATIONS
from muster.pipeline.queues.organisation import projects_for
from muster.proto import labels
from muster.proto.manifests import ManifestMap, meta_of
from muster.proto.units import InvalidFieldError
from muster.workloads.admission.context import Context

PROTECTED_ON_PODS = (
    *(labels.BOUND_GANG, labels.BOUND_QUEUE, labels.BOUND_DEVICES, labels.BOUND_AT, labels.GPU_LIMIT),
    *(labels.BOUND_GPU_UUIDS, labels.BOUND_GPU_PORTION, labels.BOUND_GPU_REQUEST, labels.BOUND_GPU_LIMIT),
    *(labels.BOUND_MPS_MEMORY, labels.BOUND_MPS_THREADS, BIND_CLAIM),
)
PROTECTED_ON_OWNERS = (labels.RECORD, labels.STOP_REASON, labels.SUBMITTED_BY)
PROTECTED_ON_NAMESPACES = (labels.LABELLED_FOR, labels.MADE_FOR)
PROTECTED_ON_POD_GROUPS = (labels.GENERATED_FOR, *STATE_ANNOTATIONS)


def gpu_groups(*tags: ManifestMap) -> list[str]:
    return [key for each in tags for key in each.data if key.startswith(labels.GPU_GROUP)]


def strip(tags: ManifestMap, keys: Collection[str], warnings: list[str]) -> None:
    """Drops the keys with a warning and no refusal, so that a copy or a restored backup can be created."""
    for key in [key for key in tags.data if key in keys]:
        del tags.data[key]
        warnings.append(f"{tags.path}[{key}] is dropped: only Muster sets it")


def keep(
    tags: ManifestMap, before: ManifestMap, keys: Iterable[str], warnings: list[str], why: str = "only Muster sets it"
) -> None:
    """Refuse a new value. One that is left out is put back, so that `kubectl replace` works with the first file."""
    for key in keys:
        if key in tags.data and tags.data[key] != before.data.get(key):
            raise InvalidFieldError(f"{tags.path}[{key}]: {why}")
        if key not in tags.data and key in before.data:
            tags.set(key, before.data[key])
            warnings.append(f"{tags.path}[{key}] is kept: {why}")


def guard_top_owner(metadata: ManifestMap, before: ManifestMap | None, warnings: list[str]) -> None:
    """Undoes changes and refuses none: a Deployment's annotations go to its ReplicaSets and return in a rollback."""
    tags, earlier = metadata["annotations"], before["annotations"].data if before else {}
    unchanged = all(tags.data.get(key) == earlier.get(key) for key in PROTECTED_ON_OWNERS)
    uid = before.text("uid") if before else ""
    is_inherited = not uid or uid not in str(earlier.get(labels.RECORD))
    if unchanged or (is_inherited and all(meta_of(each).controller for each in (metadata, before or metadata))):
        return
    strip(tags, [key for key in PROTECTED_ON_OWNERS if key not in earlier], warnings)
    for key in PROTECTED_ON_OWNERS:
        if key in earlier and tags.data.get(key) != earlier[key]:
            tags.set(key, earlier[key])
            warnings.append(f"{tags.path}[{key}] is kept: only Muster sets it")


def guard_pod_group(metadata: ManifestMap, before: ManifestMap | None, warnings: list[str]) -> None:
    for part in ("labels", "annotations"):
        tags = metadata[part]
        if before:
            keep(tags, before[part], PROTECTED_ON_POD_GROUPS, warnings)
        elif labels.GENERATED_FOR in tags.data:
            raise InvalidFieldError(
                f"{tags.path}[{labels.GENERATED_FOR}]: Muster makes such a PodGroup itself; leave it out"
            )
        else:
            strip(tags, PROTECTED_ON_POD_GROUPS, warnings)


def guard_namespace(metadata: ManifestMap, before: ManifestMap | None, context: Context, warnings: list[str]) -> None:
    """The project label may precede its Project, as in a restore, but only on a namespace that it could have."""
    if before:
        keep(metadata["annotations"], before["annotations"], PROTECTED_ON_NAMESPACES, warnings)
    else:
        strip(metadata["annotations"], PROTECTED_ON_NAMESPACES, warnings)
    name, tags, key = metadata.text("name"), metadata["labels"], labels.NAMESPACE_PROJECT
    value, earlier = tags.data.get(key), before["labels"].data.get(key) if before else None
    project = context.organisation.project_of(name)
    if value == earlier:
        return
    if value is None:
        if project:
            tags.set(key, project)
            warnings.append(f"{tags.path}[{key}] is kept: the namespace belongs to project {project}")
    elif value not in ([project] if project else projects_for(name)):
        raise InvalidFieldError(
            f"{tags.path}[{key}]: project {str(value)[:63]} cannot have namespace {name}; "
            "a project has the namespace of its own name, or runai-<name>"
        )
