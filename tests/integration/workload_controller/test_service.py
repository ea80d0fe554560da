import asyncio
import json

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from muster.cli.main import app
from muster.infra.bus import ViewWriter
from muster.infra.kube import ApiError
from muster.pipeline.gangs import state_from_annotations
from muster.proto import labels
from muster.proto.gangs import EvictionRecord, GangState
from muster.proto.k8s.meta import Kind
from muster.proto.k8s.pods import Pod
from muster.proto.reasons import Explanation, OverLimit, ShortOf
from muster.proto.resources import PodGroup
from muster.proto.subjects import GANG_REPORTS
from muster.sandbox.loopback import HOST, reserve_port
from muster.workload_controller.slim_pod import SlimPod
from muster.workload_controller.status.pod_conditions import PodCondition, WaitingPod
from tests.support.objects import POD_SPEC, manifest
from tests.support.parts import kubeconfig_like
from tests.support.reports import gang_report
from tests.support.waiting import eventually

EVENT = Kind("v1", "Event", "events", namespaced=True)
QUICK = {"status_delay_seconds": 0.05, "status_refresh_seconds": 0.2}
OVER_LIMIT = Explanation(reasons=(OverLimit(queue="q", resource="gpu", asked=8000, used=0, bound=4000),), remedy="ask")


def short(free):
    return Explanation(reasons=(ShortOf(pool="p", resource="gpu", asked=8000, free=free),), position=1)


@pytest.fixture
async def reports(start, bus):
    writer = start(ViewWriter(bus, GANG_REPORTS))
    writer.complete()
    return writer


@pytest.fixture
def waiting(kube, namespace):
    """Creates a pod, and returns the report of its gang."""

    async def waiting(name, explanation, spec=POD_SPEC, **metadata):
        uid = (await kube.create(manifest(Pod, name, namespace, spec, **metadata)))["metadata"]["uid"]
        return gang_report(
            uid, name=name, namespace=namespace, kind="Pod", pending_pod_uids=(uid,), explanation=explanation
        )

    return waiting


@pytest.fixture
def shown(kube, namespace):
    """Waits until a pod and its PodGroup both say what a report does. Returns the condition and the PodGroup."""

    async def check(report):
        conditions = (await kube.get(Pod, f"{namespace}/{report.name}")).status.conditions
        groups = [
            group for group in await kube.list(PodGroup, namespace) if group.metadata.name.startswith(report.name)
        ]
        assert [condition.message for condition in conditions] == [str(report.explanation)]
        assert [group.status.explanation for group in groups] == [report.explanation]
        return conditions[0], groups[0]

    return lambda report: eventually(lambda: check(report))


async def why(kubeconfig, *arguments):
    return await asyncio.to_thread(CliRunner().invoke, app, ["why", "--kubeconfig", str(kubeconfig), *arguments])


async def test_a_waiting_pod_says_why_everywhere(control_plane, kube, namespace, serve, reports, waiting, shown):
    await serve("workload-controller", **QUICK)
    report = await waiting("train", OVER_LIMIT)
    reports.put(report.id, report)
    condition, group = await shown(report)
    assert (condition.type, condition.status, condition.reason) == ("PodScheduled", "False", "OverLimit")
    assert (group.metadata.labels, group.metadata.owner_references[0].uid) == (
        {labels.GENERATED_FOR: report.id},
        report.id,
    )

    for explanation in (short(0), short(1000)):
        report = replace(report, explanation=explanation)
        reports.put(report.id, report)
        condition, _ = await shown(report)
        assert condition.reason == "Unschedulable"
    events = {event["reason"]: event["message"] for event in await kube.list(EVENT, namespace)}
    assert events == {"OverLimit": str(OVER_LIMIT), "FailedScheduling": str(short(0))}, "figures make no Event"
    assert str(OVER_LIMIT) in control_plane.kubectl("describe", "pod", "train", "-n", namespace)
    row = control_plane.kubectl("get", "pg", "-n", namespace, "--no-headers").split()
    assert row[1:-1] == ["Pending", "q", "1", "1", "ShortOf"]

    answer = await why(control_plane.kubeconfig, "train", "-n", namespace)
    assert "needs 8 GPUs, with 1 GPU free" in answer.stdout
    answer = json.loads((await why(control_plane.kubeconfig, "pod/train", "-n", namespace, "-o", "json")).stdout)
    assert (answer["state"], answer["explanation"]["reasons"][0]["free"]) == ("waiting", 1000)

    async def left_nothing():
        return not await kube.list(PodGroup, namespace)

    reports.delete(report.id)
    await eventually(left_nothing)


