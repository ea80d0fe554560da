"""Keeps each node's state from the watches, and runs an `Agent` for each node that this process serves."""

import asyncio
from collections.abc import Callable

from muster.infra.runtime import Runtime
from muster.node_agent.agent import Agent
from muster.node_agent.devices import Machine
from muster.node_agent.kube_writer import KubeWriter
from muster.node_agent.pods import BoundPod, NodePod, NodeState
from muster.node_agent.publisher import ReportPublisher
from muster.node_agent.settings import AgentSettings
from muster.proto.k8s.nodes import Node
from muster.proto.labels import BOUND_GPU_UUIDS, GPU_GROUP


class NodeAgents:
    def __init__(self, runtime: Runtime, settings: AgentSettings, publisher: ReportPublisher) -> None:
        self._runtime, self._settings, self._publisher = runtime, settings, publisher
        self._writer = KubeWriter(runtime.kube, runtime.spawn)
        self._hosts: dict[str, NodeState] = {}
        self._agents: dict[str, tuple[Agent, asyncio.Task[None]]] = {}
        self._node_of: dict[str, str] = {}

    def host(self, name: str) -> NodeState:
        return self._hosts.get(name) or self._hosts.setdefault(name, NodeState(name))

    def serve(self, name: str, machine_of: Callable[[NodeState], Machine]) -> None:
        if name not in self._agents:
            host, spawn = self.host(name), self._runtime.spawn
            agent = Agent(host, machine_of(host), self._settings, spawn, self._writer, self._publisher.put)
            self._agents[name] = agent, spawn(agent.run())

    def stop(self, name: str) -> None:
        if served := self._agents.pop(name, None):
            served[1].cancel()
        self.delete_node(name)

    def delete_node(self, name: str, _uid: str = "") -> None:
        self._publisher.delete(name)
        self.host(name).node = None
        self._drop_if_unused(name)

    def put_node(self, node: Node) -> None:
        name = node.metadata.name
        self.host(name).node = node
        self._publisher.keys.put_node(node.metadata)
        if served := self._agents.get(name):
            served[0].wake()

    def put_pod(self, pod: BoundPod) -> None:
        meta, name, phase = pod.metadata, pod.spec.node_name, pod.status.phase
        if phase in ("Succeeded", "Failed"):
            self.delete_pod(meta.key, meta.uid)
            return
        shares = GPU_GROUP in meta.labels or BOUND_GPU_UUIDS in meta.annotations
        if self._settings.simulated and phase == "Pending" and not shares:
            return  # A burst of binds should cost the sandbox nothing.
        tracked = self.host(name).pods[meta.key] = NodePod.of(pod, self._settings.scheduler_names)
        self._node_of[meta.key] = name
        self._on_pod_change(name, tracked)

    def delete_pod(self, key: str, _uid: str) -> None:
        if name := self._node_of.pop(key, None):
            self._on_pod_change(name, self._hosts[name].pods.pop(key))
            self._drop_if_unused(name)

    def _on_pod_change(self, name: str, pod: NodePod) -> None:
        if served := self._agents.get(name):
            served[0].on_pod_change(pod)

    def _drop_if_unused(self, name: str) -> None:
        if name not in self._agents and not self._hosts[name].pods and not self._hosts[name].node:
            del self._hosts[name]
