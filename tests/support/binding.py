"""A binder in the test's own process, on a real API server with the chart's permissions. Nodes are only objects."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from muster.binder.accounting import Accounting
from muster.binder.events import EventRecorder
from muster.binder.plans import Binder
from muster.binder.reservation_pods import ReservationConfig
from muster.binder.service import UNFINISHED
from muster.binder.volumes import ClaimVersion
from muster.infra.kube import Client, Election, Watch
from muster.infra.kube.election import LEASE
from muster.proto.k8s.meta import Kind
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.policy import PodDisruptionBudget
from muster.proto.labels import RESERVATION_NAMESPACE
from muster.proto.plans import Bind, Eviction, Plan, PodRef
from tests.support.parts import ACCOUNT, unique
from tests.support.waiting import eventually

LEASE_KEY = "muster-system/muster-binder"
EVENTS = Kind("v1", "Event", "events", namespaced=True)
WHY = "Evicted for team-b/train, which is within its quota"


class Cluster:
    """One node of 4 GPUs, in a namespace of the test's own."""

    def __init__(self, kube, namespace):
        self.kube, self.namespace, self.node = kube, namespace, unique("node")

    def create(self, api_version, kind, name, metadata=None, **fields):
        metadata = {"namespace": self.namespace, "name": name} | (metadata or {})
        return self.kube.create({"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields})

    async def pod(self, name, gpus=1, running=False, grace=30, **metadata):
        container = {"name": "main", "image": "none", "resources": {"limits": {"nvidia.com/gpu": gpus}}}
        spec = {"schedulerName": "muster", "containers": [container], "nodeName": self.node if running else ""}
        made = await self.create("v1", "Pod", name, metadata, spec=spec | {"terminationGracePeriodSeconds": grace})
        if running:
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            await self.kube.merge_patch(Pod, f"{self.namespace}/{name}", {"status": status}, subresource="status")
        return PodRef(namespace=self.namespace, name=name, uid=made["metadata"]["uid"])

    async def protect(self, labels):
        spec = {"minAvailable": 1, "selector": {"matchLabels": labels}}
        await self.create("policy/v1", "PodDisruptionBudget", "keep", spec=spec)

        async def observed():
            budget = await self.kube.get(PodDisruptionBudget.KIND, f"{self.namespace}/keep")
            return budget["status"].get("observedGeneration")

        await eventually(observed)

    def plan(self, *pods, evict=(), force=False, **about_binds):
        binds = tuple(Bind(pod=pod, node=self.node, **about_binds) for pod in pods)
        victims = tuple(
            Eviction(pod=pod, node=self.node, gang_id="v", cause="reclaim", message=WHY, force=force) for pod in evict
        )
        return Plan(id=unique("plan"), gang_id="g", pool="p", queue="q", at_ms=1500, binds=binds, evictions=victims)

    def get(self, pod):
        return self.kube.get(Pod, f"{self.namespace}/{pod.name}")

    async def bound(self):
        return [pod.metadata.name for pod in await self.kube.list(Pod, self.namespace) if pod.spec.node_name]

    async def leaving(self):
        return [p.metadata.name for p in await self.kube.list(Pod, self.namespace) if p.metadata.deletion_timestamp]

    def reservations(self):
        return self.kube.list(Pod, RESERVATION_NAMESPACE, fields=f"spec.nodeName={self.node}")


class Leader:
    """Wins the binder's Lease from any earlier one, as a restarted process does. `stop` ends it wherever it is."""

    def __init__(self, kube, cluster, wait_seconds, catch_up_seconds):
        self.kube, self.accounting, self._cluster = kube, Accounting(), cluster
        self._election, self._events = Election(kube, LEASE_KEY, "test", 3600), EventRecorder(kube)
        options = {"config": ReservationConfig("none", wait_seconds), "catch_up_seconds": catch_up_seconds}
        options["volume_seconds"] = wait_seconds
        self.binder = Binder(
            kube,
            self.accounting,
            self._events,
            concurrency=1,
            confirm_lead=lambda: self._election.confirm(kube),
            lease_seconds_left=self._election.seconds_left,
            **options,
        )
        self._own_pods, self.ready = set(), asyncio.Event()
        self._tasks = [asyncio.create_task(self._election.lead(self._run))]

    async def _run(self):
        def put(pod):
            self.accounting.put_pod(pod)
            self._own_pods |= {pod.metadata.uid} if pod.metadata.namespace == self._cluster.namespace else set()

        def drop(_, uid):
            self.accounting.drop_pod(uid)
            self._own_pods.discard(uid)

        nodes = Watch(self.kube, Node, self.accounting.put_node, lambda name, _: self.accounting.drop_node(name))
        async with asyncio.TaskGroup() as tasks:
            claims = Watch(self.kube, ClaimVersion, self.binder.volumes.put_claim, self.binder.volumes.drop_claim)
            for watch in (nodes, claims, Watch(self.kube, Pod, put, drop, fields=UNFINISHED)):
                self.binder.catch_up.depend_on(watch)
                tasks.create_task(watch.run())
                await watch.synced.wait()
            for work in (
                self.binder.bind_claims.run(),
                self.binder.reservations.run(),
                self._events.run(self.binder.idle),
            ):
                tasks.create_task(work)
            self.ready.set()

    async def handle(self, plan):
        """It first waits for the accounting to catch up, so that a plan that does not fit can be rejected at once."""
        uids = {pod.metadata.uid for pod in await self._cluster.kube.list(Pod, self._cluster.namespace)}
        await eventually(lambda: self._own_pods == uids, every=0.005)
        return await self.binder.handle(plan)

    def begin(self, plan):
        self._tasks.append(asyncio.create_task(self.handle(plan)))
        return self._tasks[-1]

    async def stop(self):
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        for outcome in (await asyncio.gather(*tasks, return_exceptions=True))[:1]:
            assert isinstance(outcome, asyncio.CancelledError), repr(outcome)


@pytest.fixture
async def cluster(kube, namespace, permissions):
    cluster = Cluster(kube, namespace)
    metadata = {"name": cluster.node, "labels": {"nvidia.com/gpu.memory": "40000"}}
    status = {"capacity": {"nvidia.com/gpu": 4, "pods": 110}, "conditions": [{"type": "Ready", "status": "True"}]}
    await kube.create({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})
    await eventually(lambda: kube.list(ACCOUNT, RESERVATION_NAMESPACE))
    yield cluster
    await kube.delete(Node, cluster.node)
    for pod in await cluster.reservations():
        await kube.delete(Pod, pod.metadata.key, grace_seconds=0)


@pytest.fixture(scope="session")
def binder_kubeconfig(control_plane, permissions):
    return control_plane.kubeconfig_for("muster-binder")


@pytest.fixture
async def elect(binder_kubeconfig, cluster):
    await cluster.kube.delete(LEASE, LEASE_KEY)  # Another test's process may have died holding it.
    async with AsyncExitStack() as stack:

        async def elect(wait_seconds=30, catch_up_seconds=0, before=lambda leader: None):
            kube = await stack.enter_async_context(Client(binder_kubeconfig))
            leader = Leader(kube, cluster, wait_seconds, catch_up_seconds)
            stack.push_async_callback(leader.stop)
            before(leader)
            await eventually(leader.ready.is_set, every=0.005)
            return leader

        yield elect


@pytest.fixture
async def binder(elect):
    return await elect()
