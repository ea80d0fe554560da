"""Appends each workload's phases, evictions, pods and deletion, once each, to the log behind history. Pure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from math import ceil

import msgspec
from msgspec.structs import replace

from muster.pipeline.accounting.cost import NodeGpus
from muster.proto.message import Amounts
from muster.proto.units import creation_ms
from muster.proto.workloads import RUNNING_PHASES, HistoryEntry, PodExit, PodReport, WorkloadChange, WorkloadReport
from muster.workload_controller.workloads.pods import WorkloadPod

PODS_PER_MESSAGE = 200


@dataclass(slots=True)
class _Logged:
    report: WorkloadReport
    pods: dict[str, PodReport]
    at_ms: int
    unseen_start_ms: int | None
    """When a run began that no phase has shown, until the next change of phase lets it be logged."""
    unseen_run_ms: tuple[int, int] | None
    """If it completed before any of its pods was seen to run: the earliest and latest that they can have started."""
    lost: bool = False


class ChangeLog:
    def __init__(
        self,
        append: Callable[[WorkloadChange, str], object],
        pod_exists: Callable[[str], bool],
        exits: Mapping[str, PodExit],
        nodes: Mapping[str, NodeGpus],
        pool_and_model: Callable[[str], tuple[str, str]],
    ) -> None:
        self._pool_and_model = pool_and_model
        self._append, self._pod_exists, self._exits, self._nodes = append, pod_exists, exits, nodes
        self._logged: dict[str, _Logged] = {}

    def resend_all(self) -> None:
        """Each workload is logged in full when it is next noted."""
        for last in self._logged.values():
            last.lost = True

    def note(
        self,
        report: WorkloadReport,
        workload_pods: Sequence[WorkloadPod],
        passed: Sequence[HistoryEntry],
        now_ms: int,
        last_phase: HistoryEntry | None,
    ) -> None:
        """`last_phase` is the one that it had before this report, even if only an earlier leader saw that."""
        last = self._logged.get(report.workload.uid)
        known, in_full = last.pods if last else {}, not last or last.lost
        claimed = self._claimed_gpu_milli(report, workload_pods)
        pods = {pod.meta.uid: self._describe(pod, known.get(pod.meta.uid), claimed) for pod in workload_pods}
        changed = [pod for uid, pod in pods.items() if in_full or pod != known.get(uid)]
        changed += [replace(known[uid], deleted=True) for uid in known.keys() - pods if not self._pod_exists(uid)]
        at_ms = max(now_ms, report.changed_ms, last.at_ms + 1 if last else 0)
        start_ms = _unseen_start_ms(report, last_phase, last, changed)
        earliest_ms = last_phase.at_ms + 1 if last_phase else 0
        run_ms = last.unseen_run_ms if last else None
        if start_ms is not None and earliest_ms < report.phase_since_ms:
            passed = (*passed, HistoryEntry(min(max(start_ms, earliest_ms), report.phase_since_ms - 1), "Running"))
            start_ms = None
        elif run_ms and (starts := [pod.started_ms for pod in changed if pod.started_ms and _ran(pod)]):
            passed, run_ms = (*passed, HistoryEntry(min(max(min(starts), run_ms[0]), run_ms[1]), "Running")), None
        elif last and not (known or last.report.started_ms) and last.report.phase != report.phase == "Completed":
            run_ms = earliest_ms, report.phase_since_ms - 1
        self._logged[report.workload.uid] = _Logged(report, pods, at_ms, start_ms, run_ms)
        if changed or passed or not last or in_full or _logged_fields(report) != _logged_fields(last.report):
            everyone = tuple(pods) if in_full else None
            self._send(WorkloadChange(at_ms=at_ms, report=report, passed=tuple(passed), all_pod_uids=everyone), changed)

    def note_deletion(self, uid: str, now_ms: int) -> None:
        if last := self._logged.pop(uid, None):
            at_ms = max(now_ms, last.at_ms + 1)
            self._send(WorkloadChange(at_ms=at_ms, report=replace(last.report, changed_ms=at_ms), deleted=True), [])

    def _claimed_gpu_milli(self, report: WorkloadReport, workload_pods: Sequence[WorkloadPod]) -> int:
        """For each pod with claims. Only the workload's total is known."""
        if not (claiming := sum(pod.has_claims and not pod.finished for pod in workload_pods)):
            return 0
        plain = ceil(sum(pod.gpu_milli(self._nodes) for pod in workload_pods if pod.node and not pod.finished))
        return max(report.allocated.gpu_milli - plain, 0) // claiming

    def _describe(self, pod: WorkloadPod, before: PodReport | None, claimed_gpu_milli: int) -> PodReport:
        meta = pod.meta
        pool, model = (before.pool, before.gpu_model) if before and before.pool else self._pool_and_model(pod.node)
        claims = pod.has_claims and bool(pod.node) and not pod.finished
        return PodReport(
            uid=meta.uid,
            name=meta.name,
            owner_uid=owner.uid if (owner := meta.controller) else "",
            phase=pod.phase,
            node=pod.node,
            pool=pool,
            gpu_model=model,
            containers=pod.containers,
            requested=Amounts(ceil(pod.gpu_milli(self._nodes)), pod.size.cpu_milli, pod.size.memory_bytes),
            claimed_gpu_milli=max(claimed_gpu_milli * claims, before.claimed_gpu_milli if before else 0),
            gpu_memory_mib=pod.gpu_memory_mib(self._nodes),
            created_ms=creation_ms(meta),
            started_ms=pod.started_ms or None,
            exit=self._exits.get(meta.uid) or (before.exit if before else None),
        )

    def _send(self, change: WorkloadChange, pods: Sequence[PodReport]) -> None:
        """An id depends on what is logged and not on when, so it is the same after a restart."""
        for first in range(0, len(pods) or 1, PODS_PER_MESSAGE):
            part = replace(change, pods=tuple(pods[first : first + PODS_PER_MESSAGE]))
            content = part.report.workload.uid, _logged_fields(part.report), part.passed, part.pods, part.all_pod_uids
            self._append(part, sha256(msgspec.json.encode((*content, part.deleted))).hexdigest()[:32])
            change = replace(change, passed=(), all_pod_uids=None)


