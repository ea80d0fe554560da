"""Binding fractions. The test plays the node: it names each reservation's GPU, and ends the pods that are deleted."""

import asyncio
from contextlib import suppress

import pytest
from msgspec.structs import replace

from muster.infra.bus import WorkWriter
from muster.infra.kube import ApiError, LeadershipLostError
from muster.pipeline.accounting.bind_claims import BIND_CLAIM
from muster.proto import labels
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.plans import Bind
from muster.proto.subjects import PLANS
from tests.support.binding import EVENTS
from tests.support.waiting import eventually

STEPS = {
    "make the reservation": ("POST", "runai-reservation/pods"),
    "claim": ("PATCH", "/pods/a"),
    "read the Lease": ("GET", "/leases/muster-binder"),
    "bind": ("POST", "/binding"),
}


class SimulatedNode:
    def __init__(self, cluster):
        self._cluster, self._kube = cluster, cluster.kube
        self.gpus = [f"GPU-{index}" for index in range(4)]
        self.ends_pods, self.failure = True, ""

    async def run(self):
        while True:
            await asyncio.sleep(0.02)
            with suppress(ApiError):
                await self._step(await self._cluster.reservations())

    async def _step(self, pods):
        held = [pod.metadata.annotations.get(labels.RESERVED_GPU) for pod in pods]
        free = [gpu for gpu in self.gpus if gpu not in held]
        for pod, gpu in zip(pods, held, strict=True):
            key, same = pod.metadata.key, {"uid": pod.metadata.uid}
            if pod.metadata.deletion_timestamp:
                if self.ends_pods:
                    await self._kube.delete(Pod, key, grace_seconds=0, **same)
            elif self.failure:
                status = {"phase": "Failed", "message": self.failure}
                await self._kube.merge_patch(Pod, key, {"status": status}, subresource="status")
            elif free and not gpu:
                await self._kube.merge_patch(
                    Pod, key, {"metadata": same | {"annotations": {labels.RESERVED_GPU: free.pop(0)}}}
                )


@pytest.fixture
async def node(cluster, start):
    node = start(SimulatedNode(cluster))
    yield node
    node.task.cancel()


def fraction(cluster, name, part="0.6", **annotations):
    return cluster.pod(name, 0, annotations={"gpu-fraction": part, **annotations})


async def running(cluster, binder, name="a", part="0.6"):
    pod = await fraction(cluster, name, part)
    assert await binder.handle(cluster.plan(pod, devices=("x",))) is None
    return pod


def end(cluster, pod):
    return cluster.kube.delete(Pod, f"{pod.namespace}/{pod.name}", grace_seconds=0)


async def lose_reservation(cluster):
    [pod] = await cluster.reservations()
    await cluster.kube.delete(Pod, pod.metadata.key, grace_seconds=0)


async def is_clean(cluster, *unbound):
    async def clean():
        for pod in [await cluster.get(pod) for pod in unbound]:
            assert (pod.spec.node_name, pod.metadata.labels, pod.metadata.annotations.get(BIND_CLAIM)) == ("", {}, None)
        return await cluster.reservations() == []

    await eventually(clean)


async def returns_whole(cluster, binder, *unbound):
    await is_clean(cluster, *unbound)
    assert await binder.handle(cluster.plan(await cluster.pod("whole", 4))) is None


def intercept(binder, step, instead):
    """`instead(send)` takes the place of each such request."""
    request = binder.kube.request

    def intercepting(method, path, *rest, **options):
        def send():
            return request(method, path, *rest, **options)

        return instead(send) if method == step[0] and path.endswith(step[1]) else send()

    binder.kube.request = intercepting


def pause(binder, step, *, after=False):
    reached, resume = asyncio.Event(), asyncio.Event()

    async def paused(send):
        answer = await send() if after else None
        reached.set()
        await resume.wait()
        return answer or await send()

    intercept(binder, step, paused)
    return reached, resume


async def told(cluster):
    [event] = await eventually(lambda: cluster.kube.list(EVENTS, cluster.namespace, fields="reason=Evicted"))
    return event["message"]


@pytest.mark.usefixtures("node")
async def test_a_fraction_is_told_its_gpus_and_limits(cluster, binder):
    pod = await fraction(cluster, "a", "0.125", **{"gpu-fraction-num-devices": "2", labels.GPU_LIMIT: "0.5"})
    assert await binder.handle(replace(cluster.plan(pod, devices=("x", "y")), gpu_sharing="mps")) is None
    meta = (await cluster.get(pod)).metadata
    held = {
        p.metadata.labels[labels.GPU_GROUP]: p.metadata.annotations[labels.RESERVED_GPU]
        for p in await cluster.reservations()
    }
    assert meta.labels == {"runai-gpu-group/x": "x", "runai-gpu-group/y": "y"}
    assert meta.annotations.items() >= {
        (labels.BOUND_DEVICES, "x,y"),
        (labels.BOUND_GPU_UUIDS, f"{held['x']},{held['y']}"),
        (labels.BOUND_GPU_PORTION, "0.125"),
        (labels.BOUND_GPU_REQUEST, "5000"),
        (labels.BOUND_GPU_LIMIT, "20000"),
        (labels.BOUND_MPS_MEMORY, "0=20000M,1=20000M"),
        (labels.BOUND_MPS_THREADS, "13"),
    }


