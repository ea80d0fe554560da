"""List and watch, like a client-go informer: reports every change to one kind, through any loss of the connection."""

import asyncio
import random
import time
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from functools import partial
from typing import Any, Generic, TypedDict, TypeVar, Unpack

import msgspec
import structlog

from muster.infra.isolation import isolated, skip
from muster.infra.kube.client import Client, collection_path, decode, decode_answer
from muster.infra.kube.connection import ApiError
from muster.infra.metrics import timed
from muster.proto.k8s.meta import Object, ObjectMeta

FIRST_DELAY_SECONDS = 0.05
LONGEST_DELAY_SECONDS = 5

T = TypeVar("T", bound=Object)
log = structlog.get_logger()


class WatchOptions(TypedDict, total=False):
    namespace: str
    labels: str
    fields: str
    on_invalid: Callable[[ObjectMeta, str], object]
    """Called in place of `on_change` for an object that does not decode. Its deletion is reported like any other."""
    optional: bool
    """A kind that the server does not have counts as one without objects, and is asked for again now and then."""
    silence_seconds: float
    """A stream that is silent for this long is taken for dead, and failing for this long is a `problem`."""


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Watch(Generic[T]):
    """Calls `on_change(object)` and `on_delete(key, uid)`, with no await between the events of a burst.

    An object replaced by another of the same name is always a deletion, then a change.
    """

    def __init__(
        self,
        client: Client,
        kind: type[T],
        on_change: Callable[[T], object],
        on_delete: Callable[[str, str], object],
        **options: Unpack[WatchOptions],
    ) -> None:
        self.name = f"watch of {kind.KIND.plural}"
        self.synced = asyncio.Event()
        """Set once the first list has been delivered in full."""
        self.answered = asyncio.Event()
        """Set once the first list has been delivered, or has been refused as absent or forbidden."""
        self._client, self._kind = client, kind
        self._on_change, self._on_delete, self._on_invalid = on_change, on_delete, options.get("on_invalid")
        self._namespace = options.get("namespace", "")
        self._path = collection_path(kind, self._namespace)
        self._selectors = {"labelSelector": options.get("labels", ""), "fieldSelector": options.get("fields", "")}
        self._silence_seconds = options.get("silence_seconds", 30)
        self._optional = options.get("optional", False)
        self._known: dict[str, tuple[str, str]] = {}  # UID and resourceVersion, by key.
        self._version = ""
        self._error: ApiError | None = None
        self._failing_since = 0.0

    @property
    def problem(self) -> str:
        """Why what it has delivered should not be trusted, if so."""
        if not self.synced.is_set():
            return str(self._error or "loading")
        lasting = time.monotonic() - self._failing_since > self._silence_seconds
        return str(self._error) if self._error and (lasting or self._error.status in (401, 403)) else ""

    @property
    def is_interrupted(self) -> bool:
        """Whether it is reconnecting, and so may be missing changes just now."""
        return self._error is not None

    async def run(self) -> None:
        """Until cancelled. An object whose callback raises is skipped."""
        delay = FIRST_DELAY_SECONDS
        while True:
            started = time.monotonic()
            try:
                if not self._version:
                    await self._list()
                    started = time.monotonic()
                await self._follow()
            except ApiError as error:
                self._handle_error(error)
            if time.monotonic() - started >= 1:
                delay = FIRST_DELAY_SECONDS
            else:
                await asyncio.sleep(delay * random.uniform(0.5, 1))
                delay = min(2 * delay, LONGEST_DELAY_SECONDS)

    def _handle_error(self, error: ApiError) -> None:
        # 410: our version is too old. 504: it is too new, as after etcd was restored from a backup.
        if error.status in (410, 504):
            self._version = ""
        if error.status == 404 and self._optional:
            self._version, self._error = "", None
            self.synced.set()
            return
        if error.status in (403, 404):
            self.answered.set()
        if not self._error:
            self._failing_since = time.monotonic()
        if not self._error or self._error.status != error.status:
            log.warning("watch interrupted", kind=self._kind.KIND.name, error=str(error))
        self._error = error

    async def _list(self) -> None:
        if self._kind.KIND.older_versions:  # An upgrade of the cluster changes which of them it serves.
            self._path = collection_path(await self._client.served(self._kind, afresh=True), self._namespace)
        missing = set(self._known)
        async for page in self._client.pages(self._path, self._selectors):
            for item in page.items or ():
                missing.discard(self._changed(item).key)
        for key in missing:
            self._deleted(key)
        self._version = page.metadata.version
        self.synced.set()
        self.answered.set()

    async def _follow(self) -> None:
        # The server ends a healthy stream, with a bookmark, before it can pass for silent.
        seconds = max(1, int(self._silence_seconds * 2 / 3))
        query: dict[str, str | int] = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        query |= {**self._selectors, "resourceVersion": self._version}
        async with aclosing(self._client.stream(self._path, query, self._silence_seconds)) as stream:
            async for lines in stream:
                self._error = None
                if lines:
                    with timed(self.name):
                        for line in lines:
                            self._handle(decode_answer(line, _Event))

    def _handle(self, event: _Event) -> None:
        if event.type == "ERROR":
            raise ApiError.parse(0, bytes(event.object))
        if event.type in ("ADDED", "MODIFIED"):
            meta = self._changed(event.object)
        else:
            meta = decode_answer(event.object, Object).metadata
            if event.type == "DELETED":
                self._deleted(meta.key)
        self._version = meta.resource_version

    def _changed(self, data: msgspec.Raw) -> ObjectMeta:
        try:
            found = decode(data, self._kind)
        except msgspec.DecodeError as error:
            meta = decode_answer(data, Object).metadata
            if self._record_version(meta):
                log.warning("cannot read an object", kind=self._kind.KIND.name, key=meta.key, error=str(error))
                if self._on_invalid:
                    with isolated(self.name, meta.key):
                        self._on_invalid(meta, str(error))
            return meta
        if self._record_version(found.metadata):
            try:
                self._on_change(found)
            except Exception:
                skip(self.name, found.metadata.key)
        return found.metadata

    def _record_version(self, meta: ObjectMeta) -> bool:
        key, now = meta.key, (meta.uid, meta.resource_version)
        before = self._known.get(key)
        if before and before[0] != meta.uid:
            self._deleted(key)
        self._known[key] = now
        return before != now

    def _deleted(self, key: str) -> None:
        if known := self._known.pop(key, None):
            with isolated(self.name, key):
                self._on_delete(key, known[0])


