"""Computes when a workload reaches a limit on its run time, and which rule sets it. Pure."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from muster.pipeline.gangs.options import labelled_type
from muster.proto.gangs import WorkloadType
from muster.proto.labels import MAX_RUNTIME
from muster.proto.reports import GangReport
from muster.proto.units import format_duration
from muster.proto.workloads import WorkloadReport
from muster.workload_controller.workloads.pods import WorkloadPod
from muster.workload_controller.workloads.record import Record, RunClock, resume_checksum
from muster.workload_controller.workloads.status import WorkloadObjects
from muster.workloads.kinds import Job, RunaiJob, Workload
from muster.workloads.kinds.pod_types import type_by_owner, type_of_pod

MAX_RUN_CLOCKS = 500
"""They are kept in an annotation."""


class Deadline(NamedTuple):
    at_ms: int
    limit_ms: int
    rule: str
    gang: GangReport | None = None
    """The one run to stop, of a workload that recurs."""
    pod: WorkloadPod | None = None
    """The one pod to end, where no switch would stop it."""

    def message(self, now_ms: int) -> str:
        ran = (self.limit_ms + now_ms - self.at_ms) // 1000 * 1000
        return f"it has run for {format_duration(ran)}, and {self.rule} allows {format_duration(self.limit_ms)}"


def type_by_kind(parts: WorkloadObjects, workload_type: WorkloadType) -> WorkloadType:
    """The type that a workload of type `workload_type` would have without its labels."""
    owner, metas = parts.owner, [pod.meta for pod in parts.pods]
    if owner and owner.TYPE != "training":
        return owner.TYPE
    is_labelled = owner and labelled_type(owner.metadata)
    if isinstance(owner, RunaiJob):  # It has no other way to say that it is a workspace.
        return "workspace" if workload_type == "workspace" else "training"
    if not (is_labelled or (metas and owner and owner.TEMPLATE_PATHS) or workload_type in map(type_of_pod, metas)):
        return workload_type  # An owner in between gave it, as when an unknown kind makes a NIMService.
    return next((each for each in map(type_by_owner, metas) if each != "training"), "training")


def deadlines(
    parts: WorkloadObjects,
    report: WorkloadReport,
    running_limit_ms: int | None,
    objects: Mapping[str, Workload],
    workload_type: WorkloadType | None = None,
    runs: Iterable[RunClock] = (),
) -> Iterator[Deadline]:
    """`workload_type` is the type whose limit it is, if that is not the workload's."""
    workload_type = workload_type or report.workload_type
    rule = f"schedulingRules.{workload_type}.maxRunning of project {report.project} or its department"
    if running_limit_ms and report.started_ms:
        for pod in _pods_that_outlive_suspension(parts):
            yield Deadline(max(pod.started_ms, report.started_ms) + running_limit_ms, running_limit_ms, rule, pod=pod)
    if (since := report.running_since_ms) is None:
        return
    recurs = parts.owner is not None and parts.owner.IS_RECURRING
    if running_limit_ms and not recurs:
        yield Deadline(since + running_limit_ms - report.earlier_running_ms, running_limit_ms, rule)
    clocks = {clock.uid: clock for clock in runs}
    for gang in parts.gangs:
        if not gang.running_pods or (gang.state.started_ms is None and gang.state.broken_ms is None):
            continue
        # After a quick resume, the report may still be of the run before.
        started, run = max(gang.state.started_ms or 0, since), gang if recurs else None
        if running_limit_ms and recurs:
            clock = clocks.get(gang.made_from.uid if gang.made_from else "") or RunClock(uid="", since_ms=started)
            if clock.since_ms is not None:
                yield Deadline(clock.since_ms + running_limit_ms - clock.earlier_ms, running_limit_ms, rule, run)
        if gang.max_runtime_ms and not _others_enforce(gang, parts, objects):
            yield Deadline(started + gang.max_runtime_ms, gang.max_runtime_ms, f"annotation {MAX_RUNTIME}", run)


def with_run_clocks(
    record: Record, parts: WorkloadObjects, objects: Mapping[str, Workload], now_ms: int, *, watched: bool
) -> Record:
    """The record with how long each Job of a CronJob has run, over its suspensions and preemptions.

    If the workload was not `watched` until now, its pods say since when they run.
    """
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
    return replace(record, runs=tuple(kept[:MAX_RUN_CLOCKS]))


def _pods_that_outlive_suspension(parts: WorkloadObjects) -> list[WorkloadPod]:
    """The running pods that suspending their workload cannot end. Any pod can name an owner that has no switch."""
    owner = parts.owner
    running = [pod for pod in parts.pods if pod.live and pod.phase == "Running" and not pod.stop_reason]
    if owner is None or owner.suspend_patch("") is None:
        return [pod for pod in running if pod.meta.controller]
    return [pod for pod in running if owner.suspended and pod.devices and owner.pod_survives_suspend(pod.meta)]


def _others_enforce(gang: GangReport, parts: WorkloadObjects, objects: Mapping[str, Workload]) -> bool:
    """Whether the run time comes from `activeDeadlineSeconds`, whose meaning is not ours to change."""
    seconds = (gang.max_runtime_ms or 0) / 1000
    owners = (parts.owner, objects.get(gang.made_from.uid) if gang.made_from else None)
    return any(owner and owner.scheduling.deadline_seconds == seconds for owner in owners) or any(
        pod.deadline_seconds == seconds for pod in parts.pods
    )
