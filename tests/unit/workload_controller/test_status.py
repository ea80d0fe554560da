"""Phases, figures, the clock and deadlines, from changes as the service would hand them over."""

from datetime import UTC, datetime

import msgspec
import pytest
from msgspec.structs import replace

from muster.pipeline.accounting.cost import NodeGpus
from muster.pipeline.gangs.pod_groups import PodGroupAdapter
from muster.proto import labels
from muster.proto.gangs import EvictionRecord, GangState, WorkloadRef
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.reasons import Explanation, ShortOf
from muster.proto.workloads import PodExit
from muster.workload_controller.slim_pod import SlimPod
from muster.workload_controller.workloads import status as workload_status
from muster.workload_controller.workloads.annotations import Annotations, status_annotations
from muster.workload_controller.workloads.index import WorkloadIndex
from muster.workload_controller.workloads.limits import deadlines, type_by_kind
from muster.workload_controller.workloads.record import Record
from muster.workloads.kinds import Job
from muster.workloads.kinds.jobs import CronJob
from tests.support.admission import context, project
from tests.support.reports import gang_report

WAITS = Explanation(reasons=(ShortOf(pool="p", resource="gpu", asked=1000, free=0),))
SLICED = NodeGpus(3000, ((labels.GPU, 3),))
RUNS = {"node": "a", "phase": "Running"}


def pod(name, node="", phase="Pending", gpus=2, annotations=None, namespace="ns", **spec):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "w", "controller": True}
    meta = {"uid": name, "namespace": namespace, "annotations": annotations or {}, "ownerReferences": [owner]}
    container = {"image": "pytorch", "resources": {"limits": {"nvidia.com/gpu": gpus, "cpu": "500m"}}}
    spec |= {"nodeName": node, "containers": [container]}
    return msgspec.convert({"metadata": meta, "spec": spec, "status": {"phase": phase}}, SlimPod)


def job(kind=Job, status=None, scheduler="muster", **spec):
    spec |= {"template": {"spec": {"schedulerName": scheduler}}}
    meta = {"name": "train", "namespace": "ns", "uid": "w"}
    return msgspec.convert({"metadata": meta, "spec": spec, "status": status or {}}, kind)


def filed(owner, *pods, **gang):
    index = WorkloadIndex(["muster"], lambda meta: meta.namespace == "project")
    index.put_object(owner)
    for each in pods:
        index.put_pod(each)
    if pods:
        index.change_report(None, gang_report("w", other_pod_uids=tuple(p.metadata.uid for p in pods), **gang))
    index.take_changed()
    if entry := index.assemble("w"):
        entry.record = workload_status.advanced(Record(uid="w"), entry.parts, 5000, watched=True)
        entry.report = workload_status.report(
            entry.parts, entry.record, "team", {"a": NodeGpus(1000), "b": NodeGpus(2000), "sliced": SLICED}
        )
    return index, entry


@pytest.mark.parametrize(
    ("phase", "owner", "pods", "gang"),
    [
        ("Creating", job(), [], {}),
        ("Pending", job(), [pod("0")], {}),
        ("Pending", job(), [pod("0", "a", "Failed")], {"problem": "bad"}),
        ("Initializing", job(), [pod("0", **RUNS), pod("1", "b")], {"min_pods": 2}),
        ("Running", job(), [pod("0", **RUNS), pod("1", "b", "Succeeded")], {"min_pods": 2}),
        ("Running", job(), [pod("0", **RUNS), pod("extra")], {"explanation": WAITS, "running_pods": 1}),
        ("Degraded", job(), [pod("0", **RUNS), pod("1")], {"min_pods": 2, "state": GangState(broken_ms=1)}),
        ("Stopped", job(suspend=True), [pod("0", **RUNS)], {}),
        ("Running", job(CronJob, suspend=True), [pod("0", **RUNS)], {}),
        ("Failed", job(status={"conditions": [{"type": "Failed", "status": "True"}]}), [pod("0", **RUNS)], {}),
    ],
)
def test_phases(phase, owner, pods, gang):
    assert filed(owner, *pods, **gang)[1].report.phase == phase


def test_a_waiting_workload_stays_pending_while_it_has_no_pods():
    waiting = filed(job(), pod("0"))[1].record
    record = workload_status.advanced(waiting, filed(job())[1].parts, 9000, watched=False)
    assert (record.phase, record.phase_since_ms) == ("Pending", 5000)


@pytest.mark.parametrize(("ended", "phase", "attempt"), [("Succeeded", "Running", 1), ("Failed", "Pending", 2)])
def test_a_job_whose_pods_have_succeeded_is_not_pending_while_it_awaits_completion(ended, phase, attempt):
    running = filed(job(), pod("0", **RUNS))[1].record
    record = workload_status.advanced(running, filed(job(), pod("0", "a", ended))[1].parts, 9000, watched=True)
    assert (record.phase, record.attempt) == (phase, attempt)


