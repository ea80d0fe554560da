"""Follows a workload's log through waits, restarts and replaced pods, until the workload ends.

Each step reads the workload and then its pods, and copies what the current pod has that was not sent yet. Nothing
depends on why a connection ended: the next step looks again, and the `LogCursor` drops what comes twice.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from muster.api.cluster import Cluster
from muster.api.history.lookup import Workload, find_workload, pods_of
from muster.api.streams import pods
from muster.api.streams.log_cursor import LogCursor
from muster.infra.database import StoreError
from muster.infra.kube import ApiError
from muster.infra.kube.client import object_path
from muster.proto.api.streams import LogEvent, LogsQuery
from muster.proto.k8s.containers import PodContainers
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.workloads import ENDED_PHASES
from muster.workloads.kinds.registry import INDEX_LABELS, ROLE_LABELS

TRIES_FOR_ENDED_RUN = 5
QUIET_POLLS = 5
"""After a silence of this many polls, it checks that there is still something to wait for."""

_OVER = (*ENDED_PHASES, "Deleting")
_REPLICA_LABELS = (*ROLE_LABELS, *INDEX_LABELS)


def log_path(pod: PodContainers) -> str:
    return object_path(PodContainers, pod.metadata.key, "log")


@dataclass
class _Source:
    pod: ObjectMeta
    container: str
    cursor: LogCursor
    tail: int = -1
    read_run: int = -1
    """The last run that has been read in full, by the container's restart count."""
    failures: int = 0
    announced: bool = False
    done: bool = False


