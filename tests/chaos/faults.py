"""The faults. Each returns when it has ended, with the evidence that it happened, and fails if it has none."""

import asyncio
import os
import signal
from contextlib import asynccontextmanager
from functools import partial

import psutil

from muster.kube import ApiError
from muster.kube.election import LEASE
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.subjects import PLANS
from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.services import SERVICES
from tests.chaos.gate import GATED
from tests.chaos.installation import RELAYED, REPLICATED
from tests.chaos.load import insist, until
from tests.support.nats_cluster import stream_info, whole_again
from tests.support.site import pod_spec


async def kill(name, run, dice):
    """A leader with a standby dies halfway through a gang's binds, and stays dead until the standby leads."""
    site = run.installation
    if name not in REPLICATED:
        [process] = site.replicas[name]
        return await _kill(process)
    async with _halfway(run, dice) as (hold, progress):
        process = await _leader(run, name)
        with site.keeping_down(process):
            killed = await _kill(process)
            hold.release(refuse=dice.random() < 0.5)
            successor = await _leader(run, name, besides=process)
    return f"{killed} with {progress}; {successor.name} leads"


async def pause_leader(run, dice):
    """It is resumed when its successor is at work. A binder's last binds are then still on their way."""
    name = dice.choice(REPLICATED)
    async with _halfway(run, dice) as (hold, progress):
        process = await _leader(run, name)
        os.kill(pid := process.pid, signal.SIGSTOP)
        try:
            if name == "scheduler":
                hold.release()
            successor = await _leader(run, name, besides=process)
            await asyncio.sleep(dice.uniform(0.3, 1.5))
            assert psutil.Process(pid).status() == psutil.STATUS_STOPPED
        finally:
            os.kill(pid, signal.SIGCONT)
    await until(lambda: process.pid != pid)
    return f"{process.name} was paused with {progress}, lost its Lease to {successor.name}, and exited"


async def restart_nats(run, dice):
    servers = run.installation.nats
    killed = [await _kill(server) for server in servers]
    await asyncio.sleep(dice.uniform(0, 2))
    await _start(*servers)
    return ", ".join(killed)


async def wipe_nats(run, dice):
    """If the held binds are then refused, the plan and its rejection are both lost."""
    servers = run.installation.nats
    async with _halfway(run, dice) as (hold, progress):
        [before] = await stream_info(servers, PLANS.stream)
        for server in servers:
            await asyncio.to_thread(server.wipe)
        hold.release(refuse=dice.random() < 0.5)
        await asyncio.sleep(dice.uniform(0, 1))
    await _start(*servers)

    async def made_anew():
        [after] = await stream_info(servers, PLANS.stream)
        assert after.created > before.created, "the stream of plans outlived the wipe"

    run.afterwards(made_anew())
    return f"wiped with {progress}"


async def lose_nats_server(run, dice):
    """Recovery is counted from the loss, and must come without that server."""
    servers = run.installation.nats
    await whole_again(servers)
    [stream] = await stream_info(servers, PLANS.stream)
    leader = next(server for server in servers if server.name == stream.cluster.leader)
    lost = dice.choice([leader, *servers])
    killed = await _kill(lost)

    async def rejoin():
        assert not lost.pid
        await _start(lost)
        await whole_again(servers)

    run.when_recovered(rejoin)
    return f"{killed}; {leader.name} led the stream of plans"


async def stop_postgres(run, dice):
    postgres = run.installation.postgres
    await asyncio.to_thread(dice.choice([postgres.stop, postgres.kill]))
    status = (await run.api.send("GET", "/workloads")).status
    assert status == 503, f"without PostgreSQL, the API answers {status}"
    await run.load.withdraw_probe(await run.load.probe())
    await _start(postgres)
    return "the API answered 503, and a gang started meanwhile"


async def restart_api_server(run, _dice):
    server = run.installation.control_plane.api_server
    killed = await _kill(server)
    assert server.problem()
    await _start(server)
    return killed


async def expire_watches(run, dice):
    """While the services are cut off, a gang that holds most of a pool is deleted, and etcd forgets that it was."""
    site = run.installation
    await run.load.submit(work := run.load.work("gangs", 2, dice.choice([3, 4])))
    await run.load.has_its_turn(work)
    leaders = [await _leader(run, name) for name in RELAYED]
    before = {process: (process.pid, _expiries(process)) for process in leaders}
    site.relay.cut()
    try:
        await run.load.withdraw(work)
        await until(lambda: not any(pod.gang == work.name for pod in run.checker.pods.values()))
        await site.compact_etcd()
    finally:
        site.relay.mend()

    def expired():
        return [process.name for process, (_, count) in before.items() if _expiries(process) > count]

    # One that was cut off for too long has lost its Lease instead.
    await until(lambda: all(p.name in expired() or p.pid != pid for p, (pid, _) in before.items()))
    assert expired(), "no watch was answered with 410"
    return f"410 for {', '.join(expired())}"


