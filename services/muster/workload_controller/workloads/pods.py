"""What is kept of each pod of a workload: its node, phase and requests. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from muster.pipeline.accounting.cost import NodeGpus, PodSize, pod_size
from muster.proto import labels
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.k8s.pods import Pod
from muster.proto.units import to_ms
from muster.workload_controller.slim_pod import SlimPod
from muster.workloads.kinds import Workload

_UNKNOWN = NodeGpus()


class BarePod(Workload, kw_only=True):
    """A pod as its own top owner."""

    KIND = Pod.KIND


@dataclass(frozen=True, slots=True)
class WorkloadPod:
    meta: ObjectMeta
    node: str
    phase: str
    started_ms: int
    containers: tuple[tuple[str, str], ...]
    """Each one's name and image."""
    deadline_seconds: int | None
    serves: bool
    """Whether it is meant never to end, so that its controller would only replace it."""
    has_claims: bool
    priority_class: str
    size: PodSize
    devices: int
    """How many GPUs, replicas or MIG slices it has at the least."""

    @classmethod
    def of(cls, pod: SlimPod) -> "WorkloadPod":
        spec, status = pod.spec, pod.status
        size = pod_size(Pod(metadata=pod.metadata, spec=spec), managed=True)
        whole, shared = sum(count for _, count in size.accelerators), size.share.devices if size.share else 0
        return cls(
            pod.metadata,
            spec.node_name,
            status.phase,
            to_ms(status.start_time) if status.start_time else 0,
            tuple((container.name, container.image) for container in spec.containers),
            spec.active_deadline_seconds,
            spec.restart_policy == "Always" and pod.metadata.controller is not None,
            bool(spec.resource_claims),
            spec.priority_class_name,
            size,
            devices=max(whole, shared, bool(spec.resource_claims)),
        )

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def live(self) -> bool:
        return not self.finished and not self.meta.deletion_timestamp

    @property
    def stop_reason(self) -> str:
        """Set once Muster has told its kubelet to end it."""
        return self.meta.annotations.get(labels.STOP_REASON, "") if self.deadline_seconds == 1 else ""

    def gpu_milli(self, nodes: Mapping[str, NodeGpus]) -> Fraction | int:
        """A request by memory is no number of GPUs until the size of the device is known."""
        gpus, size = nodes.get(self.node, _UNKNOWN), self.size
        return (size._replace(share=None) if self.asked_memory_mib and not gpus.device_mib else size).gpu_milli(gpus)

    @property
    def asked_memory_mib(self) -> int:
        return share.memory_mib * share.devices if (share := self.size.share) else 0

    def gpu_memory_mib(self, nodes: Mapping[str, NodeGpus]) -> int:
        return self.asked_memory_mib or self.gpu_milli(nodes) * nodes.get(self.node, _UNKNOWN).device_mib // 1000
