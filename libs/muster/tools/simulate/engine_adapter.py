"""Adapts the production engine to the replay: it gets simulated pods as the live scheduler gives it real ones."""

from functools import cache

from msgspec.structs import replace

from muster.engine import Cluster, NodeFacts, PodFacts, Shape, State, schedule
from muster.pipeline.accounting.sharing import GpuShare
from muster.pipeline.queues import with_past_usage
from muster.proto.gangs import AdmittedGang, Gang, Group, QueueRef, WorkloadRef
from muster.proto.labels import GPU
from muster.proto.plans import Plan
from muster.proto.queues import PoolConfig
from muster.tools.simulate.past_usage import History
from muster.tools.simulate.scenario import PODS_PER_NODE, Scenario
from muster.tools.simulate.workloads import Pod, Workload


class Engine:
    def __init__(self, scenario: Scenario, pool: PoolConfig) -> None:
        self._model, self._pool = scenario.model, pool
        self._history = History(pool.time_based, scenario.queue_paths) if pool.time_based else None
        self._facts: dict[Pod, PodFacts] = {}
        self._cluster = Cluster()
        self._cluster.set_pools({pool.name: pool})
        for name in scenario.nodes:
            allocatable = {GPU: self._model.gpus_per_node, "pods": PODS_PER_NODE}
            self._cluster.put_node(NodeFacts(name=name, allocatable=allocatable))

    def put(self, workload: Workload, pending: list[Pod], now_ms: int) -> None:
        job = workload.job
        for pod in pending:
            facts = self._facts[pod] = PodFacts(
                uid=pod.uid,
                namespace=job.tenant,
                name=f"{workload.id}-{pod.index}",
                shape=_shape(pod.gpu_milli),
                controller=workload.id,
                created_ms=now_ms,
            )
            self._cluster.put_pod(facts)
        gang = Gang(
            id=workload.id,
            namespace=job.tenant,
            name=workload.id,
            workload=WorkloadRef(api_version="batch/v1", kind="Job", name=workload.id, uid=workload.id),
            created_ms=job.submitted_ms,
            groups=(Group(min_pods=len(workload.pods), pod_uids=tuple(pod.uid for pod in workload.pods)),),
            priority=job.priority,
            preemptible=job.preemptible,
            max_runtime_ms=job.duration_ms if self._model.declare_runtimes else None,
        )
        self._cluster.put_gang(AdmittedGang(gang=gang, queues=(QueueRef(pool=self._pool.name, name=job.tenant),)))

    def update(self, pod: Pod, now_ms: int) -> None:
        if pod.leaving:
            facts = replace(self._facts[pod], state=State.TERMINATING)
        else:
            facts = replace(self._facts[pod], state=State.BOUND, node=pod.node, devices=pod.devices, started_ms=now_ms)
        self._facts[pod] = facts
        self._cluster.put_pod(facts)
        if self._history:
            self._history.change(pod.workload.job.tenant, -pod.gpu_milli if pod.leaving else pod.gpu_milli, now_ms)

    def remove(self, pod: Pod, now_ms: int) -> None:
        del self._facts[pod]
        self._cluster.remove_pod(pod.uid)
        if self._history and not pod.leaving:
            self._history.change(pod.workload.job.tenant, -pod.gpu_milli, now_ms)

    def finish(self, workload: Workload) -> None:
        self._cluster.remove_gang(workload.id)

    def decide(self, now_ms: int) -> tuple[list[Plan], int | None]:
        history = self._history
        if history and history.due_ms <= now_ms:
            self._cluster.set_pools({self._pool.name: with_past_usage(self._pool, history.read(now_ms))})
        plans, wake_ms, _ = schedule(self._cluster, now_ms)
        if history and self._facts and (wake_ms is None or history.due_ms < wake_ms):
            wake_ms = history.due_ms
        return plans, wake_ms


@cache
def _shape(gpu_milli: int) -> Shape:
    return Shape(share=GpuShare(milli=gpu_milli)) if 0 < gpu_milli < 1000 else Shape(gpus=gpu_milli // 1000)
