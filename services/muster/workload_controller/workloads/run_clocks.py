"""How long each Job of a CronJob has run, over its suspensions and preemptions. Pure."""

from collections.abc import Mapping

from msgspec.structs import replace

from muster.workload_controller.workloads.record import Record, RunClock, resume_checksum
from muster.workload_controller.workloads.status import WorkloadObjects
from muster.workloads.kinds import Job, Workload

MAX_CLOCKS = 500
"""They are kept in an annotation."""


def advanced(
    record: Record, parts: WorkloadObjects, objects: Mapping[str, Workload], now_ms: int, *, watched: bool
) -> Record:
    """If the workload was not `watched` until now, its pods say since when they run."""
    if not parts.owner or not parts.owner.IS_RECURRING:
        return record
    started: dict[str, int] = {}
    for pod in parts.pods:
        if pod.live and pod.phase == "Running" and (run := pod.meta.controller):
            started[run.uid] = min(started.get(run.uid, now_ms), now_ms if watched else pod.started_ms or now_ms)
    clocks, kept = {uid: RunClock(uid=uid) for uid in started} | {each.uid: each for each in record.runs}, []
    for uid, clock in clocks.items():
        if not isinstance(job := objects.get(uid), Job) or job.outcome:
            continue
        if (checksum := resume_checksum(job.metadata)) != clock.resume_checksum:
            clock = replace(RunClock(uid=uid) if clock.at_limit and checksum else clock, resume_checksum=checksum)
        if uid in started and not job.suspended:
            clock = replace(clock, since_ms=clock.since_ms or started[uid])
        elif clock.since_ms is not None:
            clock = replace(clock, earlier_ms=clock.earlier_ms + max(0, now_ms - clock.since_ms), since_ms=None)
        kept.append(clock)
    return replace(record, runs=tuple(kept[:MAX_CLOCKS]))
