"""The scheduler service: gathers changes on the event loop, and decides in a thread so that its Lease is renewed."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, TypeVar

import structlog
from msgspec import Meta
from prometheus_client import Counter, Gauge, Histogram

from muster.engine import Options, Throttle
from muster.engine.inputs import KINDS
from muster.engine.inputs.health import BrokenGpu, broken_gpus
from muster.engine.throttle import Penalty, ThrottleKey
from muster.infra.bus import Listener, WorkWriter, continue_trace
from muster.infra.bus.request_reply import Responder
from muster.infra.gpu_reports import GpuReportReader
from muster.infra.isolation import skip
from muster.infra.metrics import timed
from muster.infra.runtime import Count, Runtime, Seconds, Service, Settings
from muster.proto.dry_runs import SUBJECT, DryRunRequest, DryRunResult
from muster.proto.gangs import AdmittedGang
from muster.proto.k8s.devices import DEVICE_KINDS
from muster.proto.k8s.meta import Object
from muster.proto.plans import Plan, Rejection
from muster.proto.reports import GangReport, GpuReport
from muster.proto.subjects import ADMITTED_GANGS, GANG_REPORTS, PLANS, POOL_REPORTS, POOLS, REJECTIONS
from muster.proto.units import format_time
from muster.scheduler import dry_runs, penalties
from muster.scheduler.core import Core
from muster.scheduler.spans import PlaceSpans
from muster.scheduler.watchdog import run_watched

T = TypeVar("T")

log = structlog.get_logger()
CYCLES = Histogram(
    "muster_scheduler_cycle_seconds",
    "Time to apply a batch of changes and decide",
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10),
)
IN_FLIGHT = Gauge("muster_scheduler_plans_in_flight", "Plans neither confirmed nor rejected")
SET_ASIDE = Counter("muster_scheduler_workloads_set_aside", "Times that a workload took too long, or raised an error")

_REPORTING_SHARE = 0.1
"""Of the scheduler's time, at most."""
_REPORT_DELAY_MS, _REPORT_DELAY_IN_BACKLOG_MS = 5000, 15_000
"""Reports make way for plans in flight, but not for ever."""
_BACKLOG_PLANS = 32
_GATHER_SECONDS = 0.02
"""Behind such a backlog a new plan would only queue, so changes are left to gather and fewer cycles are run."""


class SchedulerSettings(Settings, frozen=True):
    broken_grace_seconds: Annotated[float, Meta(ge=-1, le=1e9)] = 60
    """How long a gang may run below its minimum, unless its PodGroup says otherwise. `-1` means for ever."""
    replacement_wait_seconds: Seconds = 180
    """How long resources are held for the replacement of a pod that was moved."""
    backoff_seconds: Seconds = 1
    """How long a pod is left alone after a refused bind or eviction. It doubles each time, up to 5 minutes."""
    resend_seconds: Seconds = 5
    """How long a plan may go unanswered before it is sent again."""
    report_seconds: Seconds = 0.25
    """The shortest time between two rounds of reasons and reports. A round also waits for plans in flight, for up to 5
    s, or 15 s if there are 32 or more."""
    search_steps: Count = 2000
    """How many steps one search for a placement or for victims may take."""
    workload_seconds: Seconds = 1
    """The CPU time that one workload may take in a cycle. See docs/reference/limits.md#the-schedulers-time."""
    cycle_seconds: Seconds = 120
    """The scheduler exits if one cycle takes longer. Keep this above 32 times `MUSTER_WORKLOAD_SECONDS`."""
    stall_seconds: Seconds = 150
    """The scheduler is not ready once it has had plans for this long and none was carried out. Keep this above
    `MUSTER_RESERVATION_SECONDS`."""


