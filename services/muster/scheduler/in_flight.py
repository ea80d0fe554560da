"""The plans that have been sent, until Kubernetes shows them done or the binder rejects them. Time never ends one."""

from dataclasses import dataclass
from itertools import count
from uuid import uuid4

from msgspec.structs import replace

from muster.engine import Cluster
from muster.proto.plans import Plan, Rejection

_MOST_SILENCES = 6
"""While other plans are getting done, a plan is probably just queued, and waits this much longer for a resend."""


@dataclass(slots=True)
class _Sent:
    plan: Plan
    at_ms: int


class InFlight:
    def __init__(self, cluster: Cluster, resend_ms: int) -> None:
        self._cluster, self._resend_ms = cluster, resend_ms
        self._sent: dict[str, _Sent] = {}
        """Oldest first."""
        self._ids = (f"{prefix}-{number}" for prefix in [uuid4().hex[:12]] for number in count())
        self._progress_ms = 0

    def __len__(self) -> int:
        return len(self._sent)

    def add(self, plan: Plan, now_ms: int) -> Plan:
        if not self._sent:
            self._progress_ms = now_ms
        plan = replace(plan, id=next(self._ids))
        self._sent[plan.id] = _Sent(plan, now_ms)
        return plan

    def reject(self, rejection: Rejection, now_ms: int) -> None:
        sent = self._sent.get(rejection.plan_id)
        if sent is None or sent.plan.attempt != rejection.attempt:
            return  # A later attempt is on its way, and may yet succeed.
        culprits, refused = set(rejection.culprit_uids), set(rejection.pod_uids)
        for uid in rejection.pod_uids:
            self._cluster.refuse(uid, rejection.message, now_ms, at_fault=uid in culprits)
        sent.plan = self._left_of(sent.plan, besides=refused)

    def resends(self, now_ms: int) -> list[Plan]:
        """Forget the oldest plans that are done, and return what is left of those that have met with silence."""
        resends = []
        while self._sent:
            plan_id, sent = next(iter(self._sent.items()))
            plan = self._left_of(sent.plan)
            if not plan.binds and not plan.evictions:
                del self._sent[plan_id]
                self._progress_ms = now_ms
            elif now_ms >= self._due_ms(sent):
                del self._sent[plan_id]
                resends.append(replace(plan, attempt=plan.attempt + 1))
                self._sent[plan_id] = _Sent(resends[-1], now_ms)
            else:
                sent.plan = plan
                break
        return resends

    def silence_ms(self, now_ms: int) -> int:
        """For how long there have been plans, and none has been done or rejected."""
        return now_ms - self._progress_ms if self._sent else 0

    def first_plans(self) -> dict[str, str]:
        """By gang, the id of a plan that has binds left and follows no other."""
        plans = (sent.plan for sent in self._sent.values())
        return {plan.gang_id: plan.id for plan in plans if plan.binds and not plan.after}

    def wake_ms(self) -> int | None:
        return next((self._due_ms(sent) for sent in self._sent.values()), None)

    def _due_ms(self, sent: _Sent) -> int:
        silent_since_ms = max(sent.at_ms, self._progress_ms)
        return min(silent_since_ms + self._resend_ms, sent.at_ms + _MOST_SILENCES * self._resend_ms)

    def _left_of(self, plan: Plan, besides: set[str] | None = None) -> Plan:
        def is_open(uid: str) -> bool:
            return self._cluster.in_flight(uid) and not (besides and uid in besides)

        binds = tuple(bind for bind in plan.binds if is_open(bind.pod.uid))
        return replace(plan, binds=binds, evictions=tuple(e for e in plan.evictions if is_open(e.pod.uid)))
