"""The baseline scheduler: each tenant has its own nodes, and its jobs start there in FIFO order. Nothing is evicted.

Nodes are shared out in proportion to the quotas that Muster gets. A job that its tenant's partition could never
hold waits in a second queue, where it blocks none of the others, for idle room anywhere. So does a job without GPUs,
in a third.
"""

from collections import deque
from dataclasses import dataclass, field

from muster.proto.plans import Bind, Plan, PodRef
from muster.proto.queues import UNLIMITED
from muster.tools.simulate.scenario import PODS_PER_NODE, Scenario, apportion
from muster.tools.simulate.workloads import Pod, Workload


@dataclass(slots=True)
class _Node:
    name: str
    owner: str
    devices: list[int]
    """The free thousandths of each GPU."""
    idle_gpus: int
    slots: int = PODS_PER_NODE

    def fits(self, gpu_milli: int) -> bool:
        return self.slots > 0 and gpu_milli <= (1000 * self.idle_gpus or max(self.devices))

    def choose(self, gpu_milli: int) -> list[int]:
        """The fullest GPUs that will do."""
        each = min(gpu_milli, 1000)
        fitting = sorted((free, index) for index, free in enumerate(self.devices) if free >= each)
        return [index for _, index in fitting[: -(-gpu_milli // 1000)]]

    def change(self, gpu_milli: int, devices: list[int], sign: int) -> None:
        for index in devices:
            self.devices[index] += sign * min(gpu_milli, 1000)
        self.idle_gpus = self.devices.count(1000)
        self.slots += sign


@dataclass(slots=True)
class _Queue:
    nodes: list[_Node]
    waiting: deque[Workload] = field(default_factory=deque)
    blocked: bool = False


def partition_sizes(scenario: Scenario) -> dict[str, int]:
    """Nodes for each tenant that has jobs."""
    quotas = {tenant: scenario.queue_paths[tenant][0].gpu.quota for tenant in {job.tenant for job in scenario.trace}}
    everything = 1000 * scenario.model.gpus
    return apportion(scenario.model.nodes, {t: everything if q == UNLIMITED else q for t, q in sorted(quotas.items())})


class StaticFifo:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario, gpus, sizes = scenario, scenario.model.gpus_per_node, partition_sizes(scenario)
        owners = (tenant for tenant, size in sizes.items() for _ in range(size))
        self._nodes = [_Node(name, next(owners), [1000] * gpus, gpus) for name in scenario.nodes]
        self._own = {tenant: _Queue([]) for tenant in sizes}
        for node in self._nodes:
            self._own[node.owner].nodes.append(node)
        self._overflow: dict[tuple[str, bool], _Queue] = {}
        self._placements: dict[Pod, tuple[_Node, list[int]]] = {}

    def put(self, workload: Workload, pending: list[Pod], now_ms: int) -> None:
        job = workload.job
        queue = self._own[job.tenant]
        if not job.gpu_milli or not self._scenario.fits(job, len(queue.nodes)):
            queue = self._overflow.setdefault((job.tenant, not job.gpu_milli), _Queue(self._nodes))
        queue.waiting.append(workload)

    def update(self, pod: Pod, now_ms: int) -> None:
        """Its room was taken when it was planned."""

    def remove(self, pod: Pod, now_ms: int) -> None:
        node = self._unplace(pod)
        for queue in (self._own[node.owner], *self._overflow.values()):
            queue.blocked = False

    def finish(self, workload: Workload) -> None:
        """Its room came back with its pods."""

    def decide(self, now_ms: int) -> tuple[list[Plan], int | None]:
        plans = []
        for queue in (*self._own.values(), *self._overflow.values()):
            while queue.waiting and not queue.blocked:
                if binds := self._place(queue.waiting[0], queue.nodes):
                    workload = queue.waiting.popleft()
                    pool, tenant = self._scenario.pool.name, workload.job.tenant
                    plans.append(Plan(gang_id=workload.id, pool=pool, queue=tenant, at_ms=now_ms, binds=binds))
                else:
                    queue.blocked = True
        return plans, None

    def _place(self, workload: Workload, nodes: list[_Node]) -> tuple[Bind, ...]:
        """All pods or none, each on the fullest node that fits, its tenant's own first."""
        tenant, binds = workload.job.tenant, []
        for pod in workload.pods:
            milli = pod.gpu_milli
            fitting = (node for node in nodes if node.fits(milli))
            if not (node := min(fitting, key=lambda node: (node.owner != tenant, sum(node.devices)), default=None)):
                for placed in workload.pods[: pod.index]:
                    self._unplace(placed)
                return ()
            devices = node.choose(milli)
            node.change(milli, devices, -1)
            self._placements[pod] = node, devices
            shared = tuple(f"{node.name}-{index}" for index in devices if milli < 1000)
            binds.append(Bind(pod=PodRef(namespace=tenant, name=pod.uid, uid=pod.uid), node=node.name, devices=shared))
        return tuple(binds)

    def _unplace(self, pod: Pod) -> _Node:
        node, devices = self._placements.pop(pod)
        node.change(pod.gpu_milli, devices, +1)
        return node
