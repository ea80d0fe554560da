import pytest

from muster.bus import ViewReader
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.labels import RESERVATION_NAMESPACE
from muster.proto.subjects import GPU_REPORTS
from tests.support.gpu_nodes import make_node
from tests.support.parts import bus, connect, kube, namespace, permissions, serve, start  # noqa: F401


@pytest.fixture
async def reports(bus, start):  # noqa: F811
    found = {}
    start(ViewReader(bus, GPU_REPORTS, found.__setitem__, found.pop))
    return found


@pytest.fixture
async def new_node(kube):  # noqa: F811
    names = []

    async def new_node(**options):
        names.append(await make_node(kube, **options))
        return names[-1]

    yield new_node
    for name in names:
        for pod in await kube.list(Pod, RESERVATION_NAMESPACE, fields=f"spec.nodeName={name}"):
            await kube.delete(Pod, pod.metadata.key, grace_seconds=0)
        await kube.delete(Node, name)
