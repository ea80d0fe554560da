"""A keeper for every shared GPU in the books, and a plan's wait for those that it needs."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from muster.binder.entries import SharedGpu
from muster.binder.keeper import Keeper, Surroundings
from muster.binder.writes import RefusedError
from muster.kube import ApiError
from muster.proto.k8s.pods import Pod
from muster.proto.labels import GPU_GROUP, RESERVATION_NAMESPACE
from muster.proto.plans import Bind

_STEP = "reserve a shared GPU for"


class Reservations:
    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._keepers: dict[tuple[str, str], Keeper] = {}
        self._unstarted: asyncio.Queue[SharedGpu] = asyncio.Queue()
        around.books.on_shared_gpu = self._changed

    async def run(self) -> None:
        """Start it once the books are loaded, or reservations would seem to have no users."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._remove_ended())
            while True:
                tasks.create_task(self._keep(await self._unstarted.get()))

    async def gpus(self, binds: Sequence[Bind]) -> dict[str, str]:
        """Wait until every device of binds that are reserved in the books has its GPU. Raises `RefusedError`."""
        self._check_pods(binds)
        users = {(bind.node, device): bind for bind in binds for device in bind.devices}
        keepers = {place: self._keepers[place] for place in users}
        failures = {place: keeper.failures for place, keeper in keepers.items()}
        news, seconds = asyncio.Event(), self._around.terms.wait_seconds
        deadline = asyncio.get_running_loop().time() + seconds
        for keeper in keepers.values():
            keeper.waiters.add(news)
        try:
            while missing := [place for place, keeper in keepers.items() if not keeper.gpu]:
                for place in missing:
                    if keepers[place].failures > failures[place]:
                        raise RefusedError(users[place].pod, _STEP, keepers[place].problem, blame=True)
                news.clear()
                try:
                    async with asyncio.timeout_at(deadline):
                        await news.wait()
                except TimeoutError:
                    cause = f"after {seconds:g} s on node {missing[0][0]}, {keepers[missing[0]].missing}"
                    raise RefusedError(users[missing[0]].pod, _STEP, cause, blame=True) from None
                self._check_pods(binds)
        finally:
            for keeper in keepers.values():
                keeper.waiters.remove(news)
        return {device: keeper.gpu for (_, device), keeper in keepers.items()}

    def _check_pods(self, binds: Sequence[Bind]) -> None:
        for bind in binds:
            pod = self._around.books.pods.get(bind.pod.uid)
            if not pod or pod.terminating or (pod.node, pod.devices) != (bind.node, bind.devices):
                raise RefusedError(bind.pod, _STEP, "it no longer waits for a node", blame=False)

    def _changed(self, shared: SharedGpu) -> None:
        if keeper := self._keepers.get((shared.node, shared.device)):
            keeper.changed.set()
        else:
            self._keepers[shared.node, shared.device] = Keeper(shared, self._around)
            self._unstarted.put_nowait(shared)

    async def _keep(self, shared: SharedGpu) -> None:
        await self._keepers[shared.node, shared.device].run()
        del self._keepers[shared.node, shared.device]
        self._around.books.forget(shared)

    async def _remove_ended(self) -> None:
        """Those that ended while no binder ran. They hold nothing, so a failure here costs nothing."""
        with suppress(ApiError):
            for pod in await self._around.kube.list(Pod, RESERVATION_NAMESPACE, labels=GPU_GROUP):
                if pod.finished:
                    await self._around.kube.delete(Pod, pod.metadata.key, uid=pod.metadata.uid)
