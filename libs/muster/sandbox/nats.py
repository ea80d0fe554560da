"""A NATS server with JetStream, with one user for the services and one that can only read events."""

import json
import shutil
from pathlib import Path

from muster.proto.events import READER_PERMISSIONS
from muster.sandbox import credentials, programs
from muster.sandbox.files import write_private
from muster.sandbox.loopback import HOST, connect_problem, reserve_port
from muster.sandbox.process import Process


class Nats(Process):
    def __init__(self, root: Path) -> None:
        folder, port = root / "nats", reserve_port()
        password = credentials.password(folder / "password")
        self.url = f"nats://muster:{password}@{HOST}:{port}"
        reader_password = credentials.password(folder / "events-password")
        self.events_url = f"nats://events:{reader_password}@{HOST}:{port}"
        self._store = folder / "store"
        # In a file, because every user of the machine can read a command line.
        reader = {"user": "events", "password": reader_password, "permissions": READER_PERMISSIONS}
        login = json.dumps({"authorization": {"users": [{"user": "muster", "password": password}, reader]}}, indent=2)
        command: list[str | Path] = [
            programs.find("nats-server"),
            f"--config={write_private(folder / 'server.conf', login)}",
            f"--addr={HOST}",
            f"--port={port}",
            "--jetstream",
            f"--store_dir={self._store}",
        ]
        super().__init__("nats", root, command, lambda: connect_problem(port))

    def wipe(self) -> None:
        """Kill the server and delete all that it stored. `start` brings it back empty, at the same URL."""
        self.kill()
        shutil.rmtree(self._store, ignore_errors=True)
