"""Muster, kube-scheduler and bare Bindings, one after another, each on a fresh control plane with simulated nodes."""

from types import SimpleNamespace

import numpy as np
import uvloop

from tests.benchmarks.live import trials
from tests.benchmarks.live.arena import arena
from tests.benchmarks.live.contenders import KUBE_SCHEDULER, MUSTER, NOBODY
from tests.benchmarks.table import Row

GANG_SIZES = (8, 512)
RECLAIMS = 20


def run(scale=1.0):
    """The rows, and the most Bindings a second that the API server takes."""
    nodes = max(round(500 * scale), 10)
    bare, peer, ours = (uvloop.run(_measure(each, nodes)) for each in (NOBODY, KUBE_SCHEDULER, MUSTER))
    rows = [*_waiting_rows(ours, peer, bare, nodes), *_submitted_rows(ours, peer), *_latency_rows(ours, peer, nodes)]
    return rows, bare.waiting.rate


async def _measure(contender, nodes):
    pods, found = 6 * nodes, SimpleNamespace()
    async with arena(contender, nodes) as at:
        found.waiting = await trials.waiting(at, pods)
        await at.clear()
        found.starting = await trials.waiting(at, pods, starts=True)
        if contender is NOBODY:
            return found
        await at.clear()
        found.idle = await trials.idle(at, pods // 10)
        found.submitted, found.status = {}, {}
        if contender is KUBE_SCHEDULER:
            await at.clear()
            found.submitted[1] = await trials.submitted(at, pods)
            return found
        for size in (*GANG_SIZES, 1):
            await at.clear()
            before, _ = await trials.status_writes(at)
            found.submitted[size] = await trials.submitted(at, pods, size)
            after, last_write = await trials.status_writes(at)
            found.status[size] = after - before, last_write
        found.reclaim = await trials.reclaim(at, RECLAIMS)
    return found


def _waiting_rows(ours, peer, bare, nodes):
    def rates(name, burst, other, who, least=None):
        ratio = burst.rate / other.rate
        shown = f"{ratio:.0%}" if who == "Binding ceiling" else f"{ratio:.2f}x"
        target, met = (f"at least {least}x", ratio >= least) if least else ("", None)
        return Row(name, f"{burst.rate:,.0f} pods/s", f"{who} {other.rate:,.0f}/s", shown, target, met)

    def cpu_ms(burst):
        return 1000 * burst.cpu_seconds.total() / burst.pods

    name = f"Live: {ours.waiting.pods:,} waiting pods onto {nodes:,} nodes, first bind to last"
    yield rates(name, ours.waiting, peer.waiting, "kube-scheduler", 2)
    yield rates("  as a share of the ceiling", ours.waiting, bare.waiting, "Binding ceiling")
    yield _times("  from the start of the scheduler's process", ours.waiting.seconds, peer.waiting.seconds, "s")
    yield _times("  CPU per pod, with the control plane's", cpu_ms(ours.waiting), cpu_ms(peer.waiting), "ms")
    yield rates("  with immediate starts", ours.starting, peer.starting, "kube-scheduler")
    yield rates("  with immediate starts, as a share of the ceiling", ours.starting, bare.starting, "Binding ceiling")


def _submitted_rows(ours, peer):
    """kube-scheduler has no gangs, so it is given the easier task of binding the same pods one by one."""
    for size, burst in sorted(ours.submitted.items()):
        name = f"Live: {burst.pods:,} pods {'alone' if size == 1 else f'in gangs of {size}'}, first create to last bind"
        yield _times(name, burst.seconds, peer.submitted[1].seconds, "s", most=1)
        yield Row("  CPU per pod, by process", _busiest(burst), _busiest(peer.submitted[1]), "", "", None)
        writes, last_write = ours.status[size]
        when = f"{last_write - burst.last_bind:.1f} s after the last bind" if last_write else "before the last bind"
        yield Row("  last status write", f"{when}, of {writes:,}" if writes else "none needed", "", "", "", None)


def _busiest(burst):
    return ", ".join(
        f"{name} {1000 * seconds / burst.pods:.1f} ms" for name, seconds in burst.cpu_seconds.most_common(5)
    )


def _latency_rows(ours, peer, nodes):
    for percent in (50, 99):
        ours_ms, peer_ms = (1000 * np.percentile(side.idle, percent) for side in (ours, peer))
        yield _times(f"Live: create to bound on an idle cluster, p{percent}", ours_ms, peer_ms, "ms", most=2)
    reclaim_ms, idle_ms = (1000 * np.median(seconds) for seconds in (ours.reclaim, ours.idle))
    name = f"Live: reclaim one GPU on {nodes:,} full nodes, create to bound, p50"
    yield _times(name, reclaim_ms, idle_ms, "ms", most=10, who="idle p50")
    yield _times(f"  slowest of {RECLAIMS}", 1000 * max(ours.reclaim), idle_ms, "ms", who="idle p50")


def _times(name, ours, other, unit, most=None, who="kube-scheduler"):
    ratio = ours / other
    target, met = (f"at most {most}x", bool(ratio <= most)) if most else ("", None)
    return Row(name, f"{ours:.1f} {unit}", f"{who} {other:.1f} {unit}", f"{ratio:.2f}x", target, met)
