import pytest

from muster.proto.k8s.pods import Pod


async def test_a_gang_and_its_replacement_keep_to_one_rack(site):
    await site.nodes("a0", "a1", rack="a")
    await site.nodes("b0", "b1", "b2", rack="b")
    await site.apply("kai.scheduler/v1alpha1", "Topology", site.name("dc"), spec={"levels": [{"nodeLabel": "rack"}]})
    await site.team("red", quota=40)
    rule = {"topology": site.name("dc"), "requiredTopologyLevel": "rack"}
    await site.gang("red", "train", 2, 8, group={"topologyConstraint": rule, "stalenessGracePeriod": "-1s"})
    first, second = await site.runs("red", "train-0", "train-1")
    assert {first, second} == {"a0", "a1"}

    await site.end("red", "train-1")
    await site.pod("red", "squatter", 8, nodeSelector={"rack": "a"}, priorityClassName="build")
    await site.runs("red", "squatter")
    await site.member("red", "train", 2, 8)
    await site.waits("red", "train-2", "within one rack")

    await site.end("red", "squatter")
    assert await site.runs("red", "train-2") == [second]


async def test_work_falls_back_to_its_next_pool_rather_than_evict(site):
    await site.nodes("fast", pool="h100")
    await site.nodes("slow", pool="a100")
    await site.team("red", quota=8, pools=("h100", "a100"))
    await site.team("guest", pools=("h100",))
    await site.pod("guest", "borrower", 8)
    await site.runs("guest", "borrower")

    await site.pod("red", "first", 8)
    assert await site.runs("red", "first") == ["slow"]
    assert await site.placements("guest") == {"borrower": "fast"}

    await site.pod("red", "second", 8)
    assert await site.runs("red", "second") == ["fast"]
    assert await site.placements("guest") == {}


@pytest.mark.slow
async def test_fractions_fill_one_gpu_and_are_still_counted_after_a_restart(site, sandbox, kube):
    await site.nodes("n0", gpus=1)
    await site.team("red", quota=2)
    for name, fraction in (("half", "0.5"), ("most", "0.4"), ("rest", "0.1")):
        await site.pod("red", name, 0, annotations={"gpu-fraction": fraction})
    await site.runs("red", "half", "most", "rest")
    pods = await kube.list(Pod, site.name("red"))
    assert len({pod.metadata.annotations["muster.dev/devices"] for pod in pods}) == 1

    await sandbox.restart("scheduler")
    await site.pod("red", "more", 0, annotations={"gpu-fraction": "0.1"})
    await site.waits("red", "more", "0.1 GPUs")
    await site.end("red", "rest")
    assert await site.runs("red", "more") == ["n0"]
