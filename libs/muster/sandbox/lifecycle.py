"""Brings a sandbox up and down. Its folder holds all that there is to it, so several can run side by side."""

import asyncio
import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from muster.sandbox import SandboxError, chart, programs
from muster.sandbox.files import locked, write_private
from muster.sandbox.process import last_line
from muster.sandbox.state import Identity, State, Status, running_status

STOP_TIMEOUT_SECONDS = 60
_PROGRAMS = ("nats-server", "etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm", "postgres")
_LOCK = "sandbox.lock"
_CONTENTS = ("api", "kubeconfig", "kubernetes", "logs", "nats", "postgres", "size.json", "state.json", chart.KINDS_FILE)


def up(root: Path, nodes: int | None = None, gpus_per_node: int | None = None, kinds: object = None) -> Status:
    """Start the sandbox unless it is running, and return once it is ready. What is left out stays as it was.

    `kinds` is the chart's `extraWorkloadKinds`. A change to it restarts the sandbox.
    """
    root = root.resolve()
    taken = [root / name for name in _CONTENTS if (root / name).exists()]
    if taken and not (root / _LOCK).exists():
        raise SandboxError(f"{taken[0]} is not a sandbox's, and would be overwritten: choose another --dir")
    with locked(root / _LOCK):
        if kinds is not None and (text := json.dumps(kinds)) != chart.extra_kinds(root):
            _stop(root)
            write_private(root / chart.KINDS_FILE, text)
        ready = running_status(root) or _start(root)
        from muster.sandbox.nodes import resize  # the Kubernetes client is slow to import, and only `up` needs it

        asyncio.run(resize(root, Path(ready.kubeconfig), nodes, gpus_per_node))
        return ready


def down(root: Path) -> bool:
    """Stop every process of the sandbox and keep its data. Returns whether anything was running."""
    if not (root / _LOCK).exists():
        return False
    with locked(root / _LOCK):
        return _stop(root)


def _start(root: Path) -> Status:
    _stop(root)  # whatever an interrupted start or a killed supervisor left
    for name in _PROGRAMS:
        programs.find(name)  # here, where the user sees the progress of a download
    log = root / "logs" / "supervisor.log"
    log.parent.mkdir(mode=0o700, exist_ok=True)
    with log.open("wb") as output:
        supervisor = subprocess.Popen(
            [sys.executable, "-m", "muster.sandbox.supervisor", root],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            start_new_session=True,
        )
    State(Identity.of(supervisor.pid)).write(root)  # so that `down` finds it even if we are killed now
    try:
        # The supervisor gives up on a process that takes too long, so this wait has a bound.
        while not (ready := running_status(root)):
            if supervisor.poll() is not None:
                raise SandboxError(last_line(log.read_text(errors="replace")) or "the supervisor was stopped")
            time.sleep(0.05)
    except KeyboardInterrupt:
        supervisor.terminate()
        supervisor.wait()
        raise
    return ready


def _stop(root: Path) -> bool:
    if not (state := State.read(root)):
        return False
    recorded = [state.supervisor, *state.children]
    everyone = [member for identity in recorded for member in _with_descendants(identity)]
    with contextlib.suppress(psutil.NoSuchProcess):
        if supervisor := state.supervisor.process():
            supervisor.terminate()
            _wait_gone([state.supervisor])
    for identity in everyone:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process := identity.process():
                process.kill()
    if not _wait_gone(everyone):
        raise SandboxError(f"these processes do not end: {sorted({i.pid for i in everyone if i.process()})}")
    State.path(root).unlink(missing_ok=True)
    return bool(everyone)


def _with_descendants(identity: Identity) -> Iterator[Identity]:
    with contextlib.suppress(psutil.NoSuchProcess):
        if process := identity.process():
            yield identity
            yield from (Identity.of(child.pid) for child in process.children(recursive=True))


def _wait_gone(identities: list[Identity]) -> bool:
    deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
    while any(identity.process() for identity in identities):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
