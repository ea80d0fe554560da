from muster.bus import ViewReader
from muster.node_agent import nvml
from muster.proto.k8s.nodes import Node
from muster.proto.subjects import GPU_REPORTS
from tests.support.parts import unique
from tests.support.waiting import eventually


async def test_one_agent_reports_every_simulated_node_and_no_other(serve, kube, bus, start):
    reports, real, simulated, absurd = {}, unique("a"), unique("b"), unique("c")
    await serve("node-agent", simulated=True)
    start(ViewReader(bus, GPU_REPORTS, reports.__setitem__, reports.pop))
    labels = {"nvidia.com/gpu.product": "H100", "nvidia.com/gpu.memory": "81559"}
    for name, gpus in {real: 2, simulated: 2, absurd: 10**9}.items():
        metadata = {"name": name, "labels": labels, "annotations": {"muster.dev/simulated": str(name != real).lower()}}
        status = {"capacity": {"nvidia.com/gpu": gpus}}
        await kube.create({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})
    await eventually(lambda: simulated in reports and absurd in reports)
    assert real not in reports
    assert reports[simulated].simulated
    assert [(d.index, d.model, d.memory_mib) for d in reports[simulated].devices] == [
        (n, "H100", 81559) for n in (0, 1)
    ]
    assert "more than the 1024 GPUs" in reports[absurd].problem
    for name in (real, simulated, absurd):
        await kube.delete(Node, name)
    await eventually(lambda: simulated not in reports)


async def test_an_agent_reports_its_own_node_and_is_ready_with_or_without_a_driver(serve, bus, start):
    reports = {}
    await (await serve("node-agent", node_name="gpu-1.example.com")).ready()
    start(ViewReader(bus, GPU_REPORTS, reports.__setitem__, reports.pop))
    report = await eventually(lambda: reports.get("gpu-1.example.com"))
    assert report == nvml.read("gpu-1.example.com")
    assert report.devices or report.problem.startswith("cannot use the NVIDIA driver")
