"""Feeds the watches to a `Grouper` and publishes what changes, once per burst of events."""

import asyncio

import structlog
from opentelemetry import trace

from muster.grouping import Grouped, Grouper, JobRef
from muster.kube import ApiError, Client
from muster.proto.k8s.jobs import Job
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.policy import PriorityClass
from muster.proto.resources import PodGroup
from muster.proto.subjects import GANGS
from muster.runtime import Runtime, Service, Settings

RECHECK_SECONDS = 2

log = structlog.get_logger()
tracer = trace.get_tracer("muster")


class PodGrouper:
    def __init__(self, runtime: Runtime, settings: Settings) -> None:
        self._runtime = runtime
        self._grouper = Grouper(settings.scheduler_names, await_jobs=True)
        self._changed = asyncio.Event()
        self._lookups: dict[JobRef, asyncio.Task[None]] = {}

    async def run(self) -> None:
        for kind in (PriorityClass, PodGroup, Job, Pod):
            self._watch(kind)
        await self._runtime.synced()
        gangs = self._runtime.write(GANGS)
        self._look_up_awaited_jobs()
        if self._lookups:  # Let running pods whose Job is gone be in the first view, but do not wait on trouble.
            await asyncio.wait(self._lookups.values(), timeout=RECHECK_SECONDS)
        while True:
            self._changed.clear()
            self._look_up_awaited_jobs()
            if changes := self._grouper.changes():
                with tracer.start_as_current_span("group"):
                    for gang_id, gang in changes.items():
                        if gang:
                            gangs.put(gang_id, gang)
                        else:
                            gangs.delete(gang_id)
            gangs.complete()
            await self._changed.wait()

    def _watch(self, kind: type[Grouped]) -> None:
        def put(obj: Grouped) -> None:
            self._grouper.put(obj)
            self._changed.set()

        def remove(key: str, uid: str) -> None:
            namespace, _, name = key.rpartition("/")
            self._grouper.remove(kind(metadata=ObjectMeta(namespace=namespace, name=name, uid=uid)))
            self._changed.set()

        self._runtime.watch(kind, put, remove)

    def _look_up_awaited_jobs(self) -> None:
        awaited = set(self._grouper.awaited_jobs())
        for job in self._lookups.keys() - awaited:
            self._lookups.pop(job).cancel()
        for job in awaited - self._lookups.keys():
            self._lookups[job] = self._runtime.spawn(self._look_up(job))

    async def _look_up(self, job: JobRef) -> None:
        """A Job that exists is left for the watch to deliver, which keeps its versions in order and cancels this."""
        while await _may_exist(self._runtime.kube, job):  # noqa: ASYNC110
            await asyncio.sleep(RECHECK_SECONDS)
        del self._lookups[job]
        self._grouper.job_is_missing(job.uid)
        self._changed.set()


async def _may_exist(kube: Client, job: JobRef) -> bool:
    try:
        return (await kube.get(Job, f"{job.namespace}/{job.name}")).metadata.uid == job.uid
    except ApiError as error:
        if error.status in (400, 404):
            return False
        log.warning("holding pods until their Job can be read", job=f"{job.namespace}/{job.name}", error=str(error))
        return True


async def run(runtime: Runtime, settings: Settings) -> None:
    await PodGrouper(runtime, settings).run()


SERVICE = Service(name="pod-grouper", settings=Settings, run=run, elected=True)
