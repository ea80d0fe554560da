"""Gangs: pods that are scheduled together. Made by the pod-grouper, admitted by the queue-manager."""

from typing import Literal

from msgspec import field
from msgspec.structs import replace

from muster.proto.k8s.meta import Object, ObjectMeta
from muster.proto.message import Message
from muster.proto.plans import Cause
from muster.proto.reasons import Reason
from muster.proto.visibility import NamedText, Party, only_own, text_for

ROOT = ""
"""The name of the group that stands for the whole gang."""

MAX_GANG_PODS = 20_000
MAX_GROUPS = 2_000
MAX_GROUP_DEPTH = 16

WorkloadType = Literal["training", "workspace", "inference"]
"""The type of a workload, which scheduling rules and policies go by."""
Clique = Literal["None", "Preferred", "Required"]
"""Whether a gang's pods are to share an NVLink domain."""


class WorkloadRef(Message, kw_only=True, frozen=True):
    """The object that a user submitted: the top owner of a gang's pods."""

    api_version: str
    kind: str
    name: str
    uid: str

    @classmethod
    def to(cls, obj: Object) -> "WorkloadRef":
        return cls(api_version=obj.KIND.api_version, kind=obj.KIND.name, name=obj.metadata.name, uid=obj.metadata.uid)

    @classmethod
    def to_controller(cls, meta: ObjectMeta) -> "WorkloadRef | None":
        owner = meta.controller
        return cls(api_version=owner.api_version, kind=owner.kind, name=owner.name, uid=owner.uid) if owner else None


class TopologyRule(Message, kw_only=True, frozen=True):
    """Levels of the named topology. Without one, the levels are node labels."""

    topology: str = ""
    required: str = ""
    preferred: str = ""
    pool_topology: bool = False
    """Without a preferred level, prefer the narrowest of the pool's own topology."""
    clique: Clique = "None"


class Group(Message, kw_only=True, frozen=True):
    """A node of a gang's tree. A leaf needs `min_pods`; a parent needs `min_groups` children, by default all."""

    name: str = ROOT
    parent: str = ROOT
    min_pods: int = 1
    min_groups: int | None = None
    topology: TopologyRule | None = None
    pod_uids: tuple[str, ...] = ()


class EvictionRecord(Message, kw_only=True, frozen=True):
    """A gang's last eviction. `demand` fingerprints the cluster's demand, unchanged since the eviction at `at_ms`."""

    at_ms: int
    demand: int
    message: str = ""
    cause: Cause | None = None
    by: str = ""
    """The workload that the room was for, as `namespace/name`."""
    named: NamedText | None = None

    def redacted(self, namespace: str) -> "EvictionRecord":
        """As it may be written in the victim's namespace."""
        may_see = only_own(namespace)
        by = self.by if may_see(Party.of(self.by)) else ""
        return replace(self, message=text_for(may_see, self.message), by=by, named=None)


class ReservedNodes(Message, kw_only=True, frozen=True):
    """The nodes kept for a blocked gang, each with the time since when."""

    since_ms: dict[str, int]


class GangState(Message, kw_only=True, frozen=True):
    """What the scheduler must remember about a gang. Kept in its PodGroup's annotations."""

    started_ms: int | None = None
    broken_ms: int | None = None
    blocked_ms: int | None = None
    eviction: EvictionRecord | None = None
    reservation: ReservedNodes | None = None
    surge: bool = False
    """Whether it is non-preemptible, but runs as preemptible for a rolling update until its quota has room."""


class Revision(Message, kw_only=True, frozen=True):
    """One version of a workload whose updates start new pods before they stop the old."""

    rollout: str
    """The UID of the object that rolls, such as a Deployment."""
    name: str


class GangInfo(Message, kw_only=True, frozen=True):
    """The fields that a gang and the scheduler's report on it share."""

    id: str
    """The UID of what the gang was made from, or derived from it where that makes several gangs."""
    namespace: str
    name: str
    workload: WorkloadRef
    created_ms: int
    """When the workload was submitted, which survives the eviction of its pods."""
    made_from: WorkloadRef | None = None
    """The object that describes the gang, such as one Job of a CronJob. None for a pod that is a gang by itself."""
    workload_type: WorkloadType = field(name="purpose", default="training")
    pod_group: str = ""
    """The name of the user's own PodGroup, if there is one."""
    priority: int = 50
    preemptible: bool = True
    max_runtime_ms: int | None = None
    state: GangState = field(name="marks", default=GangState())
    problem: str = ""
    """Why the workload cannot start as written, naming the object and field."""


class Gang(GangInfo, kw_only=True, frozen=True):
    groups: tuple[Group, ...]
    """The root first, and parents before their children."""
    queue: str = ""
    """The queue asked for; empty means the namespace's project."""
    fallback_queue: str | None = None
    """Set if `queue` is only from a `project` label, which may be somebody else's: what is asked for without it."""
    foreign_queue: str = ""
    """A queue named for another scheduler. It counts only where there is no project."""
    pools: tuple[str, ...] = ()
    """The pools asked for, in order; empty leaves the choice to the project or queue."""
    preempts: bool = True
    """False under `preemptionPolicy: Never`: nobody is evicted or moved for it."""
    revision: Revision | None = None
    movable: bool = True
    """False if the owner is known to fail when its pods are evicted."""
    broken_grace_ms: int | None = None
    """How long it may run below its minimum. None means the scheduler's setting; negative, for ever."""
    pool_topology: bool = False
    clique: Clique = "None"
    """These two depend on the pool. The queue-manager adds them to the root's rule where a pool can meet them."""


class QueueRef(Message, kw_only=True, frozen=True):
    pool: str
    name: str


class AdmittedGang(Message, kw_only=True, frozen=True):
    """The queue-manager's answer for a gang (not the webhook's): a leaf queue per pool, best first, or a refusal."""

    gang: Gang
    queues: tuple[QueueRef, ...] = ()
    refusal: Reason | None = None
