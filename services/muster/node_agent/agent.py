"""The sync loop of one node: ask the kubelet, read the GPUs, enforce limits, and publish a report.

A sync runs at every sample, far more often while real GPUs are shared, and at once after a change that someone waits
for. Its report is published at a sample, or if it changes what others decide on.
"""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from muster.infra.waiting import wait_at_most
from muster.node_agent.devices import KubeletError, Machine, PodDevices, sanitized
from muster.node_agent.enforcement import Enforcer
from muster.node_agent.health import CLEAR_FAULTS, Health
from muster.node_agent.kube_writer import KubeWriter, Spawn
from muster.node_agent.pods import NodePod, NodeState
from muster.node_agent.processes import pod_of
from muster.node_agent.report import gpu_devices
from muster.node_agent.settings import AgentSettings
from muster.node_agent.usage import UsageMeter, device_users
from muster.proto import labels
from muster.proto.gangs import WorkloadRef
from muster.proto.reports import MAX_GPU_PROBLEM, GpuDevice, GpuReport

RESERVATION_SECONDS = 0.2
"""The kubelet has no watch, so it is asked this often while a reservation pod's GPU is not known."""


class Agent:
    def __init__(
        self,
        host: NodeState,
        machine: Machine,
        settings: AgentSettings,
        spawn: Spawn,
        writer: KubeWriter,
        publish: Callable[[GpuReport], object],
    ) -> None:
        self._host, self._machine, self._settings = host, machine, settings
        self._writer, self._publish = writer, publish
        self._health = Health(settings.state_folder, host.name)
        self._meter = UsageMeter(settings.idle_percent, settings.window_seconds)
        self._enforcer = Enforcer(settings, spawn, writer)
        self._pod_of = partial(pod_of, Path(settings.proc_folder))
        self._wake = asyncio.Event()
        self._pod_devices: PodDevices = {}
        self._kubelet_problem = ""
        self._problems: dict[str, str] = {}
        self._published: object = None

    def wake(self) -> None:
        self._wake.set()

    def on_pod_change(self, pod: NodePod) -> None:
        """Called when a pod is added, changed or deleted. Most changes can wait for the next sample."""
        if pod.reserves or pod.share or self._problems:
            self._wake.set()

    async def run(self) -> None:
        settings, sample_at = self._settings, 0.0
        while True:
            woken, due = self._wake.is_set(), time.monotonic() >= sample_at
            self._wake.clear()
            if due:
                sample_at = time.monotonic() + settings.sample_seconds
            if woken or due or self._awaits_gpu():
                await self._ask_kubelet()
            await self._sync(due)
            seconds = sample_at - time.monotonic()
            if self._awaits_gpu():
                seconds = min(seconds, RESERVATION_SECONDS)
            # A simulated GPU changes only with an annotation, which wakes the loop.
            if not settings.simulated and any(pod.share for pod in self._host.pods.values()):
                seconds = min(seconds, settings.enforce_seconds)
            await wait_at_most(self._wake, max(seconds, 0.005))

    def _reservations(self) -> list[NodePod]:
        """Muster's own reservation pods. Those that another scheduler left name their GPUs themselves."""
        reserving = (pod for pod in self._host.pods.values() if pod.reserves)
        return [pod for pod in reserving if pod.manifest.metadata.namespace == labels.RESERVATION_NAMESPACE]

    def _awaits_gpu(self) -> bool:
        return any(labels.RESERVED_GPU not in pod.manifest.metadata.annotations for pod in self._reservations())

    async def _ask_kubelet(self) -> None:
        try:
            self._pod_devices, self._kubelet_problem = await self._machine.pod_devices(), ""
        except KubeletError as error:
            self._kubelet_problem = str(error)  # A pod keeps its devices for life, so the last answer still holds.
            return
        for pod in self._reservations():
            meta = pod.manifest.metadata
            if len(uuids := self._pod_devices.get(meta.key, ())) == 1 and labels.RESERVED_GPU not in meta.annotations:
                self._writer.annotate_gpu(meta, uuids[0])

    async def _sync(self, due: bool) -> None:
        readings, problem = await self._machine.read()
        readings = tuple(map(sanitized, readings))
        host, now = self._host, time.monotonic()
        pod_devices: PodDevices = {}
        for reading in readings:
            if reading.holder:
                pod_devices[reading.holder] = (*pod_devices.get(reading.holder, ()), reading.uuid)
        pod_devices |= self._pod_devices
        occupied = device_users(readings, host.pods, pod_devices, self._pod_of)
        self._enforcer.enforce(occupied, now)
        if host.node:
            self._health.clear(host.node.metadata.annotations.get(CLEAR_FAULTS, ""))
        devices = gpu_devices(readings, self._health.problems(readings), host.pods, pod_devices)
        self._warn_of_faults(devices)
        uses = self._meter.uses(occupied, now)
        problem = "; ".join(filter(None, (problem, self._kubelet_problem)))[:MAX_GPU_PROBLEM]
        summary = problem, [(d.uuid, d.problem, d.held, d.shared_as) for d in devices], set(self._meter.idle_since)
        if due or summary != self._published:
            self._published, simulated = summary, self._settings.simulated
            self._publish(GpuReport(node=host.name, devices=devices, uses=uses, simulated=simulated, problem=problem))

    def _warn_of_faults(self, devices: tuple[GpuDevice, ...]) -> None:
        if not (node := self._host.node):
            return
        before, self._problems = self._problems, {device.uuid: device.problem for device in devices if device.problem}
        for device in devices:
            if device.problem and device.problem != before.get(device.uuid):
                message = f"GPU {device.index} ({device.uuid}) is out of scheduling: {device.problem}"
                self._writer.warn(self._host.name, "", WorkloadRef.to(node), "GpuUnhealthy", message, cause="")
