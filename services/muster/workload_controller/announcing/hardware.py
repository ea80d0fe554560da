"""The news that a node or a GPU has become unhealthy. Pure."""

from collections.abc import Iterator
from datetime import datetime

import msgspec

from muster.proto.events import HardwareFacts
from muster.proto.k8s.meta import Condition, Fields, Object
from muster.proto.k8s.nodes import Node
from muster.proto.labels import SIMULATED
from muster.proto.reports import GpuReport
from muster.proto.units import to_ms
from muster.workload_controller.announcing.news import MAX_MESSAGE, News

_DAY_MS = 86_400_000


class _Condition(Condition, kw_only=True):
    last_transition_time: datetime | None = None


class _Status(Fields, kw_only=True):
    conditions: list[_Condition] = []


class NodeHealth(Object, kw_only=True):
    KIND = Node.KIND
    status: _Status = msgspec.field(default_factory=_Status)


class HardwareNews:
    def __init__(self) -> None:
        self._ready: dict[str, bool] = {}
        self._faults: dict[str, set[tuple[str, str]]] = {}  # Each GPU's UUID and problem, by node.

    def of_node(self, node: NodeHealth, pool: str, now_ms: int) -> Iterator[News]:
        """A new node is not ready at first, which is no news. One that has fallen silent always is."""
        meta = node.metadata
        if not (ready := next((each for each in node.status.conditions if each.type == "Ready"), None)):
            return
        was_ready = self._ready.get(meta.name, ready.status == "Unknown")
        self._ready[meta.name] = ready.status == "True"
        if was_ready and ready.status != "True":
            at_ms = to_ms(ready.last_transition_time) if ready.last_transition_time else now_ms
            message = (ready.message or ready.reason or "It is not ready")[:MAX_MESSAGE]
            simulated = meta.annotations.get(SIMULATED) == "true"
            facts = HardwareFacts(message=message, pool=pool, node=meta.name, simulated=simulated)
            yield News("node.unhealthy", f"{meta.uid}/{at_ms}", meta.name, at_ms, facts)

    def of_gpus(self, report: GpuReport, pool: str, now_ms: int) -> Iterator[News]:
        """Nothing says since when a GPU has had its fault, so a fault has one id for a whole day."""
        faults = {(device.uuid, device.problem): device.index for device in report.devices if device.problem}
        found: dict[tuple[str, str], int | None] = {("", report.problem): None} if report.problem else {**faults}
        known = self._faults.pop(report.node, set())
        if found:
            self._faults[report.node] = set(found)
        for uuid, problem in sorted(found.keys() - known):
            index = found[uuid, problem]
            facts = HardwareFacts(
                message=(problem if index is None else f"GPU {index}: {problem}")[:MAX_MESSAGE],
                pool=pool,
                node=report.node,
                gpu_uuid=uuid,
                gpu_index=index,
                simulated=report.simulated,
            )
            yield News(
                "gpu.unhealthy", f"{report.node}/{uuid}/{problem}/{now_ms // _DAY_MS}", report.node, now_ms, facts
            )

    def forget(self, node: str) -> None:
        self._ready.pop(node, None)
        self._faults.pop(node, None)