class Cache(Watch[T]):
    """A watch that keeps the last readable version of each object. It calls back after updating `objects`."""

    def __init__(
        self,
        client: Client,
        kind: type[T],
        on_change: Callable[[T], object] | None = None,
        on_delete: Callable[[str, str], object] | None = None,
        **options: Unpack[WatchOptions],
    ) -> None:
        self.objects: dict[str, T] = {}

        def keep(found: T) -> None:
            self.objects[found.metadata.key] = found
            if on_change:
                on_change(found)

        def drop(key: str, uid: str) -> None:
            self.objects.pop(key, None)
            if on_delete:
                on_delete(key, uid)

        super().__init__(client, kind, keep, drop, **options)


class OnDemand(Generic[T]):
    """Watches that start when a kind is first needed. One that is never needed costs nothing, installed or not.

    A kind that is absent or forbidden is tried again every few seconds, and does not make the service unready.
    """

    def __init__(
        self,
        client: Client,
        spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]],
        on_change: Callable[[T], object],
        on_delete: Callable[[type[T], str, str], object],
        on_invalid: Callable[[type[T], ObjectMeta, str], object],
    ) -> None:
        self._client, self._spawn = client, spawn
        self._on_change, self._on_delete, self._on_invalid = on_change, on_delete, on_invalid
        self._watches: dict[tuple[str, str], Watch[T]] = {}

    def watch(self, kind: type[T]) -> Watch[T]:
        """Each kind is watched once, in the version that was first asked for."""
        key = kind.KIND.group, kind.KIND.name
        if key not in self._watches:
            on_delete, on_invalid = partial(self._on_delete, kind), partial(self._on_invalid, kind)
            self._watches[key] = Watch(self._client, kind, self._on_change, on_delete, on_invalid=on_invalid)
            self._spawn(self._watches[key].run())
        return self._watches[key]
