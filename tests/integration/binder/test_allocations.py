"""The binder checks a plan's devices against its own watch, and takes back what it wrote for a plan that fails."""

import msgspec
import pytest

from muster.proto.allocations import ClaimAllocation
from muster.proto.k8s.devices import AllocatedDevice, DeviceClass, ResourceClaim, ResourceSlice
from muster.proto.k8s.nodes import only_node
from muster.proto.plans import Bind, PodRef
from tests.support.devices import API, claim, gpu_class, named, resource_slice

DRIVER = "gpu.example.com"


@pytest.fixture
async def claiming(cluster, binder):
    """A node with two GPUs. Returns a function that makes a pod and its claim, and gives a bind to one GPU."""
    inventory, made = binder.binder.allocator.inventory, set()
    device_class = await cluster.create(API, "DeviceClass", cluster.node, spec=gpu_class(DRIVER))
    inventory.put_class(cluster.node, msgspec.convert(device_class, DeviceClass))
    inventory.put_slice("gpus", msgspec.convert({"spec": resource_slice(DRIVER, cluster.node, 2)}, ResourceSlice))

    async def bind(name, claim_name, gpu):
        if claim_name not in made:
            made.add(claim_name)
            await cluster.create(API, "ResourceClaim", claim_name, spec=claim(cluster.node))
        spec = {"containers": [{"name": "main", "image": "none"}], "resourceClaims": named(claim_name)}
        pod = await cluster.create("v1", "Pod", name, spec=spec | {"schedulerName": "muster"})
        allocation = ClaimAllocation(
            claim=f"{cluster.namespace}/{claim_name}",
            devices=(AllocatedDevice(request="gpus", driver=DRIVER, pool=cluster.node, device=gpu),),
            node_selector=only_node(cluster.node),
        )
        reference = PodRef(namespace=cluster.namespace, name=name, uid=pod["metadata"]["uid"])
        return Bind(pod=reference, node=cluster.node, allocations=(allocation,))

    yield bind
    await cluster.kube.delete(DeviceClass, cluster.node)


async def users(cluster):
    found = await cluster.kube.list(ResourceClaim, cluster.namespace)
    return {it.metadata.name: [user.name for user in it.status.reserved_for] for it in found if it.status.allocation}


def plan(cluster, *binds):
    return msgspec.structs.replace(cluster.plan(), binds=binds)


@pytest.mark.parametrize(
    ("claim_name", "gpu", "cause"),
    [("other", "gpu-0", "is in use"), ("other", "gpu-7", "is not on offer"), ("first", "gpu-1", "other devices")],
)
async def test_a_gang_with_one_wrong_device_leaves_the_claims_as_they_were(
    cluster, binder, claiming, claim_name, gpu, cause
):
    assert not await binder.handle(plan(cluster, await claiming("running", "first", "gpu-0")))
    joins, own = await claiming("joins", "first", "gpu-0"), await claiming("own", "second", "gpu-1")
    rejection = await binder.handle(plan(cluster, joins, own, await claiming("wrong", claim_name, gpu)))
    assert cause in rejection.message
    assert await cluster.bound() == ["running"]
    assert await users(cluster) == {"first": ["running"]}

    assert not await binder.handle(plan(cluster, joins, own))
    assert await users(cluster) == {"first": ["running", "joins"], "second": ["own"]}


async def test_a_device_is_not_lost_when_the_watch_misses_its_claims_whole_life(cluster, binder, claiming):
    assert not await binder.handle(plan(cluster, await claiming("brief", "first", "gpu-0")))
    freed = {"status": {"allocation": None, "reservedFor": None}}
    await cluster.kube.merge_patch(ResourceClaim, f"{cluster.namespace}/first", freed, subresource="status")
    bind = await claiming("next", "second", "gpu-0")
    assert await binder.handle(plan(cluster, bind))
    assert not await binder.handle(plan(cluster, bind))
