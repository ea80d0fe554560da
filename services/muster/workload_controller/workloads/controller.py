"""Reconciles each workload that has changed: updates its report, publishes it, and enforces its limits."""

import asyncio
import time
from collections.abc import Iterable

from msgspec.structs import replace

from muster.infra import clock
from muster.infra.bus import LogWriter
from muster.infra.bus.snapshots import view_snapshot
from muster.infra.gpu_reports import GpuReportReader
from muster.infra.isolation import isolated
from muster.infra.kube.events import warning
from muster.infra.runtime import Runtime
from muster.proto.gangs import WorkloadType
from muster.proto.reports import GpuReport
from muster.proto.subjects import WORKLOAD_CHANGES, WORKLOADS
from muster.proto.units import format_duration
from muster.proto.workloads import HistoryEntry, WorkloadReport
from muster.workload_controller.events.health_watcher import HealthWatcher
from muster.workload_controller.events.publisher import EventPublisher
from muster.workload_controller.reconciler import Reconciler
from muster.workload_controller.settings import ControllerSettings
from muster.workload_controller.status.writer import Writer
from muster.workload_controller.workloads import failover, status
from muster.workload_controller.workloads.annotations import Annotations
from muster.workload_controller.workloads.change_log import ChangeLog
from muster.workload_controller.workloads.cluster_cache import ClusterCache
from muster.workload_controller.workloads.compute_domains import ComputeDomains
from muster.workload_controller.workloads.events import WorkloadEvents
from muster.workload_controller.workloads.idleness import IdleMeasurements, IdlePeriod
from muster.workload_controller.workloads.index import Entry, WorkloadIndex
from muster.workload_controller.workloads.limits import deadlines, type_by_kind, with_run_clocks
from muster.workload_controller.workloads.owners import Owners
from muster.workload_controller.workloads.pods import WorkloadPod
from muster.workload_controller.workloads.record import Record
from muster.workload_controller.workloads.status import WorkloadObjects
from muster.workload_controller.workloads.stopper import Stopper

GATHER_SECONDS = 0.2
LONGEST_DEFERRAL_SECONDS = 10
"""Reconciling waits for a pause in the binds, but no longer than this."""
BATCH = 100
SAME_IDLE_PERIOD_MS = 60_000
MAX_WARNINGS = 10
"""For one workload, whose problem may name another pod each time."""


