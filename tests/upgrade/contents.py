"""One of everything that a release can store, made through its own API, CLI and Kubernetes resources."""

import asyncio
import json
import subprocess
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from muster.proto.k8s.pods import Pod
from muster.sandbox.loopback import reserve_port
from tests.e2e.api.test_single_sign_on import sign_on
from tests.support import identity, oidc, tenants
from tests.support.sandbox import query
from tests.support.waiting import eventually

DEPARTMENTS, PROJECTS = "/org-unit/departments", "/org-unit/projects"


async def cli(sandbox, home, *arguments, stdin=""):
    """Runs the command of whichever version the sandbox is, as the person whose files are in `home`."""
    env = {"HOME": str(home)}
    result = await asyncio.to_thread(
        subprocess.run, [*sandbox.muster, *arguments], env=env, input=stdin, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def gpus(pool, **figures):
    return [{"nodePool": {"name": pool}, "gpu": figures}]


async def running(site, namespace, count):
    async def started():
        phases = {pod.metadata.name: pod.status.phase for pod in await site.kube.list(Pod, namespace)}
        assert [*phases.values()].count("Running") == count, phases
        return True

    await eventually(started, seconds=60, every=0.3)


async def store_everything(site, api, receiver, front_door, home):
    """Returns what is needed to use it all again. `receiver` is down, so notifications wait for the next version."""
    await site.nodes("n1", "n2", rack="r1", **{"nvidia.com/gpu.memory": "81920"})
    await site.nodes("tight", gpus=2, pool="tight")
    await site.nodes("shared", pool="shared")
    await site.pool(timeBasedFairShare={})
    await site.pool("tight", reserveAfter="1s")
    await site.pool("shared")
    shared = await tenants.shared_ids(api, "extra")

    hook = {"name": "hook", "type": "webhook", "config": {"url": f"{receiver.url}/hook"}}
    signing_secret = (await api.post("/notification-channels", hook))["signingSecret"]
    everything = {"events": [{"category": "workload"}], "channels": ["hook"], "scopeType": "cluster"}
    await api.post("/subscriptions", everything)

    team = await tenants.tenant(api, "team", shared)
    await tenants.add_data_volume(api, site, team)
    project = await _running_work(site, api)
    await _manifests(site)
    await _reclaim(site, api, receiver)
    await _departments(site, api)
    await _usage(site, api)
    await _old_records(site.sandbox)
    return SimpleNamespace(
        team=team,
        project=project,
        signing_secret=signing_secret,
        **await _people(site.sandbox, api, project, front_door, home),
    )


async def _running_work(site, api):
    """A gang, a Deployment and three fractions, submitted under a policy."""
    request = {"name": "vision", "resources": gpus(site.name("main"), deserved=12)}
    project = await api.post(PROJECTS, request | {"schedulingRules": {"trainingJobTimeLimitSeconds": 86400}})
    policy = {"rules": {"compute": {"gpuDevicesRequest": {"max": 4}}}}
    meta = {"scope": "project", "projectId": int(project["id"]), "name": "small"}
    await api.put("/api/v2/policy/trainings", {"meta": meta, "policy": policy})
    one, made = {"gpuDevicesRequest": 1}, {}
    for name, kind, compute in (
        ("gang", "distributed", {"gpuDevicesRequest": 3}),
        ("server", "inferences", one),
        ("notebook", "workspaces", one | {"gpuPortionRequest": 0.5}),
        ("quarter", "trainings", one | {"gpuPortionRequest": 0.25}),
        ("by-memory", "trainings", one | {"gpuMemoryRequest": "30G"}),
    ):
        spec = {"image": "none", "compute": compute, **tenants.SPECS[kind]}
        spec |= {"numWorkers": 2} if kind == "distributed" else {}
        made[name] = await api.post(f"/workloads/{kind}", {"name": name, "projectId": project["id"], "spec": spec})
    await running(site, "runai-vision", 6)

    async def tools():
        response = await api.send("GET", f"/workloads/{made['notebook']['workloadId']}/urls")
        return response.status == 200 and response.parsed["urls"]

    await eventually(tools)  # Asking stores a one-time link.
    return project


async def _manifests(site):
    """A plain Queue with a PodGroup, and a Job that was preempted and has since reserved its node."""
    labels = {"kai.scheduler/node-pool": site.name("main")}
    spec = {"resources": {"gpu": {"quota": 4}}}
    await site.apply("scheduling.run.ai/v2", "Queue", "plain", {"labels": labels}, spec=spec)
    await site.namespace("plain")
    await site.gang("plain", "pair", 2, 1, group={"queue": "plain"}, labels={"kai.scheduler/queue": "plain"})
    await site.runs("plain", "pair-0", "pair-1")

    await site.team("busy", quota=3, pools=["tight"])
    await site.job("busy", "preempted", 2)
    await running(site, site.name("busy"), 1)
    await site.pod("busy", "urgent", 1, priorityClassName="build")
    await site.runs("busy", "urgent")


async def _reclaim(site, api, receiver):
    """A Job that lost its GPU to another project, which the release names in all that it stores of the Job."""
    await site.nodes("lent", gpus=1, pool="lent")
    await site.team("borrower", pools=["lent"])
    await site.team("lender", quota=1, pools=["lent"])
    await site.job("borrower", "reclaimed")
    await running(site, site.name("borrower"), 1)
    [project] = (await api.get(PROJECTS, params={"filterBy": f"name=={site.name('borrower')}"}))["projects"]
    await api.post(
        "/notification-channels", {"name": "own", "type": "webhook", "config": {"url": f"{receiver.url}/own"}}
    )
    wanted = {"events": [{"category": "workload"}], "channels": ["own"]}
    await api.post("/subscriptions", wanted | {"scopeType": "project", "scopeId": project["id"]})
    await site.pod("lender", "claimant")
    await site.runs("lender", "claimant")


async def _departments(site, api):
    """In a full pool, an edited `default` and a department saved with 0, beside one that kubectl gave no quota."""
    pool = site.name("shared")
    [default] = (await api.get(DEPARTMENTS, params={"filterBy": "name==default"}))["departments"]
    await api.put(f"{DEPARTMENTS}/{default['id']}", {"description": "everyone else"})
    await api.post(DEPARTMENTS, {"name": "visitors", "resources": gpus(pool, deserved=0)})
    spec = {"nodePools": [{"name": pool}]}
    manifest = {"apiVersion": "run.ai/v1", "kind": "Department", "metadata": {"name": "research"}, "spec": spec}
    site.sandbox.kubectl("apply", "-f-", stdin=json.dumps(manifest))

    async def research():
        return (await api.get(DEPARTMENTS, params={"filterBy": "name==research"}))["departments"]

    await api.put(f"{DEPARTMENTS}/{(await eventually(research))[0]['id']}", {"description": "from a manifest"})
    for team, department, quota in (("solo", "default", 1), ("guest", "visitors", 4), ("lab", "research", 7)):
        spec = {"department": department, "nodePools": [{"name": pool, "deservedGpus": quota}]}
        await site.apply("run.ai/v1", "Project", site.name(team), spec=spec)
        await site.namespace(team)
    await site.pod("solo", "kept", 1)
    await site.pod("solo", "borrowed", 7)
    await site.runs("solo", "kept", "borrowed")
    await site.pod("guest", "hopeful", 1, priorityClassName="build")  # With a quota for visitors, it would evict.
    await site.waits("guest", "hopeful")


async def _usage(site, api):
    """A finished run, moved an hour into the past so that it is summed into quarters, and a saved report."""
    await site.team("past")
    await site.pod("past", "done", 1)
    await running(site, site.name("past"), 1)
    rows = f"workload_id = '{(await site.kube.get(Pod, site.name('past') + '/done')).metadata.uid}' AND NOT waiting"
    url = site.sandbox.database_url
    await eventually(lambda: query(url, f"SELECT 1 FROM usage_pods WHERE {rows}"), every=0.3)
    await site.end("past", "done")
    await eventually(lambda: query(url, f"SELECT ended_ms FROM usage_pods WHERE {rows}"), every=0.3)
    earlier = "started_ms = started_ms - 3600000, stale_ms = started_ms - 3600000"
    await query(url, f"UPDATE usage_pods SET {earlier} WHERE {rows}")
    now = datetime.now(UTC)
    period = {"start": (now - timedelta(days=1)).isoformat(), "end": now.isoformat()}
    await api.post("/org-unit/reports", period | {"name": "yesterday", "groupBy": "Project"})


async def _old_records(sandbox):
    """Copies of rows, dated before any retention that a later version has by default."""
    for table, changes in {
        "audit_log": "at = '2001-01-01', id = -1",
        "usage_spans": "started_at = '2001-01-01', ended_at = '2001-01-02', queue = 'old'",
        "runs": "started_at = '2001-01-01', ended_at = '2001-01-02', gang_id = 'old'",
        "workload_steps": "at = '2001-01-01'",
    }.items():
        which = "WHERE what = 'Pending'" if table == "workload_steps" else ""
        copy = f"CREATE TEMP TABLE copied AS SELECT * FROM {table} {which} LIMIT 1; UPDATE copied SET {changes}"
        insert = f"INSERT INTO {table} OVERRIDING SYSTEM VALUE SELECT * FROM copied"
        await query(sandbox.database_url, f"DO $$ BEGIN {copy}; {insert}; END $$")


async def _people(sandbox, api, project, front_door, home):
    """A user who is signed in to the CLI, an application, a failed sign-in and a single sign-on in mid-flight."""
    user = await identity.new_user(api)
    await api.grant("user", user["username"], "L1 researcher", "project", project["id"])
    login = ("login", "--server", front_door, "-u", user["username"], "--password-stdin")
    await cli(sandbox, home, *login, stdin=f"{identity.PASSWORD}\n")
    await cli(sandbox, home, "project", "set", "vision")
    app = await api.post("/apps", {"name": "robot"})
    await api.grant("app", app["clientId"], "Viewer")
    await api.post("/token", identity.password_grant("nobody@example.com"), expect=401)

    await api.grant("group", "staff", "Viewer")
    with oidc.provider() as issuer:
        port = reserve_port()
        callback = {"redirect_uris": [f"http://127.0.0.1:{port}/api/v1/sso/callback"]}
        client = await (await api.http.post(f"{issuer}/oauth2/clients", json=callback)).json()
        settings = {f"oidc_{name}": client[name] for name in ("client_id", "client_secret")}
        with identity.replica(sandbox, home, port, oidc_issuer=issuer, **settings) as url:
            async with identity.visitor(url) as browser:
                browser.issuer = issuer
                code = (await sign_on(browser, {"email": "sso@example.com", "groups": ["staff"]}))["code"]
    await query(sandbox.database_url, "UPDATE sign_on_codes SET expires_at = now() + interval '1 hour'")
    return {"user": user, "app": app, "sign_on_code": code}
