"""The priority, preemptibility and pools that an object states outside its pod templates. They outrank a pod's."""

from collections.abc import Iterator

from muster.admitting.disruptions import JOBS
from muster.admitting.fields import Section
from muster.admitting.governing.equivalents import Equivalent
from muster.admitting.governing.seeing import OWNER_LABELS
from muster.admitting.resources import typed
from muster.kinds import Workload
from muster.proto import labels
from muster.proto.resources.pod_groups import PREEMPTIBILITIES


def of_workload(workload: Section, adapter: type[Workload]) -> Iterator[Equivalent]:
    yield from in_metadata(workload["metadata"])
    if jobs := JOBS.get((adapter.KIND.group, adapter.KIND.name)):
        for job in workload.find(jobs):
            yield from in_metadata(job["metadata"])
    if adapter.wishes is not Workload.wishes and (name := typed(workload, adapter).wishes.priority_class):
        yield Equivalent("spec", "priorityClass", name)


def of_pod_group(group: Section) -> Iterator[Equivalent]:
    yield from in_metadata(group["metadata"])
    spec = group["spec"]
    if name := spec.text("priorityClassName"):
        yield Equivalent(spec.at("priorityClassName"), "priorityClass", name)
    if (said := spec.text("preemptibility")) in PREEMPTIBILITIES:
        word = "preemptible" if PREEMPTIBILITIES[said] else "non-preemptible"
        yield Equivalent(spec.at("preemptibility"), "preemptibility", word)


def of_unknown_owner(owner: Section) -> Iterator[Equivalent]:
    return in_metadata(owner["metadata"])


def in_metadata(metadata: Section) -> Iterator[Equivalent]:
    for field, key in OWNER_LABELS.items():
        if text := metadata["labels"].text(key):
            yield Equivalent(f"{metadata.at('labels')}[{key}]", field, text)
    if pools := metadata["annotations"].text(labels.NODE_POOLS).replace(",", " ").split():
        yield Equivalent(f"{metadata.at('annotations')}[{labels.NODE_POOLS}]", "nodePools", list(dict.fromkeys(pools)))