@pytest.mark.slow
async def test_nothing_needless_is_written_even_after_a_restart(kube, namespace, serve, reports, waiting, shown):
    bound = await waiting("bound", short(0), POD_SPEC | {"nodeName": "somewhere"})
    reports.put(bound.id, replace(bound, pod_group="missing"))
    quick = await waiting("quick", None)
    reports.put(quick.id, replace(quick, pending_pod_uids=(), running_pods=1, state=GangState(started_ms=1000)))

    for name in ("before", "after"):
        report = replace(await waiting(name, short(0)), state=GangState(blocked_ms=1234))
        reports.put(report.id, report)
        service = await serve("workload-controller", status_delay_seconds=0.05, status_refresh_seconds=0.05)
        await shown(report)

        async def settled(service=service):
            assert all(labels.STATUS in pod.metadata.annotations for pod in await kube.list(Pod, namespace))
            metrics = (await service.get("/metrics"))[1].splitlines()
            return "muster_status_backlog 0.0" in metrics and metrics

        metrics = await eventually(settled)
        service.process.terminate()
        await service.process.wait()
    # For the last pod alone: a PodGroup, its status, a condition, an Event and the annotations.
    assert "muster_status_writes_total 5.0" in metrics
    assert len(await kube.list(PodGroup, namespace)) == 2
    conditions = (await kube.get(Pod, f"{namespace}/bound")).status.conditions
    assert "False" not in [condition.status for condition in conditions]


async def test_a_condition_cannot_land_on_a_pod_that_was_bound_meanwhile(kube, namespace, waiting):
    await waiting("raced", None)
    key = f"{namespace}/raced"
    patch = WaitingPod.of(await kube.get(SlimPod, key), None).condition_patch(
        PodCondition.of(short(0)), "2026-01-01T00:00:00Z"
    )
    await kube.post(Pod, key, "binding", {"metadata": {"name": "raced"}, "target": {"name": "somewhere"}})
    with pytest.raises(ApiError, match="409"):
        await kube.strategic_patch(Pod, key, patch, subresource="status")


async def test_marks_go_on_the_users_own_pod_group_without_delay(kube, namespace, serve, reports):
    mine = {"mine": "kept"}
    own = manifest(PodGroup, "own", namespace, annotations=mine | {labels.BLOCKED_SINCE: "2020-01-01T00:00:00Z"})
    uid = (await kube.create(own))["metadata"]["uid"]
    marks = GangState(
        started_ms=1001, broken_ms=2002, eviction=EvictionRecord(at_ms=2000, demand=2**63, message="by b")
    )
    reports.put(uid, gang_report(uid, namespace=namespace, pod_group="own", running_pods=1, min_pods=2, state=marks))
    await serve("workload-controller", status_delay_seconds=600)

    async def degraded():
        return [group for group in await kube.list(PodGroup, namespace) if group.status.phase == "Degraded"]

    (group,) = await eventually(degraded)
    assert state_from_annotations(group.metadata.annotations) == marks
    assert mine.items() <= group.metadata.annotations.items()


async def test_why_says_what_it_cannot_find(control_plane, tmp_path):
    nowhere = kubeconfig_like(control_plane.kubeconfig, tmp_path / "down", server=f"https://{HOST}:{reserve_port()}")
    for kubeconfig, message in [
        (control_plane.kubeconfig, "'nothing' in namespace default; choose another with -n"),
        (tmp_path / "absent", "no cluster"),
        (nowhere, "no answer from the API server"),
    ]:
        answer = await why(kubeconfig, "nothing")
        assert (answer.exit_code, message in answer.stderr) == (1, True), answer.stderr
