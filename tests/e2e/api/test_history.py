import asyncio
import os
import shutil
import signal
import time
from contextlib import contextmanager
from functools import partial

import aiohttp
import asyncpg
import pytest
from runai import models

from muster.infra.bus import Bus, LogWriter
from muster.infra.kube.events import warning
from muster.proto import labels
from muster.proto.gangs import EvictionRecord, WorkloadRef
from muster.proto.k8s.pods import Pod
from muster.proto.message import Amounts
from muster.proto.reasons import Explanation, HeldBack
from muster.proto.resources import Project
from muster.proto.subjects import WORKLOAD_CHANGES
from muster.proto.units import format_time
from muster.proto.workloads import PodExit, PodReport, WorkloadChange, WorkloadReport
from muster.workloads.kinds import Job
from tests.support.waiting import eventually


async def listed(api, site, team, **params):
    page = await api.get("/workloads", params={"filterBy": f"namespace=={site.name(team)}", **params})
    models.GetWorkloads200Response.from_dict(page)
    return {workload["name"]: workload for workload in page["workloads"]}


async def shown(api, site, team, name, phase=None, saying="", **params):
    async def check():
        workload = (await listed(api, site, team, **params)).get(name)
        assert workload
        assert phase in (None, workload["phase"])
        assert saying in workload["phaseMessage"]
        return workload

    return await eventually(check, seconds=60, every=0.2)


async def history(api, workload):
    """Its phases and its Events, each with its message."""
    page = await api.get(f"/workloads/{workload['id']}/history", params={"limit": 500})
    models.GetWorkloadHistory200Response.from_dict(page)
    specs = [record["spec"] for record in page["records"]]
    phases = [(s["phaseUpdate"]["phase"], s["phaseUpdate"]["phaseMessage"]) for s in specs if s["phaseUpdate"]]
    return phases, [(s["event"]["reason"], s["event"]["message"]) for s in specs if s["event"]]


async def pods(api, workload, **params):
    page = await api.get(f"/workloads/{workload['id']}/pods", params=params)
    models.ListPods200Response.from_dict(page)
    return page["pods"]


async def until(check):
    async def passes():
        await check()
        return True

    await eventually(passes, seconds=60, every=0.2)


@pytest.mark.slow
async def test_a_preempted_job_says_why_and_its_history_outlives_it(api, site, kube):
    await site.nodes("n0")
    await site.team("red", quota=8)
    await site.job("red", "sweep", 8)
    sweep = await shown(api, site, "red", "sweep", "Running")
    assert (sweep["type"], sweep["projectName"], sweep["departmentName"]) == ("Job", site.name("red"), "default")
    assert (sweep["allocatedResources"]["gpu"], sweep["nodes"]) == (8, [site.name("n0")])

    await site.pod("red", "notebook", 1, priorityClassName="build")
    await shown(api, site, "red", "sweep", "Pending", saying="Position 1")
    waiting = await api.get(f"/workloads/{sweep['id']}")
    models.WorkloadDetailed.from_dict(waiting)
    assert waiting["position"] == 1
    assert waiting["explanation"]["reasons"][0]["type"]
    assert f"Preempted by {site.name('red')}/notebook" in waiting["lastEviction"]["message"]

    await kube.delete(Job, f"{site.name('red')}/sweep")
    await shown(api, site, "red", "sweep", deleted="true")
    assert list(await listed(api, site, "red")) == ["notebook"]

    async def remembered():
        phases, events = await history(api, sweep)
        after_its_run = phases[[phase for phase, _ in phases].index("Running") :]
        assert any(phase == "Pending" and message for phase, message in after_its_run)
        assert ("Evicted", waiting["lastEviction"]["message"]) in events
        assert "Deleted" in dict(events)
        page = await api.get(f"/workloads/{sweep['id']}/events")
        models.GetWorkloadEvents200Response.from_dict(page)
        assert any("Preempted by" in event["message"] for event in page["events"])
        assert "SuccessfulCreate" in {event["reason"] for event in page["events"]}
        first, second = sorted(await pods(api, sweep), key=lambda pod: not pod["nodeName"])
        assert (first["nodeName"], first["exitCode"], second["nodeName"]) == (site.name("n0"), 143, None)
        assert all((first["startedAt"], first["completedAt"], first["deletedAt"], second["deletedAt"]))

    await until(remembered)


async def test_a_run_that_is_over_at_once_still_shows(api, site):
    await site.nodes("n0")
    await site.team("red", quota=8)
    await site.pod("red", "blink", annotations={"muster.dev/run-seconds": "0.01", "muster.dev/exit-code": "3"})
    blink = await shown(api, site, "red", "blink", "Failed")

    async def remembered():
        assert [phase for phase, _ in (await history(api, blink))[0]][-2:] == ["Running", "Failed"]
        assert [(pod["exitCode"], pod["reason"]) for pod in await pods(api, blink)] == [(3, "Error")]

    await until(remembered)


