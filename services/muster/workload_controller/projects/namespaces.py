"""Creates and labels projects' namespaces, and removes the label when a project is deleted.

None is ever deleted: it may hold Secrets or other objects of its users, which Muster has no right to see.
"""

import re
import time
from collections.abc import Callable

from muster.infra.kube import ApiError, Cache
from muster.infra.runtime import Runtime
from muster.pipeline.queues.organisation import NAMESPACE_PREFIX, governing_project, namespaces_for
from muster.proto.k8s.meta import Namespace, ObjectMeta
from muster.proto.labels import LABELLED_FOR, MADE_FOR, NAMESPACE_PROJECT
from muster.proto.resources import Project
from muster.workload_controller.reconciler import WORKERS, Reconciler
from muster.workload_controller.settings import ControllerSettings

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class Namespaces:
    """Each key is a namespace's name, whether or not it exists."""

    def __init__(
        self, runtime: Runtime, settings: ControllerSettings, projects: Cache[Project], on_change: Callable[[], object]
    ) -> None:
        self._kube, self._settings = runtime.kube, settings
        self._projects, self._on_change = projects.objects, on_change
        self._wanted_since: dict[str, float] = {}
        self._refusals: dict[str, str] = {}
        self._reconciler = Reconciler(runtime, self._reconcile)
        self.cache = runtime.cache(Namespace, lambda found: self.enqueue(found.metadata.name), self.enqueue)
        self._reconciler.start(workers=WORKERS, after=(projects, self.cache))

    def of(self, project: str) -> tuple[str, str]:
        """A project's namespace, or else why it has none. Both are empty while it is being made or labelled."""
        for name in namespaces_for(project):
            if (meta := self._usable(name)) and self._project_of(name) == project:
                labelled = meta.labels.get(NAMESPACE_PROJECT) == project
                return (name, "") if labelled else ("", self._refusals.get(name, ""))
        name = NAMESPACE_PREFIX + project
        if not _NAME.fullmatch(name):
            return "", f"{name} cannot name a namespace, which has at most 63 characters and no dot"
        if (other := self._project_of(name)) != project:
            return "", f"namespace {name} belongs to {f'project {other}' if other else 'the system'}"
        if name in self.cache.objects:
            return "", f"namespace {name} is being deleted, and will be made again"
        return "", self._refusals.get(name, "")

    def enqueue(self, name: str, _uid: str = "") -> None:
        """For a change to the project or the namespace of this name."""
        self._reconciler.enqueue(name)
        self._reconciler.enqueue(NAMESPACE_PREFIX + name)
        self._on_change()

    def _usable(self, name: str) -> ObjectMeta | None:
        found = self.cache.objects.get(name)
        return found.metadata if found and not found.metadata.deletion_timestamp else None

    def _project_of(self, name: str) -> str | None:
        return None if name == self._settings.namespace else governing_project(name, self._projects)

    async def _reconcile(self, name: str) -> float | None:
        try:
            wait = await self._sync(name)
        except ApiError as error:
            if error.status not in (404, 409):
                self._refusals[name] = f"cannot set up namespace {name}: {error.message}"
                self._on_change()
            raise
        if wait is None:
            for by_name in (self._refusals, self._wanted_since):
                by_name.pop(name, None)
        return wait

    async def _sync(self, name: str) -> float | None:
        project, now = self._project_of(name), time.monotonic()
        if not (meta := self._usable(name)):
            adopted = project and self._usable(project) and self._project_of(project) == project
            if project in (None, name) or adopted or name in self.cache.objects or not _NAME.fullmatch(name):
                return None
            # A file often has the Project first and its Namespace next.
            if (wait := self._wanted_since.setdefault(name, now) + self._settings.namespace_wait_seconds - now) > 0:
                return wait
            await self._create(name, name.removeprefix(NAMESPACE_PREFIX))
        elif project:
            if (meta.labels.get(NAMESPACE_PROJECT), meta.annotations.get(LABELLED_FOR)) != (project, project):
                await self._patch(meta, {NAMESPACE_PROJECT: project}, {LABELLED_FOR: project})
        elif LABELLED_FOR in meta.annotations:
            await self._patch(meta, {NAMESPACE_PROJECT: None}, {LABELLED_FOR: None})
        return None

    async def _create(self, name: str, project: str) -> None:
        annotations = {LABELLED_FOR: project, MADE_FOR: project}
        metadata = ObjectMeta(name=name, labels={NAMESPACE_PROJECT: project}, annotations=annotations)
        await self._kube.create(Namespace(metadata=metadata))

    async def _patch(self, meta: ObjectMeta, labels: dict[str, str | None], annotations: dict[str, str | None]) -> None:
        patch = {"resourceVersion": meta.resource_version, "labels": labels, "annotations": annotations}
        await self._kube.merge_patch(Namespace, meta.name, {"metadata": patch})
