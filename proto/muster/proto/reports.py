"""What the scheduler and the node-agents report about the present."""

from typing import Annotated

from msgspec import Meta, Raw
from msgspec.structs import replace

from muster.proto.gangs import GangInfo
from muster.proto.message import Amounts, Message
from muster.proto.reasons import Explanation
from muster.proto.visibility import only_own


class GangReport(GangInfo, kw_only=True, frozen=True):
    """A gang's status. `explanation` is set while any of its pods waits."""

    pool: str = ""
    queue: str = ""
    min_pods: int = 1
    running_pods: int = 0
    pending_pod_uids: tuple[str, ...] = ()
    other_pod_uids: tuple[str, ...] = ()
    """Its pods that do not wait for the scheduler: placed, gated or succeeded."""
    allocated: Amounts = Amounts()
    explanation: Explanation | None = None
    named_explanation: Explanation | None = None
    """With the names of other namespaces and queues, if `explanation` leaves any out."""

    @property
    def pod_uids(self) -> tuple[str, ...]:
        return self.pending_pod_uids + self.other_pod_uids

    @property
    def full_explanation(self) -> Explanation | None:
        return self.named_explanation or self.explanation

    def explained(self, full: Explanation | None) -> "GangReport":
        own = full and full.redacted(only_own(self.namespace, self.queue))
        return replace(self, explanation=own, named_explanation=None if own is full else full)


class QueueReport(Message, kw_only=True, frozen=True):
    """A queue's status, including everything below it. A quota or limit of -1 is unlimited."""

    name: str
    parent: str = ""
    quota: Amounts = Amounts()
    limit: Amounts = Amounts()
    fair_share: Amounts = Amounts()
    allocated: Amounts = Amounts()
    demand: Amounts = Amounts()
    waiting_gangs: int = 0


class FreeGpus(Message, kw_only=True, frozen=True):
    """What is neither taken nor held on a pool's ready, uncordoned nodes."""

    gpu_milli: int = 0
    fragmented_gpu_milli: int = 0
    """The part of it on nodes where some GPU is in use, wholly or by a fraction."""
    largest_pod_gpus: int = 0
    """The most whole GPUs that are free on one node."""


class PoolReport(Message, kw_only=True, frozen=True):
    name: str
    nodes: int = 0
    offered: Amounts = Amounts()
    """What ready, uncordoned nodes offer, less other schedulers' pods."""
    queues: tuple[QueueReport, ...] = ()
    free: FreeGpus | None = None


# A node-agent runs beside users' code, so everything in its report has a limit.
MAX_GPU_REPORT_BYTES = 512 * 1024
MAX_GPU_PROBLEM = 2000
MAX_GPU_COUNT = 2**31
_Name = Annotated[str, Meta(max_length=300)]
_Problem = Annotated[str, Meta(max_length=MAX_GPU_PROBLEM)]
_Count = Annotated[int, Meta(ge=0, le=MAX_GPU_COUNT)]
_Percent = Annotated[int, Meta(ge=0, le=100)]


class MigDevice(Message, kw_only=True, frozen=True):
    """One MIG instance of a GPU."""

    uuid: _Name
    profile: _Name
    memory_mib: _Count
    utilization_percent: _Percent | None = None
    memory_used_mib: _Count | None = None
    held: bool = False


class GpuDevice(Message, kw_only=True, frozen=True):
    index: _Count
    uuid: _Name
    model: _Name
    memory_mib: _Count
    problem: _Problem = ""
    """Why it must not be used, such as an XID error."""
    utilization_percent: _Percent | None = None
    memory_used_mib: _Count | None = None
    """None, here and above, if it could not be measured."""
    held: bool = False
    """Whether the kubelet has given it to a pod."""
    shared_as: _Name = ""
    """The id that the scheduler knows it by, while a reservation pod holds it."""
    mig: Annotated[tuple[MigDevice, ...], Meta(max_length=64)] = ()


class GpuUse(Message, kw_only=True, frozen=True):
    """What one workload's pod does on one of its GPUs. There is none for what could not be measured."""

    pod_uid: _Name
    uuid: _Name
    utilization_percent: _Percent | None = None
    memory_mib: _Count | None = None
    idle_ms: Annotated[int, Meta(ge=0, le=10**12)] = 0
    """For how long, without a gap, it has been measured and found idle."""


class GpuReport(Message, kw_only=True, frozen=True):
    """One node's GPUs."""

    node: _Name
    devices: Annotated[tuple[GpuDevice, ...], Meta(max_length=1024)] = ()
    uses: Annotated[tuple[GpuUse, ...], Meta(max_length=2048)] = ()
    simulated: bool = False
    problem: _Problem = ""
    """Why the devices could not be read, such as a missing driver."""


class DatedGpuReport(Message, kw_only=True, frozen=True):
    """What a node-agent signs."""

    report: GpuReport
    sequence: int
    """Grows with each report that one key signs."""
    signed_ms: Annotated[int, Meta(ge=0, le=2**53)]


class SignedGpuReport(Message, kw_only=True, frozen=True):
    """A report as the bus carries it. `muster.infra.gpu_reports` signs and verifies it."""

    body: Raw
    """A `DatedGpuReport`, in the very bytes that were signed."""
    public_key: str
    signature: bytes
