"""Plans: what the scheduler asks the binder to do, and the binder's refusals."""

from typing import Literal

from muster.proto.allocations import ClaimAllocation
from muster.proto.message import Message
from muster.proto.queues import GpuSharingMode
from muster.proto.visibility import NamedText

Cause = Literal["consolidate", "reclaim", "preempt", "reservation", "broken"]


class PodRef(Message, kw_only=True, frozen=True):
    namespace: str
    name: str
    uid: str

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class VolumeChoice(Message, kw_only=True, frozen=True):
    """A `WaitForFirstConsumer` claim to settle before the bind: with this volume, else by provisioning one."""

    claim: str
    volume: str = ""
    node: str = ""
    """The node to provision it for, if not the pod's own. The pods that share a claim all name the same one."""


class Bind(Message, kw_only=True, frozen=True):
    pod: PodRef
    node: str
    devices: tuple[str, ...] = ()
    """The shared GPUs that a fraction goes on. The ids are unique in the cluster."""
    claims: tuple[VolumeChoice, ...] = ()
    allocations: tuple[ClaimAllocation, ...] = ()


class Eviction(Message, kw_only=True, frozen=True):
    pod: PodRef
    node: str
    gang_id: str
    cause: Cause
    message: str
    """Why the pod was displaced, for its owner to read, and by whom if that is of the same namespace."""
    named: NamedText | None = None
    force: bool = False
    """Delete the pod even if a disruption budget objects."""

    @property
    def full_message(self) -> str:
        """For those who see the whole cluster."""
        return self.named.text if self.named else self.message


class Plan(Message, kw_only=True, frozen=True):
    """Everything to do now for one gang: first the evictions, then the binds.

    Binds never count on the room of the plan's own victims. Those follow in a later plan, once the victims are gone.
    """

    gang_id: str
    pool: str
    queue: str
    at_ms: int
    preemptible: bool = True
    gpu_sharing: GpuSharingMode = "monitored"
    binds: tuple[Bind, ...] = ()
    evictions: tuple[Eviction, ...] = ()
    after: str = ""
    """The id of the plan that starts the gang, if that still waits for volumes. If it is rejected, so is this one."""
    id: str = ""
    attempt: int = 0
    """Counts resends, so that the bus does not drop one as a duplicate."""

    @property
    def needs_volumes(self) -> bool:
        """Whether the binder must wait for volumes, which can take minutes."""
        return bool(self.after) or any(bind.claims for bind in self.binds)


class VolumeFailure(Message, kw_only=True, frozen=True):
    claim: str
    """As `namespace/name`."""
    node: str


class Rejection(Message, kw_only=True, frozen=True):
    """The parts of a plan that the binder did not carry out and never will."""

    plan_id: str
    attempt: int
    pod_uids: tuple[str, ...]
    """The pods that were not bound, or not evicted."""
    message: str
    culprit_uids: tuple[str, ...] = ()
    """Those of them that Kubernetes itself refused, which should not be tried again at once."""
    volume_failures: tuple[VolumeFailure, ...] = ()
    """The volumes that could not be made, for which other nodes should be tried."""
