"""Looks up one workload and its live pods for any route, and inserts a workload that has just been submitted."""

from dataclasses import dataclass

import msgspec

from muster.api.cluster import Cluster
from muster.api.web import Call, ProblemError, Scope
from muster.infra.database.connection import Record
from muster.infra.database.workloads import UPSERT_WORKLOAD, workload_columns
from muster.infra.kube import Manifest
from muster.pipeline.gangs import adapter
from muster.pipeline.gangs.options import labelled_type
from muster.proto import labels
from muster.proto.gangs import WorkloadRef, WorkloadType
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.k8s.pods import Pod
from muster.proto.units import creation_ms
from muster.proto.workload_types import TYPES
from muster.proto.workloads import Phase, WorkloadReport
from muster.workloads.kinds.registry import INDEX_LABELS, ROLE_LABELS, is_master_pod

COLUMNS = """
    id, project_id, project_name, type, submitted_by, created_at, deleted_at, report, spec IS NOT NULL AS submitted, (
        SELECT min(at) FROM workload_steps
        WHERE (cluster_id, workload_id, what) = (workloads.cluster_id, workloads.id, 'Running')
    ) AS started_at, (
        SELECT ARRAY[message, named] FROM workload_steps
        WHERE (cluster_id, workload_id, what) = (workloads.cluster_id, workloads.id, 'Evicted') ORDER BY at DESC LIMIT 1
    ) AS eviction_step
"""
_PUT_SUBMISSION = f"{UPSERT_WORKLOAD} type = excluded.type, spec = excluded.spec"
_API_TYPES = {name: each.scheduled_as for name, each in TYPES.items() if each.scheduled_as != "training"}


@dataclass(frozen=True)
class Workload:
    id: str
    name: str
    scope: Scope
    """The scope of its project, or of the cluster if it is in no project or in a deleted one."""
    namespace: str
    queue: str
    ref: WorkloadRef
    type: str
    """As the API shows it, such as Training or PyTorchJob."""
    workload_type: WorkloadType
    phase: Phase
    submitted_by: str
    spec: str | None
    """The JSON that was submitted, if that was through the API."""
    deleted: bool
    row: Record

    @property
    def kind_of_right(self) -> str:
        return TYPES[self.workload_type].resource


async def find_workload(cluster: Cluster, workload_id: str) -> Workload:
    """Deleted ones are found too. Raises a 404."""
    statement = f"SELECT {COLUMNS}, spec FROM workloads WHERE cluster_id = $1 AND id = $2"
    if not (rows := await cluster.database.fetch(statement, cluster.id, workload_id)):
        raise ProblemError(404, f"there is no workload with id {workload_id[:64]!r}")
    row, report = rows[0], msgspec.json.decode(rows[0]["report"], type=WorkloadReport)
    return Workload(
        id=workload_id,
        name=report.workload.name,
        scope=cluster.org_units.scope("project", str(row["project_id"])) or cluster.scope,
        namespace=report.namespace,
        queue=report.queue,
        ref=report.workload,
        type=row["type"],
        workload_type=_API_TYPES.get(row["type"].lower(), report.workload_type),
        phase=report.phase,
        submitted_by=row["submitted_by"],
        spec=row["spec"],
        deleted=row["deleted_at"] is not None,
        row=row,
    )


async def workload_in_path(call: Call) -> Workload:
    return await find_workload(call.cluster, call.path["workloadId"])


async def pods_of(cluster: Cluster, workload: Workload) -> list[Pod]:
    """The workload's pods in Kubernetes, ended or not. The leader is first, and any that are being deleted last."""
    statement = (
        "SELECT id, owner_id FROM workload_pods WHERE (cluster_id, workload_id) = ($1, $2) AND deleted_at IS NULL"
    )
    rows = await cluster.database.fetch(statement, cluster.id, workload.id)
    own = {workload.id, *(uid for row in rows for uid in (row["id"], row["owner_id"]))}
    alone = f"metadata.name={workload.name}" if workload.ref.kind == "Pod" else ""
    pods = await cluster.kube.list(Pod, workload.namespace, fields=alone)
    return sorted(
        (p for p in pods if {p.metadata.uid, (p.metadata.controller or p.metadata).uid} & own), key=_pod_order
    )


def _pod_order(pod: Pod) -> tuple[object, ...]:
    """Leaders first, `leader` before `head-workers`, then by index. Of several attempts at one index, the latest."""
    meta = pod.metadata
    indexes = [(len(index), index) for index in filter(None, map(meta.labels.get, INDEX_LABELS))]
    roles = (meta.labels.get(key, "").lower() for key in ROLE_LABELS)
    rank = 0 if any(role in adapter.Workload.MASTER_NAMES for role in roles) else 1 if is_master_pod(meta.labels) else 2
    return bool(meta.deletion_timestamp), rank, indexes, pod.finished, -creation_ms(meta), meta.name


async def note_submission(cluster: Cluster, manifest: Manifest, workload_type: str, request: object) -> None:
    """List a workload at once, from the top owner that Kubernetes returned. Any report on it takes precedence."""
    meta = msgspec.convert(manifest["metadata"], ObjectMeta)
    unit = cluster.org_units.project_of_namespace(meta.namespace)
    project = cluster.org_units.watch.projects.get(unit.name) if unit else None
    report = WorkloadReport(
        workload=WorkloadRef(api_version=manifest["apiVersion"], kind=manifest["kind"], name=meta.name, uid=meta.uid),
        namespace=meta.namespace,
        created_ms=creation_ms(meta),
        phase="Creating",
        phase_since_ms=creation_ms(meta),
        project=unit.name if unit else "",
        project_uid=project.metadata.uid if project else "",
        workload_type=labelled_type(meta) or _API_TYPES.get(workload_type.lower(), "training"),
        submitted_by=meta.annotations.get(labels.SUBMITTED_BY, ""),
    )
    row = cluster.id, meta.uid, *workload_columns(report), workload_type, None, msgspec.json.encode(request).decode()
    await cluster.database.fetch(_PUT_SUBMISSION, *row)
