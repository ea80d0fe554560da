"""A child process that logs to a file, can be started again, and never outlives its parent."""

import ctypes
import os
import pwd
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from muster.sandbox import SandboxError

READY_TIMEOUT_SECONDS = 120
STOP_TIMEOUT_SECONDS = 10

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl
# The kernel signals a child when the *thread* that started it ends, so one lasting thread starts them all.
_spawner = ThreadPoolExecutor(1, "spawner")


def unprivileged() -> dict[str, Any]:
    """Arguments for `subprocess` that drop root, if we have it."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][-500:]


def run(command: Sequence[str | Path], failure: str, **options: Any) -> str:
    """What a program prints. If it fails, the `SandboxError` has `failure` and the last line of its errors."""
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if result.returncode:
        raise SandboxError(f"{failure}: {last_line(result.stderr)}")
    return str(result.stdout)


class Process:
    """One server. As a context manager, it is ready inside the block and stopped after it."""

    stop_signal = signal.SIGTERM
    kill_signal = signal.SIGKILL

    def __init__(
        self,
        name: str,
        root: Path,
        command: Sequence[str | Path],
        problem: Callable[[], str],
        env: Mapping[str, str] | None = None,
        **popen: Any,
    ) -> None:
        self.name = name
        self.log = root / "logs" / f"{name}.log"
        self.problem = problem
        """Why the server is not ready; empty once it is."""
        self.metrics_url: str | None = None
        self.command = list(command)
        self.env = {"PATH": os.defpath} if env is None else dict(env)
        """Changes to either count from the next start."""
        self._popen = {"env": self.env, **popen}
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int | None:
        """None unless the process is running."""
        return self._child.pid if self._child and self._child.poll() is None else None

    def start(self) -> None:
        """Start the process unless it is running, and wait until it is ready."""
        self.spawn()
        self.wait_ready()

    def spawn(self) -> None:
        if self.pid:
            return
        parent = os.getpid()

        def die_with_parent() -> None:
            _prctl(_PR_SET_PDEATHSIG, int(self.kill_signal))
            if os.getppid() != parent:
                os._exit(1)

        self.log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self._child = _spawner.submit(
                lambda: subprocess.Popen(
                    self.command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd="/",
                    start_new_session=True,
                    preexec_fn=die_with_parent,
                    **self._popen,
                )
            ).result()

    def wait_ready(self) -> None:
        deadline = time.monotonic() + READY_TIMEOUT_SECONDS
        while problem := self.problem():
            if not self.pid:
                said = last_line(self.log.read_text(errors="replace"))
                raise SandboxError(f"{self.name} exited while starting: {said} (see {self.log})")
            if time.monotonic() > deadline:
                raise SandboxError(f"{self.name} is not ready in {READY_TIMEOUT_SECONDS} s: {problem} (see {self.log})")
            time.sleep(0.05)

    def ask_to_stop(self) -> None:
        if self._child:
            self._child.send_signal(self.stop_signal)

    def stop(self) -> None:
        """Stop the process, by force if it takes too long, and wait until it is gone."""
        self.ask_to_stop()
        self.wait_stopped()

    def kill(self) -> None:
        """End the process as a crash would."""
        if self._child:
            self._child.send_signal(self.kill_signal)
        self.wait_stopped()

    def wait_stopped(self) -> None:
        if self._child:
            try:
                self._child.wait(STOP_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                self._child.kill()
                self._child.wait()
