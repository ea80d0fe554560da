"""Real child processes on a simulated GPU."""

import asyncio
import signal
import uuid

import msgspec
import pytest

from muster.node_agent.agent import Agent
from muster.node_agent.devices import Process
from muster.node_agent.dra import ClaimIndex, SliceIndex
from muster.node_agent.pods import BoundPod, NodePod, NodeState
from muster.node_agent.processes import PodProcess
from muster.node_agent.settings import AgentSettings
from muster.node_agent.simulated import SimulatedNode
from muster.proto import labels
from muster.proto.k8s.devices import ResourceClaim, ResourceSlice
from muster.proto.k8s.nodes import Node
from tests.support.devices import resource_slice
from tests.support.gpu_nodes import Children, share
from tests.support.waiting import eventually


class Bench(SimulatedNode):
    """A node whose GPU lists the test's children, and which keeps the agent's Events."""

    def __init__(self, children):
        fields = {"metadata": {"labels": {labels.NODE_GPU_MEMORY: "10000"}}, "status": {"capacity": {labels.GPU: 1}}}
        self.host, self.slices, self.claims = NodeState("n", msgspec.convert(fields, Node)), SliceIndex(), ClaimIndex()
        super().__init__(self.host, self.slices, self.claims)
        self.children, self.sizes, self.events, self.reports = children, {}, [], []

    def add_pod(self, annotations):
        uid = str(uuid.uuid4())
        pod = {"metadata": {"uid": uid, "annotations": annotations}, "spec": {"schedulerName": "muster"}}
        pod["status"] = {"phase": "Running"}
        self.host.pods[uid] = NodePod.of(msgspec.convert(pod, BoundPod), ["muster"])
        self.sizes[uid] = {}
        return uid

    async def pod(self, request, limit, *sizes, stubborn=False):
        uid = self.add_pod(share("simulated-n-0", request, limit))
        self.sizes[uid] = {await self.children.start(uid, stubborn): size for size in sizes}
        return uid, *self.sizes[uid]

    def processes_of(self, pod):
        alive = {child: size for child, size in self.sizes[pod.uid].items() if child.returncode is None}
        return [Process(child.pid, size, 50) for child, size in alive.items()]

    def warn(self, _node, _namespace, about, reason, message, cause):
        self.events.append((about.uid, reason, message))

    async def rounds(self, count):
        goal = len(self.reports) + count
        await eventually(lambda: len(self.reports) >= goal, every=0.01)


@pytest.fixture
async def bench(tmp_path):
    settings = AgentSettings(simulated=True, sample_seconds=0.01, stop_grace_seconds=0.3, proc_folder=str(tmp_path))
    tasks = []

    def spawn(work):
        tasks.append(asyncio.create_task(work))

    async with Children(tmp_path) as children:
        bench = Bench(children)
        spawn(Agent(bench.host, bench, settings, spawn, bench, bench.reports.append).run())
        yield bench
        for task in tasks:
            task.cancel()
        assert not [
            each for each in await asyncio.gather(*tasks, return_exceptions=True) if isinstance(each, Exception)
        ]


async def test_a_pod_above_its_limit_is_terminated_and_its_neighbour_is_not(bench):
    _, neighbour = await bench.pod(5000, 5000, 5000)
    uid, first, second = await bench.pod(2000, 3000, 1500, 1501)
    assert [await first.wait(), await second.wait()] == [-signal.SIGTERM] * 2
    ((about, reason, message),) = bench.events
    assert (about, reason, neighbour.returncode) == (uid, "GpuMemoryLimitExceeded", None)
    assert message.startswith("The pod uses 3001 MiB of GPU simulated-n-0, above its limit of 3000 MiB. Stopping")


async def test_a_process_that_ignores_sigterm_is_killed(bench):
    _, child = await bench.pod(2000, 2000, 2500, stubborn=True)
    assert await child.wait() == -signal.SIGKILL


async def test_a_bursting_pod_gives_way_when_its_neighbour_begins_to_grow(bench):
    uid, neighbour = await bench.pod(5000, 5000, 0)
    _, borrower = await bench.pod(2000, 9000, 8000)
    await bench.rounds(5)
    assert (borrower.returncode, bench.events) == (None, [])
    bench.sizes[uid][neighbour] = 400
    assert await borrower.wait() == -signal.SIGTERM
    assert "neighbours need 4600 MiB of their own requests and 1600 MiB are free" in bench.events[0][2]
    assert neighbour.returncode is None


async def test_a_process_that_cannot_be_tied_to_the_pod_is_left_alone(bench):
    uid, child = await bench.pod(2000, 2000, 100)
    (bench.children.proc / str(child.pid) / "cgroup").write_text("0::/system.slice/sshd.service\n")
    bench.sizes[uid][child] = 9000
    await bench.rounds(5)
    assert (child.returncode, bench.events) == (None, [])


async def test_the_pod_is_checked_at_each_signal_and_a_reused_pid_reaches_nobody(tmp_path):
    uid = str(uuid.uuid4())
    async with Children(tmp_path) as children:
        child = await children.start(uid)
        with PodProcess(tmp_path, child.pid, uid) as process:
            children.place(child.pid, uuid.uuid4())
            with pytest.raises(ProcessLookupError, match="no longer"):
                process.send(signal.SIGKILL)
            child.terminate()
            assert await child.wait() == -signal.SIGTERM
            children.place(child.pid, uid)  # As if the pid now belonged to another process of the pod.
            with pytest.raises(ProcessLookupError, match="No such process"):
                process.send(signal.SIGKILL)


async def test_a_claimed_gpu_is_held_and_credited(bench):
    uid = bench.add_pod({})
    bench.slices.put(msgspec.convert({"spec": resource_slice("gpu.nvidia.com", "n", 2)}, ResourceSlice))
    result = {"driver": "gpu.nvidia.com", "pool": "n", "device": "gpu-1"}
    status = {"allocation": {"devices": {"results": [result]}}, "reservedFor": [{"uid": uid}]}
    bench.claims.put(msgspec.convert({"status": status}, ResourceClaim))
    await bench.rounds(2)
    assert [device.uuid for device in bench.reports[-1].devices if device.held] == ["GPU-n-1"]
    assert [(use.pod_uid, use.uuid) for use in bench.reports[-1].uses] == [(uid, "GPU-n-1")]
