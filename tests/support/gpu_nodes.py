"""Nodes and bound pods for testing the node-agent without a scheduler or kubelet."""

import asyncio

from muster.proto import labels
from muster.proto.k8s.meta import Kind
from muster.proto.k8s.pods import Pod
from muster.sandbox.control_plane import NAMESPACE
from tests.support.parts import ACCOUNT, unique
from tests.support.waiting import eventually

EVENT = Kind("v1", "Event", "events", namespaced=True)


async def make_node(kube, gpus=2, simulated=True, **more_labels):
    node_labels = {labels.NODE_GPU_PRODUCT: "H100", labels.NODE_GPU_MEMORY: "10000", **more_labels}
    metadata = {"name": unique("n"), "labels": node_labels, "annotations": {labels.SIMULATED: str(simulated).lower()}}
    status = {"capacity": {labels.GPU: gpus}}
    await kube.create({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})
    return metadata["name"]


async def make_pod(kube, namespace, node, annotations=None, gpus=0, group="", scheduler="muster", running=True):
    await eventually(lambda: kube.list(ACCOUNT, namespace))
    metadata = {"name": unique("p"), "namespace": namespace, "annotations": annotations or {}}
    metadata["labels"] = {labels.GPU_GROUP: group} if group else {}
    container = {"name": "main", "image": "none", "resources": {"limits": {labels.GPU: gpus}}}
    spec = {"nodeName": node, "schedulerName": scheduler, "containers": [container]}
    await kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    key = f"{namespace}/{metadata['name']}"
    if running:
        await kube.merge_patch(Pod, key, {"status": {"phase": "Running"}}, subresource="status")
    return (await kube.get(Pod, key)).metadata


async def agent_token(kube, node):
    """What a kubelet would ask for: a token of the agent's account, bound to a pod on its node."""
    ours = {"app.kubernetes.io/name": "muster", "app.kubernetes.io/component": "node-agent"}
    metadata = {"name": unique("agent"), "namespace": NAMESPACE, "labels": ours}
    spec = {"nodeName": node, "serviceAccountName": "muster-node-agent", "containers": [{"name": "a", "image": "none"}]}
    await kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    running = {"status": {"phase": "Running"}}
    await kube.merge_patch(Pod, f"{NAMESPACE}/{metadata['name']}", running, subresource="status")
    request = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"]}}}
    return (await kube.post(ACCOUNT, f"{NAMESPACE}/muster-node-agent", "token", request))["status"]["token"]


def share(uuid, request_mib, limit_mib=None):
    return {
        labels.BOUND_GPU_UUIDS: uuid,
        labels.BOUND_GPU_REQUEST: str(request_mib),
        labels.BOUND_GPU_LIMIT: str(limit_mib or request_mib),
    }


async def reserved_gpu(kube, reservation):
    async def named():
        return (await kube.get(Pod, reservation.key)).metadata.annotations.get(labels.RESERVED_GPU)

    return await eventually(named)


async def warnings(kube, name, reason):
    events = await kube.list(EVENT, fields=f"involvedObject.name={name},reason={reason}")
    return [event["message"] for event in events]


class Children:
    """Real processes, which a /proc of the test's own places in pods."""

    def __init__(self, proc):
        self.proc, self._started = proc, []

    async def start(self, pod_uid, stubborn=False):
        script = ("trap '' TERM; " if stubborn else "") + "echo; exec sleep 300"
        child = await asyncio.create_subprocess_exec("sh", "-c", script, stdout=asyncio.subprocess.PIPE)
        self._started.append(child)
        await child.stdout.readline()
        self.place(child.pid, pod_uid)
        return child

    def place(self, pid, pod_uid):
        (self.proc / str(pid)).mkdir(parents=True, exist_ok=True)
        (self.proc / str(pid) / "cgroup").write_text(f"0::/kubepods/burstable/pod{pod_uid}/container\n")

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for child in self._started:
            if child.returncode is None:
                child.kill()
            await child.wait()
