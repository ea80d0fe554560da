"""Metrics of waiting workloads: how many, for how long, and how many wait although their quota has room."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import GaugeMetricFamily

from muster.metrics_exporter.families import gauge
from muster.metrics_exporter.queues import Labels, Queues
from muster.proto import reasons
from muster.proto.reports import QueueReport
from muster.proto.workloads import Phase, WorkloadReport

_NOT_FOR_LACK_OF_QUOTA = (
    reasons.Invalid,
    reasons.GangIncomplete,
    reasons.OverResourceQuota,
    reasons.NeverFits,
    reasons.NodesFiltered,
    reasons.OverLimit,
    reasons.NonPreemptibleOverQuota,
)
"""No quota would start a workload that waits for one of these."""


def is_waiting(workload: WorkloadReport) -> bool:
    """A CronJob between its runs is Pending too, but has no pod."""
    return workload.phase == "Pending" and workload.pending_pods > 0


def waited_seconds(workload: WorkloadReport, now_ms: int) -> float:
    since_ms = max(workload.phase_since_ms or workload.created_ms, workload.run_created_ms)
    return max(now_ms - since_ms, 0) / 1000


def workload_metrics(workloads: list[WorkloadReport]) -> Iterator[GaugeMetricFamily]:
    by_phase, counts = gauge("workloads", "Workloads", "phase"), Counter(workload.phase for workload in workloads)
    for phase in get_args(Phase):
        by_phase.add_metric([phase], counts[phase])
    waiting = gauge("waiting_workloads", "Workloads with pods, none of them placed, whether or not they have a queue")
    waiting.add_metric([], sum(map(is_waiting, workloads)))
    yield from (by_phase, waiting)


def wait_metrics(queues: Queues, workloads: list[WorkloadReport], now_ms: int) -> Iterator[GaugeMetricFamily]:
    waits: defaultdict[Labels, list[float]] = defaultdict(list)
    starving = Counter[Labels]()
    for workload in filter(is_waiting, workloads):
        if path := queues.with_ancestors(workload.pool, workload.queue):
            starving[path[0]] += _is_starved(workload, queues.reports[path[0]])
            for labels in path:
                waits[labels].append(waited_seconds(workload, now_ms))
    waiting = gauge("queue_waiting_workloads", "Workloads with pods, none of them placed", *Labels._fields)
    oldest = gauge("queue_oldest_waiting_seconds", "The longest of their waits; absent if none", *Labels._fields)
    starved = gauge("queue_starved_workloads", "Those that fit in their own queue's unused GPU quota", *Labels._fields)
    for labels in queues.reports:
        waiting.add_metric(labels, len(waits[labels]))
        starved.add_metric(labels, starving[labels])
        if waits[labels]:
            oldest.add_metric(labels, max(waits[labels]))
    yield from (waiting, oldest, starved)


def _is_starved(workload: WorkloadReport, queue: QueueReport) -> bool:
    explanation = workload.explanation
    if not explanation or any(isinstance(reason, _NOT_FOR_LACK_OF_QUOTA) for reason in explanation.reasons[:1]):
        return False
    lacking = workload.requested.gpu_milli - workload.allocated.gpu_milli
    return 0 < lacking <= queue.quota.gpu_milli - queue.allocated.gpu_milli
