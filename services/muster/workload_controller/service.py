"""Compares the scheduler's reports with what Kubernetes says, and writes the difference.

Writes go one at a time, at a pace that every bind slows. Each waits out a short delay first, in which a gang that
starts at once makes it needless.
"""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import Annotated, TypeVar

import msgspec
import structlog
from prometheus_client import Counter, Gauge

from muster.kube import ApiError
from muster.kube.client import object_path
from muster.proto.k8s.pods import Pod
from muster.proto.labels import GENERATED_FOR
from muster.proto.reports import GangReport
from muster.proto.resources import PodGroup
from muster.proto.subjects import GANG_REPORTS
from muster.proto.units import format_time
from muster.runtime import Runtime, Seconds, Service, Settings
from muster.workload_controller import pod_groups, projects, runai_jobs
from muster.workload_controller.backlog import Backlog, Pace, Urgency
from muster.workload_controller.pods import Verdict, WaitingPod

RETRY_SECONDS = 1

T = TypeVar("T")
GangKey = tuple[str, str]
"""A namespace and a gang id. With the namespace, no PodGroup can stand in for another tenant's."""

log = structlog.get_logger()
WRITES = Counter("muster_status_writes", "Requests that write status, marks or Events")
BACKLOG = Gauge("muster_status_backlog", "Pods and PodGroups whose status is yet to be written")


class ControllerSettings(Settings, frozen=True):
    status_delay_seconds: Seconds = 1
    status_refresh_seconds: Seconds = 30
    status_writes_per_second: Annotated[float, msgspec.Meta(ge=0.1, le=1e6)] = 50


