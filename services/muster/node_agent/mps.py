"""Runs CUDA's MPS control daemon while the node's pool asks for it, or while a pod that uses MPS is left."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import structlog

from muster.infra.waiting import wait_at_most

CHECK_SECONDS = 0.2
LONGEST_PAUSE_SECONDS = 30
log = structlog.get_logger()


class MpsDaemon:
    def __init__(self, command: Sequence[str], folder: str, grace_seconds: float, wanted: Callable[[], bool]) -> None:
        self._command, self._folder, self._grace_seconds, self._wanted = command, Path(folder), grace_seconds, wanted
        self.problem = ""

    async def run(self) -> None:
        pause = CHECK_SECONDS
        while True:
            started = time.monotonic()
            if self._wanted():
                await self._supervise()
            else:
                self.problem = ""
            failing = self.problem and time.monotonic() - started < LONGEST_PAUSE_SECONDS
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS) if failing else CHECK_SECONDS
            await asyncio.sleep(pause)

    async def _supervise(self) -> None:
        # The agent's own settings, with their passwords, are none of the daemon's business.
        env = {name: value for name, value in os.environ.items() if not name.startswith("MUSTER_")}
        env["CUDA_MPS_PIPE_DIRECTORY"] = str(self._folder)
        try:
            self._folder.mkdir(mode=0o755, parents=True, exist_ok=True)
            daemon = await asyncio.create_subprocess_exec(
                *self._command, env=env, stdin=asyncio.subprocess.DEVNULL, start_new_session=True
            )
        except OSError as error:
            self._failed(f"cannot start the MPS daemon {self._command[0]}: {error}")
            return
        log.info("started the MPS daemon", pid=daemon.pid)
        try:
            while daemon.returncode is None and self._wanted():
                await wait_at_most(daemon, CHECK_SECONDS)
                if daemon.returncode is None:
                    self.problem = ""
            if daemon.returncode is not None:
                self._failed(f"the MPS daemon exited with status {daemon.returncode}")
        finally:
            # Its servers are in its process group, and one that outlived it would keep the GPU from its successor.
            try:
                _signal_group(daemon.pid, signal.SIGTERM)
                await wait_at_most(daemon, self._grace_seconds)
            finally:
                _signal_group(daemon.pid, signal.SIGKILL)

    def _failed(self, problem: str) -> None:
        self.problem = problem
        log.warning(problem)


def _signal_group(group: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, number)
