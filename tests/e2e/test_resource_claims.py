"""Kubernetes' own controller makes claims from templates and frees them. The driver's ResourceSlices are simulated."""

import pytest

from muster.proto.k8s.devices import ResourceClaim
from tests.support.devices import API, claim, from_template, gpu_class, resource_slice
from tests.support.waiting import eventually

CONFIG = {"opaque": {"driver": "gpu.example.com", "parameters": {"mode": "fast"}}}


@pytest.fixture
async def claims(site):
    """One node with 3 GPUs, and a template `two`. Returns a function that lists the allocated claims."""
    driver = f"gpu.{site.name('example')}.com"
    await site.pool()
    await site.nodes("n", gpus=0)
    await site.team("a", quota=3)
    await site.apply(API, "DeviceClass", site.name("gpu"), spec=gpu_class(driver))
    await site.apply(API, "ResourceSlice", site.name("n"), spec=resource_slice(driver, site.name("n"), 3))
    spec = claim(site.name("gpu"), 2)
    spec["devices"]["config"] = [CONFIG]
    await site.apply(API, "ResourceClaimTemplate", "two", {"namespace": site.name("a")}, spec={"spec": spec})

    async def allocated():
        found = await site.kube.list(ResourceClaim.KIND, site.name("a"))
        return [each["status"] for each in found if "allocation" in each["status"]]

    return allocated


async def test_a_claim_is_allocated_charged_and_released(site, claims):
    await site.pod("a", "first", 0, resourceClaims=from_template("two"))
    await site.runs("a", "first")
    (status,) = await claims()
    assert [result["device"] for result in status["allocation"]["devices"]["results"]] == ["gpu-0", "gpu-1"]
    assert status["allocation"]["devices"]["config"] == [CONFIG | {"source": "FromClaim"}]
    assert [user["name"] for user in status["reservedFor"]] == ["first"]

    await site.pod("a", "second", 0, resourceClaims=from_template("two"))
    await site.waits("a", "second", "2 devices of class")
    await site.end("a", "first")
    await site.runs("a", "second")
    assert [status["reservedFor"][0]["name"] for status in await claims()] == ["second"]

    await site.end("a", "second")

    async def released():
        return not await claims()

    await eventually(released)


async def test_higher_priority_takes_a_claims_gpus(site, claims):
    await site.pod("a", "low", 0, resourceClaims=from_template("two"))
    await site.runs("a", "low")
    await site.pod("a", "high", 0, resourceClaims=from_template("two"), priorityClassName="high")
    await site.runs("a", "high")
    await site.is_gone("a", "low")
