"""Starts the metrics-exporter, which serves the bus's reports and events at /metrics. Any number of replicas may run.

Gauges are made afresh from the latest reports at each scrape, so the series of deleted things vanish.
"""

from collections.abc import Iterator
from contextlib import aclosing
from sys import intern

from prometheus_client import REGISTRY
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from muster.infra import clock
from muster.infra.bus import Bus, ViewCache
from muster.infra.bus.connection import BusWorker
from muster.infra.bus.events import Cursor, follow_events
from muster.infra.gpu_reports import GpuReportReader
from muster.infra.runtime import Runtime, Service, Settings
from muster.metrics_exporter import runai
from muster.metrics_exporter.devices import device_metrics, node_metrics
from muster.metrics_exporter.event_counters import EventCounters
from muster.metrics_exporter.gpu_usage import usage_by_queue, usage_metrics
from muster.metrics_exporter.pending_pods import UNBOUND, UnboundPods
from muster.metrics_exporter.queues import Queues, pool_metrics, queue_metrics
from muster.metrics_exporter.waits import wait_metrics, workload_metrics
from muster.proto.k8s.pods import PodHeader
from muster.proto.resources import Department, Project
from muster.proto.subjects import GANG_REPORTS, POOL_REPORTS, WORKLOADS

RUNNING = "spec.nodeName!=,status.phase=Running"


class _EventReader(BusWorker):
    def __init__(self, bus: Bus, counters: EventCounters) -> None:
        super().__init__(bus, "reader of events")
        self._counters = counters
        self._cursor: Cursor | None = None

    async def _attempt(self) -> None:
        async with aclosing(follow_events(self._bus, self._cursor)) as deliveries:
            async for self._cursor, event, _ in deliveries:
                self._mark_synced()
                if event:
                    self._counters.count(event)


class Exporter(Collector):
    def __init__(self, runtime: Runtime, settings: Settings) -> None:
        self._counters, self._unbound = EventCounters(), UnboundPods(settings.scheduler_names)
        self._pods_known = runtime.watch(PodHeader, self._unbound.put, self._unbound.drop, fields=UNBOUND).synced
        self._projects, self._departments = runtime.cache(Project), runtime.cache(Department)
        self._pools = runtime.start(ViewCache(runtime.bus, POOL_REPORTS, self._counters.put_pool)).values
        self._nodes = runtime.start(GpuReportReader(runtime)).reports
        self._pod_nodes: dict[str, str] = {}  # By UID.
        runtime.watch(PodHeader, self._put_running_pod, lambda _, uid: self._pod_nodes.pop(uid, None), fields=RUNNING)
        self._gangs = runtime.start(ViewCache(runtime.bus, GANG_REPORTS)).values
        self._workloads = runtime.start(ViewCache(runtime.bus, WORKLOADS))
        runtime.start(_EventReader(runtime.bus, self._counters))

    def _put_running_pod(self, pod: PodHeader) -> None:
        self._pod_nodes[pod.metadata.uid] = intern(pod.spec.node_name)

    def collect(self) -> Iterator[Metric]:
        # Scrapes run in a thread. Copying a dict is atomic, and reports are immutable.
        pools, nodes = list(self._pools.copy().values()), list(self._nodes.copy().values())
        gangs, now_ms = list(self._gangs.copy().values()), clock.now_ms()
        projects = {name: each.department_name for name, each in self._projects.objects.copy().items()}
        queues = Queues(pools, projects, self._departments.objects.copy())
        uses = usage_by_queue(queues, gangs, nodes, self._pod_nodes)
        yield from pool_metrics(pools)
        yield from queue_metrics(queues)
        yield from node_metrics(nodes)
        yield from device_metrics(nodes)
        yield from usage_metrics(uses)
        yield from self._counters.metrics(queues)
        yield from runai.allocation_metrics(queues, uses)
        if self._pods_known.is_set():
            yield from self._unbound.metrics(gangs)
        if self._workloads.synced.is_set():  # Until then, "none waits" would be a guess.
            workloads = list(self._workloads.values.copy().values())
            yield from workload_metrics(workloads)
            yield from wait_metrics(queues, workloads, now_ms)
            yield from runai.pending_metrics(projects, workloads, now_ms)
            yield from runai.idle_metrics(workloads, now_ms)


async def run(runtime: Runtime, settings: Settings) -> None:
    REGISTRY.register(Exporter(runtime, settings))


SERVICE = Service(name="metrics-exporter", settings=Settings, run=run, elected=False)
