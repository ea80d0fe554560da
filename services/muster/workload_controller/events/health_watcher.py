"""Watches nodes, GPUs and queues, and publishes the events that belong to no workload."""

import asyncio
from collections.abc import Callable, Iterable

from muster.infra import clock
from muster.infra.bus import ViewCache
from muster.infra.isolation import isolated
from muster.infra.runtime import Runtime
from muster.proto.reports import GpuReport
from muster.proto.subjects import POOL_REPORTS
from muster.proto.workloads import WorkloadReport
from muster.workload_controller.events.hardware import HardwareEvents, NodeHealth
from muster.workload_controller.events.publisher import EventPublisher
from muster.workload_controller.events.starvation import StarvationEvents
from muster.workload_controller.settings import ControllerSettings

LOOKS = 10
"""For starved queues and unreadable GPUs, within the time that makes a queue starved."""


class HealthWatcher:
    def __init__(self, runtime: Runtime, settings: ControllerSettings, publisher: EventPublisher) -> None:
        self._publisher, self._starved_seconds = publisher, settings.starved_event_seconds
        self._unreadable_ms = round(1000 * settings.unreadable_event_seconds)
        self._hardware = HardwareEvents()
        self._pools = ViewCache(runtime.bus, POOL_REPORTS)
        runtime.spawn(self._pools.run())  # Nothing waits for it: without it no queue is found starved, and that is all.

    def put_node(self, node: NodeHealth, pool: str) -> None:
        self._publisher.publish(self._hardware.of_node(node, pool, clock.now_ms()))

    def delete_node(self, name: str) -> None:
        self._hardware.forget(name)

    def put_gpus(self, report: GpuReport, pool: str) -> None:
        self._publisher.publish(self._hardware.of_gpus(report, pool, clock.now_ms()))

    async def run(self, workloads: Callable[[], Iterable[WorkloadReport]]) -> None:
        starvation = StarvationEvents(round(1000 * self._starved_seconds))
        while True:
            await asyncio.sleep(self._starved_seconds / LOOKS)
            now_ms = clock.now_ms()
            with isolated("events", "starved queues"):
                self._publisher.publish(starvation.of(workloads(), self._pools.values, now_ms))
            self._publisher.publish(self._hardware.of_agents(self._unreadable_ms, now_ms))
