"""Repairs what the log missed: makes `workloads` agree with the view, and links Events to their workloads."""

import asyncio
import time

import msgspec

from muster.infra.database import Pool
from muster.infra.database.values import moment
from muster.infra.kube import Client
from muster.infra.kube.lookups import exists
from muster.proto.workloads import WorkloadReport
from muster.recorder.history.writer import HistoryWriter
from muster.recorder.usage.pods import END_DELETED

AT_ONCE = 8

_NOT_DELETED = "SELECT id, changed_at FROM workloads WHERE cluster_id = $1 AND NOT deleted"
_REPORTS = "SELECT id, report FROM workloads WHERE cluster_id = $1 AND id = ANY($2)"
_DELETE = "UPDATE workloads SET deleted_at = now() WHERE cluster_id = $1 AND id = ANY($2) AND NOT deleted"
# A deletion from the log has the time of its report, and stands. One that was only inferred here is taken back.
_RESTORE = """
    UPDATE workloads SET deleted_at = NULL WHERE cluster_id = $1 AND id = ANY($2) AND deleted_at <> changed_at
"""
# A workload that was last reported as running is dated by its last pod's end, not by when its deletion was found.
_BACKDATE = """
    UPDATE workloads w SET deleted_at = coalesce((
        SELECT to_timestamp(max(ended_ms) / 1000.0) FROM usage_pods WHERE (cluster_id, workload_id) = ($1, w.id)
        HAVING to_timestamp(max(ended_ms) / 1000.0) BETWEEN changed_at + interval '1 ms' AND deleted_at
    ), deleted_at)
    WHERE cluster_id = $1 AND deleted_at > now() - interval '1 hour' AND deleted_at <> changed_at
        AND phase IN ('Running', 'Degraded')
"""
# Anyone can write an Event about any UID, so it must be from the workload's own namespace.
_LINK_EVENTS = """
    UPDATE workload_events e SET workload_id = w.id FROM workloads w
    WHERE e.cluster_id = $1 AND e.workload_id IS NULL AND (w.cluster_id, w.namespace) = ($1, e.namespace)
        AND w.id = coalesce(
            (SELECT id FROM workloads WHERE cluster_id = $1 AND id = e.object_id),
            (SELECT workload_id FROM workload_pods WHERE cluster_id = $1 AND id = e.object_id),
            (SELECT workload_id FROM workload_pods WHERE cluster_id = $1 AND owner_id = e.object_id LIMIT 1)
        )
"""


class HistoryReconciler:
    def __init__(self, kube: Client, database: Pool, cluster_id: str, writer: HistoryWriter, seconds: float) -> None:
        self._kube, self._database, self._cluster_id, self._writer = kube, database, cluster_id, writer
        self._seconds, self._due, self._was_complete = seconds, 0.0, False

    async def run_if_due(self, _at_ms: int) -> None:
        """It is also due as soon as the view is complete again."""
        is_complete = not self._writer.view.problem
        if time.monotonic() >= self._due or (is_complete and not self._was_complete):
            await self._reconcile()
            for statement in (END_DELETED, _BACKDATE, _LINK_EVENTS):
                await self._database.fetch(statement, self._cluster_id)
            self._due = time.monotonic() + self._seconds
        self._was_complete = is_complete

    async def _reconcile(self) -> None:
        stored = {row["id"]: row["changed_at"] for row in await self._database.fetch(_NOT_DELETED, self._cluster_id)}
        if self._writer.view.problem:
            return
        reports = self._writer.view.values
        for uid, report in reports.items():
            if uid not in stored or stored[uid] < moment(report.changed_ms):
                self._writer.enqueue(uid, report)
        missing = list(stored.keys() - reports.keys())
        if unlisted := [uid for uid in reports.keys() - stored.keys() if "\0" not in uid]:
            await self._database.fetch(_RESTORE, self._cluster_id, unlisted)
        for first in range(0, len(missing), AT_ONCE):
            rows = await self._database.fetch(_REPORTS, self._cluster_id, missing[first : first + AT_ONCE])
            exists = await asyncio.gather(*(self._exists(row["report"]) for row in rows))
            if self._writer.view.problem:
                return
            gone = [row["id"] for row, found in zip(rows, exists, strict=True) if not (found or row["id"] in reports)]
            await self._database.fetch(_DELETE, self._cluster_id, gone)

    async def _exists(self, report_json: str) -> bool:
        """Even a complete view may be behind, as when its writer is down, so Kubernetes is asked too."""
        report = msgspec.json.decode(report_json, type=WorkloadReport)
        return await exists(self._kube, report.namespace, report.workload)
