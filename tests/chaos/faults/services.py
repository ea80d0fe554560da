"""Faults of Muster's own processes, and of its database."""

import asyncio

from tests.chaos.faults import steps
from tests.chaos.installation import REPLICATED
from tests.chaos.load import until


async def kill(name, run, dice, turn):
    """A leader with a standby dies halfway through a gang's binds. It stays dead, so recovery includes the takeover."""
    site = run.installation
    if name not in REPLICATED:
        await turn.begin()
        with site.keeping_down(*site.replicas[name]):
            killed = await steps.kill(*site.replicas[name])
            await turn.overlap()
        return killed
    async with steps.halfway(run, dice, turn) as (hold, progress):
        process = await steps.leader(run, name)
        await turn.begin()
        site.kept_down.add(process)
        killed = await steps.kill(process)
        hold.release(refuse=dice.random() < 0.5)
        await turn.overlap()

    async def standby_leads():
        await steps.leader(run, name, besides=process)
        site.kept_down.remove(process)

    run.afterwards(standby_leads())
    return f"{killed} with {progress}"


async def pause_leader(run, dice, turn):
    """It is resumed when its successor is at work. A binder's last binds are then still on their way."""
    name = run.spare_services.pop()
    async with steps.halfway(run, dice, turn) as (hold, progress):
        process = await steps.leader(run, name)
        await turn.begin()
        async with steps.paused(process):
            pid = process.pid
            if name == "scheduler":
                hold.release()
            await turn.overlap()
            successor = await steps.leader(run, name, besides=process)
            await asyncio.sleep(dice.uniform(0.2, 0.8))
    run.before_the_probe(until(lambda: process.pid != pid))
    return f"{process.name} was paused with {progress}, and lost its Lease to {successor.name}"


async def kill_standby(run, _dice, turn):
    _, standby = await _replicas(run, run.spare_services.pop())
    await turn.begin()
    with run.installation.keeping_down(standby):
        killed = await steps.kill(standby)
        await turn.overlap()
    return killed


async def pause_standby(run, dice, turn):
    """At times for longer than a Lease lasts, so that it wakes to one that seems to have run out."""
    _, standby = await _replicas(run, run.spare_services.pop())
    await turn.begin()
    async with steps.paused(standby):
        await turn.overlap(seconds := steps.pause_seconds(run, dice))
    return f"{standby.name} was paused for {seconds:.1f} s"


async def kill_both(run, dice, turn):
    async with steps.halfway(run, dice, turn) as (hold, progress):
        replicas = await _replicas(run, run.spare_services.pop())
        await turn.begin()
        with run.installation.keeping_down(*replicas):
            killed = await steps.kill(*replicas)
            hold.release(refuse=dice.random() < 0.5)
            await turn.overlap()
    return f"{killed} with {progress}"


async def pause_both(run, dice, turn):
    async with steps.halfway(run, dice, turn) as (_, progress):
        replicas = await _replicas(run, name := run.spare_services.pop())
        await turn.begin()
        async with steps.paused(*replicas):
            await turn.overlap(seconds := steps.pause_seconds(run, dice))
    return f"both {name}s were paused for {seconds:.1f} s with {progress}"


async def stop_webhook(run, dice, turn):
    [process] = run.installation.replicas["admission"]
    await turn.begin()
    with run.installation.keeping_down(process):
        await asyncio.to_thread(process.stop)
        assert "failed calling webhook" in await steps.refusal(run, "gangs"), "a project's pod escaped admission"
        assert not (cause := await steps.refusal(run, "default")), f"an ordinary pod was refused: {cause}"
        await turn.overlap(dice.uniform(0, 1))
    return "a project's pod was refused, and an ordinary one was not"


async def stop_postgres(run, dice, turn):
    postgres = run.installation.postgres
    await turn.begin()
    await asyncio.to_thread(dice.choice([postgres.stop, postgres.kill]))
    status = (await run.api.send("GET", "/workloads")).status
    assert status == 503, f"without PostgreSQL, the API answers {status}"
    await turn.overlap(0 if turn.alone else dice.uniform(1, 3))
    if turn.alone:  # In a pair, waiting for this would hide the time that the other fault's recovery takes.
        await run.load.probe()
    await steps.start(postgres)
    return "the API answered 503" + ", and a gang started meanwhile" * turn.alone


async def _replicas(run, name):
    """The leader and its standby."""
    leader = await steps.leader(run, name)
    [standby] = (process for process in run.installation.replicas[name] if process is not leader)
    return leader, standby
