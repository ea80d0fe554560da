"""Concurrency limits, so that no caller keeps the others waiting. Each replica counts separately."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from muster.api.web.access import Caller
from muster.api.web.errors import ProblemError

WAIT_SECONDS = 30


class Limiter:
    """For each key, `running` tasks run at once and `waiting` more may wait. Any further one gets a 429.

    `total_running` and `total` bound all keys together. No key has more than `running` tasks in the shared queue, so
    the keys are served in turn.
    """

    def __init__(
        self, what: str, *, running: int, waiting: int, total_running: int | None = None, total: float = math.inf
    ) -> None:
        self._what, self._running, self._waiting, self._total = what, running, waiting, total
        self._shared = asyncio.Semaphore(total_running) if total_running else None
        self._own: dict[str, asyncio.Semaphore] = {}
        self._present: Counter[str] = Counter()

    @asynccontextmanager
    async def slot(self, key: str) -> AsyncIterator[None]:
        if self._present[key] >= self._running + self._waiting or self._present.total() >= self._total:
            raise ProblemError(429, f"too many {self._what} at once; try again in a second", {"Retry-After": "1"})
        own = self._own.setdefault(key, asyncio.Semaphore(self._running))
        self._present[key] += 1
        held = []
        try:
            try:
                async with asyncio.timeout(WAIT_SECONDS):
                    for semaphore in filter(None, (own, self._shared)):
                        await semaphore.acquire()
                        held.append(semaphore)
            except TimeoutError:
                message = f"earlier {self._what} have not ended within {WAIT_SECONDS} s; try again"
                raise ProblemError(503, message, {"Retry-After": "2"}) from None
            yield
        finally:
            for semaphore in held:
                semaphore.release()
            self._present[key] -= 1
            if not self._present[key]:
                del self._present[key], self._own[key]


class ConnectionLimit:
    """Limits how many streams each caller has open. One too many gets a 429 and does not wait."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._open: Counter[str] = Counter()

    @contextmanager
    def slot(self, caller: Caller) -> Iterator[None]:
        key = caller.key
        if self._open[key] >= self._limit:
            message = f"{caller.name} already has {self._limit} connections open, which is the limit; close some"
            raise ProblemError(429, message, {"Retry-After": "5"})
        self._open[key] += 1
        try:
            yield
        finally:
            self._open[key] -= 1
            if not self._open[key]:
                del self._open[key]


class Limits:
    """The limits that all routes share. docs/reference/api.md lists them."""

    def __init__(self, streams_per_caller: int) -> None:
        self.streams = ConnectionLimit(streams_per_caller)
        self.requests = Limiter("requests", running=8, waiting=256)
        self.files = Limiter("reports and files", running=1, waiting=8, total_running=2)
        self.dry_runs = Limiter("dry runs", running=1, waiting=8, total_running=4)
        self.replays = Limiter("replays of events", running=4, waiting=64)
        # Sign-ins are limited by address. They are apart so that an application does not wait for password hashes.
        self.password_sign_ins = Limiter("sign-ins", running=2, waiting=14, total_running=2, total=64)
        self.secret_sign_ins = Limiter("sign-ins", running=2, waiting=254, total_running=2, total=2048)
        self.sso_sign_ins = Limiter("sign-ins", running=2, waiting=14, total_running=2, total=64)
        self._lookups_by_secret = Limiter("requests with this token", running=2, waiting=512)
        self._lookups_by_source = Limiter("requests from this address", running=2, waiting=4096, total_running=4)

    @asynccontextmanager
    async def credential_lookup(self, secret: str, source: str) -> AsyncIterator[None]:
        """Limits lookups of a token or cookie. The caller is still unknown, so it counts by secret and address."""
        async with self._lookups_by_secret.slot(secret), self._lookups_by_source.slot(source):
            yield
