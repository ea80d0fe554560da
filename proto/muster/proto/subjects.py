"""Every subject and bucket on the bus, with the type that it carries and the one service that writes it."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from muster.proto.gangs import AdmittedGang, Gang
from muster.proto.message import Message
from muster.proto.plans import Plan, Rejection
from muster.proto.queues import PoolConfig
from muster.proto.reports import GangReport, PoolReport, SignedGpuReport
from muster.proto.workloads import WorkloadChange, WorkloadReport

M = TypeVar("M", bound=Message)


@dataclass(frozen=True)
class View(Generic[M]):
    """The current value of each of a set of things: a JetStream key-value bucket."""

    bucket: str
    type: type[M]
    writer: str

    @property
    def stream(self) -> str:
        return f"KV_{self.bucket}"


@dataclass(frozen=True)
class Stream(Generic[M]):
    """A bounded JetStream stream."""

    stream: str
    subject: str
    type: type[M]
    writer: str


class WorkQueue(Stream[M]):
    """Messages that one consumer takes once each."""


class Log(Stream[M]):
    """What has happened, kept on disk for any number of readers to take at their own pace."""


@dataclass(frozen=True)
class Broadcast(Generic[M]):
    """Messages for whoever listens right now. The sender repeats one that matters when asked again."""

    subject: str
    type: type[M]
    writer: str


# Keyed by gang id.
GANGS = View("muster-group-gangs-v1", Gang, "pod-grouper")
ADMITTED_GANGS = View("muster-queue-gangs-v1", AdmittedGang, "queue-manager")
GANG_REPORTS = View("muster-report-gangs-v1", GangReport, "scheduler")

# Keyed by the UID of a top owner.
WORKLOADS = View("muster-report-workloads-v1", WorkloadReport, "workload-controller")

# Keyed by pool name.
POOLS = View("muster-queue-pools-v1", PoolConfig, "queue-manager")
POOL_REPORTS = View("muster-report-pools-v1", PoolReport, "scheduler")

# Keyed by node name. Any agent can write any key, so read it only through `muster.infra.gpu_reports`.
GPU_REPORTS = View("muster-report-gpus-v1", SignedGpuReport, "node-agent")

PLANS = WorkQueue("muster-plans-v1", "muster.plan.proposed.v1", Plan, "scheduler")
REJECTIONS = Broadcast("muster.plan.rejected.v1", Rejection, "binder")
WORKLOAD_CHANGES = Log("muster-changes-v1", "muster.report.changes.v1", WorkloadChange, "workload-controller")


def replies(kind: str, stream: str) -> list[str]:
    """Where a stream's consumers acknowledge (ACK) or answer flow control (FC), in both of NATS's formats.

    The newer begins with a domain, `_` for none, and an account. A wildcard for the domain would match other streams.
    """
    return [f"$JS.{kind}.{stream}.>", f"$JS.{kind}._.*.{stream}.>"]
