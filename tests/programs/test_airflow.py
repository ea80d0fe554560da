"""Airflow's real KubernetesPodOperator."""

import asyncio
from pathlib import Path

import pytest

from muster.proto import labels
from muster.proto.k8s.pods import Pod
from tests.support.cli import Cli
from tests.support.programs import environment, virtual_environment
from tests.support.waiting import eventually

pytestmark = [pytest.mark.programs, pytest.mark.timeout(600)]

TASK = Path(__file__).parent / "clients" / "airflow_task.py"


@pytest.fixture
async def start_task(site, tmp_path):
    airflow = virtual_environment("apache-airflow==3.3.2", "apache-airflow-providers-cncf-kubernetes==12.0.0")
    await site.nodes("node", gpus=4, **{labels.NODE_GPU_MEMORY: "81920"})
    await site.team("a", quota=0)
    await site.team("b", quota=4)
    started = []

    async def start(name, *arguments):
        """Returns the task's process, once its pod runs."""
        command = [airflow / "bin" / "python", TASK, site.name("a"), name, *arguments]
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
        task = await asyncio.create_subprocess_exec(*command, env=environment(site.sandbox, tmp_path, airflow), **pipes)
        started.append(task)

        async def placed():
            if task.returncode is not None:
                pytest.fail((await task.stdout.read()).decode())
            return (await site.placements("a")).get(name)

        await eventually(placed, seconds=120)
        return task

    yield start
    for task in started:
        if task.returncode is None:
            task.kill()
            await task.wait()


async def test_a_task_runs_on_half_a_gpu(site, start_task):
    task = await start_task("half", "0.5", "3")
    pod = await site.kube.get(Pod, f"{site.name('a')}/half")
    assert (pod.spec.scheduler_name, pod.metadata.annotations[labels.BOUND_GPU_PORTION]) == ("muster", "0.5")
    output, _ = await task.communicate()
    assert task.returncode == 0, output.decode()


async def test_a_preempted_task_fails_and_muster_says_why(site, start_task, tmp_path):
    task, muster = await start_task("train", "4"), Cli(tmp_path, MUSTER_SANDBOX=site.sandbox.folder)
    await site.pod("b", "owner", 4)
    output, _ = await task.communicate()
    assert task.returncode == 1, output.decode()
    assert await site.placements("a") == {}
    await eventually(lambda: f"{site.name('b')}/owner" in muster(f"why train -p {site.name('a')}", code=None).stdout)
