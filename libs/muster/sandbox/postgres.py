"""A PostgreSQL server, behind a password.

PostgreSQL refuses to run as root, so root runs it as `nobody`, who may be unable to enter the folders above the
data (/root, say). The server therefore inherits its folder as an open descriptor and knows it as /proc/self/fd/N,
a path that skips those folders. The data stays with the rest of the sandbox, and no permission is loosened.
"""

import os
import shutil
import signal
from pathlib import Path

from muster.sandbox import credentials, programs
from muster.sandbox.files import write_private
from muster.sandbox.loopback import HOST, reserve_port
from muster.sandbox.process import Process, run, unprivileged


class Postgres(Process):
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave
    kill_signal = signal.SIGQUIT  # as abrupt as SIGKILL, but it frees the shared memory

    def __init__(self, root: Path) -> None:
        port = reserve_port()
        self._password = credentials.password(root / "postgres" / "password")
        self.url = f"postgresql://muster:{self._password}@{HOST}:{port}/postgres"
        self._home = root / "postgres" / "server"
        self._home.mkdir(mode=0o700, exist_ok=True)
        _chown_to_server(self._home)
        descriptor = os.open(self._home, os.O_RDONLY)
        self._inherited_home = f"/proc/self/fd/{descriptor}"
        command: list[str | Path] = [
            programs.find("postgres"),
            f"-D{self._inherited_home}/data",
            f"--port={port}",
            f"--listen_addresses={HOST}",
            "--unix_socket_directories=",
        ]
        super().__init__("postgres", root, command, self._problem, pass_fds=[descriptor], **unprivileged())

    def spawn(self) -> None:
        if not (self._home / "data").exists():
            self._create_database()
        super().spawn()

    def wipe(self) -> None:
        """Kill the server and delete all that it stored. `start` brings it back empty, at the same URL."""
        self.kill()
        shutil.rmtree(self._home / "data", ignore_errors=True)

    def _create_database(self) -> None:
        draft = self._home / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        _chown_to_server(write_private(self._home / "password", self._password))
        command: list[str | Path] = [
            programs.find("postgres").with_name("initdb"),
            f"--pgdata={self._inherited_home}/draft",
            f"--pwfile={self._inherited_home}/password",
            "--username=muster",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        ]
        run(command, f"initdb cannot create a database in {self._home}", cwd="/", **self._popen)
        draft.rename(self._home / "data")

    def _problem(self) -> str:
        # The server keeps its pid on the first line of this file, and its state on the last.
        try:
            words = (self._home / "data" / "postmaster.pid").read_text().split()
        except FileNotFoundError:
            words = []
        return "" if words[:1] + words[-1:] == [str(self.pid), "ready"] else "it does not accept connections"


def _chown_to_server(path: Path) -> None:
    if owner := unprivileged():
        os.chown(path, owner["user"], owner["group"])
