"""The agent as the sandbox runs it, on simulated nodes."""

import pytest

from muster.node_agent.simulated import FAULTS, MEMORY_USED, UTILIZATION
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.labels import RESERVATION_NAMESPACE
from tests.support.gpu_nodes import make_pod, reserved_gpu, share, warnings
from tests.support.waiting import eventually


async def test_reservations_and_faults_are_reported_without_waiting_for_a_sample(serve, kube, new_node, reports):
    await serve("node-agent", simulated=True, sample_seconds=60)
    real, node, absurd = await new_node(simulated=False), await new_node(gpus=3), await new_node(gpus=10**9)
    await eventually(lambda: node in reports and absurd in reports)
    assert real not in reports
    assert reports[node].simulated
    assert [(d.index, d.model, d.memory_mib) for d in reports[node].devices] == [(n, "H100", 10000) for n in range(3)]
    assert "more than the 1024 GPUs" in reports[absurd].problem

    await kube.merge_patch(Node, node, {"metadata": {"annotations": {FAULTS: "0=XID 79, 1=XID 13"}}})
    await eventually(lambda: [d.problem for d in reports[node].devices] == ["XID 79 (fallen off the bus)", "", ""])
    assert await eventually(lambda: warnings(kube, node, "GpuUnhealthy")) == [
        f"GPU 0 (simulated-{node}-0) is out of scheduling: XID 79 (fallen off the bus)"
    ]
    reservation = await make_pod(kube, RESERVATION_NAMESPACE, node, gpus=1, group="g", running=False)
    assert await reserved_gpu(kube, reservation) == f"simulated-{node}-1"
    await eventually(lambda: [(d.held, d.shared_as) for d in reports[node].devices][:2] == [(False, ""), (True, "g")])

    await kube.delete(Pod, reservation.key, grace_seconds=0)
    await kube.merge_patch(Node, node, {"metadata": {"annotations": {FAULTS: "soon"}}})
    await eventually(lambda: not any(d.held or d.problem for d in reports[node].devices))
    assert "'soon' is not like 0=XID 79" in reports[node].problem
    await kube.delete(Node, node)
    await eventually(lambda: node not in reports)


@pytest.mark.slow
async def test_use_goes_to_workloads_and_gpus_stay_put_across_a_restart(
    serve, kube, namespace, new_node, reports, tmp_path
):
    settings = {"simulated": True, "sample_seconds": 0.05, "state_folder": tmp_path}
    agent, node = await serve("node-agent", **settings), await new_node(gpus=3)

    def uses():
        return {use.pod_uid: use for use in reports[node].uses} if node in reports else {}

    first = await make_pod(kube, namespace, node, gpus=1)
    await eventually(lambda: first.uid in uses())
    whole = await make_pod(kube, namespace, node, gpus=1)
    uuid = await reserved_gpu(kube, await make_pod(kube, RESERVATION_NAMESPACE, node, gpus=1, group="g"))
    idle = await make_pod(kube, namespace, node, share(uuid, 2000) | {UTILIZATION: "0", MEMORY_USED: "500"})
    greedy = await make_pod(kube, namespace, node, share(uuid, 2000) | {MEMORY_USED: "2001"})
    await make_pod(kube, namespace, node, share(uuid, 2000) | {UTILIZATION: "unknown"})
    await make_pod(kube, namespace, node, share(uuid, 2000) | {UTILIZATION: "0"}, scheduler="default-scheduler")
    await make_pod(kube, namespace, node, share(uuid, 2000) | {UTILIZATION: "0"}, running=False)
    await kube.delete(Pod, first.key, grace_seconds=0)
    await eventually(lambda: set(uses()) == {whole.uid, idle.uid, greedy.uid} and uses()[idle.uid].idle_ms > 200)
    assert (uses()[idle.uid].memory_mib, uses()[greedy.uid].idle_ms, uses()[whole.uid].idle_ms) == (500, 0, 0)
    (message,) = await eventually(lambda: warnings(kube, greedy.name, "GpuMemoryLimitExceeded"))
    assert f"2001 MiB of GPU {uuid}, above its limit of 2000 MiB. It is simulated" in message

    held = uses()[whole.uid].uuid
    agent.process.kill()
    await serve("node-agent", **settings)
    await kube.merge_patch(Pod, whole.key, {"metadata": {"annotations": {UTILIZATION: "7"}}})
    await eventually(lambda: uses()[whole.uid].utilization_percent == 7)
    assert uses()[whole.uid].uuid == held != f"simulated-{node}-0"
