"""Makes, labels and lets go of the namespaces of projects. No NATS.

There is no finalizer and no owner reference: nothing can get stuck, and nothing is deleted while Muster is not looking.
"""

import re
import time
from collections.abc import Callable

import structlog

from muster.kinds import OWNERS, described_owners
from muster.kube import ApiError
from muster.kube.client import Page, collection_path, decode_answer
from muster.proto.k8s.meta import Kind, Namespace, Object, ObjectMeta
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.storage import PersistentVolumeClaim
from muster.proto.labels import LABELLED_FOR, MADE_FOR, NAMESPACE_PROJECT
from muster.proto.resources import Project
from muster.queueing.organisation import NAMESPACE_PREFIX, governor, namespaces_for
from muster.runtime import Runtime
from muster.workload_controller.turns import Turns

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_WORTH_KEEPING = (Pod.KIND, PersistentVolumeClaim.KIND, *(owner.KIND for owner in OWNERS))

log = structlog.get_logger()


class _Definition(Object, kw_only=True):
    KIND = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")


class Namespaces:
    """Each turn is for one namespace's name, whether or not it exists."""

    def __init__(self, runtime: Runtime, own_namespace: str, wait_seconds: float, on_change: Callable[[], object]):
        self._kube, self._own_namespace, self._wait_seconds = runtime.kube, own_namespace, wait_seconds
        self._on_change = on_change
        self._turns = Turns(runtime, self._turn)
        self._namespaces = runtime.cache(Namespace, lambda found: self._wake(found.metadata.name), self._wake)
        self._projects: dict[str, Project] = {}
        self._wanted_since: dict[str, float] = {}
        self._deleted_at: dict[str, float] = {}  # When we saw the project go that a namespace was made for.
        self._refusals: dict[str, str] = {}

    async def start(self) -> None:
        """Call once every Project has been put."""
        await self._namespaces.synced.wait()
        self._turns.start()

    def put_project(self, project: Project) -> None:
        name = project.metadata.name
        before, self._projects[name] = self._projects.get(name), project
        if not before or before.spec.adopt_namespace != project.spec.adopt_namespace:
            self._deleted_at.pop(NAMESPACE_PREFIX + name, None)
            self._wake(name)

    def delete_project(self, name: str) -> None:
        self._projects.pop(name, None)
        self._deleted_at[NAMESPACE_PREFIX + name] = time.monotonic()
        self._wake(name)

    def of(self, project: str) -> tuple[str, str]:
        """A project's namespace, or else why it has none. Both are empty while it is being made or labelled."""
        for name in namespaces_for(project):
            if (meta := self._usable(name)) and self._governor(name) == project:
                labelled = meta.labels.get(NAMESPACE_PROJECT) == project
                return (name, "") if labelled else ("", self._refusals.get(name, ""))
        name = NAMESPACE_PREFIX + project
        if not _NAME.fullmatch(name):
            return "", f"{name} cannot name a namespace, which has at most 63 characters and no dot"
        if (other := self._governor(name)) != project:
            return "", f"namespace {name} belongs to {f'project {other}' if other else 'the system'}"
        if name in self._namespaces.objects:
            return "", f"namespace {name} is being deleted, and will be made again"
        return "", self._refusals.get(name, "")

    def _wake(self, name: str, _uid: str = "") -> None:
        self._turns.wake(name)
        self._turns.wake(NAMESPACE_PREFIX + name)
        self._on_change()

    def _usable(self, name: str) -> ObjectMeta | None:
        found = self._namespaces.objects.get(name)
        return found.metadata if found and not found.metadata.deletion_timestamp else None

    def _governor(self, name: str) -> str | None:
        return None if name == self._own_namespace else governor(name, self._projects)

    async def _turn(self, name: str) -> float | None:
        try:
            wait = await self._settle(name)
        except ApiError as error:
            if error.status not in (404, 409):
                self._refusals[name] = f"cannot set up namespace {name}: {error.message}"
                self._on_change()
            raise
        if wait is None:
            for books in (self._refusals, self._wanted_since, self._deleted_at):
                books.pop(name, None)
        return wait

    async def _settle(self, name: str) -> float | None:
        project, now = self._governor(name), time.monotonic()
        if not (meta := self._usable(name)):
            adopted = project and self._usable(project) and self._governor(project) == project
            if project in (None, name) or adopted or name in self._namespaces.objects or not _NAME.fullmatch(name):
                return None
            # A file often has the Project first and its Namespace next.
            if (wait := self._wanted_since.setdefault(name, now) + self._wait_seconds - now) > 0:
                return wait
            await self._make(name, name.removeprefix(NAMESPACE_PREFIX))
        elif project:
            if (meta.labels.get(NAMESPACE_PROJECT), meta.annotations.get(LABELLED_FOR)) != (project, project):
                await self._patch(meta, {NAMESPACE_PROJECT: project}, {LABELLED_FOR: project})
        elif LABELLED_FOR in meta.annotations:
            if name in self._deleted_at and meta.annotations.get(MADE_FOR) == name.removeprefix(NAMESPACE_PREFIX):
                # `kubectl replace --force` deletes a Project and creates it again.
                if (wait := self._deleted_at[name] + self._wait_seconds - now) > 0:
                    return wait
                if await self._discard(meta):
                    return None
            await self._patch(meta, {NAMESPACE_PROJECT: None}, {LABELLED_FOR: None, MADE_FOR: None})
        return None

    async def _make(self, name: str, project: str) -> None:
        marks = {LABELLED_FOR: project, MADE_FOR: project}
        metadata = ObjectMeta(name=name, labels={NAMESPACE_PROJECT: project}, annotations=marks)
        await self._kube.create(Namespace(metadata=metadata))

    async def _patch(self, meta: ObjectMeta, labels: dict[str, str | None], annotations: dict[str, str | None]) -> None:
        patch = {"resourceVersion": meta.resource_version, "labels": labels, "annotations": annotations}
        await self._kube.merge_patch(Namespace, meta.name, {"metadata": patch})

    async def _discard(self, meta: ObjectMeta) -> bool:
        """Deletes a namespace if it is sure to hold no work and no data."""
        try:
            reason = await self._reason_to_keep(meta.name)
        except ApiError as error:
            if error.transient:
                raise
            reason = str(error)
        if self._governor(meta.name):  # Its project came back while we looked, and will give it another turn.
            return True
        if reason:
            log.info("keeping the namespace of a deleted project", namespace=meta.name, reason=reason)
            return False
        await self._kube.delete(Namespace, meta.name, uid=meta.uid)
        log.info("deleted the namespace of a deleted project", namespace=meta.name)
        return True

    async def _reason_to_keep(self, name: str) -> str:
        definition = await self._kube.get(_Definition, f"{Project.KIND.plural}.{Project.KIND.group}")
        if definition.metadata.deletion_timestamp:
            return "every Project is going, along with their definition"
        for kind in (*_WORTH_KEEPING, *(owner.KIND for owner in described_owners())):
            try:
                answer = await self._kube.request("GET", collection_path(kind, name), {"limit": 1})
            except ApiError as error:
                if error.status != 404:
                    raise
            else:
                if decode_answer(answer, Page).items:
                    return f"it has {kind.plural}"
        return ""
