"""Records the departed pods that the workload-controller has not reported, and ends those it left running."""

from functools import partial

import msgspec
from msgspec.structs import replace

from muster.infra.database import Pool
from muster.infra.database.batches import write_batch
from muster.infra.database.connection import Record
from muster.infra.database.values import text
from muster.infra.kube import Client
from muster.infra.kube.lookups import find
from muster.pipeline.gangs.ownership import MAX_DEPTH
from muster.proto import labels
from muster.proto.gangs import WorkloadRef
from muster.proto.message import Message
from muster.proto.units import to_ms
from muster.proto.workloads import PodReport, WorkloadChange, WorkloadReport
from muster.recorder.history.tables import write_changes
from muster.recorder.usage.pods import END_DEPARTED

BATCH = 500
DELAY_MS = 15_000
"""Longer than the workload-controller may delay the report of a pod."""

_DUE = f"""
    SELECT d.id, at_ms, d.report, p.workload_id, p.changed_at, coalesce(p.node <> '', false) AS is_placed,
        EXISTS (SELECT FROM usage_pods u WHERE (u.cluster_id, u.id, waiting) = ($1, d.id, false)) AS has_run
    FROM departed_pods d LEFT JOIN workload_pods p USING (cluster_id, id)
    WHERE cluster_id = $1 AND at_ms < $2 ORDER BY at_ms LIMIT {BATCH}
"""
_WORKLOAD = """
    SELECT report FROM workloads WHERE cluster_id = $1 AND id = coalesce(
        (SELECT workload_id FROM workload_pods WHERE cluster_id = $1 AND owner_id = $2 LIMIT 1), $2
    )
"""
_FORGET = "DELETE FROM departed_pods WHERE cluster_id = $1 AND id = ANY($2)"


class Departure(Message, kw_only=True, frozen=True):
    pod: PodReport
    workload: WorkloadReport
    """As far as the pod alone shows it. It names the pod's nearest owner, which may not be the top one."""


async def backfill(kube: Client, database: Pool, cluster_id: str, now_ms: int) -> None:
    while rows := await database.fetch(_DUE, cluster_id, now_ms - DELAY_MS):
        for row in rows:
            departure = msgspec.json.decode(row["report"], type=Departure)
            if not row["is_placed"] or (departure.pod.started_ms and not row["has_run"]):
                await _record(kube, database, cluster_id, departure, row)
        uids = [row["id"] for row in rows]
        await database.fetch(END_DEPARTED, cluster_id, uids, [row["at_ms"] for row in rows])
        await database.fetch(_FORGET, cluster_id, uids)


async def _record(kube: Client, database: Pool, cluster_id: str, departure: Departure, row: Record) -> None:
    """`row` has the time of the departure, and what history has of the pod, if anything."""
    pod, seen, ended_ms = departure.pod, departure.workload, row["at_ms"]
    reported_ms = to_ms(row["changed_at"]) if row["changed_at"] else 0
    own = WorkloadRef(api_version="v1", kind="Pod", name=pod.name, uid=pod.uid)
    pod_exists = await find(kube, seen.namespace, own) is not None
    top, top_exists = seen, True
    if not (report := await _stored_report(database, cluster_id, row["workload_id"] or seen.workload.uid)):
        top, top_exists = await _at_top_owner(kube, seen)
        report = await _stored_report(database, cluster_id, top.workload.uid)
    if report and report.namespace != seen.namespace:  # Anyone can name any UID as an owner.
        report, top, top_exists = None, replace(seen, workload=own), pod_exists
    if not report:
        report = replace(top, started_ms=pod.started_ms, earlier_running_ms=ended_ms - (pod.started_ms or ended_ms))
        if not top_exists:
            report = replace(report, phase="Deleting", phase_since_ms=ended_ms)
    # The workload-controller will yet report a pod that exists, and that must replace this. Of one that is gone, it
    # may have sent only older reports.
    at_ms = max(pod.created_ms if pod_exists else ended_ms, reported_ms + 1)
    change = WorkloadChange(
        at_ms=at_ms,
        report=replace(report, pool=seen.pool, queue=seen.queue),
        pods=(replace(pod, deleted=not pod_exists),),
        deleted=not top_exists,  # A stored workload stays as it is, since its report is no newer.
    )
    async with database.transaction() as sql:
        await write_batch(sql, [change], partial(write_changes, sql, cluster_id, with_steps=False))


async def _stored_report(database: Pool, cluster_id: str, owner_uid: str) -> WorkloadReport | None:
    rows = await database.fetch(_WORKLOAD, cluster_id, text(owner_uid))
    return msgspec.json.decode(rows[0]["report"], type=WorkloadReport) if rows else None


async def _at_top_owner(kube: Client, report: WorkloadReport) -> tuple[WorkloadReport, bool]:
    """The report for the highest owner that can be reached, and whether Kubernetes still has that."""
    for _ in range(MAX_DEPTH):
        if not (meta := await find(kube, report.namespace, report.workload)):
            return report, False
        submitted_by = meta.annotations.get(labels.SUBMITTED_BY, report.submitted_by)
        created_ms = to_ms(meta.creation_timestamp) if meta.creation_timestamp else report.created_ms
        report = replace(report, submitted_by=submitted_by, created_ms=created_ms)
        if not (owner := WorkloadRef.to_controller(meta)):
            break
        report = replace(report, workload=owner)
    return report, True
