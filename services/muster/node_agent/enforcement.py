"""Stopping the GPU processes of pods that `limits` has found against."""

import asyncio
import signal
from contextlib import ExitStack, suppress
from pathlib import Path

from prometheus_client import Counter

from muster.node_agent.limits import Limits, Verdict
from muster.node_agent.processes import PodProcess
from muster.node_agent.settings import AgentSettings
from muster.node_agent.use import Occupancy
from muster.node_agent.writes import Spawn, Writes

STOPS = Counter("muster_agent_stops", "Times that a pod's GPU processes were stopped", ["reason"])


class Enforcer:
    def __init__(self, settings: AgentSettings, spawn: Spawn, writes: Writes) -> None:
        self._limits = Limits(settings.headroom_mib, settings.growth_seconds)
        self._proc, self._grace_seconds = Path(settings.proc_folder), settings.stop_grace_seconds
        self._spawn, self._writes = spawn, writes
        self._stopping: set[str] = set()

    def enforce(self, devices: list[Occupancy], now: float) -> None:
        for verdict in self._limits.judge(devices, self._stopping, now):
            uid = verdict.tenant.uid
            pids = {process.pid for device in devices for process in device.processes.get(uid, ()) if process.pid}
            self._stopping.add(uid)
            self._spawn(self._stop(verdict, sorted(pids)))

    async def _stop(self, verdict: Verdict, pids: list[int]) -> None:
        tenant, asked, outcomes = verdict.tenant, [], []
        with ExitStack() as held:
            for pid in pids:
                try:
                    process = held.enter_context(PodProcess(self._proc, pid, tenant.uid))
                    process.send(signal.SIGTERM)
                except OSError as error:
                    outcomes.append(f"Cannot stop process {pid}: {error.strerror}")
                else:
                    asked.append(process)
                    outcomes.append(f"Stopping process {pid}")
            message = ". ".join([verdict.message, *(outcomes or ["It is simulated, so there is no process to stop"])])
            namespace = tenant.bound.metadata.namespace
            self._writes.warn(
                tenant.bound.spec.node_name, namespace, tenant.ref, verdict.reason, message, cause=str(pids)
            )
            if asked:
                STOPS.labels(verdict.reason).inc()
            await asyncio.sleep(self._grace_seconds)
            for process in asked:
                with suppress(OSError):  # Most have gone. One that has not is judged again.
                    process.send(signal.SIGKILL)
        self._stopping.discard(tenant.uid)
