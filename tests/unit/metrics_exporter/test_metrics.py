"""What the exporter makes of reports and events."""

import msgspec
import pytest
from prometheus_client import REGISTRY

from muster.infra.metrics import timed
from muster.metrics_exporter import runai
from muster.metrics_exporter.event_counters import EventCounters
from muster.metrics_exporter.gpu_usage import usage_by_queue, usage_metrics
from muster.metrics_exporter.pending_pods import UnboundPods
from muster.metrics_exporter.queues import Queues
from muster.metrics_exporter.waits import wait_metrics
from muster.proto import reasons
from muster.proto.events import Preemption
from muster.proto.gangs import WorkloadRef
from muster.proto.k8s.pods import PodHeader
from muster.proto.message import Amounts
from muster.proto.reports import GangReport, GpuReport, GpuUse, PoolReport, QueueReport
from muster.proto.workloads import WorkloadReport
from tests.support.events import workload_event

POOL = PoolReport(
    name="p",
    queues=(
        QueueReport(name="a-department"),
        QueueReport(name="a", parent="a-department", quota=Amounts(8000), allocated=Amounts(4000)),
        QueueReport(name="b", parent="a-department"),
        QueueReport(name="plain"),
    ),
)
QUEUES = Queues([POOL], {"a": "a", "b": "a"}, {"a"})
NO_ROOM = reasons.Explanation(reasons=(reasons.OverFairShare(queue="a", resource="gpu", asked=1, used=1, bound=1),))


def values(families, name, by="queue", **labels):
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return {sample.labels.get(by): sample.value for sample in samples if labels.items() <= sample.labels.items()}


def ref(name):
    return WorkloadRef(api_version="batch/v1", kind="Job", name=name, uid=name)


def gang(name, queue="a", gpu_milli=1000):
    facts = {"pool": "p", "queue": queue, "other_pod_uids": (name,), "allocated": Amounts(gpu_milli)}
    return GangReport(id=name, namespace=queue, name=name, workload=ref(name), created_ms=0, **facts)


def workload(name, gpus=1, **facts):
    facts = {"phase": "Pending", "pending_pods": 1, "pool": "p", "queue": "a", "project": "a"} | facts
    return WorkloadReport(workload=ref(name), namespace="a", created_ms=0, requested=Amounts(1000 * gpus), **facts)


def test_a_department_is_known_even_when_a_project_has_its_name():
    named = {labels.queue: (labels.department, labels.project) for labels in QUEUES.reports}
    assert named == {"a-department": ("a", ""), "a": ("a", "a"), "b": ("a", "b"), "plain": ("", "")}


def test_use_is_weighed_by_what_is_held_and_is_absent_where_nothing_is_measured():
    uses = (
        GpuUse(pod_uid="busy", uuid="0", utilization_percent=90),
        GpuUse(pod_uid="half", uuid="1", utilization_percent=0, idle_ms=5),
        GpuUse(pod_uid="unmeasured", uuid="2", memory_mib=1),
    )
    gangs = [gang("busy"), gang("half", gpu_milli=500), gang("unmeasured", "b")]
    stranger = GpuReport(node="other", uses=(GpuUse(pod_uid="busy", uuid="9", utilization_percent=0, idle_ms=5),))
    pod_nodes = dict.fromkeys(("busy", "half", "unmeasured"), "n")
    families = list(usage_metrics(usage_by_queue(QUEUES, gangs, [GpuReport(node="n", uses=uses), stranger], pod_nodes)))
    assert values(families, "muster_queue_gpu_utilization_ratio") == pytest.approx({"a": 0.6, "a-department": 0.6})
    assert values(families, "muster_queue_idle_gpus") == {"a": 0.5, "a-department": 0.5}


