from prometheus_client.parser import text_string_to_metric_families

from muster.bus import ViewWriter
from muster.proto.message import Amounts
from muster.proto.reports import GpuDevice, GpuReport, PoolReport, QueueReport
from muster.proto.subjects import GPU_REPORTS, POOL_REPORTS
from tests.support.waiting import eventually

MODEL = 'odd "model"\n'


async def test_reports_become_gauges_that_vanish_with_their_subject(serve, bus, start):
    served = await serve("metrics-exporter")
    pools, gpus = start(ViewWriter(bus, POOL_REPORTS)), start(ViewWriter(bus, GPU_REPORTS))
    queue = QueueReport(
        name="team-a",
        quota=Amounts(gpu_milli=8000),
        limit=Amounts(gpu_milli=-1, cpu_milli=-1, memory_bytes=2**30),
        allocated=Amounts(gpu_milli=2500),
        waiting_gangs=3,
    )
    devices = tuple(GpuDevice(index=n, uuid=str(n), model=MODEL, memory_mib=1024) for n in range(2))
    pools.put("default", PoolReport(name="default", nodes=1, queues=(queue,)))
    pools.complete()
    gpus.put("n1", GpuReport(node="n1", devices=devices, simulated=True))
    await served.ready()

    async def series(name, **labels):
        families = text_string_to_metric_families((await served.get("/metrics"))[1])
        samples = (sample for family in families for sample in family.samples if sample.name == f"muster_{name}")
        return [sample.value for sample in samples if labels.items() <= sample.labels.items()]

    assert await series("queue_quota", pool="default", queue="team-a", resource="gpu") == [8]
    assert await series("queue_allocated", resource="gpu") == [2.5]
    assert await series("queue_limit") == [2**30]
    assert await series("queue_waiting_gangs") == [3]
    assert await eventually(lambda: series("node_gpus", node="n1", model=MODEL, simulated="true")) == [2]
    assert await series("node_gpu_memory_bytes") == [2**31]

    async def vanished():
        return not await series("queue_quota") and not await series("node_gpus")

    pools.put("default", PoolReport(name="default", nodes=1))
    gpus.delete("n1")
    await eventually(vanished)
    assert await series("pool_nodes") == [1]
