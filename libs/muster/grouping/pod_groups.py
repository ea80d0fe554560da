"""The adapter for PodGroups that users write."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from muster.grouping import asks as fields
from muster.grouping.asks import Asks, Written, written_on
from muster.grouping.jobs import JobFacts
from muster.grouping.members import Draft, Member, created_ms, reference_to
from muster.proto import labels
from muster.proto.gangs import MAX_GANG_PODS, MAX_GROUP_DEPTH, MAX_GROUPS, ROOT, Group, TopologyRule, WorkloadRef
from muster.proto.resources.pod_groups import GroupTerms, PodGroup, PodGroupSpec, SubGroup
from muster.proto.uids import derived_uid
from muster.proto.units import InvalidFieldError


class PodGroupFacts(NamedTuple):
    """What is kept of a PodGroup."""

    reference: WorkloadRef
    namespace: str
    created_ms: int
    written: Written
    spec: PodGroupSpec


def pod_group_facts(pod_group: PodGroup, now_ms: int) -> PodGroupFacts:
    meta, spec = pod_group.metadata, pod_group.spec
    written = written_on(
        meta,
        (fields.QUEUE[0], spec.queue),
        (fields.PRIORITY_CLASS[1], spec.priority_class_name),
        (fields.PREEMPTIBILITY[0], spec.preemptibility),
        (fields.GRACE[0], spec.staleness_grace_period),
    )
    return PodGroupFacts(reference_to(pod_group), meta.namespace, created_ms(meta, now_ms), written, spec)


def draft_pod_group(
    group: PodGroupFacts, members: Mapping[str, Member], eldest: Member | None, jobs: Mapping[str, JobFacts]
) -> Draft:
    name, traits = group.reference.name, eldest.traits if eldest else None
    who = f"PodGroup {group.namespace}/{name}"
    asks = Asks((who, group.written), *(_sources(eldest, jobs) if eldest else ()))
    try:
        groups = _tree(group.spec, _by_sub_group(members), asks.topology())
    except InvalidFieldError as error:
        asks.note(f"{who}: {error}")
        groups = ()
    templates = {member.traits for member in members.values()}
    deadlines = [
        (jobs[each.job_uid].deadline_seconds if each.job_uid in jobs else None) or each.deadline_seconds or 0
        for each in templates
    ]
    return Draft(
        id=group.reference.uid,
        namespace=group.namespace,
        name=name,
        workload=traits.owner if traits and traits.owner else group.reference,
        created_ms=group.created_ms,
        groups=groups,
        asks=asks,
        traits=traits,
        deadline_seconds=max(deadlines) if deadlines and all(deadlines) else None,
        movable=all(jobs[each.job_uid].movable for each in templates if each.job_uid in jobs),
        pod_group=name,
    )


def draft_missing_pod_group(eldest: Member, jobs: Mapping[str, JobFacts]) -> Draft:
    namespace, name = eldest.traits.namespace, eldest.traits.pod_group[:253]
    asks = Asks(*_sources(eldest, jobs))
    asks.note(f"{eldest.source[0]}: annotation {labels.POD_GROUP}: there is no PodGroup {name!r} in its namespace")
    gang_id = derived_uid("MissingPodGroup", namespace, eldest.traits.pod_group)
    return Draft(gang_id, namespace, name, eldest.workload, eldest.created_ms, (), asks, eldest.traits, pod_group=name)


def _sources(pod: Member, jobs: Mapping[str, JobFacts]) -> list[tuple[str, Written]]:
    job = jobs.get(pod.traits.job_uid)
    return [job.source, pod.source] if job else [pod.source]


def _by_sub_group(members: Mapping[str, Member]) -> dict[str, list[Member]]:
    grouped = defaultdict(list)
    for uid in sorted(members):
        grouped[members[uid].traits.sub_group].append(members[uid])
    return grouped


def _tree(spec: PodGroupSpec, pods: dict[str, list[Member]], annotated: TopologyRule | None) -> tuple[Group, ...]:
    """The groups, breadth first. Takes the pods that it places out of `pods`."""
    children = _children(spec.sub_groups)
    groups = []
    pending: list[tuple[GroupTerms, str, str, str, int]] = [(spec, ROOT, ROOT, "", 0)]
    for terms, name, parent, topology, depth in pending:
        where, below = f"spec.subGroups[{name}]" if name else "spec", children.pop(name, [])
        if depth > MAX_GROUP_DEPTH:
            raise InvalidFieldError(f"{where}: sub-groups nest at most {MAX_GROUP_DEPTH} deep")
        topology = (terms.topology_constraint and terms.topology_constraint.topology) or topology
        rule = _rule(terms, topology, where) or (None if name else annotated)
        min_pods = _count(terms.min_member, MAX_GANG_PODS, f"{where}.minMember", "the limit for a gang")
        min_groups = _count(terms.min_sub_group, len(below), f"{where}.minSubGroup", "the number of its sub-groups")
        if below:
            groups.append(Group(name=name, parent=parent, min_groups=min_groups, topology=rule))
            pending += [(child, child.name, name, topology, depth + 1) for child in below]
        else:
            uids = tuple(member.uid for member in pods.pop(name, ()))
            min_pods = 1 if min_pods is None else min_pods
            groups.append(Group(name=name, parent=parent, min_pods=min_pods, topology=rule, pod_uids=uids))
    if children:
        raise InvalidFieldError(f"spec.subGroups[{children[min(children)][0].name}].parent: the parents form a cycle")
    if pods:
        stray = min(member for strays in pods.values() for member in strays)
        raise InvalidFieldError(
            f"pod {stray.name} has label {labels.SUB_GROUP}={stray.traits.sub_group!r}, "
            "which is not a leaf of spec.subGroups"
        )
    _check_parent_minimums([terms for terms, *_ in pending], groups)
    return tuple(groups)


def _children(sub_groups: list[SubGroup]) -> dict[str, list[SubGroup]]:
    if len(sub_groups) > MAX_GROUPS:
        raise InvalidFieldError(f"spec.subGroups: {len(sub_groups)} is more than the limit of {MAX_GROUPS}")
    children, names, seen = defaultdict(list), {ROOT, *(each.name for each in sub_groups)}, {ROOT}
    for each in sub_groups:
        if each.name in seen:
            raise InvalidFieldError(f"spec.subGroups: name {each.name!r} is empty or repeated")
        if each.parent not in names:
            raise InvalidFieldError(f"spec.subGroups[{each.name}].parent: there is no sub-group {each.parent!r}")
        seen.add(each.name)
        children[each.parent].append(each)
    return children


def _check_parent_minimums(terms: list[GroupTerms], groups: list[Group]) -> None:
    """People give a parent a `minMember` too. That is harmless unless it asks for more than its leaves do."""
    needed: dict[str, int] = {}
    for written, group in zip(reversed(terms), reversed(groups), strict=True):
        pods = needed.get(group.name, group.min_pods)
        if (written.min_member or 0) > pods:
            where = f"spec.subGroups[{group.name}]" if group.name else "spec"
            raise InvalidFieldError(f"{where}.minMember: its sub-groups need only {pods} pods; raise theirs instead")
        needed[group.parent] = needed.get(group.parent, 0) + pods


def _rule(terms: GroupTerms, topology: str, where: str) -> TopologyRule | None:
    written = terms.topology_constraint
    if not written or not (written.required_topology_level or written.preferred_topology_level):
        return None
    if not topology:
        raise InvalidFieldError(f"{where}.topologyConstraint.topology is missing")
    return TopologyRule(
        topology=topology, required=written.required_topology_level, preferred=written.preferred_topology_level
    )


def _count(value: int | None, most: int, where: str, why: str) -> int | None:
    if value is not None and not 0 <= value <= most:
        raise InvalidFieldError(f"{where}: {value} is not from 0 to {most}, {why}")
    return value