def test_only_work_that_its_quota_would_start_is_starved():
    invalid = reasons.Explanation(reasons=(reasons.Invalid(detail="no"),))
    workloads = [
        workload("fits", 4, explanation=NO_ROOM, phase_since_ms=70_000),
        workload("over-quota", 5, explanation=NO_ROOM, phase_since_ms=40_000),
        workload("invalid", explanation=invalid, phase_since_ms=90_000),
        workload("between-runs", pending_pods=0),
        workload("lost", queue="what a user typed"),
    ]
    families = list(wait_metrics(QUEUES, workloads, 100_000))
    assert values(families, "muster_queue_waiting_workloads") == {"a-department": 3, "a": 3, "b": 0, "plain": 0}
    assert values(families, "muster_queue_oldest_waiting_seconds") == {"a-department": 60, "a": 60}
    assert values(families, "muster_queue_starved_workloads") == {"a-department": 0, "a": 1, "b": 0, "plain": 0}


def test_a_cronjob_waits_from_when_its_run_began():
    families = wait_metrics(QUEUES, [workload("nightly", phase_since_ms=1000, run_created_ms=95_000)], 100_000)
    assert values(families, "muster_queue_oldest_waiting_seconds")["a"] == 5


def test_a_pod_of_ours_is_undecided_until_the_scheduler_reports_on_it():
    pods = UnboundPods(["muster"])
    ours = {"schedulerName": "muster"}
    specs = {"new": ours, "gated": ours | {"schedulingGates": [{"name": "a"}]}, "other": {"schedulerName": "other"}}
    for name, spec in specs.items():
        pods.put(msgspec.convert({"metadata": {"name": name, "uid": name}, "spec": spec}, PodHeader))
    assert values(pods.metrics([]), "muster_waiting_pods") == {None: 1}
    assert values(pods.metrics([]), "muster_oldest_undecided_seconds")[None] > 0
    assert values(pods.metrics([gang("new")]), "muster_oldest_undecided_seconds") == {None: 0}


def test_events_count_once_and_go_with_their_queue():
    counters = EventCounters()
    counters.put_pool("p", POOL)
    started = workload_event("scheduled", "x", pool="p", queue="a", waited_seconds=30)
    evicted = workload_event("preempted", "x", pool="p", queue="a", preemption=Preemption(cause="reclaim"))
    for event in (started, evicted, started, evicted, workload_event("preempted", "y", pool="p", queue="missing")):
        counters.count(event)
    families = list(counters.metrics(QUEUES))
    buckets = values(families, "muster_queue_wait_seconds_bucket", "le", queue="a")
    assert (buckets["5.0"], buckets["30.0"], buckets["+Inf"]) == (0, 1, 1)
    counts = {"a-department": 1, "a": 1, "b": 0, "plain": 0}
    assert values(families, "muster_queue_evictions_total", cause="reclaim") == counts
    counters.put_pool("p", PoolReport(name="p", queues=POOL.queues[:1]))
    counters.put_pool("p", POOL)
    assert values(counters.metrics(QUEUES), "muster_queue_evictions_total", cause="reclaim") == counts | {"a": 0}


def test_an_event_that_comes_before_its_queues_first_report_is_counted_then():
    counters = EventCounters()
    counters.count(workload_event("scheduled", "x", pool="p", queue="a", waited_seconds=3))
    counters.put_pool("p", PoolReport(name="p", queues=POOL.queues[:1]))
    counters.put_pool("p", POOL)
    counters.put_pool("p", POOL)
    assert values(counters.metrics(QUEUES), "muster_queue_wait_seconds_count", queue="a") == {"a": 1}


def test_only_the_longest_idle_workloads_have_series():
    count = runai.MAX_WORKLOAD_SERIES + 5
    workloads = [workload(f"w{index}", idle_since_ms=1000 * index) for index in reversed(range(count))]
    families = list(runai.idle_metrics([*workloads, workload("busy")], 1000 * count))
    idle = values(families, "runai_gpu_idle_seconds_per_workload", "workload")
    assert idle == {f"w{index}": count - index for index in range(runai.MAX_WORKLOAD_SERIES)}
    assert values(families, "muster_idle_workloads") == {None: count}


def test_a_stage_shows_unfinished_work_and_counts_failures():
    def value(name):
        return REGISTRY.get_sample_value(f"muster_stage_{name}", {"stage": "test"})

    with timed("test"):
        assert value("busy_seconds") > 0
    with pytest.raises(KeyError), timed("test"):
        raise KeyError
    assert (value("busy_seconds"), value("seconds_count"), value("errors_total")) == (0, 2, 1)
