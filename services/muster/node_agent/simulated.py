"""The GPUs that simulated nodes claim to have, from their capacity and labels."""

from muster.accounting.sharing import device_memory_mib
from muster.bus import ViewWriter
from muster.kube import Client, Watch
from muster.proto import labels
from muster.proto.k8s.nodes import Node
from muster.proto.reports import GpuDevice, GpuReport
from muster.proto.units import InvalidFieldError, parse_quantity

MAX_GPUS = 1024


def simulated_inventory(kube: Client, reports: ViewWriter[GpuReport]) -> Watch[Node]:
    def on_change(node: Node) -> None:
        if node.metadata.annotations.get(labels.SIMULATED) == "true":
            reports.put(node.metadata.name, describe(node))
        else:
            reports.delete(node.metadata.name)

    return Watch(kube, Node, on_change, lambda name, _: reports.delete(name))


def describe(node: Node) -> GpuReport:
    meta = node.metadata
    try:
        count = parse_quantity((node.status.capacity or node.status.allocatable).get(labels.GPU, 0))
        if count > MAX_GPUS:
            raise InvalidFieldError(f"{count} is more than the {MAX_GPUS} GPUs that a node can simulate")
    except InvalidFieldError as error:
        return GpuReport(node=meta.name, simulated=True, problem=f"status.capacity[{labels.GPU}]: {error}")
    model, memory_mib = meta.labels.get(labels.NODE_GPU_PRODUCT, "unknown"), device_memory_mib(meta.labels)
    devices = (
        GpuDevice(index=index, uuid=f"simulated-{meta.name}-{index}", model=model, memory_mib=memory_mib)
        for index in range(count)
    )
    return GpuReport(node=meta.name, devices=tuple(devices), simulated=True)
