"""From plan to pod: check and reserve the whole plan, then evict, then bind, stopping at the first refusal."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import msgspec
import structlog
from prometheus_client import Counter

from muster.binder import volumes
from muster.binder.books import Books, MisfitError
from muster.binder.events import Events
from muster.binder.resource_claims import Allocator
from muster.binder.writes import RefusedError, bind_pod, evict_pod
from muster.kube import Client
from muster.proto.labels import DO_NOT_DISRUPT
from muster.proto.plans import Bind, Eviction, Plan, Rejection

REMEMBERED_REJECTIONS = 10_000

T = TypeVar("T")
log = structlog.get_logger()
BINDS = Counter("muster_binder_binds", "Pods bound")
EVICTIONS = Counter("muster_binder_evictions", "Pods evicted", ["cause"])
REJECTED = Counter("muster_binder_rejections", "Plans not carried out in full")


class Binder:
    def __init__(self, kube: Client, books: Books, events: Events, *, width: int, catch_up_seconds: float) -> None:
        self.idle = asyncio.Event()
        """Set while no plan is being carried out."""
        self._kube, self._books, self._events = kube, books, events
        self.allocator = Allocator(kube, catch_up_seconds)
        self._width, self._catch_up_seconds = width, catch_up_seconds
        self._attempts: dict[str, int] = {}  # The latest attempt of each plan under way.
        self._rejected: OrderedDict[str, Rejection] = OrderedDict()

    async def handle(self, plan: Plan) -> Rejection | None:
        """A resent plan does only what is left of it. A rejected one stays rejected: its room may be promised anew."""
        if earlier := self._rejected.get(plan.id):
            return msgspec.structs.replace(earlier, attempt=plan.attempt)
        if plan.id in self._attempts:
            self._attempts[plan.id] = max(self._attempts[plan.id], plan.attempt)
            return None
        self._attempts[plan.id] = plan.attempt
        self.idle.clear()
        try:
            return await self._carry_out(plan)
        finally:
            del self._attempts[plan.id]
            if not self._attempts:
                self.idle.set()

    async def _carry_out(self, plan: Plan) -> Rejection | None:
        try:
            binds, evictions = await self._reserve(plan)
        except MisfitError as misfit:
            binds, evictions = self._books.outstanding(plan)
            return self._reject(plan, [*binds, *evictions], str(misfit))
        done: set[str] = set()
        claims = [(bind, name) for bind in binds for name in self._books.pods[bind.pod.uid].resource_claims]
        try:
            await self._write(plan, binds, evictions, claims, done)
        except ExceptionGroup as group:
            refusals = [error for error in group.exceptions if isinstance(error, RefusedError)]
            if len(refusals) < len(group.exceptions):
                raise
            for bind, name in claims:
                if bind.pod.uid not in done:
                    await self.allocator.release(f"{bind.pod.namespace}/{name}", bind.pod.uid)
            steps: list[Bind | Eviction] = [*binds, *evictions]
            culprits = tuple(refusal.culprit_uid for refusal in refusals if refusal.culprit_uid)
            return self._reject(plan, [s for s in steps if s.pod.uid not in done], str(refusals[0]), culprits)
        finally:
            self._books.release(bind for bind in binds if bind.pod.uid not in done)
        return None

    async def _reserve(self, plan: Plan) -> tuple[list[Bind], list[Eviction]]:
        """The scheduler's watch may be ahead of ours, so a plan that does not fit gets a moment to start fitting."""
        deadline, delay = time.monotonic() + self._catch_up_seconds, 0.001
        while True:
            binds, evictions = self._books.outstanding(plan)
            try:
                self._books.reserve(binds, evictions)
                return binds, evictions
            except MisfitError:
                if time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(delay)
            delay = min(2 * delay, 0.1)

    async def _write(
        self, plan: Plan, binds: list[Bind], evictions: list[Eviction], claims: list[tuple[Bind, str]], done: set[str]
    ) -> None:
        async def evict(victim: Eviction) -> None:
            entry = self._books.pods.get(victim.pod.uid)
            if await evict_pod(self._kube, victim):
                EVICTIONS.labels(victim.cause).inc()
                log.info("evicted", namespace=victim.pod.namespace, pod=victim.pod.name, why=victim.message)
                self._events.evicted(victim, entry.controller if entry else None)
            if entry := self._books.pods.get(victim.pod.uid):
                entry.terminating = True
            done.add(victim.pod.uid)

        async def bind(one: Bind) -> None:
            pod = self._books.pods.get(one.pod.uid)
            marks = {} if plan.preemptible or not pod or pod.says_if_disruptable else DO_NOT_DISRUPT
            await bind_pod(self._kube, plan, one, marks)
            BINDS.inc()
            done.add(one.pod.uid)

        if len(evictions) > 1:  # A lone eviction is its own trial.
            await self._each(evictions, lambda victim: evict_pod(self._kube, victim, dry_run=True))
        await self._each(evictions, evict)
        if binds:
            await self._each(volumes.choices(plan), lambda choice: volumes.settle(self._kube, *choice))
        if claims:
            await self._each(claims, lambda claim: self.allocator.reserve(*claim))
        # The first bind goes alone. Like a dry run, it finds a policy that refuses the gang, but costs no request.
        await self._each(binds[:1], bind)
        await self._each(binds[1:], bind)

    async def _each(self, items: Sequence[T], step: Callable[[T], Awaitable[object]]) -> None:
        """Up to `width` at a time. After a failure none is started, but those in flight are seen to their outcome."""
        remaining = iter(items)
        errors: list[Exception] = []

        async def work() -> None:
            while not errors and (item := next(remaining, None)) is not None:
                try:
                    await step(item)
                except Exception as error:
                    errors.append(error)

        await (work() if len(items) < 2 else asyncio.gather(*(work() for _ in items[: self._width])))
        if errors:
            raise ExceptionGroup("steps of a plan failed", errors)

    def _reject(
        self, plan: Plan, undone: list[Bind | Eviction], message: str, culprits: tuple[str, ...] = ()
    ) -> Rejection:
        REJECTED.inc()
        log.warning("plan rejected", plan=plan.id, gang=plan.gang_id, why=message)
        self._rejected[plan.id] = rejection = Rejection(
            plan_id=plan.id,
            attempt=self._attempts[plan.id],
            pod_uids=tuple(step.pod.uid for step in undone),
            message=message,
            culprit_uids=culprits,
        )
        if len(self._rejected) > REMEMBERED_REJECTIONS:
            self._rejected.popitem(last=False)
        return rejection
