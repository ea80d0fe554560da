import pytest

from muster.proto.k8s.pods import Pod
from muster.proto.resources import Department, Project
from muster.sandbox.nodes import Size, set_nodes
from muster.tools.demo.client import GPUS_PER_NODE, NODES, TEAMS, DemoClient, DemoError, job_spec
from muster.tools.demo.story import QUOTA, story
from muster.workloads.kinds import Job
from tests.support.waiting import eventually


@pytest.fixture
async def stage(kube):
    await set_nodes(kube, Size(len(NODES), GPUS_PER_NODE))
    client = DemoClient(kube)
    await kube.apply({"apiVersion": Department.KIND.api_version, "kind": "Department", "metadata": {"name": "story"}})
    for team in TEAMS:  # In `default`, the quotas that other tests have left would raise their fair shares.
        await client.add_project(team, {"nodePools": [{"name": "default", "deservedGpus": QUOTA}]})
        await kube.merge_patch(Project, team, {"spec": {"department": "story"}})
    yield client
    await client.clear()
    for team in TEAMS:
        await kube.merge_patch(Project, team, {"spec": {"department": None}})
    await set_nodes(kube, Size(0))


def placed(scene):
    return {job.name: job.nodes.total() for job in scene.jobs}


@pytest.mark.slow
async def test_the_demo_story_holds_through_a_scheduler_restart(stage, sandbox, kube):
    scenes = story(stage)

    borrowing = await anext(scenes)
    assert placed(borrowing) == {"pretrain": 2, "finetune": 1, "evaluate": 1}
    finetune = await kube.list(Pod, "team-a", labels="job-name=finetune")

    sandbox.kill("scheduler")  # team-b submits while there is no scheduler.
    reclaiming = await anext(scenes)
    assert placed(reclaiming) == {"pretrain": 2, "finetune": 1, "evaluate": 0, "distill": 1}
    assert [job.name for job in reclaiming.jobs if job.evicted] == ["evaluate"]

    waiting = await anext(scenes)
    assert placed(waiting)["rlhf"] == 0
    reason = next(job.reason for job in waiting.jobs if job.name == "rlhf")
    assert "6 GPUs" in reason
    assert "fair share" in reason

    await sandbox.restart("scheduler")
    starting = await anext(scenes)
    assert placed(starting) == {"finetune": 1, "evaluate": 1, "distill": 1, "rlhf": 3}
    assert [job.name for job in starting.jobs if job.evicted] == ["evaluate"]
    still_running = await kube.list(Pod, "team-a", labels="job-name=finetune")
    assert [pod.metadata.uid for pod in still_running] == [pod.metadata.uid for pod in finetune]


@pytest.mark.parametrize(("gpus", "phase"), [(4, "Running"), (9, "Pending")])
async def test_the_demo_names_a_users_job_that_is_in_its_way_and_touches_nothing(stage, kube, gpus, phase):
    await stage.add_project("team-b", {"nodePools": [{"name": "default", "deservedGpus": 8}]})
    metadata = {"namespace": "team-b", "name": "mine"}
    await kube.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": job_spec(1, gpus)})

    async def phases():
        return [pod.status.phase for pod in await kube.list(Pod, "team-b", labels="job-name=mine")]

    async def has_phases(*wanted):
        return await phases() == list(wanted)

    try:
        await eventually(lambda: has_phases(phase))
        with pytest.raises(DemoError, match=r"in its way: Job team-b/mine\."):
            await anext(story(stage))
        assert await kube.list(Job, labels="muster.dev/demo") == []
        assert await phases() == [phase]
    finally:
        await kube.delete(Job, "team-b/mine")
        await eventually(has_phases)
    await stage.check_room()


async def test_the_demo_names_a_node_that_is_in_its_way(stage, kube):
    await set_nodes(kube, Size(len(NODES) + 1, GPUS_PER_NODE))
    with pytest.raises(DemoError, match=r"in its way: Node node-2\."):
        await anext(story(stage))
