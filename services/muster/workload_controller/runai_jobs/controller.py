"""Watches RunaiJobs and their pods, stores each job's status, and then makes and deletes pods to match. No NATS."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from muster.infra.kube import ApiError, Manifest
from muster.infra.kube.events import MAX_MESSAGE, warning
from muster.infra.runtime import Runtime
from muster.pipeline.queues.organisation import governing_project
from muster.proto import labels
from muster.proto.gangs import WorkloadRef
from muster.proto.k8s.meta import Kind, Object
from muster.proto.k8s.pods import Pod
from muster.proto.resources import Project
from muster.proto.resources.runai_jobs import RunaiJobStatus
from muster.proto.units import InvalidFieldError
from muster.workload_controller.reconciler import WORKERS, Reconciler, retry_seconds
from muster.workload_controller.runai_jobs import manifests
from muster.workload_controller.runai_jobs.decision import Decision, decide, pods_to_clean_up
from muster.workload_controller.runai_jobs.manifests import PodMaker, RawJob
from muster.workload_controller.runai_jobs.pods import JobPod
from muster.workload_controller.settings import ControllerSettings
from muster.workload_controller.slim_pod import PodWithExits
from muster.workloads.kinds.runai import RunaiJob, Slot

BATCH = 32
PODS_PER_RECONCILE = 512
UNSEEN_SECONDS = 60
"""How long a pod that we made is believed to exist without the watch showing it."""
COUNTS_SECONDS = 1
"""The least time before a status is written again only because its counts of pods changed."""


class _Service(Object, kw_only=True):
    KIND = Kind("v1", "Service", "services", namespaced=True)


@dataclass(slots=True)
class _Job:
    raw: RawJob
    status: RunaiJobStatus
    """As last stored. Nobody else writes it, and the watch may be behind."""
    stored_at: float = 0
    made_at: float = 0
    refusal: str = ""
    refusals: int = 0
    retry_at: float = 0
    read: tuple[RunaiJob, list[Slot]] | None = None


class JobController:
    def __init__(self, runtime: Runtime, settings: ControllerSettings) -> None:
        self._kube, self._settings = runtime.kube, settings
        self._reconciler = Reconciler(runtime, self._reconcile)
        self._jobs: dict[str, _Job] = {}  # By UID, as are the keys of the reconciler.
        self._pods: dict[str, dict[str, JobPod]] = {}  # By the UID of their job, then by key.
        self._owners: dict[str, str] = {}  # By the UID of a pod.
        self._projects = runtime.cache(Project)
        jobs = runtime.watch(RawJob, self._put_job, self._delete_job)
        pods = runtime.watch(PodWithExits, self._put_pod, self._delete_pod, labels=labels.JOB_NAME)
        self._reconciler.start(workers=WORKERS, after=(self._projects, jobs, pods))

    def _put_job(self, raw: RawJob) -> None:
        job = self._jobs.setdefault(raw.metadata.uid, _Job(raw, raw.status))
        if (raw.spec, raw.metadata.labels) != (job.raw.spec, job.raw.metadata.labels):
            job.read, job.retry_at = None, 0
        job.raw = raw
        self._reconciler.enqueue(raw.metadata.uid)

    def _delete_job(self, _key: str, uid: str) -> None:
        self._jobs.pop(uid, None)
        self._reconciler.enqueue(uid)

    def _put_pod(self, pod: PodWithExits) -> None:
        meta, owner = pod.metadata, pod.metadata.controller
        if self._owners.get(meta.uid) not in (None, owner and owner.uid):
            self._delete_pod(meta.key, meta.uid)
        if not owner or owner.kind != RunaiJob.KIND.name:
            return
        pods = self._pods.setdefault(owner.uid, {})
        before = pods.get(meta.key)
        pods[meta.key] = JobPod.of(pod, before if before and before.uid == meta.uid else None)
        self._owners[meta.uid] = owner.uid
        self._reconciler.enqueue(owner.uid)

    def _delete_pod(self, key: str, uid: str) -> None:
        if (owner := self._owners.pop(uid, None)) and (pod := self._pods.get(owner, {}).get(key)) and pod.uid == uid:
            pod.gone = pod.leaving = True
            pod.state = "lost" if pod.live else pod.state
            self._reconciler.enqueue(owner)

    async def _reconcile(self, uid: str) -> float | None:
        job, known, now = self._jobs.get(uid), self._pods.setdefault(uid, {}), time.time()
        for key in [key for key, pod in known.items() if not pod.uid]:
            if not job or now - job.made_at > UNSEEN_SECONDS:
                del known[key]
        gone = {key: pod for key, pod in known.items() if pod.gone}
        waits = await self._reconcile_job(job, known, now) if job else []
        for key, pod in gone.items():
            if known.get(key) is pod:
                del known[key]
        if not known:
            del self._pods[uid]
        elif any(not pod.uid for pod in known.values()):
            waits.append(UNSEEN_SECONDS)
        return min((wait for wait in waits if wait is not None), default=None)

    async def _reconcile_job(self, job: _Job, known: dict[str, JobPod], now: float) -> list[float | None]:
        """Returns the seconds until each thing that it waits for."""
        prefix = f"{job.raw.metadata.namespace}/"
        # An owner reference cannot reach into another namespace.
        pods = {pod.name: pod for key, pod in known.items() if key.startswith(prefix)}
        decision = self._decide(job, pods, now)
        waits = [decision.wait_seconds, await self._store(job, decision.status, now)]
        abandoned = [(pod, pod.abandoned_at - now) for pod in pods.values() if pod.abandoned_at and not pod.gone]
        waits += [wait for _, wait in abandoned if wait > 0]
        await self._delete(prefix, [pod for pod, wait in abandoned if wait <= 0], grace_seconds=0)
        await self._delete(prefix, [pod for pod in decision.delete if pod.uid and not pod.leaving])
        if decision.create and job.retry_at > now:
            waits.append(job.retry_at - now)
        elif decision.create:
            await self._make(job, known, decision.create[:PODS_PER_RECONCILE])
            waits.append(0)
        return waits

    def _decide(self, job: _Job, pods: dict[str, JobPod], now: float) -> Decision:
        raw, status = job.raw, job.status
        if status.phase in ("Completed", "Failed"):
            return Decision(status, [], pods_to_clean_up(pods))
        if raw.metadata.deletion_timestamp:
            return Decision(replace(status, phase="Deleting"), [], [])
        try:
            typed, slots = job.read = job.read or _read(raw)
        except InvalidFieldError as error:
            suspended = raw.spec.get("suspend")
            status = replace(status, phase="Stopped" if suspended else status.phase or "Pending", message=str(error))
            return Decision(status, [], pods_to_clean_up(pods) if suspended else [])
        decision = decide(replace(typed, status=status), slots, pods, now, self._settings.job_backoff_seconds)
        if not decision.create:
            job.refusal, job.refusals, job.retry_at = "", 0, 0
        elif job.refusal:
            decision.status.message = job.refusal
        return decision

    async def _store(self, job: _Job, status: RunaiJobStatus, now: float) -> float | None:
        before = job.status
        if status == before:
            return None
        only_counts = replace(status, running=before.running, pending=before.pending) == before
        if only_counts and (wait := job.stored_at + COUNTS_SECONDS - now) > 0:
            return wait
        await self._kube.replace_status(job.raw, status)
        job.status, job.stored_at = status, now
        if status.message and status.message != before.message:
            reason = "PodFailed" if (status.failures or 0) > (before.failures or 0) else "FailedCreate"
            with suppress(ApiError):  # The status says it too.
                meta = job.raw.metadata
                await self._kube.create(warning(meta.namespace, WorkloadRef.to(job.raw), reason, status.message))
        return None

    async def _delete(self, prefix: str, pods: list[JobPod], grace_seconds: int | None = None) -> None:
        async def delete(pod: JobPod) -> None:
            await self._kube.delete(Pod, prefix + pod.name, uid=pod.uid, grace_seconds=grace_seconds)
            pod.leaving = True

        for first in range(0, len(pods), BATCH):
            await asyncio.gather(*map(delete, pods[first : first + BATCH]))

    async def _make(self, job: _Job, known: dict[str, JobPod], ranks: list[int]) -> None:
        """A clash costs only that pod. After any other refusal, the next batch would fare no better."""
        if not job.read:  # It changed while its status was stored.
            return
        raw, (typed, slots) = job.raw, job.read
        project = governing_project(raw.metadata.namespace, self._projects.objects) or ""
        maker = PodMaker(raw, typed, slots, project, self._settings.scheduler_names[0])
        refusals: dict[str, ApiError] = {}

        async def make(manifest: Manifest) -> None:
            name = manifest["metadata"]["name"]
            key = f"{raw.metadata.namespace}/{name}"
            if key in known and not known[key].gone:  # An earlier request, which seemed to fail, has made it.
                return
            expected = known[key] = JobPod(name=name, restart=job.status.restarts)
            try:
                await self._kube.create(manifest)
            except ApiError as error:
                refusals[name] = error
                if known.get(key) is expected:
                    del known[key]

        try:
            if typed.spec.distributed_training:
                await self._make_service(typed)
            for first in range(0, len(ranks), BATCH):
                batch = [maker.pod(rank, job.status.restarts) for rank in ranks[first : first + BATCH]]
                job.made_at = time.time()
                await asyncio.gather(*map(make, batch))
                if any(error.status != 409 for error in refusals.values()):
                    break
            job.refusal = f"cannot make pod {min(refusals)}: {refusals[min(refusals)].message}" if refusals else ""
        except InvalidFieldError as error:
            job.refusal = str(error)
        except ApiError as error:
            job.refusal = f"cannot make Service {raw.metadata.name}: {error.message}"
        job.refusal = job.refusal[:MAX_MESSAGE]
        job.refusals = job.refusals + 1 if job.refusal else 0
        job.retry_at = time.time() + retry_seconds(job.refusals) if job.refusal else 0

    async def _make_service(self, job: RunaiJob) -> None:
        try:
            await self._kube.create(manifests.service(job))
        except ApiError as error:
            # A quota refuses it before the server sees that it exists.
            with suppress(ApiError):
                owner = (await self._kube.get(_Service, job.metadata.key)).metadata.controller
                if owner and owner.uid == job.metadata.uid:
                    return
            raise error


def _read(raw: RawJob) -> tuple[RunaiJob, list[Slot]]:
    typed = raw.typed()
    return typed, typed.slots()
