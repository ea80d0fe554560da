"""Suspends a workload whose partial gang blocks another's ResourceQuota, and resumes it when it fits whole."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import structlog
from msgspec.structs import replace

from muster.infra.isolation import skip
from muster.infra.kube import ApiError
from muster.infra.kube.events import timestamp, warning
from muster.infra.runtime import Runtime
from muster.pipeline.accounting.resource_quotas import ResourceQuotas
from muster.pipeline.queues.resource_quotas import QuotaDecision, QuotaRequest, QuotaWait, grant
from muster.proto import labels
from muster.proto.gangs import WorkloadRef
from muster.proto.k8s.pods import Pod, PodSpec
from muster.proto.k8s.resource_quotas import ResourceQuota
from muster.proto.reasons import Explanation, GangIncomplete, OverResourceQuota
from muster.proto.reports import GangReport
from muster.proto.units import LARGEST, InvalidFieldError
from muster.workload_controller.reconciler import Reconciler
from muster.workload_controller.resource_quotas.candidates import (
    Candidate,
    Templates,
    candidates,
    planned_pods,
    quota_request,
)
from muster.workload_controller.workloads.index import WorkloadIndex
from muster.workloads.kinds import Workload

RECONCILE_SECONDS = 1
BUSY_SHARE = 0.1
"""Of the service's time, at most, however many workloads wait."""
NAMESPACE_SECONDS = 1
"""Of one reconcile, for expanding a namespace's new workloads into pods."""
SETTLE_SECONDS = 2
"""A quota's use, the pods and the scheduler's reports arrive apart, so a workload must be in the way for this long."""
STALL_SECONDS = 90
"""Controllers try again within a minute. One that makes no pods for longer, though it could, loses its turn."""

log = structlog.get_logger()


@dataclass
class _CandidateState:
    """What is kept of a candidate between reconciles. All of it can be learnt again."""

    generation: int = -1
    planned: Templates | None = None
    in_the_way_since: float | None = None
    unhindered_since: float | None = None