async def test_a_limit_below_the_request_on_this_gpu_is_refused(cluster, binder, node):
    pod = await fraction(cluster, "a", "0.5", **{labels.GPU_LIMIT: "12Gi"})
    rejection = await binder.handle(cluster.plan(pod, devices=("x",)))
    assert "12Gi is below the request of 20000 MiB" in rejection.message
    assert rejection.culprit_uids == (pod.uid,)
    await returns_whole(cluster, binder, pod)


async def test_a_reservation_outlasts_its_last_user_and_keeps_its_gpu_until_it_has_gone(cluster, binder, node):
    first, last = await running(cluster, binder, "a"), await running(cluster, binder, "b", "0.4")
    await end(cluster, first)
    await cluster.kube.delete(Pod, f"{cluster.namespace}/b")
    whole = await cluster.pod("whole", 4)
    assert "with 3 free" in (await binder.handle(cluster.plan(whole))).message
    assert [pod.metadata.deletion_timestamp for pod in await cluster.reservations()] == [None]

    node.ends_pods = False
    await end(cluster, last)
    binding = binder.begin(cluster.plan(whole))
    await eventually(lambda: any(pod.reservation and pod.terminating for pod in binder.accounting.pods.values()))
    await eventually(lambda: not binder.binder.idle.is_set())
    assert await cluster.bound() == []
    node.ends_pods = True
    assert await binding is None
    assert await cluster.reservations() == []


async def test_a_gang_with_one_reservation_missing_binds_nothing_and_says_what_it_lacked(cluster, elect, node):
    node.gpus, binder = ["GPU-0"], await elect(wait_seconds=1)
    gang = [await fraction(cluster, name) for name in "ab"]
    binds = tuple(Bind(pod=pod, node=cluster.node, devices=(pod.name,)) for pod in gang)
    rejection = await binder.handle(replace(cluster.plan(), binds=binds))
    assert f"after 1 s on node {cluster.node}, reservation pod runai-reservation/" in rejection.message
    await returns_whole(cluster, binder, *gang)


async def test_a_reservation_that_the_kubelet_refuses_rejects_the_plan_with_its_words(cluster, binder, node):
    node.failure, pod = "no healthy devices present", await fraction(cluster, "a")
    assert node.failure in (await binder.handle(cluster.plan(pod, devices=("x",)))).message
    await returns_whole(cluster, binder, pod)


async def test_a_pod_that_is_withdrawn_ends_the_wait(cluster, binder, node):
    node.gpus, pod = [], await fraction(cluster, "a")
    waiting = binder.begin(cluster.plan(pod, devices=("x",)))
    await eventually(cluster.reservations)
    await end(cluster, pod)
    assert (await waiting).culprit_uids == ()
    await returns_whole(cluster, binder)


async def test_a_plan_that_waits_holds_up_no_other(serve, cluster, bus, start):
    await (await serve("binder", plan_concurrency=1, identity="test")).ready()
    plans = start(WorkWriter(bus, PLANS))
    plans.publish(cluster.plan(await fraction(cluster, "a"), devices=("x",)), "waits")
    await eventually(cluster.reservations)
    plans.publish(cluster.plan(await cluster.pod("whole")), "goes")
    assert await eventually(cluster.bound) == ["whole"]


@pytest.mark.parametrize("step", STEPS)
async def test_a_refused_step_leaks_nothing(cluster, binder, node, step):
    async def refuse(_):
        del binder.kube.request
        raise ApiError(403, "Forbidden", "not today")

    pod = await fraction(cluster, "a")
    intercept(binder, STEPS[step], refuse)
    rejection = await binder.handle(cluster.plan(pod, devices=("x",)))
    assert ("not today" in rejection.message, rejection.culprit_uids) == (True, (pod.uid,))
    await returns_whole(cluster, binder, pod)


