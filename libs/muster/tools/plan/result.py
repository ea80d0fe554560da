"""What `muster plan -o json` prints. Scripts depend on these names."""

from muster.proto.api.bodies import Response
from muster.proto.message import Amounts
from muster.proto.reasons import Explanation


class Quantities(Response, kw_only=True):
    """GPUs, CPU cores and bytes. -1 is unlimited."""

    gpu: float
    cpu: float
    memory: int

    @classmethod
    def of(cls, amounts: Amounts) -> "Quantities":
        gpu, cpu = (milli if milli < 0 else milli / 1000 for milli in (amounts.gpu_milli, amounts.cpu_milli))
        return cls(gpu=gpu, cpu=cpu, memory=amounts.memory_bytes)


class PodResult(Response, kw_only=True):
    namespace: str
    name: str
    node: str | None
    devices: tuple[str, ...] = ()
    evictions: int = 0
    reason: str | None = None
    previous_node: str | None = None
    """Where it was in the input."""
    workload: str | None = None
    """Its gang's name; null for another scheduler's pod."""
    queue: str | None = None
    scheduler: str = ""
    asks_for_gpus: bool = False
    eviction_reason: str | None = None
    explanation: Explanation | None = None


class QueueResult(Response, kw_only=True):
    name: str
    pool: str
    parent: str | None
    quota: Quantities
    limit: Quantities
    fair_share: Quantities
    allocated: Quantities


class PlanResult(Response, kw_only=True):
    settled: bool
    pods: list[PodResult]
    queues: list[QueueResult]
    warnings: list[str]
