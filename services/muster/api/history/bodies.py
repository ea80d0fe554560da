"""Converts rows of history into the bodies of responses, and a list of workloads into CSV."""

from collections.abc import Callable, Iterable

import msgspec
from msgspec.structs import replace

from muster.api.history.lookup import Workload
from muster.api.web import Call
from muster.api.web.spreadsheets import as_csv
from muster.api.web.visibility import Visibility
from muster.infra import clock
from muster.infra.database.connection import Record
from muster.infra.database.values import moment, moment_if, number
from muster.proto.api import history as api
from muster.proto.api.identity import TENANT_ID
from muster.proto.message import Amounts
from muster.proto.reasons import NonPreemptibleOverQuota, OverLimit
from muster.proto.units import to_ms
from muster.proto.visibility import OTHER_WORKLOAD, NamedText, text_for
from muster.proto.workload_types import TYPES
from muster.proto.workloads import RUNNING_PHASES, PodExit, PodReport, WorkloadReport

_reports, _pods = msgspec.json.Decoder(WorkloadReport), msgspec.json.Decoder(PodReport)

_CSV_COLUMNS: dict[str, Callable[[api.WorkloadBody], object]] = {
    "name": lambda each: each.name,
    "type": lambda each: each.type,
    "phase": lambda each: each.phase,
    "department": lambda each: each.department_name,
    "project": lambda each: each.project_name,
    "namespace": lambda each: each.namespace,
    "submittedBy": lambda each: each.submitted_by,
    "nodePool": lambda each: each.node_pool,
    "requestedGpus": lambda each: each.workload_requested_resources.gpu.request,
    "allocatedGpus": lambda each: each.allocated_resources.gpu,
    "runningPods": lambda each: each.running_pods,
    "runningSeconds": lambda each: each.total_running_time_seconds,
    "createdAt": lambda each: each.created_at,
    "startedAt": lambda each: each.started_at,
    "completedAt": lambda each: each.completed_at,
    "deletedAt": lambda each: each.deleted_at,
    "message": lambda each: each.phase_message,
    "images": lambda each: " ".join(each.images),
    "id": lambda each: each.id,
}


def workload_body(call: Call, row: Record) -> api.WorkloadBody:
    org_units, now_ms = call.cluster.org_units, clock.now_ms()
    report = call.visibility.reasons_of(_reports.decode(row["report"]))
    if row["deleted_at"]:
        report, now_ms = _as_deleted(report), to_ms(row["deleted_at"])
    scope = org_units.scope("project", str(row["project_id"]))
    department = org_units.department(scope[1]) if scope and scope[1] else None
    explanation, since = report.explanation, moment(report.phase_since_ms)
    # Run:ai has words for only these two.
    reasons = explanation.reasons if explanation else ()
    reason = next((each.code for each in reasons if isinstance(each, NonPreemptibleOverQuota | OverLimit)), None)
    pending = api.PendingMessage(node_pool=report.pool, phase_reason=reason, reason=report.message) if reason else None
    ready = str(report.phase in RUNNING_PHASES and not row["deleted_at"])
    return api.WorkloadBody(
        id=row["id"],
        name=report.workload.name,
        type=row["type"],
        category=TYPES[report.workload_type].category,
        source="Control-plane" if row["submitted"] else "Other",
        tenant_id=TENANT_ID,
        cluster_id=org_units.cluster_id,
        department_id=department.id if department else "",
        department_name=department.name if department else report.department,
        project_id=str(row["project_id"] or ""),
        project_name=row["project_name"],
        namespace=report.namespace,
        submitted_by=row["submitted_by"],
        priority=report.priority and number(report.priority),
        priority_class_name=report.priority_class,
        preemptible=report.preemptible,
        images=list(report.images),
        phase=report.phase,
        phase_message=report.message,
        phase_reason=reason,
        pending_scheduling_messages=[pending] if pending else [],
        k8s_phase=report.phase,
        conditions=[
            api.WorkloadCondition(type="Ready", status=ready, message=report.message, last_transition_time=since)
        ],
        running_pods=number(report.running_pods),
        requested_pods=api.RequestedPods(number=number(report.requested_pods)),
        workload_requested_resources=_requested(report.requested, report.requested_gpu_memory_mib),
        allocated_resources=_allocated(report.allocated, report.allocated_gpu_memory_mib),
        current_node_pools=[report.pool] if report.nodes and report.pool else [],
        total_running_time_seconds=_seconds(report.running_ms(now_ms)),
        created_at=row["created_at"],
        updated_at=max(moment(report.changed_ms), row["created_at"]),
        phase_updated_at=since,
        k8s_phase_updated_at=since,
        completed_at=moment_if(report.ended_ms),
        deleted_at=row["deleted_at"],
        api_version=report.workload.api_version,
        kind=report.workload.kind,
        queue=report.queue,
        node_pool=report.pool,
        nodes=list(report.nodes),
        pending_pods=number(report.pending_pods),
        started_at=row["started_at"] or moment_if(report.started_ms),
        explanation=explanation,
        position=explanation.position if explanation else None,
        last_eviction=_last_eviction(report, row, call.visibility),
        idle_seconds=_seconds(now_ms - (report.idle_since_ms or now_ms)),
    )


