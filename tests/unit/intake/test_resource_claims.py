import pytest

from muster import offline
from muster.manifests import read_manifests
from tests.support.devices import API, claim, from_template, gpu_class, resource_slice
from tests.support.manifests import NOW_MS, kind, node, planned, pod, queue, save

DRIVER = "gpu.nvidia.com"
CLASS = kind(API, "DeviceClass", "gpu", spec=gpu_class(DRIVER))


def offering(name, gpus, slice_name="", **more):
    return kind(API, "ResourceSlice", slice_name or name, spec=resource_slice(DRIVER, name, gpus, **more))


def claiming(name, spec, **more):
    template = kind(API, "ResourceClaimTemplate", name, namespace="ns", spec={"spec": spec})
    return template, pod(name, resourceClaims=from_template(name), **more)


def test_claimed_gpus_are_counted_charged_and_kept_apart_from_the_device_plugins(tmp_path):
    cluster = [queue(), CLASS, node("dra", gpus=0), offering("dra", 4), node("plugin", gpus=1)]
    pods = [*claiming("a", claim("gpu", 3)), *claiming("b", claim("gpu", 2)), pod("c", gpus=1), pod("d", gpus=1)]
    result = offline.plan(read_manifests([save(tmp_path / "state.yaml", *cluster, *pods)]), NOW_MS)
    assert {each.name: each.node for each in result.pods} == {"a": "dra", "b": None, "c": "plugin", "d": None}
    assert result.queues[0].allocated.gpu == 4


def test_claimed_gpus_count_towards_quota(tmp_path):
    pods = claiming("a", claim("gpu"), priorityClassName="build")
    assert "within quota" in planned(tmp_path, CLASS, node("n", gpus=0), offering("n", 4), *pods)["a"].reason


def test_only_a_pools_latest_slices_count(tmp_path):
    slices = offering("n", 8, "old"), offering("n", 1, "new", generation=2)
    assert not planned(tmp_path, CLASS, node("n", gpus=0), *slices, *claiming("a", claim("gpu", 2)))["a"].node


def test_another_schedulers_claim_takes_its_devices_whatever_its_form(tmp_path):
    results = [{"request": "gpus", "driver": DRIVER, "pool": "n", "device": f"gpu-{index}"} for index in range(2)]
    status = {"allocation": {"devices": {"results": results}}}
    held = kind(API, "ResourceClaim", "c", namespace="ns", spec=claim("gpu", allocationMode="All"), status=status)
    other = pod("other", schedulerName="x", nodeName="n", resourceClaims=[{"name": "c", "resourceClaimName": "c"}])
    cluster = CLASS, node("n", gpus=0), offering("n", 2)
    assert not planned(tmp_path, *cluster, held, other, *claiming("a", claim("gpu")))["a"].node


def by_capacity():
    expression = "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('40Gi')) > 0"
    return kind(API, "DeviceClass", "gpu", spec={"selectors": [{"cel": {"expression": expression}}]})


@pytest.mark.parametrize(
    ("spec", "more", "reason"),
    [
        (claim("gpu", allocationMode="All"), [], "uses allocationMode All, which is not supported"),
        (claim("gpu", selectors=[{"cel": {"expression": "true"}}]), [], "uses selectors"),
        (claim("gpu", adminAccess=True), [], "uses adminAccess"),
        ({"devices": {"requests": [{"name": "r", "firstAvailable": [{}]}]}}, [], "uses firstAvailable"),
        (claim("gpu", 33), [], "from 1 to 32 devices"),
        (claim("typo"), [], "there is no DeviceClass 'typo'"),
        (claim("gpu"), [by_capacity()], "is not understood"),
        (claim("any"), [kind(API, "DeviceClass", "any"), offering("n", 2, kind="mig")], "has no whole GPU"),
    ],
)
def test_any_other_claim_waits_and_says_why(tmp_path, spec, more, reason):
    result = planned(tmp_path, CLASS, node("n", gpus=0), offering("n", 2), *more, *claiming("a", spec))["a"]
    assert not result.node
    assert reason in result.reason
