"""Runs the recorder's periodic jobs. One that cannot reach PostgreSQL or Kubernetes is logged and tried again."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from muster.infra.clock import now_ms
from muster.infra.database import StoreError
from muster.infra.kube import ApiError
from muster.infra.runtime import Runtime
from muster.infra.waiting import wait_at_most

log = structlog.get_logger()

Job = Callable[[int], Awaitable[object]]
"""It is given the time at which it was due."""


class Jobs:
    def __init__(self, runtime: Runtime) -> None:
        self.problems: dict[str, str] = {}
        """Why each job's last attempt failed, or ""."""
        self._runtime = runtime

    def every(self, seconds: float, name: str, job: Job, wake: asyncio.Event | None = None) -> None:
        """Runs it at each multiple of `seconds`, so that the next leader keeps the beat, and whenever `wake` is set."""
        self._runtime.spawn(self._repeat(max(round(1000 * seconds), 1), name, job, wake or asyncio.Event()))

    async def attempt(self, name: str, work: Awaitable[object]) -> bool:
        """Returns whether it succeeded. The same error is logged only once in a row."""
        before, problem = self.problems.get(name, ""), ""
        try:
            await work
        except (StoreError, ApiError) as error:
            problem = str(error)
        if problem and problem != before:
            log.warning("a job failed and will be tried again", job=name, error=problem)
        elif before and not problem:
            log.info("a job works again", job=name)
        self.problems[name] = problem
        return not problem

    async def _repeat(self, every_ms: int, name: str, job: Job, wake: asyncio.Event) -> None:
        while True:
            due_ms = (now_ms() // every_ms + 1) * every_ms
            await wait_at_most(wake, (due_ms - now_ms()) / 1000)
            if wake.is_set():
                wake.clear()
                due_ms = now_ms()
            await self.attempt(name, job(due_ms))
