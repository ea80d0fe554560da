import pytest

from muster.pipeline.gangs import annotations_from_state
from muster.proto.gangs import EvictionRecord, GangState, WorkloadRef
from muster.proto.reasons import Explanation, GangIncomplete, ShortOf
from muster.workload_controller.status import pod_groups
from muster.workload_controller.status.write_queue import RateLimiter, Urgency, WriteQueue
from tests.support.reports import gang_report
from tests.support.workloads import pod_group

EVICTED = GangState(eviction=EvictionRecord(at_ms=1, demand=2))


def waiting(reason, **fields):
    return gang_report("g", pending_pod_uids=("a",), explanation=Explanation(reasons=(reason,)), **fields)


def short(free):
    return ShortOf(pool="p", resource="gpu", asked=8000, free=free)


def test_writes_wait_out_their_delay_and_the_most_urgent_goes_first():
    queue = WriteQueue(delay_seconds=1, refresh_seconds=30)
    for key, urgency in [*((each.name, each) for each in reversed(Urgency)), ("needless", Urgency.GANG)]:
        queue.put(key, "ns", urgency, now=0)
    queue.discard("needless")
    queue.put("POD", "ns", Urgency.POD, now=99)
    assert (queue.pop(0), queue.pop(0), queue.next_due()) == ("IMMEDIATE", None, 1)
    assert [queue.pop(30) for _ in range(6)] == ["GANG", "POD", "OWNER", "BARE_POD", "REFRESH", None]


def test_projects_take_turns_but_not_ahead_of_what_others_act_on():
    queue = WriteQueue(delay_seconds=1, refresh_seconds=30)
    for number in range(100):
        queue.put(f"flood-{number}", "busy", Urgency.GANG, now=0)
    queue.put("figures", "quiet", Urgency.REFRESH, now=0)
    queue.put("reason", "quiet", Urgency.POD, now=0)
    for number in range(2):
        queue.put(f"stop-{number}", "third", Urgency.IMMEDIATE, now=0)
    assert [queue.pop(30) for _ in range(6)] == ["stop-0", "stop-1", "flood-0", "reason", "flood-1", "flood-2"]
    assert len(queue) == 98
    queue.put("other reason", "third", Urgency.POD, now=0)
    assert queue.pop(30) == "flood-3"
    queue.put("stop", "third", Urgency.IMMEDIATE, now=0)
    assert [queue.pop(30), queue.pop(30)] == ["stop", "other reason"], "a stop does not cost its project's turn"


@pytest.mark.parametrize(
    ("report", "urgency"),
    [
        (gang_report("g", running_pods=1, state=GangState(started_ms=5)), None),
        (gang_report("g", explanation=Explanation(reasons=(GangIncomplete(existing=0, needed=2),))), None),
        (waiting(short(0), pod_group="missing"), None),
        (gang_report("g", running_pods=2), Urgency.GANG),
        (waiting(short(0)), Urgency.GANG),
        (gang_report("g", state=EVICTED), Urgency.IMMEDIATE),
    ],
)
def test_a_pod_group_is_generated_only_when_there_is_something_to_keep(report, urgency):
    assert pod_groups.urgency(report, None) == urgency


def test_a_written_pod_group_is_right_until_something_changes():
    report = waiting(short(0), state=GangState(blocked_ms=1234))
    written = pod_group("g", annotations=annotations_from_state(report.state))
    written.status = pod_groups.status(report)
    assert pod_groups.urgency(report, written) is None
    assert pod_groups.urgency(waiting(short(1000), state=report.state), written) == Urgency.REFRESH
    assert (
        pod_groups.urgency(waiting(GangIncomplete(existing=1, needed=2), state=report.state), written) == Urgency.GANG
    )
    assert pod_groups.urgency(waiting(short(0), state=EVICTED), written) == Urgency.IMMEDIATE
    assert pod_groups.state_patch(None, written) == {}


def test_the_pod_group_of_a_replica_goes_with_the_pod():
    workload = WorkloadRef(api_version="apps/v1", kind="ReplicaSet", name="web", uid="set")
    report = gang_report("uid", name="web-x", workload=workload, pending_pod_uids=("uid",))
    (owner,) = pod_groups.generated(report).metadata.owner_references
    assert (owner.kind, owner.name, owner.uid) == ("Pod", "web-x", "uid")


@pytest.mark.parametrize(("binds_per_second", "writes_per_second"), [(0, 50), (20, 30), (1000, 5)])
def test_writes_get_what_binds_leave_of_the_allowance_and_never_starve(binds_per_second, writes_per_second):
    limiter, writes, next_write = RateLimiter(50), 0, 0
    for tick in range(100_000):
        now = tick / 10_000
        if binds_per_second and tick % (10_000 // binds_per_second) == 0:
            limiter.bind(now)
        if now >= next_write:
            limiter.write(now)
            writes, next_write = writes + 1, limiter.next_write_at
    assert writes / 10 == pytest.approx(writes_per_second, rel=0.1)
