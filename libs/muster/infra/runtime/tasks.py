"""`Runtime`, which gives a service its connections and runs its watches and background tasks."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar, Unpack

from muster.infra.bus import Bus, ViewReader, ViewWriter
from muster.infra.kube import Cache, Client, Election, Watch, WatchOptions
from muster.proto.k8s.meta import Object
from muster.proto.subjects import M, View


class Component(Protocol):
    """Something that runs for as long as the service, which is ready only while no component has a problem."""

    name: str
    synced: asyncio.Event

    @property
    def problem(self) -> str: ...
    async def run(self) -> None: ...


class FatalError(Exception):
    """The service cannot go on, and says why."""


P = TypeVar("P", bound=Component)
T = TypeVar("T", bound=Object)
R = TypeVar("R")


class Runtime:
    def __init__(self, kube: Client, bus: Bus, tasks: asyncio.TaskGroup, election: Election | None = None) -> None:
        self.kube, self.bus = kube, bus
        self.components: list[Component] = []
        self.stall: Callable[[], str] = str
        """Why work is stalled although every component is healthy, or "". The service is then not ready."""
        self.database_problem: Callable[[], str] | None = None
        """For `muster doctor`. It does not count towards readiness, since scheduling goes on without the database."""
        self.lease_annotations: Callable[[], dict[str, str]] = dict
        """What to leave for the next leader. It is written with each renewal of the Lease, and with its release."""
        self.refused_reports: Callable[[], dict[str, str]] = dict
        """For `muster doctor` too."""
        self._tasks, self._election = tasks, election

    @property
    def last_led_ms(self) -> int:
        """When the leader before this one last renewed the Lease, or 0."""
        return self._election.last_led_ms if self._election else 0

    def inherited_annotations(self) -> dict[str, str]:
        return self._election.stored_annotations if self._election else {}

    def lease_seconds_left(self) -> float:
        """For an elected service: see `Election.seconds_left`."""
        assert self._election
        return self._election.seconds_left()

    async def confirm_lead(self) -> None:
        """Raises `LeadershipLostError` if another replica has been elected, or `ApiError`."""
        if self._election:
            await self._election.confirm(self.kube)

    def spawn(self, work: Coroutine[Any, Any, R]) -> asyncio.Task[R]:
        """Run in the background. If it raises, the error is logged and the process ends."""
        return self._tasks.create_task(work)

    def start(self, component: P) -> P:
        self.components.append(component)
        self.spawn(component.run())
        return component

    async def synced(self) -> None:
        """Wait until everything started so far is loaded. There is no timeout: nobody acts on a half-loaded cache."""
        for component in self.components:
            await component.synced.wait()

    def watch(
        self,
        kind: type[T],
        on_change: Callable[[T], object],
        on_delete: Callable[[str, str], object],
        **options: Unpack[WatchOptions],
    ) -> Watch[T]:
        return self.start(Watch(self.kube, kind, on_change, on_delete, **options))

    def cache(
        self,
        kind: type[T],
        on_change: Callable[[T], object] | None = None,
        on_delete: Callable[[str, str], object] | None = None,
        **options: Unpack[WatchOptions],
    ) -> Cache[T]:
        return self.start(Cache(self.kube, kind, on_change, on_delete, **options))

    def read(
        self, view: View[M], on_put: Callable[[str, M], object], on_delete: Callable[[str], object]
    ) -> ViewReader[M]:
        return self.start(ViewReader(self.bus, view, on_put, on_delete))

    def write(self, view: View[M]) -> ViewWriter[M]:
        return self.start(ViewWriter(self.bus, view))
