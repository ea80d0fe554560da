"""The sandbox's one detached process. It starts the others, restarts any that dies, and stops them on SIGTERM."""

import contextlib
import os
import shlex
import shutil
import signal
import sys
import time
from pathlib import Path

from muster.proto.api.identity import ADMIN_CLIENT_ID
from muster.sandbox import SandboxError, chart, programs
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.nats import Nats
from muster.sandbox.postgres import Postgres
from muster.sandbox.process import Process
from muster.sandbox.services import SERVICES, ApiAccess, service, simulated_kubelet
from muster.sandbox.state import Identity, ProcessStatus, State, Status

CHECK_EVERY_SECONDS = 0.1
MIN_SECONDS_BETWEEN_RESTARTS = 2
MAX_LOG_BYTES = 32 * 2**20


class Supervisor:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._state = State(Identity.of(os.getpid()))
        self._processes: list[Process] = []
        self._restarted_at: dict[str, float] = {}

    def run(self) -> None:
        with contextlib.ExitStack() as stops:
            self._state.status = self._start(stops)
            self._record()
            # Once its folder is deleted nobody could find this sandbox to stop it, so it stops itself.
            while State.path(self._root).exists():
                for process in self._processes:
                    self._restart_if_dead(process)
                    _trim(process.log)
                time.sleep(CHECK_EVERY_SECONDS)

    def _start(self, stops: contextlib.ExitStack) -> Status:
        root = self._root
        control_plane, nats, postgres = ControlPlane(root, *_api_server_flags()), Nats(root), Postgres(root)
        self._start_together(stops, control_plane.etcd, nats)
        self._start_together(stops, control_plane.api_server, postgres)
        self._start_together(stops, control_plane.controller_manager)
        chart.install_definitions(control_plane)
        chart.install_permissions(control_plane, chart.extra_kinds(root))
        api = ApiAccess(root)
        services = [service(name, root, control_plane, nats.url_for(name), postgres.url, api) for name in SERVICES]
        self._start_together(stops, simulated_kubelet(root, control_plane), *services)
        return Status(
            kubeconfig=str(control_plane.kubeconfig),
            kubectl=str(programs.find("kubectl")),
            nats_url=nats.url,
            events_url=nats.events_url,
            database_url=postgres.url,
            api_url=api.url,
            client_id=ADMIN_CLIENT_ID,
            client_secret=api.secret,
            logs=str(nats.log.parent),
            supervisor_pid=os.getpid(),
            processes=[],
        )

    def _start_together(self, stops: contextlib.ExitStack, *processes: Process) -> None:
        """Start processes side by side. They also stop side by side, before whatever was started earlier."""
        stops.callback(_stop_together, *processes)
        for process in processes:
            process.spawn()
        self._processes += processes
        self._record()
        for process in processes:
            process.wait_ready()

    def _restart_if_dead(self, process: Process) -> None:
        if process.pid:
            return
        now = time.monotonic()
        if now >= self._restarted_at.get(process.name, 0) + MIN_SECONDS_BETWEEN_RESTARTS:
            self._restarted_at[process.name] = now
            print(f"{time.strftime('%FT%T%z')} {process.name} has died; starting it again", flush=True)
            process.spawn()
        self._record()

    def _record(self) -> None:
        self._state.children = [Identity.of(pid) for process in self._processes if (pid := process.pid)]
        if self._state.status:
            self._state.status.processes = [ProcessStatus(p.name, p.pid, p.metrics_url) for p in self._processes]
        self._state.write(self._root)


def _api_server_flags() -> list[str]:
    """A DeviceClass's `extendedResourceName` is behind a gate, which Kubernetes knows from 1.34."""
    has_gate = programs.version("kube-apiserver", programs.find("kube-apiserver")) >= (1, 34)
    given = shlex.split(os.environ.get("MUSTER_SANDBOX_API_SERVER_FLAGS", ""))
    return ["--feature-gates=DRAExtendedResource=true", *given] if has_gate else given


def _stop_together(*processes: Process) -> None:
    for process in processes:
        process.ask_to_stop()
    for process in processes:
        process.wait_stopped()


def _trim(log: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        if log.stat().st_size > MAX_LOG_BYTES:
            shutil.copyfile(log, log.with_suffix(".log.old"))
            os.truncate(log, 0)


def _stop(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, _stop)
    try:
        Supervisor(Path(sys.argv[1])).run()
    except (SandboxError, OSError) as error:
        sys.exit(str(error))  # `up` reports the last line of our log
