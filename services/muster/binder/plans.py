"""Executes a plan: check and reserve all of it, evict its victims, get its volumes and shared GPUs, then bind."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import msgspec
import structlog
from prometheus_client import Counter

from muster.binder.accounting import Accounting, DoesNotFitError, ReservationPendingError
from muster.binder.bind_claims import BindClaims
from muster.binder.catch_up import CatchUp
from muster.binder.events import EventRecorder
from muster.binder.fraction_annotations import portion_annotations
from muster.binder.reservation_controller import ControllerContext
from muster.binder.reservation_pods import ReservationConfig
from muster.binder.reservations import Reservations
from muster.binder.resource_claims import ClaimAllocator, PodClaims
from muster.binder.spans import traced
from muster.binder.volumes import NoVolumeError, Volumes, volume_requests
from muster.binder.writes import RefusedError, bind_pod, evict_pod
from muster.infra.kube import Client
from muster.proto.k8s.pods import MAX_GRACE_SECONDS
from muster.proto.labels import BOUND_GPU_UUIDS, DO_NOT_DISRUPT
from muster.proto.plans import Bind, Eviction, Plan, Rejection, VolumeFailure
from muster.proto.units import InvalidFieldError
from muster.proto.visibility import EVICTION_REFUSED

REMEMBERED_REJECTIONS = 10_000

T = TypeVar("T")
log = structlog.get_logger()
BINDS = Counter("muster_binder_binds", "Pods bound")
EVICTIONS = Counter("muster_binder_evictions", "Pods evicted", ["cause"])
REJECTED = Counter("muster_binder_rejections", "Plans not carried out in full")


class Binder:
    def __init__(
        self,
        kube: Client,
        accounting: Accounting,
        events: EventRecorder,
        *,
        concurrency: int,
        catch_up_seconds: float,
        volume_seconds: float,
        config: ReservationConfig,
        confirm_lead: Callable[[], Awaitable[None]],
        lease_seconds_left: Callable[[], float],
        max_grace_seconds: int = MAX_GRACE_SECONDS,
    ) -> None:
        """Create it before the watches start. Run `bind_claims` and `reservations` once they have synced."""
        self.idle = asyncio.Event()
        """Set while no plan is being executed."""
        self._kube, self._accounting, self._events = kube, accounting, events
        self.catch_up = CatchUp(catch_up_seconds)
        self.allocator = ClaimAllocator(kube, catch_up_seconds)
        self.volumes = Volumes(kube, accounting, volume_seconds)
        self.bind_claims = BindClaims(kube, accounting, confirm_lead)
        self.reservations = Reservations(ControllerContext(kube, accounting, config, confirm_lead, self._evict))
        self._concurrency, self._reservation_seconds = concurrency, config.wait_seconds
        self._max_grace_seconds, self._lease_seconds_left = max_grace_seconds, lease_seconds_left
        self._attempts: dict[str, int] = {}  # The latest attempt of each plan under way.
        self._rejected: OrderedDict[str, Rejection] = OrderedDict()

    async def handle(self, plan: Plan) -> Rejection | None:
        """Carries out what is left of a plan. A rejected one is never retried: another gang may have its nodes now."""
        if earlier := self._rejected.get(plan.id):
            return msgspec.structs.replace(earlier, attempt=plan.attempt)
        if plan.id in self._attempts:
            self._attempts[plan.id] = max(self._attempts[plan.id], plan.attempt)
            return None
        self._attempts[plan.id] = plan.attempt
        self.idle.clear()
        try:
            return await traced(plan, self._execute(plan))
        finally:
            del self._attempts[plan.id]
            if not self._attempts:
                self.idle.set()

    async def _execute(self, plan: Plan) -> Rejection | None:
        try:
            binds, evictions = await self._reserve(plan)
        except DoesNotFitError as error:
            binds, evictions = self._accounting.outstanding(plan)
            return self._reject(plan, [*binds, *evictions], str(error))
        done: set[str] = set()
        names = ((bind, self._accounting.pods[bind.pod.uid].resource_claims) for bind in binds)
        claims = [PodClaims(bind, named or {}, []) for bind, named in names if named or bind.allocations]
        try:
            await self._write(plan, binds, evictions, claims, done)
        except ExceptionGroup as group:
            refusals = [error for error in group.exceptions if isinstance(error, RefusedError)]
            if len(refusals) < len(group.exceptions):
                raise
            for bind, _, written in claims:
                for key in written if bind.pod.uid not in done else ():
                    await self.allocator.release(key, bind.pod.uid)
            steps: list[Bind | Eviction] = [*binds, *evictions]
            culprits = tuple(refusal.culprit_uid for refusal in refusals if refusal.culprit_uid)
            failures: tuple[VolumeFailure, ...] = ()
            if isinstance(refusals[0], NoVolumeError):
                failures = refusals[0].failures
                self._events.no_volume(refusals[0].pod, str(refusals[0]))
            message = str(refusals[0])
            if binds and binds[0].pod.namespace != refusals[0].namespace:  # It becomes the reason of the unbound pods.
                log.warning("eviction refused", plan=plan.id, why=message)
                message = EVICTION_REFUSED
            return self._reject(plan, [s for s in steps if s.pod.uid not in done], message, culprits, failures)
        finally:
            self._accounting.release(bind for bind in binds if bind.pod.uid not in done)
        return None

    async def _reserve(self, plan: Plan) -> tuple[list[Bind], list[Eviction]]:
        """The scheduler's watch may be ahead of ours, so a plan that does not fit gets a moment to start fitting."""
        elapsed, delay = self.catch_up.stopwatch(), 0.001
        while True:
            binds, evictions = self._accounting.outstanding(plan)
            try:
                self._accounting.reserve(binds, evictions)
                return binds, evictions
            except DoesNotFitError as error:
                timeout_seconds = (
                    self._reservation_seconds if isinstance(error, ReservationPendingError) else self.catch_up.seconds
                )
                if elapsed() >= timeout_seconds:
                    raise
            await asyncio.sleep(delay)
            delay = min(2 * delay, 0.1)

    async def _write(
        self, plan: Plan, binds: list[Bind], evictions: list[Eviction], claims: list[PodClaims], done: set[str]
    ) -> None:
        fractions = [one for one in binds if one.devices]
        portions: dict[str, dict[str, str]] = {}

        async def evict(victim: Eviction) -> None:
            await self._evict(victim)
            done.add(victim.pod.uid)

        async def share(fractions: list[Bind]) -> None:
            portions.update({one.pod.uid: self._portion(plan, one) for one in fractions})
            gpus = await self.reservations.gpus(fractions)
            for one in fractions:
                portions[one.pod.uid][BOUND_GPU_UUIDS] = ",".join(gpus[device] for device in one.devices)

        async def bind(one: Bind) -> None:
            pod = self._accounting.pods.get(one.pod.uid)
            disruption = {} if plan.preemptible or not pod or pod.has_disruption_annotation else DO_NOT_DISRUPT
            annotations = disruption | portions.get(one.pod.uid, {})
            await bind_pod(self._kube, plan, one, annotations, self.bind_claims.claim, self._lease_seconds_left)
            BINDS.inc()
            done.add(one.pod.uid)

        if len(evictions) > 1:  # A single eviction needs no dry run.
            await self._each(evictions, lambda victim: evict_pod(self._kube, victim, dry_run=True))
        await self._each(evictions, evict)
        if binds and plan.needs_volumes:
            plan = await self._get_volumes(plan, binds)
        if fractions:
            await self._each([fractions], share)
        if claims:
            await self._each(claims, self.allocator.reserve)
        # The first bind goes alone. Like a dry run, it finds a policy that refuses the gang, but costs no request.
        await self._each(binds[:1], bind)
        await self._each(binds[1:], bind)

    async def _get_volumes(self, plan: Plan, binds: list[Bind]) -> Plan:
        """Returns the plan with a later start time, since the wait is no part of its pods' run time."""

        def is_behind() -> bool:
            if earlier := self._rejected.get(plan.after):
                raise RefusedError(binds[0].pod, "bind", f"its gang has not started: {earlier.message}", blame=False)
            return plan.after in self._attempts

        began = time.monotonic()
        await self._each(wanted := volume_requests(binds), self.volumes.request)
        await self._each([wanted], lambda claims: self.volumes.wait(binds, claims, is_behind))
        return msgspec.structs.replace(plan, at_ms=plan.at_ms + round(1000 * (time.monotonic() - began)))

    def _portion(self, plan: Plan, bind: Bind) -> dict[str, str]:
        pod = self._accounting.pods.get(bind.pod.uid)
        if not pod or not pod.fraction or not self._accounting.is_ready(bind.node):
            raise RefusedError(bind.pod, "bind", f"it or node {bind.node} has gone", blame=False)
        try:
            device_mib = self._accounting.device_mib(bind.node)
            return portion_annotations(pod.fraction.share, pod.fraction.limit, device_mib, plan.gpu_sharing)
        except InvalidFieldError as error:
            raise RefusedError(bind.pod, "bind", f"on node {bind.node}, {error}", blame=True) from None

    async def _evict(self, victim: Eviction) -> None:
        entry = self._accounting.pods.get(victim.pod.uid)
        too_long = entry and (entry.grace_seconds or 0) > self._max_grace_seconds
        if await evict_pod(self._kube, victim, grace_seconds=self._max_grace_seconds if too_long else None):
            EVICTIONS.labels(victim.cause).inc()
            log.info("evicted", namespace=victim.pod.namespace, pod=victim.pod.name, why=victim.full_message)
            self._events.evicted(victim, entry.controller if entry else None)
        if entry := self._accounting.pods.get(victim.pod.uid):
            entry.terminating = True

    async def _each(self, items: Sequence[T], step: Callable[[T], Awaitable[object]]) -> None:
        """Run up to `concurrency` steps at a time. After a failure none is started, but those in flight finish."""
        remaining = iter(items)
        errors: list[Exception] = []

        async def work() -> None:
            while not errors and (item := next(remaining, None)) is not None:
                try:
                    await step(item)
                except Exception as error:
                    errors.append(error)

        await (work() if len(items) < 2 else asyncio.gather(*(work() for _ in items[: self._concurrency])))
        if errors:
            raise ExceptionGroup("steps of a plan failed", errors)

    def _reject(
        self,
        plan: Plan,
        undone: list[Bind | Eviction],
        message: str,
        culprits: tuple[str, ...] = (),
        failures: tuple[VolumeFailure, ...] = (),
    ) -> Rejection:
        REJECTED.inc()
        log.warning("plan rejected", plan=plan.id, gang=plan.gang_id, why=message)
        self._rejected[plan.id] = rejection = Rejection(
            plan_id=plan.id,
            attempt=self._attempts[plan.id],
            pod_uids=tuple(step.pod.uid for step in undone),
            message=message,
            culprit_uids=culprits,
            volume_failures=failures,
        )
        if len(self._rejected) > REMEMBERED_REJECTIONS:
            self._rejected.popitem(last=False)
        return rejection