class LogFollower:
    def __init__(
        self,
        cluster: Cluster,
        workload: Workload,
        query: LogsQuery,
        poll_seconds: float,
        send: Callable[[LogEvent], Awaitable[None]],
        write: Callable[[bytes], Awaitable[None]],
    ) -> None:
        self._cluster, self._workload, self._query, self._send, self._write = cluster, workload, query, send, write
        self._poll_seconds = poll_seconds
        self._since = datetime.now(UTC) - timedelta(seconds=query.since) if query.since else None
        self._source: _Source | None = None
        self._followed: set[str] = set()
        self._last_notice = ""

    async def run(self, first: PodContainers | None) -> None:
        if first:
            source = self._switch_to(first)
            runs = first.runs(source.container)
            if runs.state.running or runs.state.terminated or runs.last_state.terminated:
                source.tail, source.read_run = self._query.tail, runs.restart_count - 1
        while True:
            try:
                if why := await self._step():
                    return await self._send(LogEvent(type="end", phase=self._workload.phase, text=why))
            except (ApiError, StoreError) as error:
                if isinstance(error, ApiError) and error.status in (401, 403):
                    raise
                await self._notify(f"cannot read the log, and will try again: {error}")
            await asyncio.sleep(self._poll_seconds)

    async def _step(self) -> str:
        """Copies new output, and says why the log is over, if it is. The phase is read first, so no pod is missed."""
        over = await self._is_over()
        why = ""
        while pod := await self._current():
            source = self._source
            assert source
            await self._copy_runs(source, pod, follow=not over or bool(pod.metadata.deletion_timestamp))
            running = pod.runs(source.container).state.running
            why = "" if running else pods.why_not_running(pod, source.container)
            if self._query.pod and pod.status.phase == "Succeeded":
                await self._is_over()
                return why
            if not (pod.finished or _is_stuck_terminating(pod)):
                break
            source.done = True
            await self._notify(why)
        if over:
            return f"workload {self._workload.name} is {'deleted' if self._workload.deleted else self._workload.phase}"
        if not pod:
            why = f"waiting for a pod: workload {self._workload.name} is {self._workload.phase}"
        await self._notify(why)
        return ""

    async def _is_over(self) -> bool:
        self._workload = await find_workload(self._cluster, self._workload.id)
        return self._workload.deleted or self._workload.phase in _OVER

    async def _current(self) -> PodContainers | None:
        """The pod being followed, or its replacement once it has been read to the end."""
        source = self._source
        if source and not source.done:
            if pod := await pods.reread(self._cluster, source.pod):
                return pod
            source.done = True
            await self._write(source.cursor.flush())
            await self._notify(f"pod {source.pod.name} is gone")
        owned = [pod.metadata for pod in await pods_of(self._cluster, self._workload)]
        self._followed &= {pod.uid for pod in owned}
        if source:
            successors = (pod for pod in owned if pod.uid not in self._followed and _can_replace(pod, source.pod))
            owned = sorted(successors, key=_created)
        if owned and (pod := await pods.reread(self._cluster, owned[0])):
            self._switch_to(pod)
            return pod
        return None

    def _switch_to(self, pod: PodContainers) -> _Source:
        container = pods.container_of(pod, self._query.container)
        self._source = _Source(pod.metadata, container, LogCursor(timestamps=self._query.timestamps))
        self._followed.add(pod.metadata.uid)
        return self._source

    async def _copy_runs(self, source: _Source, pod: PodContainers, *, follow: bool) -> None:
        runs = pod.runs(source.container)
        state, latest = runs.state, runs.restart_count
        if latest <= source.read_run or not (state.running or state.terminated or runs.last_state.terminated):
            return
        if latest - 1 > source.read_run:
            oldest_kept = latest if state.waiting else latest - 1
            if oldest_kept - 1 > source.read_run:
                await self._notify("the container restarted faster than it could be read; Kubernetes has dropped a log")
            if oldest_kept < latest and not await self._copy_ended(source, pod, previous=True):
                return
            source.read_run = latest - 1
            await self._notify(f"container {source.container} has restarted (restart {latest})")
        if state.running:
            await self._copy(source, pod, follow=follow)
        elif await self._copy_ended(source, pod):
            source.read_run = latest

    async def _copy_ended(self, source: _Source, pod: PodContainers, *, previous: bool = False) -> bool:
        """A node may have dropped such a log for good, so this gives up after a few tries."""
        try:
            return await self._copy(source, pod, previous=previous)
        except ApiError as error:
            source.failures += 1
            if source.failures < TRIES_FOR_ENDED_RUN:
                raise
            await self._notify(f"the rest of a log of pod {source.pod.name} cannot be read: {error}")
            source.failures = 0
            return True

    async def _copy(self, source: _Source, pod: PodContainers, *, follow: bool = False, previous: bool = False) -> bool:
        """False if the pod is no longer as `pod` describes it."""
        if source.tail == 0:  # The last line is read and dropped, for a place to resume from.
            async with aclosing(self._open(source, pod, {"tailLines": 1, "previous": str(previous)})) as chunks:
                source.cursor.feed(b"".join([chunk async for chunk in chunks]))
                source.cursor.flush()
            source.tail = -1
        options: dict[str, str | int] = {"follow": str(follow), "previous": str(previous)}
        if source.tail > 0 and not source.cursor.newest:
            options["tailLines"] = source.tail
        async with aclosing(self._open(source, pod, options)) as chunks:
            await anext(chunks)
            # A log is asked for by name, so only now is it certain whose log this is, and of which run.
            if not _is_same_run(await pods.reread(self._cluster, source.pod), pod, source.container):
                return False
            if not source.announced:
                source.announced = True
                await self._send(LogEvent(type="source", pod=source.pod.name, container=source.container))
            while chunk := await self._next_chunk(chunks, source, pod, follow=follow):
                await self._write(source.cursor.feed(chunk))
        if not follow:  # A followed log may have been cut within a line, and will be read again.
            await self._write(source.cursor.flush())
        source.tail, source.failures = -1, 0
        return True

    def _open(self, source: _Source, pod: PodContainers, options: dict[str, str | int]) -> AsyncGenerator[bytes]:
        source.cursor.reconnect()
        options |= {"container": source.container, "timestamps": "true"}
        if since := source.cursor.newest or self._since:
            options["sinceTime"] = f"{since.astimezone(UTC):%FT%TZ}"
        return self._cluster.kube.download(log_path(pod), options)

    async def _next_chunk(
        self, chunks: AsyncGenerator[bytes], source: _Source, pod: PodContainers, *, follow: bool
    ) -> bytes:
        """Empty at the log's end, or if it is silent and no more can be expected, as when its node has died."""
        arriving = asyncio.ensure_future(anext(chunks, b""))
        try:
            while not (await asyncio.wait([arriving], timeout=QUIET_POLLS * self._poll_seconds))[0]:
                with suppress(ApiError, StoreError):
                    if follow and await self._expects_no_more(source, pod) and not arriving.done():
                        return b""
            return arriving.result()
        finally:
            arriving.cancel()
            await asyncio.wait([arriving])

    async def _expects_no_more(self, source: _Source, pod: PodContainers) -> bool:
        now = await pods.reread(self._cluster, source.pod)
        if not now or now.finished or _is_stuck_terminating(now) or not _is_same_run(now, pod, source.container):
            return True
        return not now.metadata.deletion_timestamp and await self._is_over()

    async def _notify(self, text: str) -> None:
        if text and text != self._last_notice:
            self._last_notice = text
            await self._send(LogEvent(type="notice", text=text))


def _is_same_run(now: PodContainers | None, before: PodContainers, container: str) -> bool:
    return now is not None and now.runs(container).restart_count == before.runs(container).restart_count


def _is_stuck_terminating(pod: PodContainers) -> bool:
    """Whether its grace period ended a while ago, and its node has not confirmed that it stopped."""
    due = pod.metadata.deletion_timestamp
    return due is not None and datetime.now(UTC) - due > timedelta(seconds=30)


def _can_replace(new: ObjectMeta, old: ObjectMeta) -> bool:
    return _created(new) >= _created(old) and all(new.labels.get(key) == old.labels.get(key) for key in _REPLICA_LABELS)


def _created(pod: ObjectMeta) -> float:
    return pod.creation_timestamp.timestamp() if pod.creation_timestamp else 0
