"""A gang's members: the compact record that is kept of each pod, and the groups that adapters make of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from muster.pipeline.gangs.options import OptionFields
from muster.proto.gangs import Group, WorkloadRef, WorkloadType
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.units import to_ms


class TemplateInfo(NamedTuple):
    """What the pods of one template have in common. They share one instance."""

    namespace: str
    controller: WorkloadRef | None
    tags: tuple[tuple[str, str], ...]
    declared_tags: frozenset[str]
    options: OptionFields
    priority: int | None
    never_preempts: bool
    workload_type: WorkloadType
    default_class: str
    deadline_seconds: int | None
    uses_gpus: bool


class Member(NamedTuple):
    """A pod. They sort by age, and a gang takes its settings from the oldest."""

    created_ms: int
    name: str
    uid: str
    succeeded: bool
    bound: bool
    """Kept only for pods with a tag in an adapter's `TRACK_BINDING_TAGS`."""
    template: TemplateInfo

    @property
    def namespace(self) -> str:
        return self.template.namespace

    @property
    def controller(self) -> WorkloadRef | None:
        """Its owner reference with `controller: true`."""
        return self.template.controller

    @property
    def reference(self) -> WorkloadRef:
        return WorkloadRef(api_version="v1", kind="Pod", name=self.name, uid=self.uid)

    @property
    def source(self) -> tuple[str, OptionFields]:
        return f"Pod {self.namespace}/{self.name}", self.template.options

    def tag(self, key: str) -> str:
        """A label or annotation in an adapter's `TAGS` or `ROLE_LABELS`; empty if the pod has none."""
        for each, text in self.template.tags:
            if each == key:
                return text
        if key not in self.template.declared_tags:  # Keys are constants in adapters, so this is a programming error.
            raise LookupError(f"an adapter reads the tag {key!r}, but none lists it in TAGS or ROLE_LABELS")
        return ""


PodsByRole = dict[str, list[Member]]


def created_ms(meta: ObjectMeta, now_ms: int) -> int:
    return to_ms(meta.creation_timestamp) if meta.creation_timestamp else now_ms


def by_role(members: Iterable[Member], role_of: Callable[[Member], str]) -> PodsByRole:
    roles = defaultdict(list)
    for member in members:
        roles[role_of(member)].append(member)
    return dict(roles)


def leaf(name: str, minimum: int, members: Iterable[Member], parent: str = "") -> Group:
    return Group(name=name, parent=parent, min_pods=minimum, pod_uids=tuple(member.uid for member in members))


def gang_from_roles(minimums: Mapping[str, int], roles: PodsByRole) -> tuple[Group, ...]:
    """A root group with one sub-group for each role. A role that is not in `minimums` has a minimum of 0."""
    names = dict.fromkeys([*minimums, *sorted(roles)])
    return Group(), *(leaf(name, minimums.get(name, 0), roles.get(name, ())) for name in names)


def spread_minimum(total: int | None, sizes: Mapping[str, int]) -> dict[str, int]:
    """A minimum for the whole gang, given to its roles in their order. None means all of each."""
    minimums, left = {}, sum(sizes.values()) if total is None else total
    for name, size in sizes.items():
        minimums[name] = min(size, left)
        left -= minimums[name]
    return minimums


def minimum_of_deferred_pods(minimum: int, members: list[Member], *, can_exist: bool) -> int:
    """The minimum of a role whose pods are made later. Until they can be, the gang needs only those that exist."""
    return minimum if can_exist else min(minimum, len(members))
