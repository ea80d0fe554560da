"""The records that the binder's accounting keeps for each pod, node and shared GPU."""

from dataclasses import dataclass, field

from muster.pipeline.accounting.requests import Requests
from muster.pipeline.accounting.sharing import GpuShare
from muster.proto.gangs import WorkloadRef
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.plans import PodRef


@dataclass(slots=True)
class Fraction:
    """The part of one or more shared GPUs that a pod asks for."""

    pod: PodRef
    share: GpuShare
    limit: str
    gpus: dict[str, str] = field(default_factory=dict)
    """The GPU that its Binding named for each device."""
    claimed: ObjectMeta | None = None
    """Its metadata, while it is unbound and has a claim."""


@dataclass(slots=True)
class ReservationPod:
    pod: PodRef
    device: str
    gpu: str
    running: bool
    terminating: bool


@dataclass(slots=True, eq=False)
class PodEntry:
    requests: Requests
    fraction: Fraction | None = None
    reservation: ReservationPod | None = None
    controller: WorkloadRef | None = None
    terminating: bool = False
    grace_seconds: int | None = None
    resource_claims: dict[str, str] | None = None
    has_disruption_annotation: bool = False
    """Whether it already tells autoscalers if it may be disrupted. The binder then does not overwrite that."""
    problem: str = ""
    """Why it cannot be bound."""
    node: str = ""
    devices: tuple[str, ...] = ()
    reserved: bool = False
    """Whether the binder has assumed `node` for it, and the watch has yet to confirm that."""

    @property
    def is_bound(self) -> bool:
        return bool(self.node) and not self.reserved and not (self.fraction and self.fraction.claimed)


@dataclass(slots=True)
class NodeEntry:
    allocatable: Requests
    device_mib: int
    problem: str = ""


@dataclass(slots=True)
class SharedGpu:
    node: str
    device: str
    users: list[PodEntry] = field(default_factory=list)
    reservations: dict[str, ReservationPod] = field(default_factory=dict)
    pod_may_exist: bool = False
    """Whether it may have a reservation pod that the watch does not show."""
    exposed: bool = False
    """Whether its users are on a GPU that no reservation holds, and that the kubelet could give to the next pod."""

    @property
    def taken(self) -> bool:
        """The scheduler thinks a GPU free with its last user. The kubelet does only once its reservation has gone."""
        return bool(self.users or self.reservations or self.pod_may_exist)
