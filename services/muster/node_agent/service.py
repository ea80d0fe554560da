"""Nodes and pods in; GPU reports, Events and the GPUs of reservation pods out."""

from muster.bus import Bus, ViewWriter
from muster.node_agent.claims import Claims, Offers
from muster.node_agent.hosts import Hosts
from muster.node_agent.outbox import Outbox
from muster.node_agent.pods import BoundPod, Host
from muster.node_agent.settings import AgentSettings
from muster.node_agent.simulated import SimulatedNode
from muster.proto.k8s.devices import ResourceClaim, ResourceSlice
from muster.proto.k8s.nodes import Node
from muster.proto.labels import SIMULATED
from muster.proto.subjects import GPU_REPORTS
from muster.runtime import Runtime, Service


class Publisher:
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
    reports = runtime.start(Publisher(runtime.bus)).reports
    outbox = Outbox(runtime, reports, only_node="" if settings.simulated else settings.node_name)
    hosts = Hosts(runtime, settings, outbox)
    if settings.simulated:
        await _serve_simulated_nodes(runtime, settings, hosts)
    else:
        from muster.node_agent.real_node import serve_real_node  # The sandbox need not load NVML and gRPC.

        await serve_real_node(runtime, settings, hosts)


async def _serve_simulated_nodes(runtime: Runtime, settings: AgentSettings, hosts: Hosts) -> None:
    offers, claims = Offers(), Claims()

    def parts(host: Host) -> tuple[SimulatedNode, SimulatedNode]:
        node = SimulatedNode(host, offers, claims, settings.state_folder)
        return node, node

    def on_node(node: Node) -> None:
        if node.metadata.annotations.get(SIMULATED) == "true":
            hosts.put_node(node)
            hosts.serve(node.metadata.name, parts)
        else:
            hosts.abandon(node.metadata.name)

    runtime.watch(ResourceSlice, offers.put, offers.delete, optional=True)
    runtime.watch(ResourceClaim, claims.put, claims.delete, optional=True)
    # Pods first, so that no GPU is handed out before its holder is known.
    await runtime.watch(BoundPod, hosts.put_pod, hosts.delete_pod, fields="spec.nodeName!=").synced.wait()
    runtime.watch(Node, on_node, lambda name, _: hosts.abandon(name))


SERVICE = Service(name="node-agent", settings=AgentSettings, run=run, elected=False, uses_bus=False)
