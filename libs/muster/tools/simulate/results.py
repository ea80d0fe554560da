"""Computes a replay's results, as `muster simulate -o json` prints them. Scripts depend on these names."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import get_args

import numpy as np

from muster.proto.api.bodies import Response
from muster.proto.plans import Cause
from muster.tools.simulate import Policy
from muster.tools.simulate.checker import Checker
from muster.tools.simulate.replay import Replay
from muster.tools.simulate.scenario import Model, Scenario
from muster.tools.simulate.static_fifo import partition_sizes
from muster.tools.simulate.trace import LeftOut, Trace
from muster.tools.simulate.workloads import Workload

TIMELINE_POINTS = 200

_SIZES = {"0": 0, "<1": 1, "1": 1000, "2-7": 1001, "8-31": 8000, "32+": 32_000}
"""The classes of job size in GPUs, each with its least milli-GPUs."""
_GPU_HOUR = 1000 * 3_600_000


class Waits(Response, kw_only=True):
    """Over completed jobs. A job's wait is all the time from submission to completion in which it was not running."""

    jobs: int
    mean_seconds: float
    p50_seconds: float
    p95_seconds: float
    max_seconds: float


class Timeline(Response, kw_only=True):
    """Means over equal steps, from the first submission to the last completion."""

    step_seconds: float
    allocated_gpus: list[float]
    pending_gpus: list[float]


class PolicyResult(Response, kw_only=True):
    policy: Policy
    completed: int
    violations: int
    violations_by_rule: dict[str, int]
    violation_examples: list[str]
    allocation: float
    """The mean share of GPUs held from the first submission to the last, which is the same time for every policy."""
    makespan_seconds: float
    mean_turnaround_seconds: float
    """From submission to completion: the wait, the job's duration, and the work that it did twice."""
    wait: Waits
    wait_by_size: dict[str, Waits]
    wait_by_tenant: dict[str, Waits]
    evictions: dict[str, int]
    """Pods, by cause."""
    interrupted_jobs: int
    useful_gpu_hours: float
    lost_gpu_hours: float
    """Held but not useful: work since a checkpoint, pods that are exiting, and members that wait for a moved one."""
    timeline: Timeline


class Tenant(Response, kw_only=True):
    quota_gpus: float
    """-1 is unlimited."""
    partition_nodes: int
    """Under `static-fifo`."""


class SkippedJob(Response, kw_only=True):
    line: int
    workload: str
    tenant: str
    gpus: float
    reason: str


class Report(Response, kw_only=True):
    jobs: int
    completed: int
    violations: int
    """Like `completed`, of the first policy."""
    never_fit: list[SkippedJob]
    left_out: list[LeftOut]
    """Rows of the file that are not among `jobs`."""
    warnings: list[str]
    model: Model
    tenants: dict[str, Tenant]
    policies: list[PolicyResult]


def report(trace: Trace, scenario: Scenario, results: list[PolicyResult]) -> Report:
    return Report(
        jobs=len(scenario.trace),
        completed=results[0].completed,
        violations=results[0].violations,
        never_fit=[
            SkippedJob(line=job.line, workload=job.name, tenant=job.tenant, gpus=job.gpu_milli / 1000, reason=reason)
            for job in scenario.trace
            if (reason := scenario.why_unschedulable(job))
        ],
        left_out=list(trace.left_out.values()),
        warnings=trace.warnings,
        model=scenario.model,
        tenants={
            name: Tenant(quota_gpus=-1 if quota < 0 else quota / 1000, partition_nodes=nodes)
            for name, nodes in partition_sizes(scenario).items()
            for quota in [scenario.queue_paths[name][0].gpu.quota]
        },
        policies=results,
    )


def measure(policy: Policy, scenario: Scenario, replay: Replay, checker: Checker) -> PolicyResult:
    done = [workload for workload in replay.workloads if workload.finished_ms is not None]
    bounds = list(_SIZES.values())
    by_size: dict[str, list[Workload]] = {size: [] for size in _SIZES}
    by_tenant: dict[str, list[Workload]] = {}
    sizes = list(by_size.values())
    for workload in done:
        sizes[bisect_right(bounds, workload.job.gpu_milli) - 1].append(workload)
        by_tenant.setdefault(workload.job.tenant, []).append(workload)

    totals = _Totals(replay.timeline or [(0, 0, 0)])
    arrivals_ms = scenario.jobs[-1].submitted_ms - scenario.jobs[0].submitted_ms if scenario.jobs else 0
    useful = sum(workload.job.gpu_milli * workload.job.duration_ms for workload in done)
    allocated, pending = totals.means(totals.span_ms, TIMELINE_POINTS)
    return PolicyResult(
        policy=policy,
        completed=len(done),
        violations=checker.counts.total(),
        violations_by_rule=dict(checker.counts),
        violation_examples=checker.examples,
        allocation=round(totals.means(arrivals_ms or totals.span_ms, 1)[0][0] / scenario.model.gpus, 4),
        makespan_seconds=totals.span_ms / 1000,
        mean_turnaround_seconds=round(sum(map(_turnaround_ms, done)) / (len(done) or 1)) / 1000,
        wait=_waits(done),
        wait_by_size={size: _waits(workloads) for size, workloads in by_size.items() if workloads},
        wait_by_tenant={tenant: _waits(workloads) for tenant, workloads in sorted(by_tenant.items())},
        evictions={cause: replay.evictions[cause] for cause in get_args(Cause)},
        interrupted_jobs=sum(workload.interruptions > 0 for workload in replay.workloads),
        useful_gpu_hours=round(useful / _GPU_HOUR, 3),
        lost_gpu_hours=round(max(totals.allocated - useful, 0) / _GPU_HOUR, 3),
        timeline=Timeline(
            step_seconds=totals.span_ms / 1000 / TIMELINE_POINTS, allocated_gpus=allocated, pending_gpus=pending
        ),
    )


class _Totals:
    """The integrals of a replay's timeline."""

    def __init__(self, timeline: Sequence[tuple[int, int, int]]) -> None:
        rows = np.array(timeline, dtype=float)
        self._times_ms = rows[:, 0] - rows[0, 0]
        areas = rows[:-1, 1:] * np.diff(self._times_ms)[:, None]
        self._sums = np.vstack([np.zeros(2), np.cumsum(areas, axis=0)])
        self.span_ms, self.allocated = int(self._times_ms[-1]), float(self._sums[-1, 0])

    def means(self, until_ms: int, steps: int) -> list[list[float]]:
        """The GPUs allocated and the GPUs pending, in each of some equal steps."""
        edges_ms, step_ms = np.linspace(0, until_ms, steps + 1), (until_ms or 1) / steps
        sums = (np.interp(edges_ms, self._times_ms, column) for column in self._sums.T)
        return [(np.diff(column) / step_ms / 1000).round(3).tolist() for column in sums]


def _turnaround_ms(workload: Workload) -> int:
    assert workload.finished_ms is not None
    return workload.finished_ms - workload.job.submitted_ms


def _waits(workloads: list[Workload]) -> Waits:
    waits = np.array([_turnaround_ms(workload) - workload.ran_ms for workload in workloads] or [0]) / 1000
    p50, p95, longest = np.percentile(waits, [50, 95, 100], method="inverted_cdf").tolist()
    mean = round(float(waits.mean()), 3)
    return Waits(jobs=len(workloads), mean_seconds=mean, p50_seconds=p50, p95_seconds=p95, max_seconds=longest)
