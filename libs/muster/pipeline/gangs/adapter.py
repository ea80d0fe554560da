"""The interface of a workload kind's adapter. Every member has a default, so an unknown kind needs no adapter.

A subclass sets `KIND`, and declares the fields of `spec` and `status` that it reads. The adapters are in
`muster.workloads.kinds`. A *tag* is a label or an annotation. A *path* is dotted, as in `spec.teams.*.template`, where
`*` stands for each item of a list or map.

To *suspend* a workload is to take its pods away and keep the object, in whatever way its kind allows. To *stop* one is
what Muster does at a time or idle limit: it suspends it if it can, and otherwise ends its pods.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Literal, NamedTuple

from muster.pipeline.gangs.members import Member
from muster.pipeline.gangs.options import labelled_type
from muster.proto.gangs import Group, WorkloadRef, WorkloadType
from muster.proto.k8s.meta import Condition, Fields, Kind, Object, ObjectMeta
from muster.proto.k8s.pods import Pod, PodTemplate
from muster.proto.manifests import ManifestMap, Patch

Outcome = Literal["", "Completed", "Failed"]
Stages = list[list[Pod]]
"""Each stage's pods are created when every pod of the one before it runs."""
UNBOUNDED = 10_000
"""The most replicas that the API allows, which stands for an autoscaler without a maximum."""


class Role(NamedTuple):
    """One set of pods that a manifest asks for, such as its master or its workers."""

    path: str
    """The path of the map that describes it, such as `spec.teams[0]`. The pod templates below that are this role's."""
    max_pods: int
    """The most that it can have at once, autoscaling included."""
    name: str = ""
    """Used only to pick the master, by the adapter's `MASTER_NAMES`."""
    is_helper: bool = False
    """Whether its operator adds it unasked, so that it counts towards a size only if it takes GPUs."""


class GangInput(NamedTuple):
    """What an adapter builds a gang from, besides its own object."""

    members: Sequence[Member]
    """In the order of their UIDs."""
    children: Sequence["Workload"]
    """The objects that the workload controls."""
    has_topology: bool
    requested_minimum: Callable[[int, str], int | None]
    """The minimum that the user's annotation asks for, or None. The annotation has no effect unless this is called.

    Pass the most that is allowed, and the words for that in an error: `requested_minimum(4, "its 4 pods")`.
    """


class SchedulingFields(NamedTuple):
    """Settings that a kind has in its spec, where other kinds use labels and annotations."""

    foreign_queue: str = ""
    """Another scheduler's queue."""
    priority_class: str = ""
    deadline_seconds: int | None = None
    runs_below_minimum: bool = False
    """Whether its pods keep running when fewer than its minimum are left."""


class Conditions(Fields, kw_only=True):
    conditions: list[Condition] = []

    def outcome(self, completed: str) -> Outcome:
        holding = {condition.type for condition in self.conditions if condition.status == "True"}
        return "Completed" if completed in holding else "Failed" if "Failed" in holding else ""


ObjectLookup = Callable[[type["Workload"], str], "Workload | None"]
"""Looks up another object by its kind and key."""