async def test_listing_pages_filters_sorts_and_searches(api, site):
    await site.team("red")
    for name in ("b", "needle", "a"):
        await site.pod("red", name)
    for name in ("b", "needle", "a"):
        await shown(api, site, "red", name, "Pending")
    ours = f"namespace=={site.name('red')}"
    assert list(await listed(api, site, "red", sortBy="name", sortOrder="desc", offset=1)) == ["b", "a"]
    assert (await api.get("/workloads", params={"filterBy": ours, "limit": 2}))["next"] == 2
    assert list(await listed(api, site, "red", search="NEED")) == ["needle"]
    for more, count in (("name!=a", 2), ("departmentName==default", 3), ("departmentName==other", 0)):
        assert await api.get("/workloads/count", params={"filterBy": f"{ours},{more}"}) == {"count": count}

    async def has_pods():
        page = await api.get("/workloads/pods", params={"filterBy": ours, "sortBy": "name", "completed": "false"})
        assert [pod["workloadName"] for pod in page["pods"]] == ["a", "b", "needle"]

    await until(has_pods)
    assert await api.get("/workloads/pods/count", params={"filterBy": ours}) == {"count": 3}
    assert "colour" in (await api.get("/workloads", params={"sortBy": "colour"}, expect=400))["message"]
    await api.get("/workloads/nothing/history", expect=404)


async def test_a_project_sees_neither_others_nor_its_deleted_namesake(api, site, kube):
    await site.team("red")
    await site.team("blue")
    await site.namespace("nobody")
    for team in ("red", "blue", "nobody"):
        await site.pod(team, "first")
    red, blue, stray = [await shown(api, site, team, "first") for team in ("red", "blue", "nobody")]
    assert stray["projectId"] == ""
    viewer = await api.with_role("Viewer", "project", red["projectId"])
    assert [each["id"] for each in (await viewer.get("/workloads"))["workloads"]] == [red["id"]]
    assert {each["workloadId"] for each in (await viewer.get("/workloads/pods"))["pods"]} <= {red["id"]}
    for other in (blue, stray):
        for part in ("", "/pods", "/events", "/history"):
            await viewer.get(f"/workloads/{other['id']}{part}", expect=403)

    await site.end("red", "first")
    await shown(api, site, "red", "first", deleted="true")
    await kube.delete(Project, site.name("red"))

    async def gone():
        assert site.name("red") not in [project.metadata.name for project in await kube.list(Project)]

    await until(gone)
    await site.team("red")
    await site.pod("red", "second")

    async def renumbered():
        project_id = (await shown(api, site, "red", "second"))["projectId"]
        assert project_id != red["projectId"]
        return project_id

    heir = await api.with_role("Viewer", "project", await eventually(renumbered))
    assert list(await listed(heir, site, "red")) == ["second"]
    assert await listed(heir, site, "red", deleted="true") == {}
    await heir.get(f"/workloads/{red['id']}", expect=403)
    assert (await api.get(f"/workloads/{red['id']}"))["projectName"] == site.name("red")