class _Scheduler:
    """The core is touched only by one call in the thread at a time; callbacks just add to the inbox."""

    def __init__(self, runtime: Runtime, settings: SchedulerSettings) -> None:
        options = Options(
            broken_grace_ms=round(1000 * settings.broken_grace_seconds),
            replacement_wait_ms=round(1000 * settings.replacement_wait_seconds),
            first_backoff_ms=round(1000 * settings.backoff_seconds),
            search_steps=settings.search_steps,
        )
        self._runtime, self._stall_seconds = runtime, settings.stall_seconds
        runtime.stall = self._stall
        self._shortest_pause_ms = self._pause_ms = round(1000 * settings.report_seconds)
        self._unreported_since_ms: int | None = None
        self._throttle, self._cycle_seconds = (
            Throttle(time.thread_time, settings.workload_seconds),
            settings.cycle_seconds,
        )
        self._throttle.penalties = penalties.from_annotations(runtime.inherited_annotations())
        self._throttle.on_penalty = _log_penalty
        runtime.lease_annotations = lambda: penalties.as_annotations(self._throttle.penalties)
        self._core = Core(options, settings.scheduler_names, round(1000 * settings.resend_seconds), self._throttle)
        self._inbox: list[partial[object]] = []
        self._loading = True
        self._engine_lock = asyncio.Lock()
        self._arrived = asyncio.Event()
        self._spans = PlaceSpans()
        self._unhealthy_gpus: dict[str, tuple[BrokenGpu, ...]] = {}
        self._plans = runtime.start(WorkWriter(runtime.bus, PLANS))
        self._gang_reports, self._pool_reports = runtime.write(GANG_REPORTS), runtime.write(POOL_REPORTS)

    async def run(self) -> None:
        core, runtime = self._core, self._runtime
        await self._plans.purge()  # An earlier leader's plans must not land after the lists below.
        runtime.start(Listener(runtime.bus, REJECTIONS, lambda each: self._post(core.reject, each, _now_ms())))
        runtime.read(POOLS, partial(self._post, core.put_pool), lambda name: self._post(core.put_pool, name, None))
        runtime.read(ADMITTED_GANGS, self._on_gang, lambda gang_id: self._on_gang(gang_id, None))
        # A GPU that was broken stays so while its agent is silent.
        gpus = runtime.start(GpuReportReader(runtime, self._on_gpus, owns_bucket=True))
        runtime.refused_reports = gpus.verifier.refused_lately
        for kind in KINDS:
            on_change, on_delete = partial(self._post, core.put_object), partial(self._post, core.feed.remove, kind)
            runtime.watch(kind, on_change, on_delete, optional=kind in DEVICE_KINDS)
        await self._load()
        await self._decide()
        runtime.start(Responder(runtime.bus, SUBJECT, DryRunRequest, self._answer))
        while True:
            if self._arrived.is_set() or _is_due(core.wake_ms()):
                await self._decide()
            if _is_due(self._report_due_ms()):
                await self._report()
            if len(core.in_flight) >= _BACKLOG_PLANS:
                await asyncio.sleep(_GATHER_SECONDS)
            await self._wait_until(core.wake_ms(), self._report_due_ms())

    def _post(self, change: Callable[..., object], *arguments: Any) -> None:
        self._inbox.append(partial(change, *arguments))
        self._arrived.set()

    async def _load(self) -> None:
        """Apply the first lists as they arrive, so that a whole list of pods does not pile up."""
        synced = self._runtime.spawn(self._runtime.synced())
        synced.add_done_callback(lambda _: self._arrived.set())
        while not synced.done():
            await self._arrived.wait()
            await self._run_engine(self._take_changes())
        self._loading = False

    def _on_gang(self, gang_id: str, admitted: AdmittedGang | None) -> None:
        if admitted:
            self._spans.put(admitted, loading=self._loading)
        else:
            self._spans.delete(gang_id)
        self._post(self._core.put_gang, gang_id, admitted)

    def _on_gpus(self, node: str, report: GpuReport) -> None:
        """Nearly every report is only of new measurements, which are no reason to decide again."""
        if not report.devices and report.problem:
            return
        broken = broken_gpus(report)
        if broken != self._unhealthy_gpus.pop(node, ()):
            self._post(self._core.feed.put_broken_gpus, node, broken)
        if broken:
            self._unhealthy_gpus[node] = broken

    def _stall(self) -> str:
        if (seconds := self._core.in_flight.silence_ms(_now_ms()) / 1000) < self._stall_seconds:
            return ""
        return f"no plan has been carried out for {seconds:.0f} s; look at the binder"

    async def _run_engine(self, work: Callable[[], T]) -> T:
        async with self._engine_lock:
            with timed("schedule"):
                return await run_watched(work, self._throttle, self._cycle_seconds)

    def _take_changes(self) -> Callable[[], None]:
        """A function that applies what has arrived so far."""
        changes, self._inbox = self._inbox, []
        self._arrived.clear()

        def apply() -> None:
            self._throttle.begin_cycle(_now_ms())
            for change in changes:
                try:
                    change()
                except Exception:
                    skip("scheduler", _named(change))

        return apply

    async def _answer(self, request: DryRunRequest) -> DryRunResult:
        async with self._engine_lock:
            try:
                forecast = dry_runs.start(self._core, request, _now_ms())
            except OSError as error:
                return DryRunResult(problem=f"the scheduler cannot fork: {error.strerror}")
        return await forecast

    async def _decide(self) -> None:
        apply_changes, began_ns = self._take_changes(), time.time_ns()

        def work() -> tuple[list[Plan], list[GangReport]]:
            with CYCLES.time():
                apply_changes()
                plans = self._core.decide(_now_ms())
                return plans, self._core.reporter.victims(plans)

        plans, victims = await self._run_engine(work)
        for report in victims:
            self._gang_reports.put(report.id, report)
        for plan in plans:
            with continue_trace(self._spans.planned(plan, began_ns)):
                if not self._plans.publish(plan, f"{plan.id}-{plan.attempt}"):
                    self._post(self._core.reject, _too_large(plan), _now_ms())
        IN_FLIGHT.set(len(self._core.in_flight))
        self._unreported_since_ms = self._unreported_since_ms or _now_ms()

    def _report_due_ms(self) -> int | None:
        if self._unreported_since_ms is None:
            return None
        plans = len(self._core.in_flight)
        delay_ms = _REPORT_DELAY_IN_BACKLOG_MS if plans >= _BACKLOG_PLANS else _REPORT_DELAY_MS if plans else 0
        return self._unreported_since_ms + self._pause_ms + delay_ms

    async def _report(self) -> None:
        began_ms = _now_ms()
        reports = await self._run_engine(partial(self._core.reporter.round, began_ms))
        for name in self._pool_reports.values.keys() - {pool.name for pool in reports.pools}:
            self._pool_reports.delete(name)
        for pool in reports.pools:
            self._pool_reports.put(pool.name, pool)
        for gang_id, report in reports.gangs.items():
            if report:
                self._gang_reports.put(gang_id, report)
                self._spans.reported(gang_id, report)
            else:
                self._gang_reports.delete(gang_id)
        self._pool_reports.complete()
        self._gang_reports.complete()
        self._pause_ms = max(self._shortest_pause_ms, round((_now_ms() - began_ms) / _REPORTING_SHARE))
        self._unreported_since_ms = _now_ms() if reports.more else None

    async def _wait_until(self, *moments_ms: int | None) -> None:
        """Sleep until the first of these times, or until a change arrives."""
        first_ms = min(filter(None, moments_ms), default=None)
        with suppress(TimeoutError):
            async with asyncio.timeout(None if first_ms is None else (first_ms + 1 - _now_ms()) / 1000):
                await self._arrived.wait()


