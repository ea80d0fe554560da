import msgspec
import pytest

from muster.proto.gangs import EvictionRecord, GangState, WorkloadRef
from muster.proto.workloads import HistoryEntry, WorkloadReport
from muster.workload_controller.slim_pod import SlimPod
from muster.workload_controller.workloads.change_log import ChangeLog
from muster.workload_controller.workloads.index import WorkloadIndex
from muster.workload_controller.workloads.pods import WorkloadPod
from tests.support.reports import gang_report


def pod(uid, phase):
    metadata = {"uid": uid, "name": uid, "namespace": "ns"}
    status = {"phase": phase, "startTime": "1970-01-01T00:00:05Z"}
    return msgspec.convert({"metadata": metadata, "spec": {"nodeName": "n0"}, "status": status}, SlimPod)


class Told(ChangeLog):
    def __init__(self, last_phase=None):
        self.changes, self.ids, self.last_phase = [], [], last_phase
        super().__init__(
            lambda change, id_: (self.changes.append(change), self.ids.append(id_)),
            lambda _: False,
            {},
            {},
            lambda _: ("", ""),
        )

    def tell(self, phase, since_ms, *pod_phases, message="", now_ms=10_000):
        ref = WorkloadRef(api_version="batch/v1", kind="Job", name="job", uid="job")
        report = WorkloadReport(
            workload=ref, namespace="ns", created_ms=0, phase=phase, phase_since_ms=since_ms, message=message
        )
        members = [WorkloadPod.of(pod(f"p{n}", each)) for n, each in enumerate(pod_phases)]
        self.note(report, members, (), now_ms, self.last_phase)
        self.last_phase = HistoryEntry(since_ms, phase)
        return self


@pytest.mark.parametrize(
    ("phase", "pods", "steps"),
    [
        ("Completed", ["Succeeded"], [(5000, "Running"), (9000, "Completed")]),
        ("Initializing", ["Running", "Pending"], [(9000, "Initializing")]),
        ("Stopped", ["Pending"], [(9000, "Stopped")]),
    ],
)
def test_a_run_between_two_rounds_is_inferred_only_if_there_was_one(phase, pods, steps):
    told = Told().tell("Pending", 1000, "Pending").tell(phase, 9000, *pods)
    assert [(step.at_ms, step.what) for step in told.changes[-1].steps] == steps


@pytest.mark.parametrize("phase", ["Creating", "Pending"])
def test_a_run_is_inferred_even_if_its_pods_end_before_their_job_does(phase):
    told = Told().tell(phase, 1000).tell(phase, 1000, "Succeeded").tell("Completed", 9000, "Succeeded")
    assert [(step.at_ms, step.what) for step in told.changes[-1].steps] == [(5000, "Running"), (9000, "Completed")]
    told.tell("Deleting", 9500, "Succeeded")
    assert [step.what for step in told.changes[-1].steps] == ["Deleting"]


def test_a_run_is_inferred_if_its_pods_succeed_while_it_is_still_initializing():
    told = Told().tell("Initializing", 1000, "Pending").tell("Initializing", 1000, "Succeeded")
    told.tell("Completed", 9000, "Succeeded")
    assert [step.what for step in told.changes[-1].steps] == ["Running", "Completed"]


@pytest.mark.parametrize(("pods", "run"), [(["Succeeded"], [(5000, "Running")]), ([], [])])
def test_a_run_is_added_once_if_a_job_is_seen_to_end_before_any_of_its_pods_is_seen(pods, run):
    told = Told().tell("Creating", 1000).tell("Completed", 9000).tell("Completed", 9000, *pods)
    told.tell("Deleting", 9500, *pods * 2)
    steps = sorted({(step.at_ms, step.what) for change in told.changes for step in change.steps})
    assert steps == [(1000, "Creating"), *run, (9000, "Completed"), (9500, "Deleting")]


def test_a_run_is_inferred_once_even_if_its_job_is_seen_to_end_before_its_pods_start():
    told = Told().tell("Initializing", 1000, "Pending").tell("Completed", 9000, "Pending")
    told.tell("Completed", 9000, "Succeeded").tell("Deleting", 9500, "Succeeded")
    steps = sorted({(step.at_ms, step.what) for change in told.changes for step in change.steps})
    assert [what for _, what in steps] == ["Initializing", "Running", "Completed", "Deleting"]


@pytest.mark.parametrize(
    ("recorded", "steps"),
    [
        (HistoryEntry(9000, "Completed"), [(9000, "Completed")]),
        (HistoryEntry(5400, "Pending"), [(5999, "Running"), (9000, "Completed")]),
        (HistoryEntry(7000, "Pending"), [(9000, "Completed")]),
        (HistoryEntry(7000, "Initializing"), [(7001, "Running"), (9000, "Completed")]),
    ],
)
def test_after_a_restart_only_a_run_since_the_recorded_phase_is_inferred(recorded, steps):
    told = Told(recorded).tell("Completed", 9000, "Succeeded")
    assert [(step.at_ms, step.what) for step in told.changes[-1].steps] == steps


def test_a_reason_is_told_once_and_a_restart_repeats_the_same_id():
    told = Told().tell("Pending", 1000, message="position 9").tell("Pending", 1000, message="position 8")
    assert len(told.ids) == 1
    assert Told().tell("Pending", 1000, message="position 7", now_ms=99_000).ids == told.ids


def test_after_a_wipe_every_pod_is_told_again_in_bounded_messages():
    told = Told().tell("Running", 1000, *["Running"] * 450)
    told.changes.clear()
    told.resend_all()
    told.tell("Running", 1000, *["Running"] * 449)
    assert [len(change.pods) for change in told.changes] == [200, 200, 50]
    assert len(told.changes[0].all_pod_uids) == 449
    assert [pod.uid for pod in told.changes[-1].pods if pod.deleted] == ["p449"]


def test_what_came_and_went_between_two_rounds_is_seen_once():
    index, marks = (
        WorkloadIndex(["muster"], lambda _: False),
        GangState(eviction=EvictionRecord(at_ms=1, demand=1, message="Preempted")),
    )
    report = gang_report("p", name="p", namespace="ns", kind="Pod", other_pod_uids=("p",), state=marks)
    index.put_pod(pod("p", "Running"))
    index.change_report(None, report)
    index.change_report(report, None)
    index.delete_pod("p")
    assert index.take_changed() == ["p"]
    assert index.assemble("p").parts.gangs == [report]
    assert index.take_deleted() == ["p"]
    assert index.assemble("p") is None
    assert index.entries == {}