async def test_names_that_version_1_stored_go_only_to_those_who_may_read_them(api, site, sandbox, kube):
    await site.team("red")
    await site.team("blue")
    red, blue, now_ms = site.name("red"), site.name("blue"), time.time_ns() // 10**6
    reclaimed = f"Reclaimed by {blue}/secret: queue {blue} is owed resources that queue {red} had borrowed"
    explanation = Explanation(reasons=(HeldBack(by="reservation", name=f"{blue}/secret"),))
    place = {"namespace": red, "project": red, "project_uid": (await kube.get(Project, red)).metadata.uid}

    def change(name, at_ms):
        report = WorkloadReport(
            workload=WorkloadRef(api_version="v1", kind="Pod", name=name, uid=site.name(name)),
            **place | dict.fromkeys(("created_ms", "phase_since_ms", "changed_ms"), at_ms),
            phase="Pending",
            message=str(explanation),
            explanation=explanation,
            last_eviction=EvictionRecord(at_ms=at_ms, demand=0, message=reclaimed, by=f"{blue}/secret"),
        )
        pod = PodReport(uid=site.name(name), name=name, created_ms=at_ms, exit=PodExit(message=reclaimed))
        return WorkloadChange(at_ms=at_ms, report=report, pods=(pod,), deleted=True)

    async with Bus(sandbox.nats_url, "test") as bus:
        writer = LogWriter(bus, WORKLOAD_CHANGES)
        # An hour ago, `blue` can only have been an earlier project of that name.
        for name, at_ms in (("recent", now_ms), ("earlier", now_ms - 3_600_000)):
            writer.append(made := change(name, at_ms), site.name(name))
            event = warning(red, made.report.workload, "Evicted", reclaimed)
            await kube.create(event | {"firstTimestamp": format_time(at_ms // 1000 * 1000)})
        sending = asyncio.create_task(writer.run())
        project_id = (await shown(api, site, "red", "earlier", deleted="true"))["projectId"]
        sending.cancel()

    async def naming(caller, name):
        """The answers that name it."""
        parts = ("", "/pods", "/events", "/history?withoutEvents=true")
        answers = [str(await caller.get(f"/workloads/{site.name(name)}{part}")) for part in parts]
        assert all("Reclaimed by" in answer for answer in answers)
        return sum(blue in answer for answer in answers)

    viewer = await api.with_role("Viewer", "project", project_id)
    for name in ("recent", "earlier"):
        assert await eventually(partial(naming, api, name)) == 4
        assert await naming(viewer, name) == 0
    [other] = (await api.get("/org-unit/projects", params={"filterBy": f"name=={blue}"}))["projects"]
    await api.grant("app", viewer.name, "Viewer", "project", other["id"])
    assert (await naming(viewer, "recent"), await naming(viewer, "earlier")) == (4, 0)


async def test_a_bad_message_blocks_nothing(api, site, sandbox):
    def change(name, number, text):
        report = WorkloadReport(
            workload=WorkloadRef(api_version="v1", kind="Pod", name=name, uid=site.name(name)),
            namespace=site.name("red"),
            phase="Running",
            **dict.fromkeys(("created_ms", "phase_since_ms", "running_since_ms", "priority"), number),
            **dict.fromkeys(("message", "pool", "submitted_by"), text),
            requested=Amounts(number, number, number),
        )
        pod = PodReport(uid=site.name(name), name=text, created_ms=-number, exit=PodExit(code=number))
        return WorkloadChange(at_ms=number, report=report, pods=(pod,), deleted=True)

    async with Bus(sandbox.nats_url, "test") as bus:
        await bus.jetstream.publish(WORKLOAD_CHANGES.subject, b"{not json")
        writer = LogWriter(bus, WORKLOAD_CHANGES)
        writer.append(change("odd", 10**400, "a\0b" * 9000), site.name("1"))
        writer.append(change("plain", 2 * 10**12, "fine"), site.name("2"))
        sending = asyncio.create_task(writer.run())
        await shown(api, site, "red", "plain", deleted="true")
        sending.cancel()
    odd = await shown(api, site, "red", "odd", deleted="true")
    assert (await history(api, odd))[0][0][1].startswith("a\N{REPLACEMENT CHARACTER}b")
    assert len(await pods(api, odd)) == 1


@contextmanager
def unsupervised(sandbox):
    """Inside the block, a process that ends is not started again."""
    pid = sandbox.status()["supervisorPid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


async def answers(api, status):
    async def check():
        try:
            return (await api.send("GET", "/workloads")).status == status
        except aiohttp.ClientError:
            return False

    await eventually(check, seconds=60, every=0.2)


async def has_status(site, name, phase):
    async def check():
        pod = await site.kube.get(Pod, f"{site.name('red')}/{name}")
        return pod.metadata.annotations.get(labels.STATUS) == phase

    await eventually(check, seconds=60)


@pytest.mark.slow
async def test_nothing_is_lost_while_postgresql_and_the_recorder_are_down(api, site, sandbox):
    await site.nodes("n0")
    await site.team("red", quota=8)
    postgres, service = (sandbox.process(name)["pid"] for name in ("postgres", "recorder"))
    with unsupervised(sandbox):
        os.kill(postgres, signal.SIGINT)
        await answers(api, 503)
        assert "PostgreSQL" in (await api.get("/workloads", expect=503))["message"]
        await site.pod("red", "unseen", annotations={"muster.dev/run-seconds": "1"})
        await has_status(site, "unseen", "Completed")
        await site.end("red", "unseen")
        os.kill(service, signal.SIGKILL)  # With whatever it had read and could not store.
    await answers(api, 200)
    unseen = await shown(api, site, "red", "unseen", deleted="true")

    async def remembered():
        phases = [phase for phase, _ in (await history(api, unseen))[0]]
        assert [phase for phase in phases if phase in ("Running", "Completed")] == ["Running", "Completed"]
        assert [(pod["nodeName"], pod["exitCode"]) for pod in await pods(api, unseen)] == [(site.name("n0"), 0)]

    await until(remembered)


@pytest.mark.slow
async def test_after_a_wipe_the_view_mends_the_table_and_old_workloads_are_forgotten(api, site, sandbox):
    await site.team("red")
    for name in ("stays", "goes", "expires"):
        await site.pod("red", name)
        await shown(api, site, "red", name, "Pending")
    await site.end("red", "expires")
    expires = await shown(api, site, "red", "expires", deleted="true")
    database = await asyncpg.connect(sandbox.database_url)
    await database.execute("UPDATE workloads SET deleted_at = now() - interval '91 days' WHERE id = $1", expires["id"])
    await database.close()

    nats, controller = (sandbox.process(name)["pid"] for name in ("nats", "workload-controller"))
    with unsupervised(sandbox):
        for pid in (controller, nats):
            os.kill(pid, signal.SIGKILL)
        shutil.rmtree(sandbox.folder / "nats" / "store")
        await site.end("red", "goes")  # No controller will ever tell of this.
    await shown(api, site, "red", "goes", deleted="true")
    assert list(await listed(api, site, "red")) == ["stays"]

    async def forgotten():
        await api.get(f"/workloads/{expires['id']}", expect=404)

    await until(forgotten)
