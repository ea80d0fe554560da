"""Lets a new leader go on from the workload reports of the previous one.

A workload's record is written to Kubernetes late, and for some kinds never. Its report reaches the bus at once, so a
new leader that starts from it repeats no phase, and knows which workloads were deleted while none led.
"""

import asyncio

from msgspec.structs import replace

from muster.infra.kube import Client
from muster.infra.kube.lookups import exists
from muster.proto.workloads import WorkloadReport
from muster.workload_controller.workloads.record import Record

CHECKS_AT_ONCE = 8


def caught_up(record: Record, report: WorkloadReport | None) -> Record:
    """The record, with whatever the report knows that is later."""
    if not report or report.phase_since_ms < record.phase_since_ms:
        return record
    if record.phase == "Stopped" and not record.phase_since_ms and report.phase != "Stopped":
        return record  # It was stopped after the report.
    return replace(
        record,
        phase=report.phase,
        phase_since_ms=report.phase_since_ms,
        attempt=max(record.attempt, report.attempt),
        started_ms=report.started_ms,
        ended_ms=report.ended_ms,
        earlier_running_ms=report.earlier_running_ms,
        running_since_ms=report.running_since_ms,
        last_eviction=report.last_eviction,
    )


async def deleted(kube: Client, reports: list[WorkloadReport]) -> list[WorkloadReport]:
    """Those whose top owner Kubernetes no longer has."""
    gone = []
    for first in range(0, len(reports), CHECKS_AT_ONCE):
        batch = reports[first : first + CHECKS_AT_ONCE]
        found = await asyncio.gather(*(exists(kube, each.namespace, each.workload) for each in batch))
        gone += [report for report, is_there in zip(batch, found, strict=True) if not is_there]
    return gone
