"""Reports in; /metrics out. It only reads, so any number of replicas may run."""

from prometheus_client import REGISTRY

from muster.metrics_exporter.gauges import Gauges
from muster.proto.subjects import GPU_REPORTS, POOL_REPORTS
from muster.runtime import Runtime, Service, Settings


async def run(runtime: Runtime, _: Settings) -> None:
    gauges = Gauges()
    runtime.read(POOL_REPORTS, gauges.pools.__setitem__, gauges.pools.pop)
    runtime.read(GPU_REPORTS, gauges.nodes.__setitem__, gauges.nodes.pop)
    REGISTRY.register(gauges)


SERVICE = Service(name="metrics-exporter", settings=Settings, run=run, elected=False)
