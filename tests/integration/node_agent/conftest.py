import pytest

from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.labels import RESERVATION_NAMESPACE
from muster.sandbox.control_plane import NAMESPACE
from tests.support.gpu_nodes import agent_token, make_node
from tests.support.gpu_reports import Reading
from tests.support.parts import bus, connect, kube, kubeconfig_like, namespace, permissions, serve, start  # noqa: F401


@pytest.fixture
async def reports(kube, bus, start):  # noqa: F811
    return (await start(Reading(kube, bus)).reader()).reports


@pytest.fixture
def kubeconfig_on(control_plane, permissions, kube, tmp_path):  # noqa: F811
    """Gives the kubeconfig of an agent's pod on a node."""

    async def kubeconfig_on(node):
        token = await agent_token(kube, node)
        return kubeconfig_like(control_plane.kubeconfig, tmp_path / f"{node}.kubeconfig", token=token)

    return kubeconfig_on


@pytest.fixture
async def new_node(kube):  # noqa: F811
    names = []

    async def new_node(**options):
        names.append(await make_node(kube, **options))
        return names[-1]

    yield new_node
    for name in names:
        for pod in await kube.list(Pod, fields=f"spec.nodeName={name}"):
            if pod.metadata.namespace in (RESERVATION_NAMESPACE, NAMESPACE):
                await kube.delete(Pod, pod.metadata.key, grace_seconds=0)
        await kube.delete(Node, name)