class Workload(Object, kw_only=True):
    """The base class of adapters. An instance is an object that owns pods, or that describes their gang.

    A subclass may replace a property with a plain value where that is the same for every object of its kind.
    """

    TYPE: ClassVar[WorkloadType] = "training"
    """Its workload type, unless a label says another."""
    PRIORITY_CLASS: ClassVar[str] = ""
    """The default PriorityClass of its pods. If it is set, this kind's `TYPE` overrides its children's."""
    OWNS_PODS: ClassVar[bool] = True
    """Directly or through others. False for a kind that only describes a gang or a template."""
    OWNS_PODS_INDIRECTLY: ClassVar[bool] = False
    """True if it creates pods through another kind. An owner reference to it then does not set a pod's type."""
    TEMPLATE_PATHS: ClassVar[tuple[str, ...]] = ()
    """The paths of its pod templates. One that ends in `podSpec` is a bare spec."""
    SCALE_PATH: ClassVar[str] = ""
    """The path of the field that `kubectl scale` sets."""
    JOB_PATH: ClassVar[str | None] = None
    """The path of the metadata and spec of each Kubernetes Job that it describes."""
    READMIT_ON_CHANGE: ClassVar[tuple[str, ...]] = ()
    """The paths of further fields that policies limit, such as a size, so that an update to one is checked again.

    No need to list a template, the `replicas` beside it, or anything in the list or map at a template path's `*`.
    """
    USES_DISTRIBUTED_POLICIES: ClassVar[bool] = False
    """Whether it comes under the policies for distributed trainings, and not those for standard ones."""
    ANNOTATIONS: ClassVar[tuple[str, ...]] = ()
    """Its own annotations that it reads, or their prefixes. A snapshot keeps them."""
    ROLE_LABELS: ClassVar[tuple[str, ...]] = ()
    """The labels in which its operator writes a pod's role."""
    MASTER_NAMES: ClassVar[tuple[str, ...]] = ("master", "chief", "launcher", "head", "leader", "driver", "scheduler")
    """Lower-case words that mark the master, both in a `Role.name` and in the value of a pod's role label."""
    MAX_MASTERS: ClassVar[int] = 1
    INDEX_LABELS: ClassVar[tuple[str, ...]] = ()
    """The labels that number the pods of a role."""
    TAGS: ClassVar[tuple[str, ...]] = ()
    """The tags that it reads, besides `ROLE_LABELS`. `Member.tag` raises for a key that no adapter lists."""
    TRACK_BINDING_TAGS: ClassVar[tuple[str, ...]] = ()
    """The tags that mark the pods for which it reads `Member.bound`."""
    GANG_BY_DEFAULT: ClassVar[bool] = False
    """Whether its own pods are one gang when neither an owner's `gang_part` nor their labels put them in another."""
    POOL_TOPOLOGY: ClassVar[bool] = False
    """Whether its gang follows its node pool's topology without an annotation that asks for that."""
    REVISION_KIND: ClassVar[str] = ""
    """The kind of its children, if an update makes a new one and keeps the old until that is ready."""
    IS_RECURRING: ClassVar[bool] = False
    """Whether what it makes is a new submission each time, with an age of its own."""
    STAYS_STOPPED_AT_LIMIT: ClassVar[bool] = True
    """Whether admission keeps it stopped after a time or idle limit. False if only a person would restart it."""
    SUSPENDED_WITH: ClassVar[tuple[type["Workload"], ...]] = ()
    """The kinds of other objects that must be suspended and resumed with it. `suspends_with_it` picks them."""
    COMMAND_KIND: ClassVar[Kind | None] = None
    """The kind of what `suspend_command` returns."""

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        """The sets of pods that a manifest asks for, or None if it states no size. The manifest may be malformed.

        Policies cap the sum of their pods, less the master. By default, each map that holds a template is a role of
        `replicas` pods. Its name, which only picks the master, is its `name` in a list and otherwise its key.
        """
        paths = dict.fromkeys(path.rpartition(".")[0] for path in cls.TEMPLATE_PATHS)
        roles = []
        for each in (each for path in paths for each in manifest.find(path)):
            name = each.text("name") if each.path.endswith("]") else each.path.split(".", 2)[-1]
            roles.append(Role(each.path, each.integer("replicas"), name))
        return roles if paths else None

    @classmethod
    def is_master_name(cls, name: str) -> bool:
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name[:1000])
        return any(word.lower() in cls.MASTER_NAMES for word in (name, *words))

    @classmethod
    def masters(cls, roles: Iterable[Role]) -> list[Role]:
        """The first `MAX_MASTERS` roles with a master's name and at most one pod. The rest are workers."""
        return [role for role in roles if role.max_pods <= 1 and cls.is_master_name(role.name)][: cls.MAX_MASTERS]

    @property
    def workload_type(self) -> WorkloadType:
        return labelled_type(self.metadata) or self.TYPE

    @property
    def outcome(self) -> Outcome:
        """Empty until it has ended."""
        return ""

    @property
    def has_multi_pod_gang(self) -> bool:
        """Whether this object has gangs of several pods that work together, which may need an NVLink domain."""
        return False

    @property
    def scheduler_name(self) -> str:
        """The scheduler that its pods inherit, if it has a field for that outside their templates."""
        return ""

    @property
    def replaces_finished_pods(self) -> bool:
        """Whether it makes further pods as others end, so that a pod's deadline is not its own."""
        return False

    @property
    def placeholder_template(self) -> PodTemplate | None:
        """A pod template to build its gang from before any pod exists, so that errors show early."""
        return None

    @property
    def survives_eviction(self) -> bool:
        """Whether it goes on after losing a pod. Set it to False if not, or consolidation may move its pods."""
        return True

    @property
    def scheduling(self) -> SchedulingFields:
        return SchedulingFields()

    @property
    def suspended(self) -> bool:
        """Whether it is suspended, which for some kinds means scaled to zero."""
        return False

    def suspend_patch(self, now: str) -> Patch | None:
        """The merge patch that takes its pods away and keeps the workload. None if it cannot be suspended."""
        return None

    def resume_patch(self) -> Patch | None:
        return None

    def suspends_with_it(self, other: "Workload") -> bool:
        return False

    def pod_survives_suspend(self, pod: ObjectMeta) -> bool:
        """Whether one of its pods runs on when it is suspended."""
        return False

    def suspend_command(self, *, suspend: bool) -> Patch | None:
        """An object to create as well as the patch, if that is how its controller is told to suspend or resume."""
        return None

    def gang_part(self, member: Member) -> str | None:
        """Which of the workload's gangs a pod is in. By default, all pods with a role label are one gang.

        Any string puts the pod in a gang: "" if there is only one, or else a name such as a replica's index.
        None declines the pod, and `membership.key_of` tries its other rules, such as the next owner up.
        """
        return "" if any(map(member.tag, self.ROLE_LABELS)) else None

    def revision_of(self, member: Member, child: WorkloadRef | None) -> str:
        """Which of its revisions a pod below it is of, if it updates by rolling."""
        return child.uid if child and child.kind == self.REVISION_KIND else ""

    def groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        """The minimums of the gang that `gang_part` called `part`: a root group, then any sub-groups, such as roles.

        Return None to remove the gang, or raise `InvalidFieldError` to keep it waiting. Leave out of the minimums any
        pod that the operator creates only after others run, or the gang deadlocks. It is not called once the workload
        has an `outcome` and only pods that succeeded are left.
        """
        return None

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        """What its operator would create, for `muster plan` and ResourceQuotas: pods, or objects to expand in turn.

        Raise any `InvalidFieldError` before the first of them.
        """
        return ()

    def start_order(self, existing: list[Pod], made: list[Pod]) -> list[Stages]:
        """For `muster plan`: sequences of the pods in `made` that its controller creates only once others run."""
        return []
