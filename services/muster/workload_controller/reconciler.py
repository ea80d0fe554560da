"""The reconcile loop of every controller here: a work queue of keys, with requeueing and back-off."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import structlog

from muster.infra.isolation import skip
from muster.infra.kube import ApiError, Watch
from muster.infra.runtime import Runtime

WORKERS = 8
"""For a controller with a key for each object."""
FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 60

log = structlog.get_logger()


def retry_seconds(failures: int) -> float:
    return min(FIRST_RETRY_SECONDS * 2.0 ** min(failures - 1, 30), LONGEST_RETRY_SECONDS)


class Reconciler:
    """Calls `reconcile(key)` for each enqueued key, never twice at once, and again after the seconds that it returns.

    A key that fails or is slow holds up no other. A controller that looks at all its objects together has one key.
    """

    def __init__(
        self, runtime: Runtime, reconcile: Callable[[str], Awaitable[float | None]], rest_seconds: float = 0.05
    ) -> None:
        self._runtime, self._reconcile, self._rest_seconds = runtime, reconcile, rest_seconds
        self._due: asyncio.Queue[str] = asyncio.Queue()
        self._enqueued: set[str] = set()
        self._busy: set[str] = set()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._failures: dict[str, int] = {}

    def start(self, *, workers: int = 1, after: Sequence[Watch[Any]] = ()) -> None:
        """Keys that are enqueued wait until this is called, and until the watches in `after` are synced."""
        for _ in range(workers):
            self._runtime.spawn(self._work(after))

    def enqueue(self, key: str = "all") -> None:
        if key not in self._enqueued and key not in self._busy:
            self._due.put_nowait(key)
        self._enqueued.add(key)

    async def _work(self, after: Sequence[Watch[Any]]) -> None:
        for watch in after:
            await watch.synced.wait()
        loop = asyncio.get_running_loop()
        while True:
            key = await self._due.get()
            self._enqueued.remove(key)
            self._busy.add(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            started = loop.time()
            if (seconds := await self._try(key)) is not None:
                self._timers[key] = loop.call_later(seconds, self.enqueue, key)
            # A rest gathers a burst of changes into one call. It is longer for a key that is costly.
            rest_seconds = self._rest_seconds and min(1, self._rest_seconds + loop.time() - started)
            loop.call_later(rest_seconds, self._release, key)

    def _release(self, key: str) -> None:
        self._busy.remove(key)
        if key in self._enqueued:
            self._due.put_nowait(key)

    async def _try(self, key: str) -> float | None:
        failures = self._failures.pop(key, 0) + 1
        try:
            return await self._reconcile(key)
        except ApiError as error:
            if error.status not in (404, 409):  # These only mean that a change is on its way to us.
                log.warning("will try again", object=key, error=str(error))
        except Exception:
            skip("reconcile", key)
        self._failures[key] = failures
        return retry_seconds(failures)