async def refuse_bind(run, dice):
    async with _halfway(run, dice, passes=dice.choice([0, 1])) as (hold, progress):
        hold.release(refuse=True)
        await until(lambda: hold.refused)
    return f"{len(hold.refused)} refused with {progress}"


async def lose_node(run, dice):
    """As the node controller and the pod collector would, but without their minutes of waiting."""
    load, kube = run.load, run.kube
    await load.submit(work := load.work("gangs", 2, 4))
    await load.has_its_turn(work)
    gang, index = run.checker.gangs[work.name], dice.randrange(2)
    [pod] = (pod for pod in gang.placed if pod.name == f"{work.name}-{index}")
    run.checker.lose(pod.node)
    failure = {"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "PowerLost"}]}}
    await kube.strategic_patch(Node, pod.node, failure, subresource="status")
    await asyncio.sleep(dice.uniform(0, 0.5))
    await kube.delete(Node, pod.node)
    await kube.delete(Pod, f"{work.team}/{pod.name}", grace_seconds=0)
    await until(lambda: gang.half_since is not None and pod.node not in run.checker.nodes)
    if replaced := dice.random() < 0.6:
        await load.submit_member(work, index)
    run.afterwards(load.finish(work))
    await load.add_node("gangs")
    return f"{pod.node} took {pod.name} with it, which was {'' if replaced else 'not '}made again"


async def stop_webhook(run, dice):
    [process] = run.installation.replicas["admission"]

    async def refusal(namespace, spec):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec}
        try:
            await run.kube.request("POST", f"/api/v1/namespaces/{namespace}/pods", {"dryRun": "All"}, pod)
        except ApiError as error:
            return str(error)
        return ""

    with run.installation.keeping_down(process):
        await asyncio.to_thread(process.stop)
        outsider = pod_spec(1, schedulerName="default-scheduler")
        assert "failed calling webhook" in await refusal("gangs", outsider), "a project's pod escaped admission"
        assert not (cause := await refusal("default", outsider)), f"an ordinary pod was refused: {cause}"
        await asyncio.sleep(dice.uniform(0, 2))
    return "a project's pod was refused, and an ordinary one was not"


FAULTS = {
    **{f"kill-{name}": partial(kill, name) for name in SERVICES},
    "pause-leader": pause_leader,
    "restart-nats": restart_nats,
    "wipe-nats": wipe_nats,
    "lose-nats-server": lose_nats_server,
    "stop-postgres": stop_postgres,
    "restart-api-server": restart_api_server,
    "expire-watches": expire_watches,
    "refuse-bind": refuse_bind,
    "lose-node": lose_node,
    "stop-webhook": stop_webhook,
}


@asynccontextmanager
async def _halfway(run, dice, passes=None):
    """Inside the block, half of a gang is bound and the API server holds the other binds."""
    team, size, gpus = dice.choice([("gangs", 4, 2), ("fractions", 2, 0.6)])
    work = run.load.work(team, size, gpus, prefix=GATED)
    hold = run.gate.hold(work.name, passes := size // 2 if passes is None else passes)
    await run.load.submit(work)
    gang = run.checker.gangs[work.name]
    try:
        await until(lambda: hold.held and len(gang.placed) == passes)
        run.afterwards(run.load.finish(work))
        yield hold, f"{passes} of {size} x {gpus} GPUs bound"
    finally:
        hold.release(refuse=hold.refusing)


async def _kill(process):
    pid = await until(lambda: process.pid)
    await asyncio.to_thread(process.kill)
    assert not psutil.pid_exists(pid)
    return f"{process.name} was killed"


async def _start(*servers):
    await asyncio.gather(*(asyncio.to_thread(server.start) for server in servers))


async def _leader(run, name, besides=None):
    while True:
        holder = (await insist(run.kube.get, LEASE, f"{NAMESPACE}/muster-{name}"))["spec"].get("holderIdentity")
        for process in run.installation.replicas[name]:
            if process.name == holder and process.pid and process is not besides:
                return process
        await asyncio.sleep(0.1)


def _expiries(process):
    return sum('"Pod"' in line and "(410 " in line for line in process.log.read_text().splitlines())
