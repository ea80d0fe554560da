"""Builds an `OccupancySnapshot` on demand, and shares it between concurrent requests."""

import asyncio
import time
from typing import NamedTuple

from muster.api.cluster.inventory import Inventory
from muster.api.cluster.occupancy import OccupancySnapshot
from muster.api.cluster.org_units import OrgUnits
from muster.infra import clock
from muster.infra.bus import ViewCache, ViewReader
from muster.infra.runtime import Runtime
from muster.proto.reports import GangReport
from muster.proto.subjects import GANG_REPORTS, WORKLOADS

REUSE_FACTOR = 10
"""A snapshot is reused for this many times the CPU time that it took, which bounds its cost however many are asking."""
NODES_PER_YIELD = 50

_ZONE, _HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"


class _Gang(NamedTuple):
    workload_uid: str
    pod_uids: tuple[str, ...]
    reserved_ms: dict[str, int] | None


class OccupancyCache:
    def __init__(self, runtime: Runtime, org_units: OrgUnits, inventory: Inventory) -> None:
        self._org_units, self._inventory = org_units, inventory
        self._gangs: dict[str, _Gang] = {}
        self._gang_view = ViewReader(runtime.bus, GANG_REPORTS, self._put_gang, self._gangs.pop)
        self._workload_view = ViewCache(runtime.bus, WORKLOADS)
        self._lock = asyncio.Lock()
        self._latest: OccupancySnapshot | None = None
        self._expires_at = 0.0
        runtime.spawn(self._gang_view.run())
        runtime.spawn(self._workload_view.run())

    async def snapshot(self) -> OccupancySnapshot:
        async with self._lock:
            if not self._latest or time.monotonic() >= self._expires_at:
                began = time.thread_time()
                self._latest = await self._build()
                self._expires_at = time.monotonic() + REUSE_FACTOR * (time.thread_time() - began)
            return self._latest

    def _put_gang(self, key: str, report: GangReport) -> None:
        reservation = report.state.reservation
        self._gangs[key] = _Gang(report.workload.uid, report.pod_uids, reservation.since_ms if reservation else None)

    async def _build(self) -> OccupancySnapshot:
        inventory, organisation, gangs = self._inventory, self._org_units.watch.current, self._gangs.values()
        owners = {pod: gang.workload_uid for gang in gangs for pod in gang.pod_uids}
        reserved = {node: (uid, ms) for uid, _, nodes in gangs if nodes for node, ms in nodes.items()}
        snapshot = OccupancySnapshot(self._workload_view.values, owners, reserved, clock.now_ms())
        levels = {name: self._levels(pool.topology) for name, pool in organisation.pools.items()}
        # Stale measurements would mislead.
        reports = {} if inventory.gpu_reports.problem else inventory.gpu_reports.reports
        for number, (name, node) in enumerate(sorted(inventory.nodes.items()), 1):
            pool = organisation.pool_of_node(node.labels)
            snapshot.add_node(node, pool, levels.setdefault(pool, [_ZONE]), reports.get(name), inventory.gpu_pods(name))
            if not number % NODES_PER_YIELD:
                await asyncio.sleep(0)
        snapshot.finish(levels)
        snapshot.problem = inventory.gpu_reports.problem or self._workload_view.problem or self._gang_view.problem
        return snapshot

    def _levels(self, topology: str) -> list[str]:
        if found := self._inventory.topologies.get(topology):
            return [level.node_label for level in found.spec.levels if level.node_label != _HOST]
        return [_ZONE]
