"""Keeps a `Host` for each node from the watches, and an `Agent` running for each that this process serves."""

import asyncio
from collections.abc import Callable

from muster.node_agent.agent import Agent
from muster.node_agent.devices import Devices, Kubelet
from muster.node_agent.outbox import Outbox
from muster.node_agent.pods import BoundPod, Host, Tenant
from muster.node_agent.settings import AgentSettings
from muster.node_agent.writes import Writes
from muster.proto.k8s.nodes import Node
from muster.proto.labels import BOUND_GPU_UUIDS, GPU_GROUP
from muster.runtime import Runtime


class Hosts:
    def __init__(self, runtime: Runtime, settings: AgentSettings, outbox: Outbox) -> None:
        self._runtime, self._settings, self._outbox = runtime, settings, outbox
        self._writes = Writes(runtime.kube, runtime.spawn)
        self._hosts: dict[str, Host] = {}
        self._agents: dict[str, tuple[Agent, asyncio.Task[None]]] = {}
        self._node_of: dict[str, str] = {}

    def host(self, name: str) -> Host:
        return self._hosts.get(name) or self._hosts.setdefault(name, Host(name))

    def serve(self, name: str, parts: Callable[[Host], tuple[Devices, Kubelet]]) -> None:
        if name not in self._agents:
            host, spawn = self.host(name), self._runtime.spawn
            agent = Agent(host, *parts(host), self._settings, spawn, self._writes, self._outbox.put)
            self._agents[name] = agent, spawn(agent.run())

    def abandon(self, name: str) -> None:
        if served := self._agents.pop(name, None):
            served[1].cancel()
        self.delete_node(name)

    def delete_node(self, name: str, _uid: str = "") -> None:
        self._outbox.delete(name)
        self.host(name).node = None
        self._tidy(name)

    def put_node(self, node: Node) -> None:
        name = node.metadata.name
        self.host(name).node = node
        self._outbox.keys.put_node(node.metadata)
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
        tenant = self.host(name).tenants[meta.key] = Tenant.of(pod, self._settings.scheduler_names)
        self._node_of[meta.key] = name
        self._notice(name, tenant)

    def delete_pod(self, key: str, _uid: str) -> None:
        if name := self._node_of.pop(key, None):
            self._notice(name, self._hosts[name].tenants.pop(key))
            self._tidy(name)

    def _notice(self, name: str, tenant: Tenant) -> None:
        if served := self._agents.get(name):
            served[0].notice(tenant)

    def _tidy(self, name: str) -> None:
        if name not in self._agents and not self._hosts[name].tenants and not self._hosts[name].node:
            del self._hosts[name]
