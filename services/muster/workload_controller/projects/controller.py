"""Writes the status of Projects, Departments and NodePools from the scheduler's reports, a few at a time."""

import time
from collections.abc import Iterator

import structlog

from muster.infra import clock
from muster.infra.bus import ViewCache
from muster.infra.kube import ApiError
from muster.infra.kube.events import timestamp
from muster.infra.runtime import Runtime
from muster.proto.resources import Department, NodePool, Project, Queue
from muster.proto.resources.schema import Readiness
from muster.proto.subjects import POOL_REPORTS, POOLS, M, View
from muster.workload_controller.events.publisher import EventPublisher
from muster.workload_controller.projects.namespaces import Namespaces
from muster.workload_controller.projects.quota_events import Owner, QuotaEvents
from muster.workload_controller.projects.statuses import Problems, Statuses
from muster.workload_controller.reconciler import Reconciler
from muster.workload_controller.settings import ControllerSettings

RECONCILE_SECONDS = 0.5
WRITES_PER_RECONCILE = 10

Unit = Project | Department | NodePool
log = structlog.get_logger()


class ProjectController:
    def __init__(self, runtime: Runtime, settings: ControllerSettings, publisher: EventPublisher) -> None:
        self._publisher, self._quota_events = publisher, QuotaEvents()
        self._kube, self._settings = runtime.kube, settings
        self._reconciler = Reconciler(runtime, self._reconcile, rest_seconds=RECONCILE_SECONDS)
        self._specs: dict[str, object] = {}  # By UID, to tell a change of spec from our own writes.
        self._written_at: dict[str, float] = {}
        self._problems: Problems | None = None
        self._projects = runtime.cache(Project, self._put, self._delete_project)
        self._departments = runtime.cache(Department, self._put, self._delete)
        self._node_pools = runtime.cache(NodePool, self._put, self._delete)
        self._queues = runtime.cache(Queue, self._put, self._delete)
        self._namespaces = Namespaces(runtime, settings, self._projects, self._reconciler.enqueue)
        self._reports, self._pool_configs = self._read(runtime, POOL_REPORTS), self._read(runtime, POOLS)
        caches = self._projects, self._departments, self._node_pools, self._queues, self._namespaces.cache
        self._reconciler.start(after=caches)

    def _read(self, runtime: Runtime, view: View[M]) -> ViewCache[M]:
        """Nothing waits for the view, the service's readiness included: without it only the figures are stale."""
        cache = ViewCache(runtime.bus, view, lambda _key, _value: self._reconciler.enqueue())
        runtime.spawn(cache.run())
        runtime.spawn(cache.synced.wait()).add_done_callback(lambda _task: self._reconciler.enqueue())
        return cache

    async def _reconcile(self, _key: str) -> float | None:
        problems = self._problems = self._problems or self._find_problems()
        self._publish_quota_events(problems)  # First, since the statuses hold the quotas that were.
        return 0 if await self._write_statuses(problems) else None

    def _delete_project(self, name: str, uid: str) -> None:
        self._namespaces.enqueue(name)
        self._delete(name, uid)

    def _put(self, obj: Unit | Queue) -> None:
        written = obj.spec, obj.metadata.labels, obj.metadata.annotations
        if self._specs.get(obj.metadata.uid) != written:
            self._specs[obj.metadata.uid], self._problems = written, None
            if isinstance(obj, Project):
                self._namespaces.enqueue(obj.metadata.name)
        self._reconciler.enqueue()

    def _delete(self, _name: str, uid: str) -> None:
        self._specs.pop(uid, None)
        self._written_at.pop(uid, None)
        self._problems = None
        self._reconciler.enqueue()

    def _find_problems(self) -> Problems:
        projects, departments = self._projects.objects.values(), self._departments.objects.values()
        return Problems(projects, departments, self._queues.objects.values(), self._node_pools.objects.values())

    def _publish_quota_events(self, problems: Problems) -> None:
        if (reports := _if_synced(self._reports)) is not None:
            owners: dict[str, Owner] = {**self._queues.objects, **self._projects.objects}
            owners |= {problems.queue_of(each): each for each in self._departments.objects.values()}
            self._publisher.publish(self._quota_events.of(owners, reports, clock.now_ms()))

    def _wanted(self, problems: Problems) -> Iterator[tuple[Unit, Readiness]]:
        projects, departments = self._projects.objects.values(), self._departments.objects.values()
        pools = self._node_pools.objects.values()
        statuses = Statuses(problems, _if_synced(self._reports), _if_synced(self._pool_configs), timestamp())
        yield from ((each, statuses.project(each, *self._namespaces.of(each.metadata.name))) for each in projects)
        yield from ((each, statuses.unit(each)) for each in departments)
        yield from ((each, statuses.node_pool(each)) for each in pools)

    async def _write_statuses(self, problems: Problems) -> bool:
        """Conditions are due at once, and new figures after the refresh. Returns whether any status was behind."""
        wanted = self._wanted(problems)
        behind = [(self._due_at(obj, status), obj, status) for obj, status in wanted if status != obj.status]
        now = time.monotonic()
        for due_at, obj, status in sorted(behind, key=lambda entry: entry[0])[:WRITES_PER_RECONCILE]:
            if due_at > now or obj.metadata.uid not in self._specs:
                continue
            self._written_at[obj.metadata.uid] = now
            try:
                await self._kube.replace_status(obj, status)
            except ApiError as error:
                if error.status != 404:
                    log.warning("cannot write status", kind=obj.KIND.name, name=obj.metadata.name, error=str(error))
        return bool(behind)

    def _due_at(self, obj: Unit, status: Readiness) -> float:
        written_at = self._written_at.get(obj.metadata.uid, float("-inf"))
        is_urgent = _summary(status) != _summary(obj.status)
        return written_at + (0 if is_urgent else self._settings.project_refresh_seconds)


def _if_synced(view: ViewCache[M]) -> dict[str, M] | None:
    return view.values if view.synced.is_set() else None


def _summary(status: Readiness) -> tuple[object, ...]:
    return status.conditions, getattr(status, "namespace", "")
