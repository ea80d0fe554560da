"""Gauges made afresh from the latest reports at each scrape, so the series of deleted things vanish."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from muster.proto.message import Amounts
from muster.proto.queues import UNLIMITED
from muster.proto.reports import GpuDevice, GpuReport, MigDevice, PoolReport

UNITS = "in GPUs, cores or bytes"
QUEUE_AMOUNTS = {
    "quota": f"What a queue is guaranteed, {UNITS}; absent if unlimited",
    "limit": f"The most that a queue may use, {UNITS}; absent if unlimited",
    "fair_share": f"What a queue deserves now, {UNITS}",
    "allocated": f"What a queue's bound pods hold, {UNITS}",
    "demand": f"What a queue's bound and waiting pods ask for, {UNITS}",
}


class Gauges(Collector):
    def __init__(self) -> None:
        self.pools: dict[str, PoolReport] = {}
        self.nodes: dict[str, GpuReport] = {}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        # Scrapes run in a thread. Copying a dict is atomic, and reports are immutable.
        pools, nodes = list(self.pools.copy().values()), list(self.nodes.copy().values())
        yield from _pool_gauges(pools)
        yield from _queue_gauges(pools)
        yield from _node_gauges(nodes)
        yield from _device_gauges(nodes)


def _pool_gauges(pools: list[PoolReport]) -> Iterator[GaugeMetricFamily]:
    nodes = _gauge("pool_nodes", "Nodes in a pool", "pool")
    offered = _gauge("pool_offered", f"What a pool's ready nodes offer to Muster, {UNITS}", "pool", "resource")
    for pool in pools:
        nodes.add_metric([pool.name], pool.nodes)
        _add_amounts(offered, [pool.name], pool.offered)
    yield from (nodes, offered)


def _queue_gauges(pools: list[PoolReport]) -> Iterator[GaugeMetricFamily]:
    queues = [([pool.name, queue.name, queue.parent], queue) for pool in pools for queue in pool.queues]
    for name, meaning in QUEUE_AMOUNTS.items():
        gauge = _gauge(f"queue_{name}", meaning, "pool", "queue", "parent", "resource")
        for labels, queue in queues:
            _add_amounts(gauge, labels, getattr(queue, name))
        yield gauge
    waiting = _gauge("queue_waiting_gangs", "Gangs with a pod that waits", "pool", "queue", "parent")
    for labels, queue in queues:
        waiting.add_metric(labels, queue.waiting_gangs)
    yield waiting


def _node_gauges(nodes: list[GpuReport]) -> Iterator[GaugeMetricFamily]:
    gpus = _gauge("node_gpus", "GPUs that a node's agent found", "node", "model", "simulated")
    memory = _gauge("node_gpu_memory_bytes", "The total memory of those GPUs", "node", "model", "simulated")
    problem = _gauge(
        "node_gpu_problem",
        "1 if the agent could not read all of a node's GPUs, ask its kubelet or run MPS",
        "node",
        "simulated",
    )
    for report in nodes:
        simulated = str(report.simulated).lower()
        problem.add_metric([report.node, simulated], bool(report.problem))
        for model, count in Counter(device.model for device in report.devices).items():
            memory_mib = sum(device.memory_mib for device in report.devices if device.model == model)
            gpus.add_metric([report.node, model, simulated], count)
            memory.add_metric([report.node, model, simulated], memory_mib * 2**20)
    yield from (gpus, memory, problem)


def _device_gauges(nodes: list[GpuReport]) -> Iterator[GaugeMetricFamily]:
    names = "node", "gpu", "uuid", "model", "simulated"
    healthy = _gauge("gpu_healthy", "0 if a fault keeps a GPU out of scheduling", *names)
    meanings = {
        "utilization_ratio": "How much of the time it works; absent if not measured",
        "memory_used_bytes": "Its memory in use; absent if not measured",
        "memory_bytes": "Its memory",
    }
    gpus = [_gauge(f"gpu_{name}", f"Of a GPU. {meaning}", *names) for name, meaning in meanings.items()]
    migs = [_gauge(f"mig_{name}", f"Of a MIG instance. {meaning}", *names) for name, meaning in meanings.items()]
    for report in nodes:
        simulated = str(report.simulated).lower()
        for device in report.devices:
            labels = [report.node, str(device.index), device.uuid, device.model, simulated]
            healthy.add_metric(labels, not device.problem)
            _add_measurements(gpus, labels, device)
            for instance in device.mig:
                _add_measurements(migs, [*labels[:2], instance.uuid, instance.profile, simulated], instance)
    yield from (healthy, *gpus, *migs)


def _add_measurements(gauges: list[GaugeMetricFamily], labels: list[str], device: GpuDevice | MigDevice) -> None:
    utilization, used, total = gauges
    if device.utilization_percent is not None:
        utilization.add_metric(labels, device.utilization_percent / 100)
    if device.memory_used_mib is not None:
        used.add_metric(labels, device.memory_used_mib * 2**20)
    total.add_metric(labels, device.memory_mib * 2**20)


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"muster_{name}", meaning, labels=labels)


def _add_amounts(gauge: GaugeMetricFamily, labels: list[str], amounts: Amounts) -> None:
    for resource, amount, per_unit in (
        ("gpu", amounts.gpu_milli, 1000),
        ("cpu", amounts.cpu_milli, 1000),
        ("memory", amounts.memory_bytes, 1),
    ):
        if amount != UNLIMITED:
            gauge.add_metric([*labels, resource], amount / per_unit)
