import json

import pytest
import yaml

from tests.support.site import job_spec
from tests.support.waiting import eventually


async def test_only_a_pod_that_lacks_nodes_is_unschedulable(site, sandbox):
    await site.nodes("n0")
    await site.team("capped", quota=2, gpuLimit=2)
    await site.team("red", quota=32)
    await site.pod("capped", "over", 4)
    await site.gang("red", "wide", 2, 8)

    assert (await site.waits("capped", "over", "limit of 2 GPUs")).reason == "OverLimit"
    assert (await site.waits("red", "wide-0")).reason == "Unschedulable"
    await site.event("capped", "limit of 2 GPUs")
    assert "limit of 2 GPUs" in sandbox.kubectl("describe", "pod", "over", "-n", site.name("capped"))

    def answer():
        return json.loads(site.muster("why", "over", "-n", site.name("capped"), "-o", "json"))["explanation"]

    explanation = await eventually(answer)
    assert explanation["reasons"][0] | {"type": "OverLimit", "asked": 4000, "bound": 2000} == explanation["reasons"][0]
    assert explanation["position"] == 1
    assert "4 GPUs" in explanation["remedy"]


async def test_bad_objects_say_what_is_wrong_and_harm_nobody_else(site):
    await site.nodes("n0")
    await site.team("red", quota=8)
    await site.namespace("loose")
    async with site.sandbox.without_admission():
        for name, parent in (("egg", "hen"), ("hen", "egg")):
            await site.apply("scheduling.run.ai/v2", "Queue", site.name(name), spec={"parentQueue": site.name(parent)})
        await site.pod("loose", "cyclic", labels={"kai.scheduler/queue": site.name("egg")})
        await site.pod("loose", "lost", labels={"kai.scheduler/queue": "nowhere"})
        await site.pod("red", "senseless", 0, annotations={"gpu-fraction": "NaN"})
    await site.pod("red", "fine")

    await site.runs("red", "fine")
    await site.waits("loose", "cyclic", "parentQueue")
    await site.waits("loose", "lost", "nowhere does not exist")
    await site.waits("red", "senseless", "gpu-fraction")


@pytest.mark.slow
async def test_a_snapshot_answers_what_if_and_holds_no_secrets(site, tmp_path):
    await site.nodes("n0")
    await site.team("guest")
    await site.team("red", quota=8)
    leak = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    await site.pod("guest", "borrower", 8, annotations=leak, env=[{"name": "TOKEN", "value": "hunter2"}])
    await site.runs("guest", "borrower")

    saved, change = tmp_path / "cluster.yaml", tmp_path / "change.yaml"
    site.muster("snapshot", str(saved))
    assert "hunter2" not in saved.read_text()
    metadata = {"name": "new", "namespace": site.name("red")}
    change.write_text(
        yaml.safe_dump({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": job_spec(8, env=[])})
    )

    pods = json.loads(site.muster("plan", "-f", str(saved), "-f", str(change), "-o", "json"))["pods"]
    fates = {pod["namespace"]: (pod["node"], pod["evictions"]) for pod in pods}
    assert fates[site.name("guest")] == (None, 1)
    assert fates[site.name("red")] == (site.name("n0"), 0)
    assert await site.placements("guest") == {"borrower": "n0"}
