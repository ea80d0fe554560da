"""What is timed. A pod counts as bound when the arena's watch shows it on a node."""

import asyncio
import time
from collections import Counter
from random import Random
from typing import NamedTuple

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tests.benchmarks.live.arena import BORROWER, GPUS_PER_NODE, OWNER, bounded
from tests.benchmarks.live.contenders import post_bindings

QUIET_SECONDS = 3
"""Longer than a status write is held back after the last bind."""


class Burst(NamedTuple):
    pods: int
    began: float
    first_bind: float
    last_bind: float
    cpu_seconds: Counter
    """By process."""

    @property
    def rate(self):
        return (self.pods - 1) / (self.last_bind - self.first_bind)

    @property
    def seconds(self):
        return self.last_bind - self.began


async def waiting(arena, count, *, starts=False):
    """The pods wait because the scheduler's process is stopped. The burst begins when it is started again."""
    scheduler, pods = arena.own.get("scheduler"), [arena.pod(f"pod-{i}", starts=starts) for i in range(count)]
    if scheduler:
        scheduler.stop()
    await arena.create(pods)
    await arena.calm()

    async def release():
        if scheduler:
            scheduler.spawn()
        else:
            nodes = {pod["metadata"]["name"]: f"node-{i % arena.nodes}" for i, pod in enumerate(pods)}
            await post_bindings(arena.kubeconfig, BORROWER, nodes)

    return await _burst(arena, pods, release())


async def submitted(arena, count, gang_size=1):
    """The burst begins with the first create. Each gang is a PodGroup, created just before its pods."""
    manifests = []
    for first in range(0, count, gang_size):
        gang, size = f"gang-{first}" if gang_size > 1 else "", min(gang_size, count - first)
        manifests += [arena.pod_group(gang, size)] if gang else []
        manifests += [arena.pod(f"pod-{first + i}", gang=gang) for i in range(size)]
    return await _burst(arena, [m for m in manifests if m["kind"] == "Pod"], arena.create(manifests))


async def idle(arena, count):
    return await one_by_one(arena, [arena.pod(f"pod-{i}") for i in range(count)], pause_seconds=0.05)


async def reclaim(arena, count):
    """The borrower takes every GPU that is left. Then each of the owner's pods needs one of its pods evicted."""
    fillers = [arena.pod(f"filler-{i}") for i in range(arena.nodes * GPUS_PER_NODE - len(arena.bound_at))]
    await arena.create(fillers)
    await arena.bound(fillers)
    await arena.calm()
    seconds = await one_by_one(arena, [arena.pod(f"owed-{i}", OWNER) for i in range(count)], pause_seconds=0.3)
    await arena.calm()
    assert len(arena.bound_at) == arena.nodes * GPUS_PER_NODE, "each pod should have displaced exactly one"
    return seconds


async def status_writes(arena):
    """Wait until the workload-controller has nothing left to write. Returns its count, and when that last rose."""
    count, rose_at = None, None
    async with bounded("status is still being written"), aiohttp.ClientSession() as session:
        began = time.perf_counter()
        while True:
            async with session.get(arena.own["workload-controller"].metrics_url) as response:
                families = text_string_to_metric_families(await response.text())
            metrics, now = {s.name: s.value for family in families for s in family.samples}, time.perf_counter()
            if count not in (None, metrics["muster_status_writes_total"]):
                rose_at = now
            count = metrics["muster_status_writes_total"]
            if not metrics["muster_status_backlog"] and now - (rose_at or began) > QUIET_SECONDS:
                return round(count), rose_at
            await asyncio.sleep(0.1)


async def _burst(arena, pods, cause):
    before, began = arena.cpu_seconds(), time.perf_counter()
    await cause
    times = await arena.bound(pods)
    return Burst(len(pods), began, min(times), max(times), arena.cpu_seconds() - before)


async def one_by_one(arena, pods, pause_seconds):
    """The seconds from sending each create until the bind. Pauses vary, so as not to keep step with any timer."""
    random, seconds = Random(0), []
    for pod in pods:
        await asyncio.sleep(pause_seconds * random.uniform(0.5, 1.5))
        began = time.perf_counter()
        await arena.kube.create(pod)
        [bound_at] = await arena.bound([pod])
        seconds.append(bound_at - began)
    return seconds
