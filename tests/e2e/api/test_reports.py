import asyncio
import csv
import io
import time
from datetime import UTC, datetime, timedelta

import asyncpg
import pytest
from runai.api_client import ApiClient
from runai.configuration import Configuration
from runai.models import Report
from runai.runai_client import RunaiClient

from muster.api.service import ROUTES
from muster.api.web.openapi import document
from muster.infra.kube import Watch
from muster.proto.units import to_ms
from muster.recorder.history.tables import write_changes
from muster.workload_controller.slim_pod import PodWithExits
from tests.support.cli import Cli
from tests.support.usage import ran
from tests.support.waiting import eventually

SAVED = "/org-unit/reports"
REPORT = f"{SAVED}/consumption"


async def project_id(api, name):
    async def listed():
        return (await api.get("/org-unit/projects", params={"filterBy": f"name=={name}"}))["projects"]

    return (await eventually(listed))[0]["id"]


@pytest.mark.slow
async def test_gpu_hours_match_the_pods_own_times_through_a_preemption_and_a_restart(api, site, kube, sandbox):
    await asyncio.sleep(1)  # A pod's start is rounded down to the second, and must not fall before the period.
    began, pool, starts, ends = datetime.now(UTC).replace(microsecond=0), site.name("main"), {}, {}
    await site.nodes("n0", gpus=4, **{"nvidia.com/gpu.product": "H100", "nvidia.com/gpu.memory": "81920"})
    await site.team("red", quota=1)
    await site.team("blue", quota=3)

    def note_end(pod):
        if pod.metadata.namespace in (site.name("red"), site.name("blue")):
            ends[pod.metadata.name] = pod.exit.at_ms

    async def start(team, name, gpus, **annotations):
        await site.pod(team, name, gpus, annotations=annotations)

        async def started():
            pod = await kube.get(await kube.discover("v1", "Pod"), f"{site.name(team)}/{name}")
            return pod["status"]["phase"] != "Pending" and pod["status"]["startTime"]

        starts[name] = to_ms(datetime.fromisoformat(await eventually(started, seconds=60)))

    async def report(**params):
        return await api.get(REPORT, params={"pool": pool, "start": began.isoformat(), **params})

    async def measured():
        """Three samples, so that some lie inside its run, whose ends Kubernetes rounds to the second."""
        idle_hours = (await report(project=site.name("red")))["total"]["idleGpuHours"]
        return (idle_hours or 0) * 3600 > 2 * 3

    ended = ",".join(f"status.phase!={phase}" for phase in ("Pending", "Running"))
    watching = asyncio.create_task(Watch(kube, PodWithExits, note_end, lambda *_: None, fields=ended).run())
    await start("red", "borrower", 3, **{"muster.dev/gpu-utilization": "0"})
    await start("blue", "half", 0, **{"gpu-fraction": "0.5", "muster.dev/run-seconds": "9"})
    await eventually(measured, seconds=60)
    with sandbox.paused("recorder"):  # It hears none of this, and is then killed.
        await start("blue", "owner", 2, **{"muster.dev/run-seconds": "4"})
        await eventually(lambda: len(ends) == 3, seconds=60)
        await site.end("blue", "owner")
    await sandbox.restart("recorder")
    watching.cancel()

    seconds = {name: (ends[name] - starts[name]) / 1000 for name in starts}
    expected = [0.5 * seconds["half"] + 2 * seconds["owner"], 3 * seconds["borrower"]]

    async def matches():
        blue, red = (await report(groupBy="project,gpuModel", gpuModel="H100", price="H100=3600"))["rows"]
        assert [blue["gpuHours"] * 3600, red["gpuHours"] * 3600] == pytest.approx(expected, rel=0.01)
        assert [blue["cost"], red["cost"]] == pytest.approx(expected, rel=0.01)
        assert red["group"] == {"project": site.name("red"), "gpuModel": "H100"}
        assert red["gpuHoursOverQuota"] * 3600 == pytest.approx(2 * seconds["borrower"], rel=0.01)
        assert (blue["gpuHoursOverQuota"], blue["podsStarted"], blue["preemptions"], red["preemptions"]) == (0, 2, 0, 1)
        assert 0 < red["idleGpuHours"] <= red["measuredGpuHours"]
        return True

    await eventually(matches, seconds=90, every=0.3)

    red, cluster = await project_id(api, site.name("red")), (await api.get("/clusters"))[0]["uuid"]
    viewer = await api.with_role("Viewer", "project", red)
    assert [row["group"]["project"] for row in (await viewer.get(REPORT))["rows"]] == [site.name("red")]

    runai = RunaiClient(
        ApiClient(Configuration(sandbox.client_id, sandbox.client_secret, runai_base_url=sandbox.api_url))
    )
    run = {"start": datetime.fromtimestamp(starts["borrower"] / 1000, UTC), "number_of_samples": 1}
    run["end"] = datetime.fromtimestamp(ends["borrower"] / 1000, UTC)

    def metrics(get, *ids, **wanted):
        found = get(*ids, metric_type=list(wanted), **run).data["measurements"]
        assert {each["type"]: float(each["values"][0]["value"]) for each in found} == pytest.approx(wanted)

    department = (await api.get(f"/org-unit/projects/{red}"))["parentId"]
    workloads = await api.get("/workloads", params={"filterBy": f"projectId=={red}", "deleted": "true"})
    workload = workloads["workloads"][0]["id"]
    metrics(runai.workloads.workloads.get_workload_metrics, workload, GPU_ALLOCATION=3)
    [pod] = (await api.get(f"/workloads/{workload}/pods"))["pods"]
    metrics(runai.workloads.pods.get_workload_pod_metrics, workload, pod["id"], GPU_UTILIZATION=0, GPU_ALLOCATION=3)
    [node] = (await api.get("/nodes", params={"filterBy": f"name=={pod['nodeName']}"}))["nodes"]
    asked = {"start": run["start"].isoformat(), "end": run["end"].isoformat(), "metricType": "GPU_ALLOCATION"}
    [found] = (await api.get(f"/nodes/{node['id']}/metrics", params=asked))["measurements"]
    assert max(float(each["value"]) for each in found["values"]) >= 3.5
    await api.get(f"/workloads/{workload}/pods/none/metrics", params=asked, expect=404)
    units = runai.organizations
    metrics(units.projects.get_project_metrics, red, GPU_ALLOCATION=3, GPU_QUOTA=1, GPU_UTILIZATION=0)
    metrics(units.node_pools.get_nodepool_metrics, cluster, pool, TOTAL_GPU=4, GPU_QUOTA=4)
    period = {"start": began.isoformat(), "end": datetime.now(UTC).isoformat(), "nodepoolName": pool}
    for path, name in (
        (f"/org-unit/departments/{department}", "GPU_ALLOCATION"),
        (f"/clusters/{cluster}", "ALLOCATED_GPU"),
    ):
        [found] = (await api.get(f"{path}/metrics", params={**period, "metricType": name}))["measurements"]
        assert len(found["values"]) == 20
        assert max(float(each["value"]) for each in found["values"]) >= 3
        refusal = await api.get(f"{path}/metrics", params={**period, "metricType": "CPU_UTILIZATION"}, expect=400)
        assert "CPU_UTILIZATION is not recorded" in refusal["message"]
        await viewer.get(f"{path}/metrics", params={**period, "metricType": name}, expect=403)