class WorkloadController:
    def __init__(
        self, runtime: Runtime, settings: ControllerSettings, writer: Writer, publisher: EventPublisher
    ) -> None:
        self._publisher, self._events = publisher, WorkloadEvents()
        self._health_watcher = HealthWatcher(runtime, settings, publisher)
        self._idle_event_ms = round(1000 * settings.idle_event_seconds)
        self.index = index = WorkloadIndex(settings.scheduler_names, lambda meta: self._cluster.is_enforced(meta))
        self._runtime, self._writer = runtime, writer
        self._reconciler = Reconciler(runtime, self._reconcile_between_binds, rest_seconds=0)
        index.on_change = self._reconciler.enqueue
        self._owners = Owners(runtime, index, settings.namespace)
        self._cluster: ClusterCache = ClusterCache(runtime, settings, index.on_change, self._health_watcher)
        self._annotations = Annotations(writer, index)
        self._domains = ComputeDomains(runtime, writer, index)
        self._stopper = Stopper(writer, index)
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._measurements = IdleMeasurements()
        self._last_reports: dict[str, WorkloadReport] = {}  # An earlier leader's, until this one has its own.
        self._log = LogWriter(runtime.bus, WORKLOAD_CHANGES, self._resend_all)
        self._change_log = ChangeLog(
            self._log.append, index.has_pod, index.exits, self._cluster.gpus, self._cluster.pool_and_model
        )
        runtime.start(GpuReportReader(runtime, self._measured, self._measured))

    async def run(self) -> None:
        await self._owners.load()
        bus = self._runtime.bus
        self._last_reports = await bus.retry_forever(lambda: view_snapshot(bus, WORKLOADS), lambda _problem: None)
        self._view = self._runtime.write(WORKLOADS)
        self._runtime.start(self._log)
        self._runtime.spawn(self._health_watcher.run(self._view.values.values))
        await self._reconcile_changed()
        self._view.complete()
        self._runtime.spawn(self._publish_missed_deletions())
        self._reconciler.start()

    async def _reconcile_between_binds(self, _key: str) -> None:
        for _ in range(round(LONGEST_DEFERRAL_SECONDS / GATHER_SECONDS)):
            await asyncio.sleep(GATHER_SECONDS)
            if time.monotonic() - self._writer.limiter.last_bind_at >= GATHER_SECONDS:
                break
        await self._reconcile_changed()

    async def _reconcile_changed(self) -> None:
        if self._cluster.refresh():
            self._mark_all_changed()
            self.index.mark_unlisted_changed()
        for take in (self.index.take_changed, self.index.take_deleted):
            for count, uid in enumerate(take(), 1):
                with isolated("workloads", uid):
                    self._reconcile_workload(uid, clock.now_ms())
                if count % BATCH == 0:
                    await asyncio.sleep(0)

    async def _publish_missed_deletions(self) -> None:
        for report in await failover.deleted(self._runtime.kube, list(self._last_reports.values())):
            if self._last_reports.pop(report.workload.uid, None):
                self._publisher.publish(self._events.missed_deletion(report, clock.now_ms()))

    def _mark_all_changed(self) -> None:
        for uid in self.index.entries:
            self.index.mark_changed(uid)

    def _resend_all(self) -> None:
        self._change_log.resend_all()
        self._mark_all_changed()

    def _measured(self, node: str, report: GpuReport | None = None) -> None:
        self.index.mark_pods_changed(self._measurements.put(node, report))
        if report:
            self._health_watcher.put_gpus(report, self._cluster.pool_and_model(node)[0])

    def _reconcile_workload(self, uid: str, now_ms: int) -> None:
        if timer := self._timers.pop(uid, None):
            timer.cancel()
        entry = self.index.assemble(uid)
        if entry and (parts := entry.parts):
            self._owners.follow(parts.ref)
            self._time_idleness(entry, parts, now_ms)
            self._update_report(entry, parts, now_ms)
            self._warn_of_problem(entry, parts)
            self._stopper.keep_stopped(entry)
            self._enforce_limits(entry, parts, now_ms)
            self._publish_idle_event(entry, uid)
            self._enforce_idle_limit(entry, parts, now_ms)
        else:
            self._view.delete(uid)
            self._change_log.note_deletion(uid, now_ms)
            self._publisher.publish(self._events.deletion(uid, now_ms))
        self._writer.enqueue(self._annotations, uid)
        self._domains.review(uid, entry)

    def _time_idleness(self, entry: Entry, parts: WorkloadObjects, now_ms: int) -> None:
        runs: dict[str, Iterable[WorkloadPod]] = {"": parts.pods}
        if parts.owner and parts.owner.IS_RECURRING:
            runs = {gang.id: filter(None, map(entry.pods.get, gang.pod_uids)) for gang in parts.gangs}
        before, entry.idle_periods = entry.idle_periods, {}
        for run, pods in runs.items():
            if idle_ms := self._measurements.idle_ms(pods):
                period = before.get(run) or self._inherited_period(parts.ref.uid, run, now_ms - idle_ms)
                entry.idle_periods[run] = (
                    period if period and period.idle_ms <= idle_ms else IdlePeriod(now_ms - idle_ms)
                )
                entry.idle_periods[run].idle_ms = idle_ms

    def _inherited_period(self, uid: str, run: str, since_ms: int) -> IdlePeriod | None:
        """A period keeps its start through a restart, since that identifies its event."""
        known_ms = report.idle_since_ms if not run and (report := self._last_reports.get(uid)) else None
        return IdlePeriod(known_ms) if known_ms and abs(known_ms - since_ms) < SAME_IDLE_PERIOD_MS else None

    def _update_report(self, entry: Entry, parts: WorkloadObjects, now_ms: int) -> None:
        uid, cluster = parts.ref.uid, self._cluster
        before = entry.report or self._last_reports.pop(uid, None)
        record = entry.record or failover.caught_up(Record(uid=uid), before)
        if parts.owner and not entry.record_loaded:
            if stored := Record.of(parts.owner.metadata):
                record = stored if entry.report else failover.caught_up(stored, before)
            entry.record_loaded = True
        if not entry.report:
            record = status.after_outage(record, parts, self.index.exits, self._runtime.last_led_ms, now_ms)
        last_phase = HistoryEntry(record.phase_since_ms, record.phase) if record.phase_since_ms else None
        passed = [HistoryEntry.evicted(eviction) for eviction in entry.evictions]
        if was_stopped := entry.seen_stopped:
            record = record.entering("Stopped", now_ms)
            passed.append(HistoryEntry(record.phase_since_ms, "Stopped"))
        entry.seen_stopped, entry.evictions = False, ()
        record = record.after_resume(parts.owner)
        record = with_run_clocks(record, parts, self.index.objects, now_ms, watched=entry.report is not None)
        entry.record = status.advanced(record, parts, now_ms, watched=entry.report is not None)
        project = cluster.organisation.project_of(parts.namespace) or ""
        report = status.report(parts, entry.record, project, cluster.gpus)
        if period := entry.idle_periods.get(""):
            report = replace(report, idle_since_ms=period.since_ms)
        report = replace(
            report,
            images=report.images or (before.images if before else ()),
            project_uid=(before and before.project_uid) or cluster.project_uid(project),
            department=cluster.department(project),
            changed_ms=before.changed_ms if before else 0,
        )
        entry.report = before if report == before else replace(report, changed_ms=max(now_ms, report.changed_ms + 1))
        assert entry.report
        self._view.put(uid, entry.report)
        self._change_log.note(entry.report, parts.pods, passed, now_ms, last_phase)
        attempt = entry.record.attempt
        self._publisher.publish(
            self._events.of(entry.report, attempt, parts.pods, was_stopped=was_stopped, now_ms=now_ms)
        )

    def _publish_idle_event(self, entry: Entry, uid: str) -> None:
        if period := next((each for each in entry.idle_periods.values() if each.idle_ms >= self._idle_event_ms), None):
            message = f"Its GPUs have idled for {format_duration(period.idle_ms // 1000 * 1000)}"
            self._publisher.publish(
                self._events.idle(uid, period.since_ms, period.since_ms + self._idle_event_ms, message)
            )

    def _warn_of_problem(self, entry: Entry, parts: WorkloadObjects) -> None:
        """A bare pod has had its Event already, as a waiting pod."""
        problem = parts.problem
        if problem and parts.ref.kind != "Pod" and problem not in entry.warned and len(entry.warned) < MAX_WARNINGS:
            entry.warned.add(problem)
            self._writer.events.add(warning(parts.namespace, parts.ref, "Invalid", problem, cause=problem))

    def _type_with_rule(self, parts: WorkloadObjects, workload_type: WorkloadType, rule: str) -> WorkloadType:
        by_kind = type_by_kind(parts, workload_type)
        return self._cluster.organisation.type_with_rule(parts.namespace, workload_type, by_kind, rule)

    def _enforce_limits(self, entry: Entry, parts: WorkloadObjects, now_ms: int) -> None:
        assert entry.report
        workload_type = self._type_with_rule(parts, entry.report.workload_type, "running_ms")
        limits = self._cluster.organisation.limits(parts.namespace, workload_type)
        runs = entry.record.runs if entry.record else ()
        found = deadlines(parts, entry.report, limits.running_ms, self.index.objects, workload_type, runs)
        is_stopped = False
        for deadline in sorted(found, key=lambda deadline: deadline.at_ms):
            if deadline.at_ms > now_ms:
                seconds, uid = (deadline.at_ms - now_ms) / 1000, parts.ref.uid
                self._timers[uid] = asyncio.get_running_loop().call_later(seconds, self.index.mark_changed, uid)
                return
            if deadline.pod:
                self._stopper.end_pod(entry, deadline.pod, "RunTimeLimit", deadline.message(now_ms))
            elif not is_stopped:
                self._stopper.stop(entry, "RunTimeLimit", deadline.message(now_ms), deadline.gang)
                is_stopped = not deadline.gang

    def _enforce_idle_limit(self, entry: Entry, parts: WorkloadObjects, now_ms: int) -> None:
        if not (report := entry.report) or not entry.idle_periods:
            return
        workload_type = self._type_with_rule(parts, report.workload_type, "idle_ms")
        if not (limit_ms := self._cluster.organisation.limits(parts.namespace, workload_type).idle_ms):
            return
        rule = f"schedulingRules.{workload_type}.maxIdle of project {report.project} or its department"
        rule += f" allows {format_duration(limit_ms)}"
        for run, period in entry.idle_periods.items():
            why = f"its GPUs have idled for {format_duration(period.idle_ms)}, and {rule}"
            if (action := period.action(limit_ms)) == "warn":
                message = f"Will be stopped in {format_duration(period.left_ms(limit_ms))} unless it uses a GPU: {why}"
                self._writer.events.add(warning(parts.namespace, parts.ref, "IdleWarning", message))
                self._publisher.publish(
                    self._events.idle(parts.ref.uid, period.since_ms, now_ms, message, warning=True)
                )
            elif action == "stop":
                self._stopper.stop(entry, "IdleLimit", why, entry.gangs.get(run))
