"""Metrics of nodes and their GPUs, from the node-agents' reports."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily

from muster.metrics_exporter.families import gauge
from muster.proto.reports import GpuDevice, GpuReport, MigDevice


def node_metrics(nodes: list[GpuReport]) -> Iterator[GaugeMetricFamily]:
    gpus = gauge("node_gpus", "GPUs that a node's agent found", "node", "model", "simulated")
    memory = gauge("node_gpu_memory_bytes", "The total memory of those GPUs", "node", "model", "simulated")
    meaning = "1 if the agent could not read all of a node's GPUs, ask its kubelet or run MPS"
    problem = gauge("node_gpu_problem", meaning, "node", "simulated")
    for report in nodes:
        simulated = str(report.simulated).lower()
        problem.add_metric([report.node, simulated], bool(report.problem))
        for model, count in Counter(device.model for device in report.devices).items():
            memory_mib = sum(device.memory_mib for device in report.devices if device.model == model)
            gpus.add_metric([report.node, model, simulated], count)
            memory.add_metric([report.node, model, simulated], memory_mib * 2**20)
    yield from (gpus, memory, problem)


def device_metrics(nodes: list[GpuReport]) -> Iterator[GaugeMetricFamily]:
    names = "node", "gpu", "uuid", "model", "simulated"
    healthy = gauge("gpu_healthy", "0 if a fault keeps a GPU out of scheduling", *names)
    meanings = {
        "utilization_ratio": "How much of the time it works; absent if not measured",
        "memory_used_bytes": "Its memory in use; absent if not measured",
        "memory_bytes": "Its memory",
    }
    gpus = [gauge(f"gpu_{name}", f"Of a GPU. {meaning}", *names) for name, meaning in meanings.items()]
    migs = [gauge(f"mig_{name}", f"Of a MIG instance. {meaning}", *names) for name, meaning in meanings.items()]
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
