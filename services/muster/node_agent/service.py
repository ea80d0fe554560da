"""An inventory, real or simulated, is a part of the runtime that keeps its nodes' keys in GPU_REPORTS current."""

from muster.node_agent.nvml import NvmlInventory
from muster.node_agent.simulated import simulated_inventory
from muster.proto.subjects import GPU_REPORTS
from muster.runtime import Runtime, Seconds, Service, Settings, SettingsError


class AgentSettings(Settings, frozen=True):
    node_name: str = ""
    simulated: bool = False
    inventory_seconds: Seconds = 30

    def __post_init__(self) -> None:
        if not self.simulated and not 0 < len(self.node_name) <= 253:
            raise SettingsError("MUSTER_NODE_NAME must be this node's name, unless MUSTER_SIMULATED is true")


async def run(runtime: Runtime, settings: AgentSettings) -> None:
    reports = runtime.write(GPU_REPORTS)
    if settings.simulated:
        runtime.start(simulated_inventory(runtime.kube, reports))
    else:
        runtime.start(NvmlInventory(settings.node_name, reports, settings.inventory_seconds))


SERVICE = Service(name="node-agent", settings=AgentSettings, run=run, elected=False)