class QuotaController:
    def __init__(self, runtime: Runtime, index: WorkloadIndex, on_gang_reason: Callable[[str], object]) -> None:
        """`on_gang_reason` gets the id of a gang whose report must go through `explained` again."""
        self._kube, self._index, self._on_gang_reason = runtime.kube, index, on_gang_reason
        self._reconciler = Reconciler(runtime, self._reconcile)
        self._quotas = runtime.cache(ResourceQuota).objects
        self._states: dict[str, _CandidateState] = {}
        self._pods: dict[str, PodSpec] = {}  # Of the incomplete gangs, by UID.
        self._gang_reasons: dict[str, OverResourceQuota] = {}

    def explained(self, report: GangReport) -> GangReport:
        """An incomplete gang's report, with the ResourceQuota as its first reason for as long as it is one."""
        if not report.explanation or not isinstance(last := report.explanation.reasons[-1], GangIncomplete):
            return report
        reason = self._gang_reasons.get(report.id)
        explanation = (
            Explanation(reasons=(reason, last), remedy=reason.remedy) if reason else Explanation(reasons=(last,))
        )
        return replace(report, explanation=explanation)

    def start(self) -> None:
        self._reconciler.enqueue()
        self._reconciler.start()

    async def _reconcile(self, _key: str) -> float:
        began = time.thread_time()
        quotas: dict[str, list[ResourceQuota]] = defaultdict(list)
        for quota in self._quotas.values():
            quotas[quota.metadata.namespace].append(quota)
        suspended = [
            each for each in self._index.objects.values() if labels.WAITS_FOR_QUOTA in each.metadata.annotations
        ]
        namespaces = quotas.keys() | {each.metadata.namespace for each in suspended}
        found = candidates(self._index, namespaces) if namespaces else {}
        self._states = {uid: self._states.get(uid) or _CandidateState() for each in found.values() for uid in each}
        waiting = {uid for each in found.values() for c in each.values() for g in c.gangs for uid in g.pending_pod_uids}
        self._pods = {uid: spec for uid, spec in self._pods.items() if uid in waiting}
        reasons: list[tuple[Candidate, OverResourceQuota]] = []
        for namespace, own in found.items():
            await asyncio.sleep(0)
            try:
                if own:
                    reasons += await self._reconcile_namespace(namespace, ResourceQuotas(quotas[namespace]), own)
            except (ApiError, InvalidFieldError) as error:
                log.warning("cannot review a ResourceQuota", namespace=namespace, error=str(error))
            except Exception:
                skip("resource quotas", namespace)
        self._publish(reasons)
        for each in suspended:
            if not each.suspended:  # Someone else has resumed it.
                await self._patch(each, {}, None)
        return max(RECONCILE_SECONDS, (time.thread_time() - began) / BUSY_SHARE)

    async def _reconcile_namespace(
        self, namespace: str, quotas: ResourceQuotas, found: dict[str, Candidate]
    ) -> list[tuple[Candidate, OverResourceQuota]]:
        waiting = {uid for each in found.values() for gang in each.gangs for uid in gang.pending_pod_uids}
        if not waiting <= self._pods.keys():
            unbound = await self._kube.list(Pod, namespace, fields="spec.nodeName=")
            self._pods |= {pod.metadata.uid: pod.spec for pod in unbound if pod.metadata.uid in waiting}
        requests, began = {}, time.thread_time()
        for uid, each in found.items():
            requests[uid] = quota_request(uid, each, quotas, self._pods, self._planned)
            if time.thread_time() - began > NAMESPACE_SECONDS and len(requests) < len(found):
                await asyncio.sleep(0)
                return []  # What was worked out is kept, so a later reconcile gets further.
        now = time.monotonic()
        active = [each for uid, each in requests.items() if not self._is_stalled(each, found[uid], quotas, now)]
        reasons = []
        for uid, decision in grant(quotas.hard, quotas.used, active).items():
            candidate, reason = found[uid], decision.reason
            await self._act(candidate, requests[uid], decision, now)
            if reason:
                reasons.append((candidate, replace(reason, suspended=candidate.suspended)))
        return reasons

    def _planned(self, target: Workload) -> Templates:
        meta, state = target.metadata, self._states[target.metadata.uid]
        if state.planned is None or state.generation != meta.generation:
            state.planned, state.generation = planned_pods(target, self._index.objects.values()), meta.generation
        return state.planned

    def _is_stalled(self, request: QuotaRequest, candidate: Candidate, quotas: ResourceQuotas, now: float) -> bool:
        state, lacking = self._states[request.uid], request.needs - request.holds
        if candidate.suspended or any(quotas.used[key] + more > quotas.hard[key] for key, more in lacking.items()):
            state.unhindered_since = None
            return False
        state.unhindered_since = state.unhindered_since or now
        return now - state.unhindered_since > STALL_SECONDS

    async def _act(self, candidate: Candidate, request: QuotaRequest, decision: QuotaDecision, now: float) -> None:
        target, state = candidate.target, self._states[request.uid]
        state.in_the_way_since = state.in_the_way_since or now if decision.must_yield else None
        if target and candidate.suspended and decision.granted and not decision.reason:
            await self._patch(target, target.resume_patch() or {}, None)
        elif target and decision.reason and state.in_the_way_since and now - state.in_the_way_since >= SETTLE_SECONDS:
            state.in_the_way_since = None
            needs = tuple((*key, min(amount, LARGEST)) for key, amount in sorted(request.needs.items()))
            wait = QuotaWait(priority=request.priority, needs=needs, reason=replace(decision.reason, suspended=True))
            if await self._patch(target, target.suspend_patch(timestamp()) or {}, msgspec.json.encode(wait).decode()):
                namespace, ref = target.metadata.namespace, WorkloadRef.to(target)
                await self._kube.create(warning(namespace, ref, decision.reason.code, str(wait.reason)))

    async def _patch(self, target: Workload, patch: dict[str, object], wait: str | None) -> bool:
        """Only if the object is still as it was judged. If not, the next reconcile looks again."""
        meta = target.metadata
        metadata = {"resourceVersion": meta.resource_version, "annotations": {labels.WAITS_FOR_QUOTA: wait}}
        try:
            await self._kube.merge_patch(target.KIND, meta.key, patch | {"metadata": metadata})
        except ApiError as error:
            if error.status not in (404, 409):
                log.warning("cannot suspend or resume", kind=target.KIND.name, object=meta.key, error=str(error))
            return False
        return True

    def _publish(self, reasons: list[tuple[Candidate, OverResourceQuota]]) -> None:
        before = self._gang_reasons
        self._gang_reasons = {gang.id: reason for each, reason in reasons for gang in each.gangs}
        for gang_id in {gang_id for gang_id, _ in before.items() ^ self._gang_reasons.items()}:
            self._on_gang_reason(gang_id)
        podless = ((each.workload_uid, reason) for each, reason in reasons if not each.gangs)
        self._index.put_quota_waits({uid: Explanation(reasons=(why,), remedy=why.remedy) for uid, why in podless})
