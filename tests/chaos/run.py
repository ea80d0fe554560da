"""One installation under load: inject a fault, wait for recovery, and go on at once to the next."""

import asyncio
import random
import time
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from typing import NamedTuple

import aiohttp

from muster.kube import Client
from muster.proto.api.identity import ADMIN_CLIENT_ID
from tests.chaos.checker import Checker
from tests.chaos.faults import FAULTS
from tests.chaos.gate import Gate
from tests.chaos.installation import BROKEN_GRACE_SECONDS
from tests.chaos.load import TEAMS, Load, until
from tests.chaos.watching import watch
from tests.support.api import ApiClient
from tests.support.waiting import eventually

RECOVERY_SECONDS = 30
FAULT_SECONDS = 90
"""For a fault to find its moment, happen and end."""
START_SECONDS = 180


class ViolationError(Exception):
    """Muster broke a promise, or a fault could not be shown to have happened."""


class Outcome(NamedTuple):
    kind: str
    evidence: str
    probe_seconds: float
    recovery_seconds: float


class Run:
    def __init__(self, installation, seed):
        self.installation = installation
        self.checker = Checker(TEAMS, BROKEN_GRACE_SECONDS)
        self._root, self._seed = installation.root, seed
        self._loose_ends, self._when_recovered = [], []

    def afterwards(self, work):
        """Carry on with this in the background. Recovery is not complete until it is."""
        self._loose_ends.append(self._spawn(work))

    def when_recovered(self, step):
        self._when_recovered.append(step)

    async def inject(self, kinds, report):
        """Calls `report` with each fault's outcome. Raises a group of errors at the first violation."""
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.installation.running())
            self._timeline = stack.enter_context((self._root / "logs" / "timeline.log").open("w", buffering=1))
            self.kube = await stack.enter_async_context(Client(self.installation.control_plane.kubeconfig))
            self.gate = await stack.enter_async_context(Gate().serving(self._root, self.kube))
            self._http = await stack.enter_async_context(aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(10)))
            self.load = Load(self.kube, self.checker, self._seed)
            self._tasks, self._background = await stack.enter_async_context(asyncio.TaskGroup()), []
            await self._start()
            for number, kind in enumerate(kinds):
                report(await self._one(kind, random.Random(f"{self._seed}-{number}")))
            await self._recover(RECOVERY_SECONDS)  # What the last fault damaged may show only in later work.
            for task in self._background:
                task.cancel()

    async def _start(self):
        self._spawn(self.installation.keep_running())
        self._spawn(watch(self.installation.control_plane.kubeconfig, self.checker, self._record))
        self._spawn(self._stop_at_a_violation())
        async with asyncio.timeout(START_SECONDS):
            await eventually(self._all_ready, START_SECONDS, every=0.5)
            await asyncio.to_thread(self.installation.replicas["admission"][0].wait_ready)
            await self.load.set_up()
            access = self.installation.api
            anyone = ApiClient(access.url, self._http)
            self.api = await eventually(lambda: anyone.as_app(ADMIN_CLIENT_ID, access.secret), every=0.5)
        self._spawn(self.load.run())
        await self._recover(START_SECONDS)

    async def _one(self, kind, dice):
        self._record(f"FAULT {kind} begins")
        try:
            async with asyncio.timeout(FAULT_SECONDS) as limit:
                evidence = await FAULTS[kind](self, dice)
        except TimeoutError:
            if not limit.expired():
                raise
            problems = self.checker.unsettled(time.monotonic() - RECOVERY_SECONDS) + await self._unready()
            raise ViolationError(f"{kind} did not run its course in {FAULT_SECONDS} s: {problems}") from None
        self._record(f"FAULT {kind} has ended: {evidence}")
        outcome = Outcome(kind, evidence, *await self._recover(RECOVERY_SECONDS))
        while self._when_recovered:
            await self._when_recovered.pop()()
        return outcome

    async def _recover(self, seconds):
        """The seconds until a new gang starts, and until all else is well too."""
        ended_at, awaited = time.monotonic(), "the probe gang has not started"
        try:
            async with asyncio.timeout(seconds):
                probe = await self.load.probe()
                probe_seconds, awaited = time.monotonic() - ended_at, "older work is unsettled"
                await until(lambda: not self.checker.unsettled(ended_at))
                awaited = "what the fault began is unfinished"
                await until(lambda: all(task.done() for task in self._loose_ends))
                awaited = "a service is not ready"
                await eventually(self._all_ready, seconds, every=0.2)
                awaited = f"the API does not show that {probe} has started"
                await eventually(lambda: self._is_in_history(probe), seconds, every=0.2)
        except TimeoutError:
            problems = [awaited, *self.checker.unsettled(ended_at), *await self._unready()]
            raise ViolationError(f"no recovery in {seconds} s: {'; '.join(problems)}") from None
        recovery_seconds = time.monotonic() - ended_at
        self._record("RECOVERED")
        self._loose_ends.clear()
        await self.load.withdraw_probe(probe)
        for process in self.installation.services:
            if '"crashed"' in process.log.read_text():
                raise ViolationError(f"{process.name} crashed: see {process.log}")
        return probe_seconds, recovery_seconds

    async def _stop_at_a_violation(self):
        raise ViolationError("; ".join(await until(lambda: self.checker.violations)))

    async def _all_ready(self):
        unready = await self._unready()
        assert not unready, unready
        return True

    async def _unready(self):
        async def problem(process):
            with suppress(aiohttp.ClientError, TimeoutError):
                async with self._http.get(process.metrics_url.replace("/metrics", "/readyz")) as response:
                    return "" if response.ok else f"{process.name}: {' '.join((await response.text()).split())}"
            return f"{process.name} does not answer"

        return [text for text in await asyncio.gather(*map(problem, self.installation.services)) if text]

    async def _is_in_history(self, probe):
        with suppress(aiohttp.ClientError):
            found = (await self.api.get("/workloads", params={"filterBy": f"name=={probe}"}))["workloads"]
            return found and found[0]["phase"] in ("Initializing", "Running", "Completed")
        return False

    def _spawn(self, work):
        self._background.append(self._tasks.create_task(work))
        return self._background[-1]

    def _record(self, text):
        print(f"{datetime.now(UTC):%T.%f} {text}", file=self._timeline)