async def test_the_command_gives_local_days_prices_and_csv_without_formulas(api, site, sandbox, tmp_path):
    project, hour = site.name("past"), 3_600_000
    midnight = (int(time.time()) // 86_400 - 1) * 24 * hour - 11 * hour // 2  # In India.
    changes = [
        ran(site.name("a"), midnight - hour, midnight + 2 * hour, 2, project=project, submitted_by="=1+é"),
        ran(site.name("b"), midnight, midnight + hour, project=project, model="T4", waited_ms=60_000),
    ]
    database = await asyncpg.connect(sandbox.database_url)
    async with database.transaction():
        await write_changes(database, (await api.get("/clusters"))[0]["uuid"], changes)
    await database.close()
    muster = Cli(tmp_path, MUSTER_SANDBOX=sandbox.folder)
    start = datetime.fromtimestamp((midnight - 24 * hour) / 1000, UTC).date()
    line = f"report -p {project} --start {start} --timezone Asia/Kolkata --price H100=2.5"

    days = muster.json(f"{line} --by day")["rows"]
    assert [(day["gpuHours"], day["cost"], day["idleGpuHours"]) for day in days] == [(2, 5, None), (5, None, None)]
    assert (days[1]["meanWaitSeconds"], days[1]["cpuHours"], days[1]["memoryGibHours"]) == (60, 10, 20)
    assert muster(f"{line} --by gpu-model --price *=1").stdout.split()[-1] == "16.00"
    assert "Some GPUs have no price" in muster(line).output
    assert "No usage" in muster("report --start 2020-01 --end 2020-02 --by day").output
    written = muster(f"{line} --by user -o csv").stdout
    assert written.startswith("\N{BYTE ORDER MARK}")
    rows = csv.DictReader(io.StringIO(written[1:]))
    assert [(row["user"], row["gpuHours"]) for row in rows] == [("", "1.0"), ("'=1+é", "6.0")]
    for more, saying in (("--price T4=nan", "T4=nan"), ("--by day,month", "not both"), ("--by colour", "colour")):
        result = muster(f"{line} {more}", code=None)
        assert result.exit_code
        assert saying in result.output

    period = {"start": start.isoformat(), "end": datetime.now(UTC).isoformat()}
    request = period | {"name": "ours", "groupBy": "Nodepool", "filterBy": [f"projectName=={project}"]}
    saved = Report.from_dict(await api.post(SAVED, request, expect=201))
    [row] = csv.DictReader(io.StringIO(await api.get(f"{SAVED}/{saved.id}/file")))
    assert (row["pool"], row["gpuHours"], row["waitHours"]) == ("default", "7.0", "0.016667")
    assert saved.id in [each["id"] for each in (await api.get(SAVED))["reports"]]
    other = await api.with_role("Viewer")
    assert await other.get(f"{SAVED}/count") == {"count": 0}
    await other.get(f"{SAVED}/{saved.id}/file", expect=404)
    await other.delete(f"{SAVED}/{saved.id}", expect=404)
    assert "colour==red" in (await api.post(SAVED, request | {"filterBy": ["colour==red"]}, expect=400))["message"]
    await api.delete(f"{SAVED}/{saved.id}")
    await api.get(f"{SAVED}/{saved.id}", expect=404)
    answer = document(ROUTES)["paths"][f"/api/v1{REPORT}"]["get"]["responses"]["200"]
    assert list(answer["content"]) == ["application/json", "text/csv"]


async def test_a_new_account_does_not_inherit_the_saved_reports_of_a_deleted_namesake(api):
    first = await api.with_role("Viewer")
    request = {"name": "private", "start": "2020-01-01T00:00:00Z", "end": "2020-02-01T00:00:00Z", "groupBy": "Cluster"}
    await first.post(SAVED, request, expect=201)
    await api.delete(f"/apps/{first.app['id']}")
    app = await api.post("/apps", {"name": first.name})
    await api.grant("app", first.name, "Viewer")
    namesake = await api.as_app(first.name, app["secret"])
    count = await namesake.get(f"{SAVED}/count")
    await api.delete(f"/apps/{app['id']}")
    assert count == {"count": 0}


async def test_a_new_department_or_project_does_not_show_the_metrics_of_a_deleted_namesake(api, site, sandbox):
    name, cluster = site.name("red"), (await api.get("/clusters"))[0]["uuid"]
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=2)
    start_ms = to_ms(start)
    database = await asyncpg.connect(sandbox.database_url)
    try:
        await write_changes(
            database, cluster, [ran(name, start_ms, start_ms + 3_600_000, project=name, department=name)]
        )
        await database.execute(
            "INSERT INTO usage_quotas VALUES ($1, 'gone', $2, $3, 7000, 0, 0)", cluster, name, start_ms
        )
        await database.execute(
            "INSERT INTO usage_quotas VALUES ($1, 'gone', $2, $3, 0, 0, 0)", cluster, name, start_ms + 3_600_000
        )
        await database.execute("UPDATE usage_marks SET began_ms = least(began_ms, $1)", start_ms)
    finally:
        await database.close()
    await site.apply("run.ai/v1", "Department", name, spec={})
    await site.apply("run.ai/v1", "Project", name, spec={"department": name})
    project = await project_id(api, name)
    department = (await api.get(f"/org-unit/projects/{project}"))["parentId"]

    for path, metric in ((f"departments/{department}", "GPU_ALLOCATION"), (f"projects/{project}", "GPU_QUOTA")):
        params = {"start": start.isoformat(), "end": datetime.now(UTC).isoformat(), "metricType": metric}
        [found] = (await api.get(f"/org-unit/{path}/metrics", params=params))["measurements"]
        assert {each["value"] for each in found["values"]} <= {"0"}
