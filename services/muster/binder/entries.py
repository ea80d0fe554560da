"""What the books say of each pod, node and shared GPU."""

from dataclasses import dataclass, field

from muster.accounting.requests import Requests
from muster.accounting.sharing import GpuShare
from muster.proto.gangs import WorkloadRef
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.plans import PodRef


@dataclass(slots=True)
class Fraction:
    pod: PodRef
    share: GpuShare
    limit: str
    gpus: dict[str, str] = field(default_factory=dict)
    """The GPU that its Binding named for each device."""
    claimed: ObjectMeta | None = None
    """Its metadata, while it is unbound and has a claim."""


@dataclass(slots=True)
class Holder:
    """A reservation pod."""

    pod: PodRef
    device: str
    gpu: str
    running: bool
    terminating: bool


@dataclass(slots=True, eq=False)
class PodEntry:
    requests: Requests
    fraction: Fraction | None = None
    holder: Holder | None = None
    controller: WorkloadRef | None = None
    terminating: bool = False
    grace_seconds: int | None = None
    resource_claims: dict[str, str] | None = None
    says_if_disruptable: bool = False
    """Whether it has an autoscaler's mark of its own, which stands."""
    problem: str = ""
    """Why it cannot be bound."""
    node: str = ""
    devices: tuple[str, ...] = ()
    reserved: bool = False
    """Whether `node` is our own doing, which the watch has yet to confirm."""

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
    holders: dict[str, Holder] = field(default_factory=dict)
    pod_may_exist: bool = False
    """Whether it may have a reservation pod that the watch does not show."""
    exposed: bool = False
    """Whether its users are on a GPU that no reservation holds, and that the kubelet could give to the next pod."""

    @property
    def taken(self) -> bool:
        """The scheduler thinks a GPU free with its last user. The kubelet does only once its reservation has gone."""
        return bool(self.users or self.holders or self.pod_may_exist)
