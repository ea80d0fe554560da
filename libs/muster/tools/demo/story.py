"""The demo's script: two teams share two nodes of 8 GPUs."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from muster.tools.demo.client import TEAMS, DemoClient, JobView

QUOTA = 8


class Scene(NamedTuple):
    title: str
    text: str
    jobs: list[JobView]


async def story(client: DemoClient) -> AsyncIterator[Scene]:
    """Act, wait for the outcome, and yield it: four times."""
    await client.check_room()
    await client.clear()
    for team in TEAMS:
        await client.add_project(team, {"nodePools": [{"name": "default", "deservedGpus": QUOTA}]})

    for name, pods, gpus_per_pod in (("pretrain", 2, 4), ("finetune", 1, 4), ("evaluate", 1, 2)):
        await client.submit("team-a", name, pods=pods, gpus_per_pod=gpus_per_pod)
        jobs = await client.wait(f"{name} to start", lambda jobs: all(job.running for job in jobs.values()))
    yield Scene("team-a borrows idle GPUs", "Its quota is 8, but nobody else is here, so it runs 14.", jobs)

    await client.submit("team-b", "distill", pods=1, gpus_per_pod=4)
    jobs = await client.wait(
        "distill to reclaim its GPUs",
        lambda jobs: jobs["distill"].running and any(job.evicted for job in jobs.values()),
    )
    text = "It submits distill, which needs 4 GPUs. Two are idle, so only the smallest job that is enough is evicted."
    yield Scene("team-b takes its quota back", text, jobs)

    await client.submit("team-b", "rlhf", pods=3, gpus_per_pod=2)
    jobs = await client.wait("rlhf to say why it waits", lambda jobs: jobs["rlhf"].reason)
    yield Scene("A gang waits whole, and says why", "team-b submits rlhf: three pods that must start together.", jobs)

    await client.cancel("team-a", "pretrain")
    jobs = await client.wait("the waiting jobs to start", lambda jobs: all(job.running for job in jobs.values()))
    yield Scene("Then it starts whole", "team-a ends pretrain. The gang starts, and the evicted job comes back.", jobs)
