"""The `state.json` in which a running sandbox records its processes and URLs, for `status` and `down`."""

import contextlib
import os
from pathlib import Path
from typing import Self

import msgspec
import psutil

from muster.sandbox.files import write_private


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "muster" / "sandbox"


class ProcessStatus(msgspec.Struct, rename="camel"):
    name: str
    pid: int | None
    """None between a process's death and its next start."""
    metrics_url: str | None


class Status(msgspec.Struct, rename="camel", kw_only=True):
    """What `muster sandbox status -o json` prints."""

    kubeconfig: str
    kubectl: str
    nats_url: str
    events_url: str = ""
    """Of a NATS user that can only read events."""
    database_url: str
    api_url: str
    client_id: str
    client_secret: str
    """An administrator's."""
    logs: str
    supervisor_pid: int
    processes: list[ProcessStatus]


class Identity(msgspec.Struct):
    """One process, told apart from any later one that is given its pid."""

    pid: int
    start_seconds: float
    """Counted from boot, so that setting the clock does not change it."""

    @classmethod
    def of(cls, pid: int) -> Self:
        return cls(pid, round(psutil.Process(pid).create_time() - psutil.boot_time(), 2))

    def process(self) -> psutil.Process | None:
        """The process, if it is still running."""
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            if self.of(self.pid) == self and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None


class State(msgspec.Struct):
    """The supervisor's record, in `state.json`. It has a status once the sandbox has become ready."""

    supervisor: Identity
    children: list[Identity] = []
    status: Status | None = None

    @staticmethod
    def path(root: Path) -> Path:
        return root / "state.json"

    @classmethod
    def read(cls, root: Path) -> Self | None:
        try:
            return msgspec.json.decode(cls.path(root).read_bytes(), type=cls)
        except (FileNotFoundError, msgspec.DecodeError):  # a power cut can leave the file empty
            return None

    def write(self, root: Path) -> None:
        write_private(self.path(root), msgspec.json.encode(self).decode())


def running_status(root: Path) -> Status | None:
    """None unless the sandbox in `root` is running and ready."""
    state = State.read(root)
    return state.status if state and state.supervisor.process() else None
