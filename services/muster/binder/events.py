"""Kubernetes Events about evictions and failed volumes. They are written one at a time, behind the binds."""

import asyncio
from contextlib import suppress

import structlog

from muster.kube import ApiError, Client, Manifest
from muster.kube.events import warning
from muster.proto.gangs import WorkloadRef
from muster.proto.plans import Eviction, PodRef

MAX_WAITING = 50_000
YIELD_SECONDS = 0.2
"""How long each Event waits for the binder to fall idle."""

log = structlog.get_logger()


class Events:
    def __init__(self, kube: Client) -> None:
        self._kube = kube
        self._waiting: dict[tuple[str, str], Manifest] = {}
        self._wake = asyncio.Event()

    def evicted(self, victim: Eviction, controller: WorkloadRef | None) -> None:
        """The controller is told too, since the pod's own Events are hard to find once it is gone."""
        pod = WorkloadRef(api_version="v1", kind="Pod", name=victim.pod.name, uid=victim.pod.uid)
        for target in filter(None, (controller, pod)):
            if len(self._waiting) < MAX_WAITING:
                self._waiting[target.uid, victim.message] = warning(
                    victim.pod.namespace, target, "Evicted", victim.message
                )
        self._wake.set()

    def no_volume(self, pod: PodRef, message: str) -> None:
        target = WorkloadRef(api_version="v1", kind="Pod", name=pod.name, uid=pod.uid)
        if len(self._waiting) < MAX_WAITING:
            self._waiting[pod.uid, message] = warning(pod.namespace, target, "FailedScheduling", message)
        self._wake.set()

    async def run(self, idle: asyncio.Event) -> None:
        while True:
            await self._wake.wait()
            with suppress(TimeoutError):
                async with asyncio.timeout(YIELD_SECONDS):
                    await idle.wait()
            event = self._waiting.pop(next(iter(self._waiting)))
            if not self._waiting:
                self._wake.clear()
            try:
                await self._kube.create(event)
            except ApiError as error:
                log.warning("cannot write an Event", about=event["involvedObject"]["name"], error=str(error))