def pod_body(call: Call, row: Record) -> api.PodBody:
    pod, workload = _pods.decode(row["report"]), _reports.decode(row["workload_report"])
    ending, ended = pod.exit or PodExit(), pod.phase in ("Succeeded", "Failed")
    holds = pod.node and not ended and not row["deleted_at"]
    return api.PodBody(
        id=pod.uid,
        name=pod.name,
        workload_id=row["workload_id"],
        workload_name=row["workload_name"],
        tenant_id=TENANT_ID,
        cluster_id=call.cluster.id,
        project_id=str(row["project_id"] or ""),
        project_name=row["project_name"],
        node_name=pod.node or None,
        current_node_pool=row["pool"] if pod.node else None,
        priority_class_name=workload.priority_class,
        containers=[api.PodContainer(name=name, image=image) for name, image in pod.containers],
        requested_resources=_requested(pod.requested, pod.gpu_memory_mib),
        allocated_resources=_allocated(pod.requested, pod.gpu_memory_mib) if holds else _allocated(Amounts(), 0),
        k8s_phase=pod.phase,
        k8s_phase_updated_at=row["phase_at"],
        created_at=moment(pod.created_ms),
        updated_at=row["changed_at"],
        completed_at=(moment_if(ending.at_ms) or row["phase_at"]) if ended else None,
        deleted_at=row["deleted_at"],
        started_at=moment_if(pod.started_ms),
        exit_code=ending.code and number(ending.code),
        reason=ending.reason,
        message=text_for(call.visibility.about(workload.namespace, workload.queue, pod.created_ms), ending.message),
    )


def event_body(call: Call, row: Record, workload: Workload) -> api.WorkloadEvent:
    return api.WorkloadEvent(
        id=row["id"],
        cluster_id=call.cluster.id,
        created_at=row["at"],
        type=row["type"],
        reason=row["reason"],
        message=_message(row, workload, call.visibility),
        source=row["source"],
        involved_object=api.InvolvedObject(
            uid=row["object_id"], kind=row["object_kind"], name=row["object_name"], namespace=workload.namespace
        ),
        count=row["count"],
    )


def history_record(call: Call, row: Record, workload: Workload) -> api.HistoryRecord:
    if row["is_phase"]:
        update = api.PhaseUpdate(phase=row["reason"], phase_message=_message(row, workload, call.visibility))
        spec = api.HistorySpec(phase_update=update)
    else:
        spec = api.HistorySpec(event=event_body(call, row, workload))
    meta = api.HistoryMeta(creation_timestamp=row["at"], type="PhaseUpdate" if row["is_phase"] else "Event")
    return api.HistoryRecord(meta=meta, spec=spec)


def _message(row: Record, workload: Workload, visibility: Visibility) -> str:
    may_see = visibility.about(workload.namespace, workload.queue, to_ms(row["at"]))
    return text_for(may_see, row["message"], _named(row["named"]))


def _last_eviction(report: WorkloadReport, row: Record, visibility: Visibility) -> api.LastEviction | None:
    """After a restart it comes from an annotation, which omits other namespaces' names. The stored step has them."""
    if not (eviction := report.last_eviction):
        return None
    message, named = eviction.message, eviction.named
    if step := not eviction.by and OTHER_WORKLOAD in message and row["eviction_step"]:
        message, named = step[0], _named(step[1])
    may_see = visibility.about(report.namespace, report.queue, eviction.at_ms)
    return api.LastEviction(at=moment(eviction.at_ms), message=text_for(may_see, message, named))


def _named(stored: str | None) -> NamedText | None:
    return msgspec.json.decode(stored, type=NamedText) if stored else None


def _as_deleted(report: WorkloadReport) -> WorkloadReport:
    """A deleted workload holds nothing and waits for nothing, whatever its last report said."""
    report = replace(report, running_pods=0, pending_pods=0, nodes=(), explanation=None, idle_since_ms=None)
    return replace(report, allocated=Amounts(), allocated_gpu_memory_mib=0)


def _requested(amounts: Amounts, gpu_memory_mib: int) -> api.RequestedResources:
    held = _allocated(amounts, gpu_memory_mib)
    return api.RequestedResources(
        gpu=api.RequestedCores(request=held.gpu),
        gpu_memory=api.RequestedQuantity(request=held.gpu_memory) if held.gpu_memory else None,
        cpu=api.RequestedCores(request=held.cpu),
        cpu_memory=api.RequestedQuantity(request=held.cpu_memory),
    )


def _allocated(amounts: Amounts, gpu_memory_mib: int) -> api.HeldResources:
    mib, odd_bytes = divmod(number(amounts.memory_bytes), 2**20)
    return api.HeldResources(
        gpu=number(amounts.gpu_milli) / 1000,
        gpu_memory=f"{number(gpu_memory_mib)}Mi" if gpu_memory_mib else None,
        cpu=number(amounts.cpu_milli) / 1000,
        cpu_memory=f"{mib}Mi" if mib and not odd_bytes else str(number(amounts.memory_bytes)),
    )


def _seconds(ms: int) -> int:
    return max(number(ms), 0) // 1000


def workloads_as_csv(workloads: Iterable[api.WorkloadBody]) -> bytes:
    return as_csv(_CSV_COLUMNS, ([read(each) for read in _CSV_COLUMNS.values()] for each in workloads))
