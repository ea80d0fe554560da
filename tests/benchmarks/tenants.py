"""One project's time to a bind beside another's worst pods, and its time to a reason behind another's backlog."""

import asyncio
import time
from itertools import count
from statistics import median

import numpy as np
import uvloop

from muster.proto import labels
from muster.proto.k8s.pods import Pod
from tests.benchmarks.live import trials
from tests.benchmarks.live.arena import BORROWER, GPUS_PER_NODE, OWNER, arena, bounded
from tests.benchmarks.live.contenders import MUSTER
from tests.benchmarks.table import Row
from tests.support.extremes import worst_spec

PAUSE_SECONDS = 0.1
"""Between one create's answer and the next. Kubernetes, not Muster, limits the rate of requests."""
BACKLOG, UNSCHEDULABLE = 1000, 3000


def run(scale=1.0):
    nodes = max(round(500 * scale), 10)
    idle, attacked, sent, cores = uvloop.run(_measure(nodes, scale))
    rows = []
    for percent, most in ((50, 3), (99, None)):
        ours, other = (1000 * np.percentile(seconds, percent) for seconds in (attacked, idle))
        name = f"Tenants: create to bound on {nodes:,} nodes beside {sent:,} of another's worst pods, p{percent}"
        target, met = (f"at most {most}x", bool(ours <= most * other)) if most else ("", None)
        rows.append(Row(name, f"{ours:.1f} ms", f"idle {other:.1f} ms", f"{ours / other:.2f}x", target, met))
    busiest = ", ".join(f"{name} {share:.2f}" for name, share in cores[:8])
    rows.append(Row("  cores in use meanwhile", busiest, "", "", "", None))
    idle, behind = uvloop.run(_reasons(nodes, backlog := round(UNSCHEDULABLE * scale)))
    name = f"Tenants: create to reason behind {backlog:,} of another's unschedulable pods, p50"
    ratio = behind / idle
    return [*rows, Row(name, f"{behind:.2f} s", f"idle {idle:.2f} s", f"{ratio:.2f}x", "at most 3x", ratio <= 3)]


async def _reasons(nodes, backlog):
    async with arena(MUSTER, nodes) as at:
        idle = [await _seconds_to_reason(at, f"idle-{i}") for i in range(3)]
        await at.create([_too_large(at, f"backlog-{i}", BORROWER) for i in range(backlog)])
        return median(idle), median([await _seconds_to_reason(at, f"behind-{i}") for i in range(3)])


async def _seconds_to_reason(at, name):
    began = time.perf_counter()
    await at.kube.create(_too_large(at, name, OWNER))
    async with bounded(f"pod {name} gets no reason"):
        while not (await at.kube.get(Pod, f"{OWNER}/{name}")).status.conditions:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return time.perf_counter() - began


def _too_large(at, name, namespace):
    pod = at.pod(name, namespace)
    pod["spec"]["containers"][0]["resources"]["limits"] = {labels.GPU: str(GPUS_PER_NODE + 1)}
    return pod


async def _measure(nodes, scale):
    async with arena(MUSTER, nodes) as at:
        pods = max(round(300 * scale), 20)
        idle = await trials.one_by_one(at, [at.pod(f"idle-{i}", OWNER) for i in range(pods)], pause_seconds=0.05)
        backlog = [_unlike_others(at, n) for n in range(round(BACKLOG * scale))]
        await at.create(backlog)
        sent = count(1)

        async def send():
            for n in sent:
                await at.kube.create(_worst(at, n))
                await asyncio.sleep(PAUSE_SECONDS)

        sending = asyncio.create_task(send())
        await asyncio.sleep(10 * scale)
        before, began = at.cpu_seconds(), time.perf_counter()
        attacked = await trials.one_by_one(at, [at.pod(f"pod-{i}", OWNER) for i in range(pods)], pause_seconds=0.05)
        seconds = time.perf_counter() - began
        cores = [(name, used / seconds) for name, used in (at.cpu_seconds() - before).most_common()]
        if sending.done():
            sending.result()
        sending.cancel()
        return idle, attacked, len(backlog) + next(sent) - 1, cores


def _worst(at, n):
    """No two have a selector in common. Every other one fits no node."""
    pod = at.pod(f"worst-{n}", BORROWER)
    pod["spec"] |= worst_spec(f"w{n}", {"limits": {labels.GPU: str(1 + GPUS_PER_NODE * (n % 2))}})
    return pod


def _unlike_others(at, n):
    """It has a shape of its own, and waits for ever: for a larger node, or as non-preemptible work without quota."""
    pod, gpus = at.pod(f"waiting-{n}", BORROWER), 1 + GPUS_PER_NODE * (n % 2)
    pod["spec"]["containers"][0]["resources"] = {"requests": {"cpu": f"{n + 1}m"}, "limits": {labels.GPU: str(gpus)}}
    pod["metadata"]["labels"] = {labels.PREEMPTIBILITY: "non-preemptible"} if gpus == 1 else {}
    return pod
