"""RunaiJobs through the whole pipeline, on simulated nodes."""

import pytest

from muster.proto.k8s.meta import Kind, Namespace
from muster.proto.k8s.pods import Pod
from muster.proto.resources import NodePool, Project
from tests.support.runai_jobs import Jobs, environment, template, workers
from tests.support.waiting import eventually

SERVICE = Kind("v1", "Service", "services", namespaced=True)

AS_PEOPLE_WRITE_IT = """
apiVersion: run.ai/v1
kind: Project
metadata: {name: TEAM, namespace: runai}
spec:
  deservedGpus: 4
  overQuotaWeight: 1
  nodePools:
    - {name: POOL, deservedGpus: 4}
---
apiVersion: v1
kind: Namespace
metadata: {name: TEAM}
---
apiVersion: run.ai/v1
kind: RunaiJob
metadata: {name: fsdp-training, namespace: TEAM}
spec:
  template:
    spec: {schedulerName: runai-scheduler}
  distributedTraining:
    workers:
      replicas: 4
      template:
        spec:
          containers:
            - {name: trainer, image: pytorch, resources: {limits: {nvidia.com/gpu: "8"}}}
"""


@pytest.fixture
async def jobs(site):
    await site.nodes("a")
    await site.team("vision")
    return Jobs(site.kube, site.name("vision"))


async def test_a_project_and_a_distributed_job_apply_as_written_run_and_are_reported(site, sandbox, kube):
    team, pool = site.name("training"), site.name("main")
    text = AS_PEOPLE_WRITE_IT.replace("TEAM", team).replace("POOL", pool)
    await site.pool()
    await site.nodes("a", "b", "c", "d")
    sandbox.kubectl("apply", "-f-", stdin=text)
    try:
        jobs = Jobs(kube, team)
        await jobs.reaches("fsdp-training", phase="Running", running=4, message="")
        pods = await jobs.pods("fsdp-training", 4)
        assert len({pod["spec"]["nodeName"] for pod in pods.values()}) == 4
        last, leader = pods["fsdp-training-worker-3"], f"fsdp-training-worker-0.fsdp-training.{team}.svc"
        assert [last["spec"][field] for field in ("hostname", "subdomain", "schedulerName", "restartPolicy")] == [
            *("fsdp-training-worker-3", "fsdp-training", "runai-scheduler", "Never")
        ]
        assert environment(last).items() >= {
            *{"RUNAI_PROJECT": team, "RUNAI_JOB_NAME": "fsdp-training", "WORLD_SIZE": "4", "RANK": "3"}.items(),
            *{"MASTER_ADDR": leader, "MASTER_PORT": "29500", "PET_MASTER_ADDR": leader}.items(),
            *{"PET_NNODES": "4", "PET_NODE_RANK": "3", "PET_NPROC_PER_NODE": "8"}.items(),
        }
        service = (await kube.get(SERVICE, f"{team}/fsdp-training"))["spec"]
        assert (service["clusterIP"], service["publishNotReadyAddresses"]) == ("None", True)
        assert service["selector"].items() <= last["metadata"]["labels"].items()

        async def reported():
            project, nodes = (await kube.get(Project, team)).status, (await kube.get(NodePool, pool)).status
            assert [(each.name, each.gpus.allocated) for each in project.node_pools] == [(pool, 32)]
            assert (nodes.nodes, nodes.gpus, nodes.allocated_gpus, nodes.nvlink) == (4, 32, 32, False)
            return True

        await eventually(reported)
        row = sandbox.kubectl("get", "project", team, "--no-headers").split()
        assert row[:-1] == [team, team, "4", "32", "32", "32", "True"]
    finally:
        await kube.delete(Namespace, team)  # Its Project cannot go while work runs in it.
        sandbox.kubectl("delete", "--wait=false", "--ignore-not-found", "-f-", stdin=text)


async def test_preemption_and_suspension_use_no_retry(site, jobs):
    await jobs.submit("train", backoffLimit=0, distributedTraining=workers(2, template(4)))
    await jobs.reaches("train", phase="Running")
    first = await jobs.pods("train", 2)

    await jobs.submit("urgent", labels={"priorityClassName": "medium"}, template=template(4))
    await jobs.reaches("urgent", phase="Running")
    await jobs.pods("train", 2, other_than=first)
    await jobs.reaches("train", phase="Pending", failures=0)

    await jobs.change("urgent", suspend=True, backoffLimit=0)
    await jobs.reaches("urgent", phase="Stopped")
    await jobs.pods("urgent", 0)
    await jobs.reaches("train", phase="Running", running=2, failures=0)

    await jobs.change("train", suspend=True)
    await jobs.pods("train", 0)
    await jobs.change("urgent", suspend=False)
    await jobs.reaches("urgent", phase="Running", failures=0)
    await jobs.reaches("train", phase="Stopped", failures=0)


async def test_a_sweep_completes_and_a_failed_pod_stays_for_its_logs(jobs):
    await jobs.submit("sweep", completions=3, parallelism=2, template=template(run_seconds=0.1))
    await jobs.submit("broken", backoffLimit=0, template=template(run_seconds=0, exit_code=3))
    await jobs.submit("overdue", backoffLimit=0, template={"spec": template()["spec"] | {"activeDeadlineSeconds": 1}})
    status = await jobs.reaches("sweep", phase="Completed", succeeded=3)
    assert "" < status.start_time <= status.completion_time
    indexes = {name: environment(pod)["JOB_COMPLETION_INDEX"] for name, pod in (await jobs.pods("sweep", 3)).items()}
    assert indexes == {"sweep-0": "0", "sweep-1": "1", "sweep-2": "2"}
    await jobs.reaches("broken", "container main exited with code 3", phase="Failed", failures=1)
    assert (await jobs.pods("broken", 1))["broken-0"]["status"]["phase"] == "Failed"
    await jobs.reaches("overdue", "DeadlineExceeded", phase="Failed")


async def test_a_job_that_cannot_have_its_pods_says_why_and_goes_on_when_it_can(site, jobs):
    await site.pod("vision", "clash-0", 0)
    await site.apply("v1", "Service", "taken", {"namespace": jobs.namespace}, spec={"clusterIP": "None"})
    await jobs.submit("clash", completions=2, parallelism=2, template=template())
    await jobs.submit("taken", distributedTraining=workers(2))
    async with site.sandbox.without_admission():
        await jobs.submit("x" * 55, distributedTraining=workers(2))
    await jobs.submit("imageless", template={"spec": {"containers": [{"name": "main"}]}})

    await jobs.reaches("clash", 'pods "clash-0" already exists', running=1)
    await jobs.reaches("taken", 'services "taken" already exists')
    await jobs.reaches("x" * 55, "may have 54 characters, not 55", phase="Pending")
    await jobs.reaches("imageless", "spec.containers[0].image: Required value")
    await site.event("vision", "cannot make pod imageless-0")

    await jobs.change("imageless", template=template())
    await jobs.kube.delete(Pod, f"{jobs.namespace}/clash-0", grace_seconds=0)
    await jobs.reaches("imageless", phase="Running", message="")
    await jobs.reaches("clash", running=2, message="")
