"""The rule that decides which gang a pod is in."""

from typing import NamedTuple

from muster.pipeline.gangs.adapter import Workload
from muster.pipeline.gangs.members import Member
from muster.pipeline.gangs.ownership import Owner, OwnerChain
from muster.pipeline.gangs.pod_groups import PodGroupAdapter
from muster.pipeline.gangs.registry import Registry
from muster.proto.labels import POD_GROUP


class GangName(NamedTuple):
    """A gang that pods name in a tag. `kind` is that of the object that describes it, if there is one."""

    kind: type[Workload] | None
    namespace: str
    name: str


class GangKey(NamedTuple):
    anchor: str | GangName
    """What the gang is made from: a name, or the UID of an owner or of a lone pod."""
    part: str = ""


def key_of(pod: Member, chain: OwnerChain, registry: Registry) -> GangKey:
    """In order: a PodGroup that the pod names, an owner that groups it, another scheduler's label, its Job, itself.

    An owner outranks the labels that it writes for other schedulers, whose minimums count pods that are made later.
    """
    schemes = registry.schemes_of(pod) if pod.template.tags else []
    pod_group = pod.tag(POD_GROUP)
    for each in schemes:
        if each.outranks_owners and pod_group in ("", pod.tag(each.name_tag)):
            return GangKey(GangName(each.kind, pod.namespace, pod.tag(each.name_tag)))
    if pod_group and not _generated_by_kai(pod_group, chain):
        return GangKey(GangName(PodGroupAdapter, pod.namespace, pod_group))
    for owner in chain.owners:
        if (part := owner.adapter.gang_part(pod)) is not None:
            return GangKey(owner.uid, part)
    for each in schemes:
        if not each.outranks_owners:
            return GangKey(GangName(each.kind, pod.namespace, pod.tag(each.name_tag)))
    nearest = chain.links[0] if chain.links else None
    return GangKey(nearest.uid if isinstance(nearest, Owner) and nearest.adapter.GANG_BY_DEFAULT else pod.uid)


def _generated_by_kai(pod_group: str, chain: OwnerChain) -> bool:
    """KAI names these `pg-<name>-<an owner's UID>`. Pods made after a take-over lack the name, and need their peers."""
    return pod_group.startswith("pg-") and any(f"-{link.uid}-" in f"{pod_group}-" for link in chain.links)
