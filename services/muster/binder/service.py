"""Starts the binder: it consumes plans, binds and evicts pods, and tells the scheduler of plans that it rejects."""

from collections.abc import Callable
from typing import TypeVar

import structlog

from muster.binder.accounting import Accounting
from muster.binder.events import EventRecorder
from muster.binder.plans import Binder
from muster.binder.reservation_pods import ReservationConfig
from muster.binder.resource_claims import ClaimAllocator
from muster.binder.volumes import ClaimVersion
from muster.infra.bus import WorkReader
from muster.infra.runtime import Count, Runtime, Seconds, Service, Settings
from muster.proto.k8s.devices import DeviceClass, ResourceClaim, ResourceSlice
from muster.proto.k8s.meta import Object
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.plans import Plan
from muster.proto.subjects import PLANS, REJECTIONS

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"

T = TypeVar("T", bound=Object)
log = structlog.get_logger()


class BinderSettings(Settings, frozen=True):
    plan_concurrency: Count = 256
    """How many plans are carried out at once, not counting those for shared GPUs, which may have to wait."""
    catch_up_seconds: Seconds = 2
    """How long a plan that does not fit may wait for the binder's watch to catch up with the scheduler's."""
    reservation_seconds: Seconds = 120
    """How long a plan waits for a reservation pod to start or end, and how long replacing a lost one may take."""
    volume_seconds: Seconds = 600
    """How long a plan waits for new volumes before other nodes are tried."""
    reservation_image: str = "muster"
    """The image of reservation pods, which needs `/bin/sh` and `sleep`. The chart sets Muster's own."""
    reservation_pull_secrets: tuple[str, ...] = ()
    """The Secrets in `runai-reservation` with which to pull that image."""
    reservation_runtime_class: str = ""
    """The `runtimeClassName` of reservation pods. The chart sets the node-agent's."""


async def run(runtime: Runtime, settings: BinderSettings) -> None:
    accounting, events = Accounting(settings.scheduler_names), EventRecorder(runtime.kube)
    config = ReservationConfig(
        settings.reservation_image,
        settings.reservation_seconds,
        settings.reservation_pull_secrets,
        settings.reservation_runtime_class,
    )
    binder = Binder(
        runtime.kube,
        accounting,
        events,
        concurrency=settings.kube_concurrency,
        catch_up_seconds=settings.catch_up_seconds,
        volume_seconds=settings.volume_seconds,
        max_grace_seconds=settings.max_grace_seconds,
        config=config,
        confirm_lead=runtime.confirm_lead,
        lease_seconds_left=runtime.lease_seconds_left,
    )

    async def execute(plan: Plan) -> None:
        if rejection := await binder.handle(plan):
            await runtime.bus.notify(REJECTIONS, rejection)

    async def execute_in_background(plan: Plan) -> None:
        try:
            await execute(plan)
        except Exception:  # As for any message: the scheduler sends it again, and the others go on.
            log.exception("plan set aside", plan=plan.id)

    async def handle(plan: Plan) -> None:
        # A plan that may wait for a kubelet or a volume frees its consumer slot. Cluster size bounds their number.
        if plan.needs_volumes or accounting.may_wait(plan):
            runtime.spawn(execute_in_background(plan))
        else:
            await execute(plan)

    nodes = runtime.watch(Node, accounting.put_node, lambda name, _: accounting.drop_node(name))
    pods = runtime.watch(Pod, accounting.put_pod, lambda _, uid: accounting.drop_pod(uid), fields=UNFINISHED)
    binder.catch_up.depend_on(nodes)
    binder.catch_up.depend_on(pods)
    runtime.watch(ClaimVersion, binder.volumes.put_claim, binder.volumes.drop_claim)
    _watch_devices(runtime, binder.allocator)
    await runtime.synced()
    await binder.allocator.release_abandoned(accounting.is_unbound)
    runtime.spawn(binder.bind_claims.run())
    runtime.spawn(binder.reservations.run())
    runtime.start(WorkReader(runtime.bus, PLANS, handle, settings.plan_concurrency))
    runtime.spawn(events.run(binder.idle))


def _watch_devices(runtime: Runtime, allocator: ClaimAllocator) -> None:
    def follow(kind: type[T], put: Callable[[str, T | None], object]) -> None:
        allocator.catch_up.depend_on(
            runtime.watch(kind, lambda obj: put(obj.metadata.key, obj), lambda key, _: put(key, None), optional=True)
        )

    follow(DeviceClass, allocator.inventory.put_class)
    follow(ResourceSlice, allocator.inventory.put_slice)
    follow(ResourceClaim, allocator.put_claim)


SERVICE = Service(name="binder", settings=BinderSettings, run=run, elected=True)
