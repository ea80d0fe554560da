"""The agent as a node runs it. The driver's library, the kubelet's socket and the MPS daemon are stand-ins."""

import json
import os
import signal
import tempfile
from pathlib import Path

import pytest

from muster.proto import labels
from muster.proto.k8s.devices import ResourceSlice
from muster.proto.k8s.pods import Pod
from muster.proto.resources import NodePool
from tests.support.devices import API, resource_slice
from tests.support.driver import gpu
from tests.support.gpu_nodes import Children, make_pod, reserved_gpu, share, warnings
from tests.support.grpc_server import grpc_server
from tests.support.parts import unique
from tests.support.waiting import eventually

WITH_DRIVER = """
import sys
sys.path.insert(0, {root!r})
from muster.cli.main import main
from tests.support.driver import Driver
Driver(file={file!r}).install()
sys.argv = ["muster", "serve", "node-agent"]
main()
"""


def field(number, *parts):
    """Protobuf's wire format, written out so that the agent's field numbers are checked against a second copy."""
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    size = [len(body)] if len(body) < 128 else [len(body) & 127 | 128, len(body) >> 7]
    return bytes([number << 3 | 2, *size]) + body


class Kubelet:
    def __init__(self, socket):
        self.socket, self._pods = socket, b""

    def give(self, pod, *resources):
        self._pods += field(1, field(1, pod.name), field(2, pod.namespace), field(3, field(1, "main"), *resources))

    def list_pods(self, _request, _context):
        return self._pods


@pytest.fixture
def kubelet():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        kubelet = Kubelet(f"{folder}/kubelet.sock")
        with grpc_server(f"unix:{kubelet.socket}", "v1.PodResourcesLister", List=kubelet.list_pods):
            yield kubelet


@pytest.mark.slow
async def test_gpus_are_named_credited_and_enforced_even_by_an_agent_that_starts_without_nats(
    serve, kube, namespace, new_node, reports, kubeconfig_on, kubelet, private_nats, tmp_path
):
    node, file = await new_node(simulated=False), tmp_path / "gpus.json"
    offer = {"metadata": {"name": node}, "spec": resource_slice("gpu.nvidia.com", node, 1)}
    await kube.create({"apiVersion": API, "kind": "ResourceSlice", **offer})
    reservation = await make_pod(kube, labels.RESERVATION_NAMESPACE, node, gpus=1, group="g", running=False)
    modest, greedy = [await make_pod(kube, namespace, node, share("GPU-a", 2000)) for _ in range(2)]
    sliced, claimant = [await make_pod(kube, namespace, node) for _ in range(2)]
    kubelet.give(sliced, field(2, field(1, "nvidia.com/mig-1g.5gb"), field(2, "MIG-x")))
    kubelet.give(claimant, field(5, field(4, field(2, "gpu.nvidia.com"), field(3, node), field(4, "gpu-0"))))
    async with Children(tmp_path / "proc") as children:
        kept, stopped = await children.start(modest.uid), await children.start(greedy.uid)
        shared = gpu("GPU-a", samples=[60], processes=[[kept.pid, 900], [stopped.pid, 2100]], work=[[kept.pid, 60]])
        file.write_text(json.dumps([shared, gpu("GPU-b", mig=[gpu("MIG-x", instance=1)]), gpu(f"GPU-{node}-0")]))
        private_nats.stop()
        agent = await serve(
            "node-agent",
            WITH_DRIVER.format(root=str(Path(__file__).parents[3]), file=str(file)),
            node_name=node,
            kubeconfig=await kubeconfig_on(node),
            sample_seconds=0.2,
            proc_folder=children.proc,
            pod_resources_socket=kubelet.socket,
        )
        assert await eventually(lambda: stopped.returncode) == -signal.SIGTERM
        (message,) = await eventually(lambda: warnings(kube, greedy.name, "GpuMemoryLimitExceeded"))
        assert message.endswith(f"2100 MiB of GPU GPU-a, above its limit of 2000 MiB. Stopping process {stopped.pid}")
        kubelet.give(reservation, field(2, field(1, labels.GPU), field(2, "GPU-a")))
        assert await reserved_gpu(kube, reservation) == "GPU-a"
        assert (await agent.get("/readyz"))[0] == 503

        private_nats.start()
        await agent.ready()
        report = await eventually(lambda: reports.get(node))
        assert kept.returncode is None
    assert (report.problem, report.simulated) == ("", False)
    assert [(d.held, d.shared_as) for d in report.devices] == [(True, "g"), (True, ""), (True, "")]
    assert {use.pod_uid: (use.uuid, use.utilization_percent, use.memory_mib) for use in report.uses} == {
        modest.uid: ("GPU-a", 60, 900),
        greedy.uid: ("GPU-a", 0, 0),
        sliced.uid: ("MIG-x", 0, 0),
        claimant.uid: (f"GPU-{node}-0", 0, 0),
    }
    await kube.delete(ResourceSlice, node)


@pytest.mark.slow
async def test_mps_runs_while_the_pool_or_a_client_needs_it_and_what_is_missing_is_reported(
    serve, kube, namespace, new_node, reports, kubeconfig_on, tmp_path
):
    pool, daemon, pids = unique("pool"), tmp_path / "daemon", tmp_path / "pipes" / "pids"
    node = await new_node(simulated=False, **{labels.NODE_POOL: pool})
    missing = {"pod_resources_socket": tmp_path / "none", "mps_command": daemon}
    own = {"node_name": node, "kubeconfig": await kubeconfig_on(node)}
    agent = await serve("node-agent", sample_seconds=0.05, mps_folder=pids.parent, **own, **missing)
    await agent.ready()
    report = await eventually(lambda: reports.get(node))
    assert report.devices or report.problem.startswith("cannot use the NVIDIA driver")
    assert "cannot ask the kubelet" in report.problem
    assert "MPS" not in report.problem

    def running():
        started = pids.read_text().split() if pids.exists() else []
        return [int(pid) for pid in started if Path(f"/proc/{pid}").exists()]

    spec = {"gpuSharing": "mps"}
    await kube.create({"apiVersion": "run.ai/v1", "kind": "NodePool", "metadata": {"name": pool}, "spec": spec})
    try:
        await eventually(lambda: "cannot start the MPS daemon" in reports[node].problem)
        daemon.write_text('#!/bin/sh\necho $$ >> "$CUDA_MPS_PIPE_DIRECTORY/pids"\nexec sleep 300\n')
        daemon.chmod(0o755)
        (first,) = await eventually(running)
        client = await make_pod(kube, namespace, node, share("GPU-a", 100) | {labels.BOUND_MPS_THREADS: "25"})
    finally:
        await kube.delete(NodePool, pool)
    os.kill(first, signal.SIGKILL)
    await eventually(lambda: running() and first not in running() and "MPS" not in reports[node].problem)
    await kube.delete(Pod, client.key, grace_seconds=0)
    await eventually(lambda: not running())
