"""One project's time from create to bound, while another sends the worst that the limits allow."""

import asyncio
import time
from itertools import count

import numpy as np
import uvloop

from muster.proto import labels
from tests.benchmarks.live import trials
from tests.benchmarks.live.arena import BORROWER, GPUS_PER_NODE, OWNER, arena
from tests.benchmarks.live.contenders import MUSTER
from tests.benchmarks.table import Row
from tests.support.extremes import worst_spec

PAUSE_SECONDS = 0.1
"""Between one create's answer and the next. Kubernetes, not Muster, limits the rate of requests."""
BACKLOG = 1000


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
    return [*rows, Row("  cores in use meanwhile", busiest, "", "", "", None)]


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
