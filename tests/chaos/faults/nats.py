"""Faults of the NATS servers and their stores."""

import asyncio
import shutil
from contextlib import suppress

from muster.proto.subjects import PLANS
from tests.chaos.faults import steps
from tests.chaos.load import until
from tests.support.nats_cluster import stream_info, whole_again

REFUSAL_SECONDS = 3
"""How long a disk stays full if NATS has nothing to write."""


async def restart(run, dice, turn):
    servers = run.installation.nats
    await turn.begin()
    with run.installation.keeping_down(*servers):
        killed = await steps.kill(*servers)
        await turn.overlap(dice.uniform(0, 1))
        await steps.start(*servers)
    return killed


async def wipe(run, dice, turn):
    """If the held binds are then refused, the plan and its rejection are both lost."""
    servers = run.installation.nats
    with run.installation.keeping_down(*servers):
        async with steps.halfway(run, dice, turn) as (hold, progress):
            [before] = await stream_info(servers, PLANS.stream)
            await turn.begin()
            for server in servers:
                await asyncio.to_thread(server.wipe)
            hold.release(refuse=dice.random() < 0.5)
            await turn.overlap(dice.uniform(0, 1))
        await steps.start(*servers)

    async def made_anew():
        [after] = await stream_info(servers, PLANS.stream)
        assert after.created > before.created, "the stream of plans outlived the wipe"

    run.afterwards(made_anew())
    return f"wiped with {progress}"


async def lose_server(run, dice, turn):
    """Recovery is counted from the loss, and must come without that server."""
    site, servers = run.installation, run.installation.nats
    await whole_again(servers)
    [stream] = await stream_info(servers, PLANS.stream)
    leader = next(server for server in servers if server.name == stream.cluster.leader)
    await turn.begin()
    site.kept_down.add(lost := dice.choice([leader, *servers]))
    killed = await steps.kill(lost)
    await turn.overlap()

    async def rejoin():
        assert not lost.pid
        await steps.start(lost)
        site.kept_down.remove(lost)
        await whole_again(servers)

    run.when_recovered(rejoin)
    return f"{killed}; {leader.name} led the stream of plans"


async def fill_store(run, dice, turn):
    """The fault ends when there is room again. Nothing here restarts a server that still runs."""
    servers = await _one_or_all(run, dice)
    logs, pids = [steps.LogTail(server) for server in servers], [server.pid for server in servers]
    disks = [run.installation.disks[server] for server in servers]

    def refused():
        return sum("no space left on device" in log.read() for log in logs)

    await turn.begin()
    try:
        for disk in disks:
            await asyncio.to_thread(disk.fill)
        await turn.overlap()
        await until(lambda: all("nats-watchdog" in log.read() for log in logs))
        with suppress(TimeoutError):
            await asyncio.wait_for(until(refused), REFUSAL_SECONDS)
    finally:
        for disk in disks:
            disk.free()
    run.before_the_probe(_replaced(servers, pids))
    return f"full under {_names(servers)}; {refused()} logged a failed write"


async def delete_store(run, dice, turn):
    servers = await _one_or_all(run, dice)
    pids = [server.pid for server in servers]
    await turn.begin()
    for server in servers:
        assert any(server.store.rglob("*.blk")), f"{server.name} has stored nothing"
        shutil.rmtree(server.store, ignore_errors=True)  # The server may be adding to it.
    await turn.overlap()
    run.before_the_probe(_replaced(servers, pids))
    return f"deleted under {_names(servers)}"


async def _one_or_all(run, dice):
    if len(servers := run.installation.nats) > 1:
        await whole_again(servers)
    return dice.choice([servers, [dice.choice(servers)]])


async def _replaced(servers, pids):
    await until(lambda: all(server.pid not in (None, pid) for server, pid in zip(servers, pids, strict=True)))


def _names(servers):
    return ", ".join(server.name for server in servers)