def _logged_fields(report: WorkloadReport) -> tuple[object, ...]:
    """A phase is logged again when it gets its reason, but not each time that the reason's figures change."""
    return report.phase, report.phase_since_ms, bool(report.message), report.last_eviction, report.project_uid


def _unseen_start_ms(
    report: WorkloadReport, last_phase: HistoryEntry | None, last: _Logged | None, changed: Sequence[PodReport]
) -> int | None:
    """A run that began and ended between two reconciles shows only in its pods."""
    seen = last_phase.what in (*RUNNING_PHASES, "Completed") if last_phase else report.started_ms
    if seen or report.phase in (*RUNNING_PHASES, "Initializing"):
        return None
    known = last.pods if last else {}
    starts = [
        (pod.started_ms, pod.exit) for pod in changed if pod.started_ms and _ran(pod) and not _ran(known.get(pod.uid))
    ]
    if report.phase == "Completed" and last_phase and last_phase.what == "Initializing":
        return min((start for start, _ in starts), default=report.phase_since_ms)  # There is no other way between them.
    if report.phase == "Completed" and known and not (starts or report.started_ms or any(map(_ran, known.values()))):
        return report.phase_since_ms  # The watch of pods is behind that of their owner.
    if last or not last_phase:
        return (last and last.unseen_start_ms) or min((start for start, _ in starts), default=None)
    # After a restart, pods of earlier runs look new. Kubernetes rounds times down to the second, so a run is put as
    # late as it can have begun: after what the last leader logged of the wait, and before what it logged of the end.
    latest = (
        start if end and end.at_ms == start else start + 999 for start, end in starts if start + 999 >= last_phase.at_ms
    )
    return min(latest, default=None)


def _ran(pod: PodReport | None) -> bool:
    refused = pod and pod.exit and pod.exit.code is None
    return pod is not None and pod.phase in ("Running", "Succeeded", "Failed") and not refused