class StatusWriter:
    def __init__(self, runtime: Runtime, settings: ControllerSettings) -> None:
        self._runtime, self._kube, self._settings = runtime, runtime.kube, settings
        self._reports: dict[str, GangReport] = {}
        self._pod_groups: dict[GangKey, PodGroup] = {}
        self._gang_of: dict[str, GangKey] = {}  # By the UID of a PodGroup.
        self._pods: dict[str, WaitingPod] = {}
        self._verdicts: dict[str, tuple[str, Verdict]] = {}  # With the id of the gang, by the UID of a pod.
        self._backlog: Backlog[GangKey | str] = Backlog(settings.status_delay_seconds, settings.status_refresh_seconds)
        self._changed = asyncio.Event()
        self._pace = Pace(settings.status_writes_per_second)
        BACKLOG.set_function(self._backlog.__len__)

    async def run(self) -> None:
        self._runtime.watch(Pod, self._put_pod, self._delete_pod, fields="spec.nodeName=")
        self._runtime.watch(PodGroup, self._put_pod_group, self._delete_pod_group)
        self._runtime.read(GANG_REPORTS, self._put_report, lambda gang_id: self._put_report(gang_id, None))
        await self._runtime.synced()
        while True:
            self._changed.clear()
            if (key := self._backlog.pop(time.monotonic())) is not None:
                await self._write(key)
                await asyncio.sleep(self._pace.rested_at - time.monotonic())
                continue
            due = self._backlog.next_due()
            with suppress(TimeoutError):
                async with asyncio.timeout(None if due is None else due - time.monotonic()):
                    await self._changed.wait()

    def _put_report(self, gang_id: str, report: GangReport | None) -> None:
        before = self._reports.pop(gang_id, None)
        uids = before.pending_pod_uids if before else ()
        for uid in uids:
            if uid in self._verdicts and self._verdicts[uid][0] == gang_id:
                del self._verdicts[uid]
        if report:
            self._reports[gang_id] = report
            if report.explanation and report.explanation.reasons:
                self._verdicts |= dict.fromkeys(report.pending_pod_uids, (gang_id, Verdict.of(report.explanation)))
                uids += report.pending_pod_uids
        for uid in dict.fromkeys(uids):
            self._review(uid)
        if latest := report or before:
            self._review((latest.namespace, gang_id))

    def _put_pod(self, pod: Pod) -> None:
        meta, spec = pod.metadata, pod.spec
        before = self._pods.pop(meta.uid, None)
        # A gated pod already says so, and whoever gated it may be reading that.
        if spec.scheduler_name in self._settings.scheduler_names and not (
            spec.scheduling_gates or meta.deletion_timestamp
        ):
            self._pods[meta.uid] = WaitingPod.of(pod, before)
        self._review(meta.uid)

    def _delete_pod(self, _key: str, uid: str) -> None:
        """The watch is of unbound pods, so this is nearly always a bind."""
        self._pace.bind(time.monotonic())
        self._pods.pop(uid, None)
        self._review(uid)

    def _put_pod_group(self, pod_group: PodGroup) -> None:
        meta = pod_group.metadata
        self._delete_pod_group(meta.key, meta.uid)
        key = self._gang_of[meta.uid] = meta.namespace, meta.labels.get(GENERATED_FOR) or meta.uid
        self._pod_groups[key] = pod_group
        self._review(key)

    def _delete_pod_group(self, _key: str, uid: str) -> None:
        """It is made again only when the report changes, or we would race the garbage collector for ever."""
        if key := self._gang_of.pop(uid, None):
            self._pod_groups.pop(key, None)

    def _report(self, key: GangKey) -> GangReport | None:
        report = self._reports.get(key[1])
        return report if report and report.namespace == key[0] else None

    def _urgency(self, key: GangKey | str) -> Urgency | None:
        if isinstance(key, tuple):
            return pod_groups.urgency(self._report(key), self._pod_groups.get(key))
        return self._pods[key].urgency(self._verdicts[key][1]) if key in self._pods and key in self._verdicts else None

    def _review(self, key: GangKey | str) -> None:
        self._backlog.set(key, self._urgency(key), time.monotonic())
        self._changed.set()

    async def _write(self, key: GangKey | str) -> None:
        if self._urgency(key) is None:
            return
        try:
            await (self._write_pod_group(key) if isinstance(key, tuple) else self._write_pod(key))
        except ApiError as error:
            if error.status not in (404, 409):
                log.warning("cannot write status", object=key, error=str(error))
            if error.transient:
                await asyncio.sleep(RETRY_SECONDS)
                self._review(key)
            elif key not in self._backlog:  # If the object has changed, its watch asks again sooner.
                self._backlog.set(key, Urgency.FIGURES, time.monotonic())

    async def _write_pod(self, uid: str) -> None:
        pod, (_, verdict) = self._pods[uid], self._verdicts[uid]
        is_news, now = pod.urgency(verdict) == Urgency.POD, format_time(int(time.time()) * 1000)
        patch, key = pod.condition_patch(verdict, now), f"{pod.namespace}/{pod.name}"
        await self._counted(self._kube.strategic_patch(Pod, key, patch, subresource="status"))
        if current := self._pods.get(uid):
            current.reason, current.message, current.cause = verdict.reason, verdict.message, verdict.cause
            self._review(uid)
            if is_news:
                await self._counted(self._kube.create(pod.event(verdict, now)))

    async def _write_pod_group(self, key: GangKey) -> None:
        report, pod_group = self._report(key), self._pod_groups.get(key)
        if report and not pod_group:
            created = await self._counted(self._kube.create(pod_groups.generated(report)))
            pod_group = msgspec.convert(created, PodGroup)
        elif pod_group and (annotations := pod_groups.marks_patch(report, pod_group)):
            patch = {"metadata": {"uid": pod_group.metadata.uid, "annotations": annotations}}
            await self._counted(self._kube.merge_patch(PodGroup, pod_group.metadata.key, patch))
        if pod_group and (status := pod_groups.status(self._report(key))) != pod_group.status:
            # A merge patch would leave behind the fields that the new status omits.
            steps = [
                {"op": "test", "path": "/metadata/uid", "value": pod_group.metadata.uid},
                {"op": "add", "path": "/status", "value": status},
            ]
            path = object_path(PodGroup, pod_group.metadata.key, "status")
            await self._counted(self._kube.request("PATCH", path, None, steps, "application/json-patch+json"))
            if current := self._pod_groups.get(key):  # The watch may be a moment behind.
                current.status = status

    def _counted(self, request: Awaitable[T]) -> Awaitable[T]:
        WRITES.inc()
        self._pace.write(time.monotonic())
        return request


async def run(runtime: Runtime, settings: ControllerSettings) -> None:
    runai_jobs.start(runtime)
    projects.start(runtime)
    await StatusWriter(runtime, settings).run()


SERVICE = Service(name="workload-controller", settings=ControllerSettings, run=run, elected=True)
