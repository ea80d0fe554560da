"""The adapter for PodGroups that users write."""

from collections import defaultdict

from msgspec import field

from muster.pipeline.gangs import options
from muster.pipeline.gangs.adapter import GangInput, Workload
from muster.pipeline.gangs.members import PodsByRole, by_role
from muster.pipeline.gangs.ownership import Owner, owner_of
from muster.proto import labels
from muster.proto.gangs import MAX_GANG_PODS, MAX_GROUP_DEPTH, MAX_GROUPS, ROOT, Group, TopologyRule
from muster.proto.resources.pod_groups import GroupSpec, PodGroup, PodGroupSpec, SubGroup
from muster.proto.units import InvalidFieldError


class PodGroupAdapter(Workload, kw_only=True):
    KIND = PodGroup.KIND
    OWNS_PODS = False
    spec: PodGroupSpec = field(default_factory=PodGroupSpec)

    def groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        return group_tree(self.spec, by_role(gang.members, lambda member: member.tag(labels.SUB_GROUP)))


def pod_group_owner(pod_group: PodGroup, now_ms: int) -> Owner:
    spec = pod_group.spec
    return owner_of(
        PodGroupAdapter(metadata=pod_group.metadata, spec=spec),
        now_ms,
        "",
        (options.QUEUE[0], spec.queue),
        (options.PRIORITY_CLASS[1], spec.priority_class_name),
        (options.PREEMPTIBILITY[0], spec.preemptibility),
        (options.GRACE[0], spec.staleness_grace_period),
    )


def group_tree(spec: PodGroupSpec, pods: PodsByRole) -> tuple[Group, ...]:
    """The groups, breadth first. Takes the pods that it places out of `pods`."""
    children = _children(spec.sub_groups)
    groups = []
    pending: list[tuple[GroupSpec, str, str, str, int]] = [(spec, ROOT, ROOT, "", 0)]
    for terms, name, parent, topology, depth in pending:
        where, below = f"spec.subGroups[{name}]" if name else "spec", children.pop(name, [])
        if depth > MAX_GROUP_DEPTH:
            raise InvalidFieldError(f"{where}: sub-groups nest at most {MAX_GROUP_DEPTH} deep")
        topology = (terms.topology_constraint and terms.topology_constraint.topology) or topology
        rule = _rule(terms, topology, where)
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
        stray = min(pods)
        raise InvalidFieldError(
            f"pod {min(member.name for member in pods[stray])} has label {labels.SUB_GROUP}={stray!r}, "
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


def _check_parent_minimums(terms: list[GroupSpec], groups: list[Group]) -> None:
    """People give a parent a `minMember` too. That is harmless unless it asks for more than its leaves do."""
    needed: dict[str, int] = {}
    for written, group in zip(reversed(terms), reversed(groups), strict=True):
        pods = needed.get(group.name, group.min_pods)
        if (written.min_member or 0) > pods:
            where = f"spec.subGroups[{group.name}]" if group.name else "spec"
            raise InvalidFieldError(f"{where}.minMember: its sub-groups need only {pods} pods; raise theirs instead")
        needed[group.parent] = needed.get(group.parent, 0) + pods


def _rule(terms: GroupSpec, topology: str, where: str) -> TopologyRule | None:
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