def _too_large(plan: Plan) -> Rejection:
    """The rejection of a plan that cannot be sent, which frees its resources."""
    uids = (*(bind.pod.uid for bind in plan.binds), *(eviction.pod.uid for eviction in plan.evictions))
    message = "its plan is larger than the NATS server's max_payload"
    return Rejection(plan_id=plan.id, attempt=plan.attempt, pod_uids=uids, message=message, culprit_uids=uids)


def _named(change: partial[object]) -> object:
    """What a change is about, for the log."""
    return [
        each.metadata.key if isinstance(each, Object) else each
        for each in change.args
        if isinstance(each, Object | str)
    ]


def _log_penalty(key: ThrottleKey, penalty: Penalty, error: Exception | None) -> None:
    SET_ASIDE.inc()
    workload, until = f"{key.namespace}/{key.name}", format_time(penalty.until_ms)
    (log.error if error else log.warning)("workload set aside", workload=workload, until=until, exc_info=error)


def _is_due(moment_ms: int | None) -> bool:
    return moment_ms is not None and moment_ms <= _now_ms()


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


async def run(runtime: Runtime, settings: SchedulerSettings) -> None:
    await _Scheduler(runtime, settings).run()


SERVICE = Service(name="scheduler", settings=SchedulerSettings, run=run, elected=True)
