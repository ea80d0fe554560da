"""Faults of Kubernetes: its API server, its webhooks and its nodes."""

import asyncio

from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from tests.chaos.faults import steps
from tests.chaos.installation import RELAYED
from tests.chaos.load import until


async def restart_api_server(run, _dice, turn):
    """It ends when the server admits pods. That can be half a minute before it calls itself ready."""
    server = run.installation.control_plane.api_server
    await turn.begin()
    killed = await steps.kill(server)
    assert server.problem()
    await turn.overlap()
    server.spawn()
    while await steps.refusal(run, "default"):  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    return killed


async def pause_api_server(run, dice, turn):
    """Halfway through a gang's binds, and at times for so long that every leader gives up its Lease."""
    async with steps.halfway(run, dice, turn) as (hold, progress):
        await turn.begin()
        async with steps.paused(run.installation.control_plane.api_server):
            hold.release()
            await turn.overlap(seconds := steps.pause_seconds(run, dice))
    return f"paused for {seconds:.1f} s with {progress}"


async def expire_watches(run, dice, turn):
    """While the services are cut off, a gang that holds most of a pool is deleted, and etcd forgets that it was."""
    site = run.installation
    await run.load.submit(work := run.load.work(steps.team_for(turn), 2, dice.choice([3, 4])))
    await run.load.has_its_turn(work)
    leaders = [await steps.leader(run, name) for name in RELAYED]
    before = {process: (process.pid, steps.LogTail(process)) for process in leaders}
    await turn.begin()
    site.relay.cut()
    try:
        await turn.overlap()
        await run.load.withdraw(work)
        await until(lambda: not any(pod.gang == work.name for pod in run.checker.pods.values()))
        await site.compact_etcd()
    finally:
        site.relay.mend()

    def expired_or_exited(process):
        """One that was cut off for too long has lost its Lease instead."""
        pid, log = before[process]
        return process.pid != pid or any('"Pod"' in line and "(410 " in line for line in log.read().splitlines())

    run.afterwards(until(lambda: all(map(expired_or_exited, leaders))))
    return f"{work.name} went unseen, and etcd was compacted"


async def refuse_bind(run, dice, turn):
    async with steps.halfway(run, dice, turn, passes=dice.choice([0, 1])) as (hold, progress):
        await turn.begin()
        await turn.all_struck()
        hold.release(refuse=True)
        await until(lambda: hold.refused)
    return f"{len(hold.refused)} refused with {progress}"


async def lose_node(run, dice, turn):
    """As the node controller and the pod collector would, but without their minutes of waiting."""
    load, kube = run.load, run.kube
    await load.submit(work := load.work(steps.team_for(turn), 2, 4))
    await load.has_its_turn(work)
    gang, index = run.checker.gangs[work.name], dice.randrange(2)
    [pod] = (pod for pod in gang.placed if pod.name == f"{work.name}-{index}")
    await turn.begin()
    run.checker.lose(pod.node)
    failure = {"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "PowerLost"}]}}
    await kube.strategic_patch(Node, pod.node, failure, subresource="status")
    await asyncio.sleep(dice.uniform(0, 0.5))
    await kube.delete(Node, pod.node)
    await kube.delete(Pod, f"{work.team}/{pod.name}", grace_seconds=0)
    await until(lambda: gang.half_since is not None and pod.node not in run.checker.nodes)
    await turn.overlap()
    replaced = dice.random() < 0.6

    async def go_on():
        if replaced:
            await load.submit_member(work, index)
        await load.finish(work)

    run.afterwards(go_on())
    await load.add_node(work.team)
    return f"{pod.node} took {pod.name} with it, which was {'' if replaced else 'not '}made again"