@pytest.mark.parametrize("watched", [True, False])
def test_a_job_whose_run_was_missed_does_not_go_back_to_creating(watched):
    bound = filed(job(), pod("0", "a", "Pending"))[1].record
    record = workload_status.advanced(bound, filed(job(), pod("0", "a", "Succeeded"))[1].parts, 9000, watched=watched)
    assert (bound.phase, record.phase, record.attempt) == ("Initializing", "Initializing", 1)


def started(name, second, phase="Running"):
    made = pod(name, "a", phase)
    made.status.start_time = datetime.fromtimestamp(second, UTC)
    return made


EVICTED = {"state": GangState(eviction=EvictionRecord(at_ms=40_000, demand=1))}
COMPLETE = {"conditions": [{"type": "Complete", "status": "True"}]}


@pytest.mark.parametrize(
    ("owner", "pods", "gang", "seconds", "ended_ms"),
    [
        pytest.param(job(), [started("0", 10)], {}, 90, None, id="it ran on"),
        pytest.param(job(), [started("0", 10), started("1", 70)], EVICTED, 90, None, id="a part of it ran on"),
        pytest.param(job(status=COMPLETE), [started("done", 10, "Succeeded")], {}, 20, 30_000, id="it completed"),
        pytest.param(job(), [pod("0")], EVICTED, 30, None, id="it was preempted"),
        pytest.param(job(), [started("1", 70)], EVICTED, 30 + 30, None, id="it was preempted and runs again"),
        pytest.param(job(suspend=True), [], {}, 10, 100_000, id="it left no trace"),
    ],
)
def test_time_without_a_leader_counts_only_while_the_workload_ran(owner, pods, gang, seconds, ended_ms):
    parts, record = filed(owner, *pods, **gang)[1].parts, Record(uid="w").entering("Running", 10_000)
    record = workload_status.after_outage(
        record, parts, {"done": PodExit(at_ms=30_000)}, last_led_ms=20_000, now_ms=100_000
    )
    report = workload_status.report(parts, workload_status.advanced(record, parts, 100_000, watched=False), "", {})
    assert (report.running_ms(100_000), report.ended_ms) == (1000 * seconds, ended_ms)


@pytest.mark.parametrize(("last_led_ms", "seconds"), [(5000, 20), (50_000, 0)])
def test_a_run_that_began_and_ended_without_a_leader_counts_once(last_led_ms, seconds):
    parts = filed(job(status=COMPLETE), started("done", 10, "Succeeded"))[1].parts
    record = Record(uid="w").entering("Pending", 1000)
    record = workload_status.after_outage(record, parts, {"done": PodExit(at_ms=30_000, code=0)}, last_led_ms, 100_000)
    assert workload_status.advanced(record, parts, 100_000, watched=False).earlier_running_ms == 1000 * seconds


@pytest.mark.parametrize("gang_id", ["p", "group"])
def test_a_pod_that_is_bound_and_deleted_before_any_report_is_still_seen(gang_id):
    index, brief = WorkloadIndex(["muster"], lambda _: False), pod("p")
    brief.metadata.owner_references = []
    index.put_object(PodGroupAdapter(metadata=ObjectMeta(name="g", namespace="ns", uid="group")))
    index.put_pod(brief)
    assert not any(map(index.assemble, index.take_changed()))

    bound = {labels.BOUND_GANG: gang_id, labels.BOUND_QUEUE: "pool/queue"}
    meta = replace(brief.metadata, annotations=bound, deletion_timestamp=datetime.fromtimestamp(1, UTC))
    index.put_pod(replace(pod("p", **RUNS), metadata=meta))
    index.delete_pod("p")
    [parts] = [entry.parts for entry in map(index.assemble, index.take_changed()) if entry]
    record = workload_status.advanced(Record(uid=gang_id), parts, 5000, watched=False)
    assert (parts.ref.uid, [each.node for each in parts.pods]) == (gang_id, ["a"])
    assert (record.pool, record.queue) == ("pool", "queue")


def test_replicas_add_up_to_physical_gpus():
    report = filed(job(), *(pod(str(n), "sliced", "Running", 1) for n in range(3)))[1].report
    assert (report.allocated.gpu_milli, report.allocated_gpu_memory_mib) == (1000, 3000)


def test_another_schedulers_job_is_no_workload():
    assert filed(job(scheduler="default-scheduler"))[1] is None


def test_figures_add_up_whole_gpus_fractions_and_memory():
    half, by_memory = {labels.GPU_FRACTION: "0.5"}, {labels.GPU_MEMORY: "500"}
    pods = [pod("0", **RUNS), pod("1", "b", "Running", 0, half), pod("2", "b", "Running", 0, by_memory), pod("3")]
    report = filed(job(), *pods, pod("stranger", "c", "Running", namespace="other"))[1].report
    assert status_annotations(report) == {
        "runai-calculated-status": "Running",
        "runai-pending-pods": "1",
        "runai-running-pods": "3",
        "runai-current-allocated-gpus": "2.75",
        "runai-current-allocated-gpus-memory": "3670",  # 3,500 MiB
        "runai-current-requested-gpus": "4.75",
        "runai-total-requested-gpus": "4.75",
        "runai-podgroup-requested-gpus": "4.75",
        "runai-podgroup-requested-gpus-memory": "524",
        "runai-used-nodes": "a, b",
    }
    assert (report.allocated.cpu_milli, report.images) == (1500, ("pytorch",))
    assert set(status_annotations(filed(job(suspend=True), *pods)[1].report).values()) == {"Stopped", "0", ""}


