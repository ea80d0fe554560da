"""Steady work on simulated nodes. Each pool has one story, told in rounds, in which every gang gets its turn."""

import asyncio
import itertools
import random
from typing import NamedTuple

from muster.kube import ApiError
from muster.proto.k8s.meta import Kind
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.resources import PodGroup
from muster.sandbox.nodes import simulated_node
from tests.chaos.checker import GANG, SIZE, Team
from tests.support.site import pod_spec

POOLS = {"gangs": (3, 4), "fractions": (1, 3), "reclaim": (2, 2), "priorities": (2, 2), "probe": (2, 2)}
"""Nodes, and GPUs on each."""
TEAMS = {
    "gangs": Team("gangs", 12),
    "fractions": Team("fractions", 3),
    "owner": Team("reclaim", 4),
    "guest": Team("reclaim", 0),
    "priorities": Team("priorities", 4),
    "probe": Team("probe", 4),
}
RUNAI_JOB = Kind("run.ai/v1", "RunaiJob", "runaijobs", namespaced=True)


class Work(NamedTuple):
    """A gang of bare pods, which nothing but the load makes again."""

    team: str
    name: str
    size: int
    gpus: float
    priority: str


async def until(condition):
    """It has no deadline: the run has one for each fault, and one for each recovery."""
    while not (result := condition()):  # noqa: ASYNC110
        await asyncio.sleep(0.03)
    return result


async def insist(request, *arguments, **options):
    """Through outages, as a controller would."""
    while True:
        try:
            return await request(*arguments, **options)
        except ApiError as error:
            if error.reason == "AlreadyExists":
                return None
            # An API server that has just started knows no kinds or namespaces yet.
            if not error.transient and error.status not in (403, 404):
                raise
        await asyncio.sleep(0.25)


class Load:
    def __init__(self, kube, checker, seed):
        self._kube, self._checker, self._seed = kube, checker, seed
        self._numbers, self._node_numbers = itertools.count(), itertools.count()

    async def set_up(self):
        for pool in POOLS:
            await self._create("run.ai/v1", "NodePool", {"name": pool}, spec={})
        for name, team in TEAMS.items():
            await self._create("v1", "Namespace", {"name": name})
            terms = {"name": team.pool, "deservedGpus": team.quota}
            await self._create("run.ai/v1", "Project", {"name": name}, spec={"nodePools": [terms]})
        await asyncio.gather(*(self.add_node(pool) for pool, (nodes, _) in POOLS.items() for _ in range(nodes)))

    async def add_node(self, pool):
        node = simulated_node(next(self._node_numbers), POOLS[pool][1])
        node["metadata"]["labels"]["runai/node-pool"] = pool
        await insist(self._kube.create, node)
        while (await insist(self._kube.get, Node, node["metadata"]["name"])).spec.taints:  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    async def run(self):
        def dice(story):
            return random.Random(f"{self._seed}-{story}")

        await asyncio.gather(
            self._contend(dice("gangs"), "gangs", [(2, 4), (3, 2), (2, 3), (3, 4), (4, 1)], 3),
            self._contend(dice("fractions"), "fractions", [(1, 0.3), (1, 0.5), (1, 0.7), (2, 0.6), (1, 1)], 3),
            self._displace(dice("reclaim"), ("guest", "train"), ("owner", "train")),
            self._displace(dice("priorities"), ("priorities", "low"), ("priorities", "medium")),
        )

    def work(self, team, size, gpus, priority="train", prefix=""):
        return Work(team, f"{prefix or team}-{next(self._numbers)}", size, gpus, priority)

    async def submit(self, work):
        if work.size > 1:
            metadata = {"namespace": work.team, "name": work.name}
            await self._create("scheduling.run.ai/v2alpha2", "PodGroup", metadata, spec={"minMember": work.size})
        for index in range(work.size):
            await self.submit_member(work, index)
        await until(lambda: work.name in self._checker.gangs)

    async def submit_member(self, work, index):
        notes = {GANG: work.name, SIZE: str(work.size)} | ({"pod-group-name": work.name} if work.size > 1 else {})
        notes |= {"gpu-fraction": str(work.gpus)} if work.gpus < 1 else {}
        metadata = {"namespace": work.team, "name": f"{work.name}-{index}", "annotations": notes}
        await self._create("v1", "Pod", metadata, spec=pod_spec(int(work.gpus), priorityClassName=work.priority))

    async def has_its_turn(self, work):
        """Wait until it runs whole, or has been evicted whole."""
        gang = self._checker.gangs[work.name]
        await until(lambda: len(gang.placed) >= work.size or (gang.evicted and not gang.placed))

    async def withdraw(self, work):
        self._checker.withdraw(work.name)
        for index in range(work.size):
            await insist(self._kube.delete, Pod, f"{work.team}/{work.name}-{index}")
        if work.size > 1:
            await insist(self._kube.delete, PodGroup, f"{work.team}/{work.name}")

    async def finish(self, work, seconds=0):
        await self.has_its_turn(work)
        await asyncio.sleep(seconds)
        await self.withdraw(work)

    async def probe(self):
        """Submit a RunaiJob, which takes every service of the pipeline, and return its name when its gang starts."""
        name = f"probe-{next(self._numbers)}"
        notes = {GANG: name, SIZE: "2", "muster.dev/run-seconds": "0.5"}
        workers = {"replicas": 2, "template": {"metadata": {"annotations": notes}, "spec": pod_spec(1)}}
        metadata = {"namespace": "probe", "name": name}
        await self._create("run.ai/v1", "RunaiJob", metadata, spec={"distributedTraining": {"workers": workers}})
        await until(lambda: name in self._checker.gangs and self._checker.gangs[name].started)
        return name

    async def withdraw_probe(self, name):
        self._checker.withdraw(name)
        await insist(self._kube.delete, RUNAI_JOB, f"probe/{name}")

    async def _contend(self, dice, team, shapes, count):
        """More is asked for than fits. Nothing here gives cause for an eviction."""

        async def live(work, seconds):
            await self.submit(work)
            await self.finish(work, seconds)

        while True:
            await asyncio.gather(
                *(live(self.work(team, *s), dice.uniform(0.2, 0.8)) for s in dice.sample(shapes, count))
            )
            await asyncio.sleep(dice.uniform(1, 3))

    async def _displace(self, dice, weak, strong):
        """The weak fill the pool with two gangs, and the strong need the room of one or both."""
        fillers = []
        while True:
            while len(fillers) < 2:
                fillers.append(self.work(weak[0], *dice.choice([(2, 1), (1, 2)]), weak[1]))
                await self.submit(fillers[-1])
                await self.has_its_turn(fillers[-1])
                fillers = await self._without_evicted(fillers)
            await asyncio.sleep(dice.uniform(1, 3))
            claimant = self.work(strong[0], *dice.choice([(1, 1), (2, 1), (2, 2)]), strong[1])
            await self.submit(claimant)
            await self.finish(claimant, dice.uniform(0.2, 0.8))
            fillers = await self._without_evicted(fillers)

    async def _without_evicted(self, works):
        evicted = [work for work in works if self._checker.gangs[work.name].evicted]
        for work in evicted:
            await self.finish(work)
        return [work for work in works if work not in evicted]

    async def _create(self, api_version, kind, metadata, **body):
        await insist(self._kube.create, {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body})
