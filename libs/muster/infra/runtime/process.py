"""Runs a service's process: connect, win the leader election, do the work, and stop."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Generic

import msgspec
import structlog
import uvloop
from prometheus_client import Gauge

from muster.infra import traces
from muster.infra.bus import Bus, BusError
from muster.infra.kube import Client, ConfigError, Election, LeadershipLostError
from muster.infra.runtime import logs
from muster.infra.runtime.status import status_server
from muster.infra.runtime.tasks import FatalError, Runtime
from muster.infra.settings import S, SettingsError, nats_login
from muster.proto import health

MAX_PROBLEMS, MAX_PROBLEM = 8, 500
"""How many go on the Lease, and their length."""

log = structlog.get_logger()
ACTIVE = Gauge("muster_service_active", "1 while this process does its service's work, 0 while it stands by")


@dataclass(frozen=True, kw_only=True)
class Service(Generic[S]):
    name: str
    settings: type[S]
    run: Callable[[Runtime, S], Awaitable[object]]
    elected: bool
    """Whether only one replica runs at a time."""
    uses_bus: bool = True


def serve(service: Service[S], settings: S) -> int:
    """Run until SIGTERM or a failure, and return the exit status. Raises `SettingsError` if it cannot start."""
    logs.configure(service.name, settings.log_level)
    tune_interpreter()
    try:
        with traces.exporting(service.name):
            uvloop.run(_Process(service, settings).run())
    except SettingsError:
        raise
    except ConfigError as error:
        raise SettingsError(f"MUSTER_KUBECONFIG: {error}") from None
    except BusError as error:
        raise SettingsError(f"MUSTER_NATS_URL: {error}") from None
    except LeadershipLostError as error:
        log.error("no longer the leader", error=str(error))
        return 1
    except Exception as error:
        if isinstance(error, ExceptionGroup) and isinstance(error.exceptions[0], FatalError):
            log.error("exiting", error=str(error.exceptions[0]))
        else:
            log.exception("crashed")
        return 1
    log.info("stopped")
    return 0


def tune_interpreter() -> None:
    # No child process uses gRPC, whose fork handlers would stop its threads and wait for them.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    # The loop gives up the GIL at every system call, and beside a busy worker thread waits this long to get it back.
    sys.setswitchinterval(0.0005)
    # Services hold many long-lived objects and make few cycles: scanning them at the default rate is wasted work.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


class _Process(Generic[S]):
    def __init__(self, service: Service[S], settings: S) -> None:
        self._service, self._settings = service, settings
        self._kube = Client(settings.kubeconfig, concurrency=settings.kube_concurrency)
        self._bus = Bus(settings.nats_url, service.name, login=nats_login(settings), replicas=settings.nats_replicas)
        self._election: Election | None = None
        self._runtime: Runtime | None = None

    async def run(self) -> None:
        serving = asyncio.create_task(self._serve())
        for stop in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop, lambda: serving.cancelling() or serving.cancel())
        await asyncio.wait([serving])
        if not serving.cancelled():
            serving.result()

    async def _serve(self) -> None:
        settings = self._settings
        log.info("starting", identity=settings.identity)
        bus = self._bus if self._service.uses_bus else nullcontext()
        async with (
            status_server(self._service.name, settings.http_host, settings.http_port, self._problems),
            self._kube,
            bus,
        ):
            if not self._service.elected:
                await self._work()
                return
            async with Client(settings.kubeconfig, timeout_seconds=settings.lease_seconds / 3) as client:
                lease = f"{settings.namespace}/muster-{self._service.name}"
                self._election = Election(client, lease, settings.identity, settings.lease_seconds)
                self._election.annotations = self._annotations
                await self._election.lead(self._work)

    async def _work(self) -> None:
        ACTIVE.set(1)
        async with asyncio.TaskGroup() as tasks:
            self._runtime = Runtime(self._kube, self._bus, tasks, self._election)
            await self._service.run(self._runtime, self._settings)
            await asyncio.Future()

    def _annotations(self) -> dict[str, str]:
        """What goes on the Lease: the process's health, and whatever the service leaves for the next leader."""
        reaches = {"NATS": self._bus.problem}
        if self._runtime and self._runtime.database_problem:
            reaches["PostgreSQL"] = self._runtime.database_problem()[:MAX_PROBLEM]
        problems = tuple(problem[:MAX_PROBLEM] for problem in self._problems()[:MAX_PROBLEMS])
        refused = self._runtime.refused_reports() if self._runtime else {}
        said = health.Health(problems=problems, reaches=reaches, refused_reports=refused)
        handover = self._runtime.lease_annotations() if self._runtime else {}
        return {health.ANNOTATION: msgspec.json.encode(said).decode()} | handover

    def _problems(self) -> list[str]:
        found = [("NATS", self._bus.problem)] if self._service.uses_bus else []
        if self._runtime and self._runtime.components:
            found += [(component.name, component.problem) for component in self._runtime.components]
            found.append(("progress", self._runtime.stall()))
        elif self._election and not self._election.leading:
            found.append(("election", self._election.problem))
        else:
            found.append((self._service.name, "starting"))
        return [f"{name}: {problem}" for name, problem in found if problem]