def test_the_clock_sums_over_preemptions_and_stops():
    record = Record(uid="w")
    for phase, at_ms in [("Running", 100), ("Pending", 130), ("Running", 200), ("Degraded", 210), ("Stopped", 220)]:
        record = record.entering(phase, at_ms)
    assert (record.started_ms, record.earlier_running_ms, record.ended_ms) == (100, 50, 220)
    record = record.entering("Running", 300)
    assert (record.earlier_running_ms, record.running_since_ms, record.ended_ms) == (50, 300, None)


@pytest.mark.parametrize(
    ("before", "after", "ran_ms"),
    [
        ({}, {labels.STOP_REASON: "limit", labels.RESUME: "1"}, 0),
        ({labels.RESUME: "1"}, {labels.STOP_REASON: "limit", labels.RESUME: "2"}, 0),
        ({labels.RESUME: "1"}, {labels.STOP_REASON: "limit", labels.RESUME: "1"}, 50),
        ({labels.RESUME: "1"}, {labels.STOP_REASON: "limit"}, 50),
        ({}, {labels.RESUME: "1"}, 50),
        ({}, {}, 50),
    ],
)
def test_only_a_resume_after_a_limit_starts_the_clock_afresh(before, after, ran_ms):
    def annotated(annotations):
        owner = job()
        owner.metadata.annotations = annotations
        return owner

    stopped = Record(uid="w").after_resume(annotated(before)).entering("Running", 100).entering("Stopped", 150)
    assert stopped.after_resume(annotated(after)).entering("Running", 300).earlier_running_ms == ran_ms


@pytest.mark.parametrize(
    "text", ['{"uid":"copied"}', '{"uid":"w","earlierRunningMs":-5}', "[", '{"uid":"w","phase":1}']
)
def test_a_record_that_is_anothers_or_unreadable_is_ignored(text):
    meta = job().metadata
    meta.annotations[labels.RECORD] = text
    assert Record.of(meta) is None


def test_annotations_are_left_alone_once_a_controller_hands_them_to_its_pods():
    index, _ = filed(job(), pod("0"))
    assert Annotations(None, index).urgency("w") is not None
    index, _ = filed(job(), pod("0", annotations={labels.RECORD: '{"uid":"w"}'}))
    assert Annotations(None, index).urgency("w") is None


def test_a_deadline_that_kubernetes_enforces_is_left_to_it():
    gang = {"running_pods": 1, "max_runtime_ms": 9000, "state": GangState(started_ms=6000)}
    for owner, expected in [(job(), [65_000, 15_000]), (job(activeDeadlineSeconds=9), [65_000])]:
        entry = filed(owner, pod("0", **RUNS), **gang)[1]
        assert [deadline.at_ms for deadline in deadlines(entry.parts, entry.report, 60_000, {})] == expected


def test_the_limit_of_a_cron_job_is_for_one_of_its_jobs():
    run = WorkloadRef(api_version="batch/v1", kind="Job", name="train-1", uid="run")
    entry = filed(job(CronJob), pod("0", **RUNS), running_pods=1, made_from=run, state=GangState(started_ms=7000))[1]
    (deadline,) = deadlines(entry.parts, entry.report, 60_000, {})
    assert (deadline.at_ms, deadline.gang.made_from) == (67_000, run)


def test_a_job_whose_pods_have_succeeded_drops_the_reason_that_they_once_waited_for():
    _, entry = filed(job(), pod("0", "a", "Succeeded"), explanation=WAITS)
    assert (entry.report.message, entry.report.explanation) == ("", None)


def test_a_job_that_claims_to_serve_keeps_the_training_limit_where_inference_has_none():
    owner = job()
    owner.metadata.labels = {labels.WORKLOAD_TYPE: "inference"}
    entry = filed(owner, pod("0", **RUNS), running_pods=1, workload_type="inference")[1]
    assert type_by_kind(entry.parts, "inference") == "training"
    for rules, expected in (({"maxIdle": "1h"}, "training"), ({"maxRunning": "9h"}, "inference")):
        red = project("red", schedulingRules={"training": {"maxRunning": "1h"}, "inference": rules})
        assert context(red).organisation.type_with_rule("red", "inference", "training", "running_ms") == expected
    (deadline,) = deadlines(entry.parts, entry.report, 60_000, {}, "training")
    assert deadline.rule.startswith("schedulingRules.training.maxRunning")
    assert type_by_kind(entry.parts._replace(owner=None), "inference") == "inference"
