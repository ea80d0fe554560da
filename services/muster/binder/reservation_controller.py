"""The controller of one shared GPU's reservation pod: it creates, replaces and deletes the pod as users come and go."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import structlog

from muster.binder.accounting import Accounting
from muster.binder.entries import Fraction, SharedGpu
from muster.binder.reservation_pods import ReservationConfig, reservation_name, reservation_pod
from muster.binder.writes import RefusedError
from muster.infra.kube import ApiError, Client, LeadershipLostError, Manifest
from muster.infra.waiting import wait_at_most
from muster.proto.k8s.pods import Pod
from muster.proto.labels import RESERVATION_NAMESPACE
from muster.proto.plans import Eviction

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.25, 10

log = structlog.get_logger()


class ControllerContext(NamedTuple):
    kube: Client
    accounting: Accounting
    config: ReservationConfig
    confirm_lead: Callable[[], Awaitable[None]]
    evict: Callable[[Eviction], Awaitable[None]]


class ReservationController:
    """The only writer of this reservation pod. It takes one step at a time, so a create never races a delete."""

    def __init__(self, shared: SharedGpu, context: ControllerContext) -> None:
        self.changed = asyncio.Event()
        self.waiters: set[asyncio.Event] = set()
        """Each is set after every step."""
        self.failures = 0
        """How often Kubernetes or the kubelet has refused the pod."""
        self.problem = ""
        self.key = f"{RESERVATION_NAMESPACE}/{reservation_name(shared.node, shared.device)}"
        self._shared, self._context, self._kube = shared, context, context.kube
        self._deleting: set[str] = set()  # The pods that we have begun to delete, by UID.
        self._inherited_gpu = ""  # The GPU of another scheduler's reservation, whose users do not name it.
        self._lost_at: float | None = None
        self._create_after, self._create_delay = 0.0, FIRST_RETRY_SECONDS

    @property
    def gpu(self) -> str:
        """The GPU that is held, if one is."""
        staying = (
            h for h in self._shared.reservations.values() if not h.terminating and h.pod.uid not in self._deleting
        )
        return next((reservation.gpu for reservation in staying), "")

    @property
    def missing(self) -> str:
        """Why no GPU is held."""
        reservations = self._shared.reservations.values()
        if leaving := next((h for h in reservations if h.terminating or h.pod.uid in self._deleting), None):
            return f"the earlier reservation pod {leaving.pod.key} has not ended"
        if reservation := next(iter(reservations), None):
            cause = "the node-agent has not named its GPU" if reservation.running else "it has not started"
            return f"reservation pod {reservation.pod.key} exists, but {cause}"
        return self.problem or f"reservation pod {self.key} has not been made"

    async def run(self) -> None:
        """Reconcile until nothing uses or holds the GPU."""
        shared = self._shared
        while True:
            self.changed.clear()
            shared.pod_may_exist |= bool(shared.reservations)
            try:
                settled = await (self._reconcile_in_use() if shared.users else self._reconcile_unused())
            except (ApiError, RefusedError, LeadershipLostError) as error:
                self._note(f"reservation pod {self.key}: {error}")
                settled = False
            for waiter in self.waiters:
                waiter.set()
            if not shared.taken:
                return
            await wait_at_most(self.changed, None if settled else FIRST_RETRY_SECONDS)

    async def _reconcile_unused(self) -> bool:
        self._shared.exposed, self._lost_at = False, None
        if self._shared.reservations:
            self._deleting = set(self._shared.reservations)
            await self._finish_deletions()
            return True
        if self._shared.pod_may_exist and (pod := await self._get_pod()) and not self._shared.users:
            self._deleting = {pod["metadata"]["uid"]}
            await self._delete(self.key, pod["metadata"]["uid"])
        return False

    async def _reconcile_in_use(self) -> bool:
        await self._finish_deletions()
        shared, gpu = self._shared, self.gpu
        if gpu and not any(reservation.pod.key == self.key for reservation in shared.reservations.values()):
            self._inherited_gpu, shared.exposed = gpu, False
            return True
        users = [pod.fraction for pod in shared.users if pod.fraction and pod.is_bound]
        unreserved = [user for user in users if (user.gpus.get(shared.device) or self._inherited_gpu) not in ("", gpu)]
        shared.exposed = bool(unreserved)
        if gpu:
            self._lost_at, self._create_delay, self.problem = None, FIRST_RETRY_SECONDS, ""
            await self._evict(unreserved, f"the kubelet has given its replacement another GPU, {gpu}")
            return True
        if not self._context.accounting.is_ready(shared.node):
            self._lost_at = None  # A silent node's pods may be running as before.
            return False
        self._lost_at = (self._lost_at or time.monotonic()) if unreserved else None
        if self._lost_at and time.monotonic() - self._lost_at > (seconds := self._context.config.wait_seconds):
            await self._evict(unreserved, f"it was not replaced within {seconds:g} s: {self.missing}")
        if not shared.reservations and (unreserved or any(pod.reserved for pod in shared.users)):
            await self._create()
        return False

    async def _create(self) -> None:
        shared = self._shared
        if (
            (shared.pod_may_exist and await self._get_pod())
            or time.monotonic() < self._create_after
            or not shared.users
        ):
            return
        self._create_after = time.monotonic() + self._create_delay
        self._create_delay = min(2 * self._create_delay, LONGEST_RETRY_SECONDS)
        shared.pod_may_exist = True
        try:
            await self._kube.create(reservation_pod(shared.node, shared.device, self._context.config))
        except ApiError as error:
            if error.transient:
                raise
            if error.status != 409:
                shared.pod_may_exist = False
                self._fail(f"reservation pod {self.key} was refused: {error.message}")

    async def _get_pod(self) -> Manifest | None:
        """Our pod, if it has not ended. The watch may lag, and never shows one that has ended: that is deleted here."""
        try:
            pod = await self._kube.get(Pod.KIND, self.key)
        except ApiError as error:
            if error.status != 404:
                raise
        else:
            meta, status = pod["metadata"], pod["status"]
            if status.get("phase") not in ("Succeeded", "Failed"):
                return pod
            if "deletionTimestamp" not in meta:
                self._fail(f"reservation pod {self.key} ended: {status.get('message') or status['phase']}")
            await self._kube.delete(Pod, self.key, uid=meta["uid"])
        self._shared.pod_may_exist = False
        return None

    async def _finish_deletions(self) -> None:
        for reservation in list(self._shared.reservations.values()):
            if reservation.pod.uid in self._deleting and not reservation.terminating:
                await self._delete(reservation.pod.key, reservation.pod.uid)

    async def _delete(self, pod_key: str, uid: str) -> None:
        await self._context.confirm_lead()  # Another leader may have given it a user.
        await self._kube.delete(Pod, pod_key, uid=uid)

    async def _evict(self, users: list[Fraction], why: str) -> None:
        """No disruption budget can keep a pod on a GPU that may be given to someone else."""
        node = self._shared.node
        message = f"Evicted because the reservation of its shared GPU on node {node} was lost, and {why}"
        for user in users:
            if (pod := self._context.accounting.pods.get(user.pod.uid)) and not pod.terminating:
                victim = Eviction(pod=user.pod, node=node, gang_id="", cause="broken", message=message, force=True)
                await self._context.evict(victim)

    def _fail(self, problem: str) -> None:
        self.failures += 1
        self._note(problem)

    def _note(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("trouble with a shared GPU", node=self._shared.node, problem=problem)
        self.problem = problem
