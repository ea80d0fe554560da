"""The interface of a workload kind's adapter. Every member has a default, so an unknown kind needs no adapter.

A subclass sets `KIND`, and declares the fields of `spec` and `status` that it reads. The adapters are in
`muster.workloads.kinds`. A *tag* is a label or an annotation.

To *suspend* a workload is to take its pods away and keep the object, in whatever way its kind allows. To *stop* one is
what Muster does at a time or idle limit: it suspends it if it can, and otherwise ends its pods.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from muster.pipeline.gangs.members import Member
from muster.pipeline.gangs.options import labelled_type
from muster.proto.gangs import Group, WorkloadRef, WorkloadType
from muster.proto.k8s.meta import Condition, Fields, Kind, Object, ObjectMeta
from muster.proto.k8s.pods import Pod, PodTemplate
from muster.proto.manifests import Section

Outcome = Literal["", "Completed", "Failed"]
Patch = dict[str, Any]
Stages = list[list[Pod]]
"""Each stage's pods are created when every pod of the one before it runs."""
MASTER_NAMES = frozenset({"master", "chief", "launcher", "head", "leader", "driver", "scheduler"})
UNBOUNDED = 10_000
"""The most replicas that the API allows, which stands for an autoscaler without a maximum."""


class Role(NamedTuple):
    """One set of pods that a manifest asks for, such as its master or its workers."""

    path: str
    """Where it is in the manifest. Its pod template, if it has one, is there or below."""
    pods: int
    """The most that it can have at once, autoscaling included."""
    is_master: bool = False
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
    """Reads the annotation that sets a minimum, which is otherwise ignored. Call it like `(4, "its 4 pods")`."""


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


Find = Callable[[type["Workload"], str], "Workload | None"]
"""Looks up another object by its kind and key."""


class Workload(Object, kw_only=True):
    """An object that owns pods, directly or through others, or that describes their gang.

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
    TEMPLATES: ClassVar[tuple[str, ...]] = ()
    """The paths of its pod templates; `*` is each item of a list or map. One that ends in `podSpec` is a bare spec."""
    REPLICAS: ClassVar[tuple[str, ...]] = ()
    """The path of the field that `kubectl scale` sets."""
    JOB_PATH: ClassVar[str | None] = None
    """The path of the metadata and spec of each Kubernetes Job that it describes."""
    READMIT_ON_CHANGE: ClassVar[tuple[str, ...]] = ()
    """Fields that set a size, a priority or a container, besides its templates and the `replicas` next to each.

    An update goes to admission only if one of all those changes.
    """
    USES_DISTRIBUTED_POLICIES: ClassVar[bool] = False
    """Whether it comes under the policies for distributed trainings, and not those for standard ones."""
    ANNOTATIONS: ClassVar[tuple[str, ...]] = ()
    """Its own annotations that it reads, or their prefixes. A snapshot keeps them."""
    ROLE_LABELS: ClassVar[tuple[str, ...]] = ()
    """The labels that give a pod's role."""
    INDEX_LABELS: ClassVar[tuple[str, ...]] = ()
    """The labels that number the pods of a role."""
    TAGS: ClassVar[tuple[str, ...]] = ()
    """The tags that it reads, besides `ROLE_LABELS`. `Member.tag` is empty for a key that no adapter lists."""
    TRACK_BINDING_TAGS: ClassVar[tuple[str, ...]] = ()
    """The tags that mark the pods for which it reads `Member.bound`."""
    GANG_BY_DEFAULT: ClassVar[bool] = False
    """Whether its own pods are one gang when neither an owner's `gang_key` nor their labels put them in another."""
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
    def replica_counts(cls, manifest: Section) -> list[Role] | None:
        """Its roles, or None if its manifest states no size. Policies cap the sum of their pods, less the master.

        It reads the manifest as submitted, which may be malformed. By default, each map that holds a template is a
        role of `replicas` pods, named by its `name` in a list and otherwise by its key.
        """
        paths = dict.fromkeys(path.rpartition(".")[0] for path in cls.TEMPLATES)
        named = (
            (each.text("name") if each.path.endswith("]") else each.path.split(".", 2)[-1], each)
            for path in paths
            for each in manifest.find(path)
        )
        return with_master((name, Role(each.path, each.count("replicas"))) for name, each in named) if paths else None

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

    def gang_key(self, member: Member) -> str | None:
        """The key of a pod's gang: "" if the workload is one gang, or None to leave the pod ungrouped."""
        return None

    def revision_of(self, member: Member, child: WorkloadRef | None) -> str:
        """Which of its revisions a pod below it is of, if it updates by rolling."""
        return child.uid if child and child.kind == self.REVISION_KIND else ""

    def sub_groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        """The root group and sub-groups of the gang whose key is `part`. A kind with a `gang_key` must have this.

        None removes the gang. Leave out of the minimums any pod that the operator creates only after others run, or
        the gang deadlocks. Raises `InvalidFieldError`. It is not called once the workload has an `outcome` and only
        pods that succeeded are left.
        """
        return None

    def expand(self, find: Find) -> Iterable[Object]:
        """What its operator would create, for `muster plan` and ResourceQuotas: pods, or objects to expand in turn.

        Raise any `InvalidFieldError` before the first of them.
        """
        return ()

    def start_order(self, existing: list[Pod], made: list[Pod]) -> list[Stages]:
        """For `muster plan`: sequences of the pods in `made` that its controller creates only once others run."""
        return []


def is_master_name(name: str) -> bool:
    return not MASTER_NAMES.isdisjoint(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name[:1000]))


def with_master(named: Iterable[tuple[str, Role]]) -> list[Role]:
    """The roles. The first with at most one pod and a name in `MASTER_NAMES` is the master, and the rest workers."""
    pairs = list(named)
    master = next((role for name, role in pairs if role.pods <= 1 and is_master_name(name)), None)
    return [role._replace(is_master=role is master) for _, role in pairs]