@pytest.mark.slow
@pytest.mark.parametrize("resent", [False, True])
@pytest.mark.parametrize("step", STEPS)
async def test_a_binder_that_dies_after_any_step_leaks_nothing(cluster, elect, node, step, resent):
    old, pod = await elect(), await fraction(cluster, "a")
    plan, (reached, _) = cluster.plan(pod, devices=("x",)), pause(old, STEPS[step], after=True)
    old.begin(plan)
    await reached.wait()
    await old.stop()
    new = await elect(catch_up_seconds=10)
    if resent:
        assert await new.handle(plan) is None
    if resent or step == "bind":
        [reservation], bound = await cluster.reservations(), await cluster.get(pod)
        assert (
            bound.metadata.annotations[labels.BOUND_GPU_UUIDS] == reservation.metadata.annotations[labels.RESERVED_GPU]
        )
        await end(cluster, pod)
        await returns_whole(cluster, new)
    else:
        await returns_whole(cluster, new, pod)


@pytest.mark.parametrize("step", ["claim", "read the Lease", "bind"])
async def test_a_deposed_leader_that_wakes_up_cannot_overfill_a_gpu(cluster, elect, node, step):
    old = await elect()
    await running(cluster, old, "first", "0.1")
    late, rival = await fraction(cluster, "a"), await fraction(cluster, "b")
    reached, resume = pause(old, STEPS[step])
    stalled = old.begin(cluster.plan(late, devices=("x",)))
    await reached.wait()
    new = await elect(catch_up_seconds=10)
    assert await new.handle(cluster.plan(rival, devices=("x",))) is None
    resume.set()
    with pytest.RaisesGroup(LeadershipLostError):
        await stalled
    assert await cluster.bound() == ["b", "first"]

    async def unmarked():
        return (await cluster.get(late)).metadata.labels == {}

    await eventually(unmarked)


async def test_a_claim_counts_until_it_is_void(cluster, elect, node):
    old, late, rival = await elect(), await fraction(cluster, "a"), await fraction(cluster, "b")
    reached, resume = pause(old, STEPS["bind"])
    stalled = old.begin(cluster.plan(late, devices=("x",)))
    await reached.wait()
    new = await elect(before=lambda leader: pause(leader, STEPS["claim"]))
    assert "overfill" in (await new.handle(cluster.plan(rival, devices=("x",)))).message
    resume.set()
    assert await stalled is None
    assert [pod.metadata.deletion_timestamp for pod in await cluster.reservations()] == [None]


async def test_a_lost_reservation_is_repaired_or_its_users_are_evicted(cluster, binder, node):
    await running(cluster, binder)
    await lose_reservation(cluster)
    neighbour = await running(cluster, binder, "b", "0.1")
    await end(cluster, neighbour)
    assert await cluster.leaving() == []

    node.gpus = ["GPU-3"]
    await lose_reservation(cluster)
    assert "was lost, and the kubelet has given its replacement another GPU, GPU-3" in await told(cluster)
    assert await cluster.leaving() == ["a"]


async def test_a_repair_may_time_out_but_not_while_the_node_is_unreachable(cluster, elect, node):
    async def set_ready(status):
        conditions = [{"type": "Ready", "status": status}]
        await cluster.kube.merge_patch(Node, cluster.node, {"status": {"conditions": conditions}}, subresource="status")

    await running(cluster, old := await elect())
    await old.stop()
    await set_ready("Unknown")
    node.gpus = []
    await lose_reservation(cluster)
    await elect(wait_seconds=0.3)
    await asyncio.sleep(0.8)  # Nothing is meant to happen, so there is nothing to wait on.
    assert await cluster.leaving() == []
    await set_ready("True")
    assert "not replaced within 0.3 s" in await told(cluster)


async def test_a_reservation_that_kai_left_is_taken_over(cluster, elect):
    kai = "kai-resource-reservation"
    for kind, name in (("Namespace", kai), ("ServiceAccount", "default")):
        await cluster.kube.apply({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": kai}})
    group = {labels.GPU_GROUP: "theirs"}
    await cluster.pod(cluster.node, namespace=kai, labels=group, annotations={labels.RESERVED_GPU: "2"})
    binding = {"metadata": {"name": cluster.node}, "target": {"name": cluster.node}}
    await cluster.kube.post(Pod, key := f"{kai}/{cluster.node}", "binding", binding)
    old = await cluster.pod("old", 0, running=True, labels=group, annotations={"gpu-fraction": "0.5"})

    binder, new = await elect(), await fraction(cluster, "new", "0.5")
    assert await binder.handle(cluster.plan(new, devices=("theirs",))) is None
    assert (await cluster.get(new)).metadata.annotations[labels.BOUND_GPU_UUIDS] == "2"
    assert (await cluster.reservations(), await cluster.leaving()) == ([], [])
    for pod in (old, new):
        await end(cluster, pod)

    async def removed():
        return (await cluster.kube.get(Pod, key)).metadata.deletion_timestamp

    await eventually(removed)
    await cluster.kube.delete(Pod, key, grace_seconds=0)
