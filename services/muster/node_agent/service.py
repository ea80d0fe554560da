"""Starts the node-agent, for one real node or for all of the sandbox's simulated nodes."""

from muster.infra.bus import Bus, ViewWriter
from muster.infra.runtime import Runtime, Service
from muster.node_agent.dra import ClaimIndex, SliceIndex
from muster.node_agent.node_agents import NodeAgents
from muster.node_agent.pods import BoundPod
from muster.node_agent.publisher import ReportPublisher
from muster.node_agent.settings import AgentSettings
from muster.node_agent.simulated import SimulatedNode
from muster.proto.k8s.devices import ResourceClaim, ResourceSlice
from muster.proto.k8s.nodes import Node
from muster.proto.labels import SIMULATED
from muster.proto.subjects import GPU_REPORTS


class BusConnection:
    """Connects to NATS beside the agent's work, not before it: limits hold even if it starts while NATS is down."""

    name = "NATS"

    def __init__(self, bus: Bus) -> None:
        self._bus, self.reports = bus, ViewWriter(bus, GPU_REPORTS)
        self.synced = self.reports.synced

    @property
    def problem(self) -> str:
        return self._bus.problem or self.reports.problem

    async def run(self) -> None:
        async with self._bus:
            await self.reports.run()


async def run(runtime: Runtime, settings: AgentSettings) -> None:
    reports = runtime.start(BusConnection(runtime.bus)).reports
    publisher = ReportPublisher(runtime, reports, only_node="" if settings.simulated else settings.node_name)
    agents = NodeAgents(runtime, settings, publisher)
    if settings.simulated:
        await _serve_simulated_nodes(runtime, settings, agents)
    else:
        from muster.node_agent.real_node import serve_real_node  # The sandbox need not load NVML and gRPC.

        await serve_real_node(runtime, settings, agents)


async def _serve_simulated_nodes(runtime: Runtime, settings: AgentSettings, agents: NodeAgents) -> None:
    slices, claims = SliceIndex(), ClaimIndex()

    def on_node(node: Node) -> None:
        if node.metadata.annotations.get(SIMULATED) == "true":
            agents.put_node(node)
            agents.serve(node.metadata.name, lambda host: SimulatedNode(host, slices, claims, settings.state_folder))
        else:
            agents.stop(node.metadata.name)

    runtime.watch(ResourceSlice, slices.put, slices.delete, optional=True)
    runtime.watch(ResourceClaim, claims.put, claims.delete, optional=True)
    # Pods first, so that no GPU is handed out before its holder is known.
    await runtime.watch(BoundPod, agents.put_pod, agents.delete_pod, fields="spec.nodeName!=").synced.wait()
    runtime.watch(Node, on_node, lambda name, _: agents.stop(name))


SERVICE = Service(name="node-agent", settings=AgentSettings, run=run, elected=False, uses_bus=False)
