"""A second source for history: the recorder's own watch of the pods that Muster bound.

Each pod that ends or is deleted is stored in `departed_pods` at once, so that a restart loses none. The
workload-controller usually reports it within moments, and more exactly. If it has not, `backfill` records it.
"""

from collections.abc import Collection
from itertools import islice
from math import ceil
from sys import intern
from typing import NamedTuple

from msgspec.structs import replace

from muster.infra.clock import now_ms
from muster.infra.database import Pool
from muster.infra.database.values import as_json, text
from muster.infra.runtime import Runtime
from muster.pipeline.accounting.claimed_gpus import ClaimedGpus, claim_keys
from muster.pipeline.accounting.cost import NodeGpus, PodSize, pod_size
from muster.pipeline.queues.watch import OrganisationWatch
from muster.proto import labels
from muster.proto.gangs import WorkloadRef
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.message import Amounts
from muster.proto.resources import PodGroup
from muster.proto.units import creation_ms, to_ms
from muster.proto.workloads import PodExit, PodReport, WorkloadReport
from muster.recorder.history.backfill import BATCH, Departure

MAX_UNSTORED = 200_000

_PUT = """
    INSERT INTO departed_pods SELECT $1, * FROM unnest($2::text[], $3::bigint[], $4::text[]) ORDER BY 2
    ON CONFLICT DO NOTHING
"""


class _BoundPod(NamedTuple):
    """What is kept of a pod while it runs."""

    report: PodReport
    """Without what depends on its node's GPUs."""
    workload: WorkloadRef
    namespace: str
    queue: str
    submitted_by: str
    size: PodSize
    claims: tuple[str, ...]


class DepartedPodWatch:
    def __init__(
        self,
        runtime: Runtime,
        organisation: OrganisationWatch,
        database: Pool,
        cluster_id: str,
        schedulers: Collection[str],
    ) -> None:
        self._organisation, self._database, self._cluster_id = organisation, database, cluster_id
        self._schedulers = schedulers
        self._nodes: dict[str, tuple[NodeGpus, str]] = {}  # Each node's GPUs, and their model.
        self._pods: dict[str, _BoundPod] = {}
        self._claim_holders: dict[str, str] = {}  # A shared claim's GPUs are charged to one of its pods.
        self._unstored: dict[str, tuple[_BoundPod, int]] = {}
        self._claimed = ClaimedGpus(runtime, lambda _node: None)
        runtime.watch(Node, self._put_node, lambda name, _uid: self._nodes.pop(name, None))
        runtime.watch(Pod, self._put_pod, lambda _key, uid: self._depart(uid), fields="spec.nodeName!=")

    async def store(self, _at_ms: int) -> None:
        while batch := list(islice(self._unstored.items(), BATCH)):
            rows = ((text(uid), at_ms, as_json(self._describe(pod, at_ms))) for uid, (pod, at_ms) in batch)
            await self._database.fetch(_PUT, self._cluster_id, *zip(*rows, strict=True))
            for uid, _ in batch:
                del self._unstored[uid]

    def _put_node(self, node: Node) -> None:
        meta = node.metadata
        gpus = NodeGpus.of(meta.labels, node.status.capacity or node.status.allocatable)
        self._nodes[meta.name] = gpus, meta.labels.get(labels.NODE_GPU_PRODUCT, "")

    def _put_pod(self, pod: Pod) -> None:
        meta, status, node = pod.metadata, pod.status, intern(pod.spec.node_name)
        before = self._pods.get(meta.uid)
        # A pod that had finished before it was first seen ended at an unknown time.
        if not (bound_queue := meta.annotations.get(labels.BOUND_QUEUE)) or (pod.finished and not before):
            return
        claims = tuple(key for key in claim_keys(pod) if self._claim_holders.setdefault(key, meta.uid) == meta.uid)
        claimed_gpu_milli = 1000 * self._claimed.held_count(node, claims) if claims else 0
        owner = WorkloadRef.to_controller(meta) or _pod_group(pod)
        pool, _, queue = map(intern, bound_queue.partition("/"))
        report = PodReport(
            uid=meta.uid,
            name=meta.name,
            owner_uid=owner.uid if owner else "",
            phase=status.phase,
            node=node,
            pool=pool,
            claimed_gpu_milli=max(claimed_gpu_milli, before.report.claimed_gpu_milli if before else 0),
            created_ms=creation_ms(meta),
            started_ms=to_ms(status.start_time) if status.start_time else None,
        )
        size = pod_size(pod, pod.spec.scheduler_name in self._schedulers)
        submitted_by = meta.annotations.get(labels.SUBMITTED_BY, "")
        workload = owner or WorkloadRef.to(pod)
        self._pods[meta.uid] = _BoundPod(report, workload, intern(meta.namespace), queue, submitted_by, size, claims)
        if pod.finished:
            self._depart(meta.uid)

    def _depart(self, uid: str) -> None:
        if pod := self._pods.pop(uid, None):
            for key in pod.claims:
                self._claim_holders.pop(key, None)
            if len(self._unstored) < MAX_UNSTORED:
                self._unstored[uid] = pod, now_ms()

    def _describe(self, pod: _BoundPod, at_ms: int) -> Departure:
        watch, report, size = self._organisation, pod.report, pod.size
        gpus, model = self._nodes.get(report.node) or (NodeGpus(), "")
        project = watch.projects.get(watch.current.project_of(pod.namespace) or "")
        requested = Amounts(ceil(size.gpu_milli(gpus)), size.cpu_milli, size.memory_bytes)
        return Departure(
            pod=replace(report, gpu_model=model, requested=requested, exit=PodExit(at_ms=at_ms)),
            workload=WorkloadReport(
                workload=pod.workload,
                namespace=pod.namespace,
                created_ms=report.created_ms,
                phase="Creating",
                phase_since_ms=report.created_ms,
                project=project.metadata.name if project else "",
                project_uid=project.metadata.uid if project else "",
                department=project.department_name if project else "",
                queue=pod.queue,
                pool=report.pool,
                submitted_by=pod.submitted_by,
            ),
        )


def _pod_group(pod: Pod) -> WorkloadRef | None:
    """The id of a PodGroup's gang is that PodGroup's UID."""
    meta, kind = pod.metadata, PodGroup.KIND
    name = meta.annotations.get(labels.POD_GROUP) or meta.labels.get(labels.POD_GROUP)
    if not name or not (uid := meta.annotations.get(labels.BOUND_GANG)):
        return None
    return WorkloadRef(api_version=kind.api_version, kind=kind.name, name=name, uid=uid)
