"""Plans in; binds, evictions and rejections out."""

from collections.abc import Callable
from typing import TypeVar

from muster.binder.books import Books
from muster.binder.events import Events
from muster.binder.plans import Binder
from muster.binder.resource_claims import Allocator
from muster.proto.k8s.devices import DeviceClass, ResourceClaim, ResourceSlice
from muster.proto.k8s.meta import Object
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.plans import Plan
from muster.proto.subjects import PLANS, REJECTIONS
from muster.runtime import Count, Runtime, Seconds, Service, Settings

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"

T = TypeVar("T", bound=Object)


class BinderSettings(Settings, frozen=True):
    plan_concurrency: Count = 256
    catch_up_seconds: Seconds = 2


async def run(runtime: Runtime, settings: BinderSettings) -> None:
    books, events = Books(), Events(runtime.kube)
    binder = Binder(
        runtime.kube, books, events, width=settings.kube_concurrency, catch_up_seconds=settings.catch_up_seconds
    )

    async def handle(plan: Plan) -> None:
        if rejection := await binder.handle(plan):
            await runtime.bus.notify(REJECTIONS, rejection)

    runtime.watch(Node, books.put_node, lambda name, _: books.drop_node(name))
    runtime.watch(Pod, books.put_pod, lambda _, uid: books.drop_pod(uid), fields=UNFINISHED)
    _watch_devices(runtime, binder.allocator)
    await runtime.synced()
    await binder.allocator.release_abandoned(books.is_unbound)
    runtime.consume(PLANS, handle, settings.plan_concurrency)
    runtime.spawn(events.run(binder.idle))


def _watch_devices(runtime: Runtime, allocator: Allocator) -> None:
    def follow(kind: type[T], put: Callable[[str, T | None], object]) -> None:
        runtime.watch(kind, lambda obj: put(obj.metadata.key, obj), lambda key, _: put(key, None), optional=True)

    follow(DeviceClass, allocator.inventory.put_class)
    follow(ResourceSlice, allocator.inventory.put_slice)
    follow(ResourceClaim, allocator.put_claim)


SERVICE = Service(name="binder", settings=BinderSettings, run=run, elected=True)
