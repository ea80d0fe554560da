"""Sets up the agent for the real node that it runs on, with NVML, DCGM, the kubelet's socket and MPS."""

from muster.infra.runtime import Runtime
from muster.node_agent.dcgm import DcgmDevices
from muster.node_agent.devices import Devices, Sample
from muster.node_agent.dra import SliceIndex
from muster.node_agent.mps import MpsDaemon
from muster.node_agent.node_agents import NodeAgents
from muster.node_agent.nvml import NvmlDevices
from muster.node_agent.pod_resources import PodResources
from muster.node_agent.pods import BoundPod, NodeState
from muster.node_agent.settings import AgentSettings
from muster.pipeline.queues import Organisation
from muster.proto.k8s.devices import ResourceSlice
from muster.proto.k8s.nodes import Node
from muster.proto.resources import NodePool


async def serve_real_node(runtime: Runtime, settings: AgentSettings, agents: NodeAgents) -> None:
    name, slices = settings.node_name, SliceIndex()
    here = f"spec.nodeName={name}"
    runtime.watch(ResourceSlice, slices.put, slices.delete, fields=here, optional=True)
    await runtime.watch(BoundPod, agents.put_pod, agents.delete_pod, fields=here).synced.wait()
    runtime.watch(Node, agents.put_node, agents.delete_node, fields=f"metadata.name={name}")
    machine = RealNode(runtime, settings, agents.host(name), slices)
    agents.serve(name, lambda _: machine)
    runtime.spawn(machine.mps.run())


class RealNode:
    """The `Machine` that the agent runs on."""

    def __init__(self, runtime: Runtime, settings: AgentSettings, host: NodeState, slices: SliceIndex) -> None:
        self._host = host
        self._organisation: Organisation | None = None
        self._pools = runtime.cache(NodePool, self._on_pool_change, self._on_pool_change).objects
        self._devices: Devices = NvmlDevices(settings.window_seconds)
        if settings.dcgm_url:
            self._devices = DcgmDevices(settings.dcgm_url, self._devices, settings.sample_seconds / 2)
        self.pod_devices = PodResources(settings.pod_resources_socket, lambda: slices.on(host.name)).pod_devices
        self.mps = MpsDaemon(settings.mps_command, settings.mps_folder, settings.stop_grace_seconds, self._needs_mps)

    async def read(self) -> Sample:
        """An MPS daemon that will not run is reported with the node's other problems."""
        readings, problem = await self._devices.read()
        return Sample(readings, "; ".join(filter(None, (problem, self.mps.problem))))

    def _on_pool_change(self, *_: object) -> None:
        self._organisation = None

    def _needs_mps(self) -> bool:
        if any(pod.share and pod.share.mps for pod in self._host.pods.values()):
            return True
        if not self._host.node:
            return False
        self._organisation = self._organisation or Organisation(node_pools=self._pools.values())
        pool = self._pools.get(self._organisation.pool_of_node(self._host.node.metadata.labels))
        return pool is not None and pool.spec.gpu_sharing == "mps"
