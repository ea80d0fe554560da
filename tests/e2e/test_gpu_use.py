"""What the scheduler and the workload-controller make of the agent's reports. The GPUs and their use are simulated."""

from muster.proto.k8s.nodes import Node
from muster.workloads.kinds import Job
from tests.support.site import job_spec
from tests.support.waiting import eventually


async def test_an_idle_workload_is_warned_and_stopped_and_no_other(site):
    await site.pool()
    await site.nodes("n")
    rules = {"training": {"maxIdle": "1s"}}
    spec = {"nodePools": [{"name": site.name("main")}], "schedulingRules": rules}
    await site.apply("run.ai/v1", "Project", site.name("a"), spec=spec)
    await site.namespace("a")
    jobs = {"busy": (1, "90"), "unmeasured": (1, "unknown"), "no-gpu": (0, "0"), "idle": (1, "0")}
    for name, (gpus, use) in jobs.items():
        spec = job_spec(gpus)
        spec["template"]["metadata"] = {"annotations": {"muster.dev/gpu-utilization": use}}
        await site.apply("batch/v1", "Job", name, {"namespace": site.name("a")}, spec=spec)

    async def stopped():
        return [job.metadata.name for job in await site.kube.list(Job, site.name("a")) if job.suspended]

    assert (await site.event("a", "Will be stopped in"))["involvedObject"]["name"] == "idle"
    await site.event("a", "Stopped: its GPUs have idled for")
    assert await eventually(stopped) == ["idle"]


async def test_a_gpu_with_an_error_is_out_of_service_until_it_clears(site):
    async def faults(text):
        await site.kube.merge_patch(
            Node, site.name("n"), {"metadata": {"annotations": {"muster.dev/gpu-faults": text}}}
        )

    await site.pool()
    await site.nodes("n", gpus=2)
    await site.team("a")
    await faults("0=XID 79")
    await site.pod("a", "probe", 3)
    await site.waits("a", "probe", "out of service")
    await site.pod("a", "both", 2)
    assert "XID 79" in (await site.waits("a", "both", "1 GPU out of service")).message
    await faults(None)
    await site.runs("a", "both")
