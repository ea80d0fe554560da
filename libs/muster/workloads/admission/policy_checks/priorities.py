"""Finds the priority, preemptibility and pools that an object sets outside its templates. They override a pod's."""

from collections.abc import Iterator

from muster.pipeline.gangs.options import labelled_type
from muster.proto import labels
from muster.proto.manifests import ManifestMap, meta_of, typed
from muster.proto.resources.pod_groups import PREEMPTIBILITIES
from muster.proto.workload_types import TYPES, TYPES_BY_PLURAL
from muster.workloads.admission.policy_checks.equivalent_fields import EquivalentField
from muster.workloads.admission.policy_checks.from_template import OWNER_LABELS
from muster.workloads.admission.policy_checks.role_templates import RoleTemplate, owner_of, role_templates_of
from muster.workloads.kinds import Workload
from muster.workloads.kinds.pod_types import pod_defaults


def of_workload_or_pod(
    workload: ManifestMap, adapter: type[Workload] | None, workload_type: str
) -> Iterator[EquivalentField]:
    """What it sets, or else the class that it would get if that is not its type's default. A pod has no `adapter`."""
    explicit = list(_of_workload(workload, adapter)) if adapter else []
    yield from explicit
    if any(each.field == "priorityClass" for each in explicit):
        return
    for pod in role_templates_of(workload, adapter, ""):
        if not (pod.labels.text(labels.PRIORITY_CLASS) or pod.template.spec.text("priorityClassName")):
            where, name = _default_class(workload, adapter, pod)
            if name not in ("", TYPES_BY_PLURAL[workload_type].priority_class):
                yield EquivalentField(f"{where}, which gives it that class", "priorityClass", name)


def _default_class(workload: ManifestMap, adapter: type[Workload] | None, pod: RoleTemplate) -> tuple[str, str]:
    """The path that decides its default priority class, and the class. That is empty if it is the kind's own."""
    metadata, path = workload["metadata"], pod.template.spec.path
    jobs = adapter.JOB_PATH if adapter else None
    above = [job["metadata"] for job in (workload.find(jobs) if jobs else ()) if path.startswith(job.path)]
    for each in (metadata, *above, *([] if adapter and adapter.PRIORITY_CLASS else [pod.template.metadata])):
        if workload_type := labelled_type(meta_of(each)):
            return each.at("labels"), TYPES[workload_type].priority_class
    meta = meta_of(metadata)
    name = owner.PRIORITY_CLASS if (owner := owner_of(meta)) else ""
    if not name and not adapter and (by_labels := pod_defaults(meta)[1]) != TYPES["training"].priority_class:
        name = by_labels
    return metadata.at("ownerReferences"), name


def _of_workload(workload: ManifestMap, adapter: type[Workload]) -> Iterator[EquivalentField]:
    yield from of_metadata(workload)
    if jobs := adapter.JOB_PATH:
        for job in workload.find(jobs):
            yield from of_metadata(job)
    if adapter.scheduling is not Workload.scheduling and (name := typed(workload, adapter).scheduling.priority_class):
        yield EquivalentField("spec", "priorityClass", name)


def of_pod_group(group: ManifestMap) -> Iterator[EquivalentField]:
    yield from of_metadata(group)
    spec = group["spec"]
    if name := spec.text("priorityClassName"):
        yield EquivalentField(spec.at("priorityClassName"), "priorityClass", name)
    if (value := spec.text("preemptibility")) in PREEMPTIBILITIES:
        word = "preemptible" if PREEMPTIBILITIES[value] else "non-preemptible"
        yield EquivalentField(spec.at("preemptibility"), "preemptibility", word)


def of_metadata(holder: ManifestMap) -> Iterator[EquivalentField]:
    metadata = holder["metadata"]
    for field, key in OWNER_LABELS.items():
        if text := metadata["labels"].text(key):
            yield EquivalentField(f"{metadata.at('labels')}[{key}]", field, text)
    if pools := metadata["annotations"].text(labels.NODE_POOLS).replace(",", " ").split():
        where = f"{metadata.at('annotations')}[{labels.NODE_POOLS}]"
        yield EquivalentField(where, "nodePools", list(dict.fromkeys(pools)))
