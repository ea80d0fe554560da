"""Every route, with every role. What each role may do is written here again, by path, and not read from the code."""

import asyncio
import json
import os
import re
import signal

import pytest

from muster.api.service import ROUTES
from tests.support import tenants
from tests.support.contention import Contention
from tests.support.receivers import http  # noqa: F401
from tests.support.sandbox import query
from tests.support.waiting import eventually

# ruff: noqa: F811

PUBLIC = r"openapi|token|sso|session"
OWN = r"me\b|authorization/permissions|org-unit/reports(/\{reportId\}.*)?$"
READ = (
    r"GET (events|clusters|node|network-topologies|org-unit|authorization/roles|policy|asset|datavolumes"
    r"|workloads(?!.*(exec|forward|urls)))"
)
CONNECT = r"GET workloads/.*(exec|port-forward|urls)"
RESEARCH = r"\w+ workloads/(trainings|workspaces|distributed|\{workloadId\}(/suspend|/resume)?$)"
SERVE = r"\w+ workloads/inferences"
PROJECTS = r"\w+ org-unit/projects"
PEOPLE = r"\w+ (users|apps|authorization/access-rules|audit)"
SET_UPS = r"\w+ asset/(environment|compute|workload-template)"
SOURCES = r"\w+ asset/datasource"
ASSETS = r"\w+ asset"
GOVERN = r"\w+ (policy|datavolumes)"
SUBSCRIBE = r"\w+ subscriptions|GET notification-"
NOTIFY = rf"{SUBSCRIBE}|\w+ notification-channels"
ROLES = {
    "Viewer": [READ, SUBSCRIBE],
    "ML engineer": [READ, CONNECT, SERVE, SET_UPS, NOTIFY],
    "L1 researcher": [READ, CONNECT, RESEARCH, SET_UPS, SOURCES, NOTIFY],
    "Editor": [READ, CONNECT, RESEARCH, SERVE, PROJECTS, ASSETS, NOTIFY],
    "Department administrator": [READ, CONNECT, RESEARCH, SERVE, PROJECTS, ASSETS, PEOPLE, GOVERN, NOTIFY],
    "System administrator": [r".*"],
}


def short(route):
    return re.sub(r"^/api/v\d/", "", route.path)


GUARDED = [route for route in ROUTES if not re.match(f"{PUBLIC}|{OWN}", short(route))]


def request_about(route, team):
    """A body and a query that are valid, so that nothing but the caller's rights can refuse them."""
    path, ids = short(route), team.ids
    submitted = {"name": "intruder", "projectId": ids["projectId"], "spec": {"image": "none"}}
    rule = {"subjectId": "anyone", "subjectType": "group", "roleId": 6, "scopeType": "project"}
    place = {"scope": "project", "projectId": int(ids["projectId"])}
    subscription = {"events": [{"category": "workload"}], "channels": ["any"]}
    assets = tenants.asset_specs(team.assets)
    bodies = {
        **{f"asset/{at}$": {"meta": place | {"name": "intruder"}, "spec": spec} for at, spec in assets.items()},
        r"policy/": {"meta": place},
        r"datavolumes$": {"name": "intruder", "originPvcName": "data", "projectId": ids["projectId"]},
        r"datavolumes/.*/shared-scopes": {"add": [{"scopeType": "cluster", "scopeId": ""}]},
        r"datavolumes/": {"description": "intruder"},
        r"workloads/\w+$": submitted,
        r"workloads/inferences/": {"spec": {"image": "other"}},
        r".*/resources": [],
        r"org-unit/projects$": {"name": "intruder", "parentId": ids["departmentId"]},
        r"authorization/access-rules": rule | {"scopeId": ids["projectId"]},
        r"network-topologies$": {"name": "intruder", "levels": ["rack"]},
        r"network-topologies/": {"levels": ["rack"]},
        r"notification-channels$": {"type": "webhook", "config": {}, "shared": True},
        r"notification-channels/{channelName}$": {"config": {}},
        r"subscriptions": subscription | {"scopeType": "project", "scopeId": ids["projectId"]},
        r"apps/": {"enabled": False},
        r"users$": {"email": "intruder@example.com"},
        r"(apps|node-pools|org-unit/departments)$": {"name": "intruder"},
    }
    body = next((body for pattern, body in bodies.items() if re.match(pattern, path)), {})
    period = {"start": "2026-01-01T00:00:00Z", "end": "2026-01-02T00:00:00Z"}
    queries = {
        r".*/exec": {"command": '["true"]'},
        r".*/port-forward": {"port": 80},
        r".*/metrics": period | {"metricType": "GPU_UTILIZATION"},
        r"policy/": None if "body" in route.takes else place,
    }
    query = next((query for pattern, query in queries.items() if re.match(pattern, path)), None)
    return body if "body" in route.takes else None, query


@pytest.fixture
async def teams(api, site):
    shared = await tenants.shared_ids(api, site.name("shared"))
    made = await asyncio.gather(*(tenants.tenant(api, site.name(name), shared) for name in ("ours", "theirs")))
    yield made
    await tenants.remove(api, *made)


async def test_only_the_routes_for_signing_in_are_open(api):
    stranger = api.with_token("not.a.token")
    for route in ROUTES:
        response = await stranger.send(route.method, re.sub(r"\{\w+\}", "1", route.path), allow_redirects=False)
        assert (response.status == 401) != bool(re.match(PUBLIC, short(route))), (route.method, route.path)


async def test_each_role_has_its_routes_and_no_others(api):
    """What is asked for does not exist or is malformed, so a caller who gets past the check changes nothing."""
    for role, patterns in ROLES.items():
        caller = await api.with_role(role)
        for route in GUARDED:
            response = await caller.send(route.method, re.sub(r"\{\w+\}", "0", route.path), {"no": "such field"})
            may = any(re.match(pattern, f"{route.method} {short(route)}") for pattern in patterns)
            assert response.status in ((200, 400, 404) if may else (403,)), (role, route.method, route.path)


@pytest.mark.slow
async def test_one_team_can_neither_see_nor_touch_another(api, site, teams):
    ours, theirs = teams
    await tenants.add_data_volume(api, site, theirs)
    secrets = [theirs.name, *theirs.workloads.values()]
    for role in ROLES:
        scope = (
            ("department", ours.ids["departmentId"]) if "administrator" in role else ("project", ours.ids["projectId"])
        )
        caller = await api.with_role(role, *scope)
        assert (await caller.get(ours.path("workloads/{workloadId}")))["projectName"] == ours.name
        for route in GUARDED:
            response = await caller.send(route.method, theirs.path(route.path), *request_about(route, theirs))
            what = role, route.method, route.path, response.parsed
            is_theirs = re.search(
                r"\{(project|department|workload|accessRule|asset)Id\}|policy/|channelName", route.path
            )
            if route.method != "GET" or is_theirs:
                assert response.status == 403, what
            # Whoever gives out roles must know whom there is to give them to.
            if not re.match("users|apps", short(route)):
                assert not [secret for secret in secrets if secret in json.dumps(response.parsed)], what
    assert (await api.get("/workloads/count", params={"filterBy": f"projectName=={theirs.name}"}))["count"] == 4


@pytest.fixture
async def contention(api, site, teams, http):
    """Webhooks hear of it: /project of the victims' project, and /cluster of everything. An administrator owns both."""
    ours, theirs = teams
    for scope, scope_id in (("project", ours.ids["projectId"]), ("cluster", "")):
        channel = {"name": site.name(scope), "type": "webhook", "config": {"url": f"{http.url}/{scope}"}}
        await api.post("/notification-channels", channel)
        wanted = {"events": [{"category": "workload"}, {"category": "queue"}], "channels": [channel["name"]]}
        await api.post("/subscriptions", wanted | {"scopeType": scope, "scopeId": scope_id})
    submitter = await api.with_role("L1 researcher", "project", theirs.ids["projectId"])
    staged = Contention(site, ours, theirs, submitter)
    await staged.stage()
    staged.secrets = [theirs.name, "rival-", submitter.name, *staged.rivals.values()]
    yield staged
    for scope in ("project", "cluster"):
        await api.delete(f"/notification-channels/{site.name(scope)}")
    await staged.clear(api)


def sentences(contention):
    """What those who may read both teams' workloads are told, by pool."""
    openings = {"reclaim": "Reclaimed by", "move": "Moved to make room for", "reserve": "reserved for"}
    return {pool: f"{opening} {contention.rival(pool)}" for pool, opening in openings.items()}


async def sees_the_rivals(caller, contention):
    for pool, sentence in sentences(contention).items():
        workload = f"/workloads/{contention.victims[pool]}"
        for path in (workload, f"{workload}/history", f"/events?workloadId={contention.victims[pool]}"):
            assert sentence in str((await caller.send("GET", path)).parsed), path
    return True


@pytest.mark.slow
async def test_a_rival_is_named_only_to_those_who_may_read_it(api, site, teams, contention, http):
    ours, theirs = teams
    spec = {"image": "none", "compute": {"gpuDevicesRequest": 1}, "nodePools": [site.name("reserve")]}
    trial = {"name": "trial", "projectId": ours.ids["projectId"], "spec": spec | {"preemptibility": "non-preemptible"}}

    def leaks(text):
        return [text[max(at - 80, 0) : at + 80] for secret in contention.secrets if (at := text.find(secret)) >= 0]

    await eventually(lambda: sees_the_rivals(api, contention), every=0.3)
    found = {"Kubernetes": [leak for text in contention.objects() for leak in leaks(text)]}
    for role in ROLES:
        scope = "department" if "administrator" in role else "project"
        caller = await api.with_role(role, scope, ours.ids[f"{scope}Id"])
        for route in (each for each in ROUTES if each.method == "GET" and not re.match("users|apps", short(each))):
            paths = {route.path.replace("{workloadId}", victim) for victim in contention.victims.values()}
            for path in map(ours.path, paths if not re.match(PUBLIC, short(route)) else ()):
                response = await caller.send("GET", path, *request_about(route, ours))
                found[f"{role}: {route.path}"] = found.get(f"{role}: {route.path}") or leaks(str(response.parsed))
    researcher = await api.with_role("L1 researcher", "project", ours.ids["projectId"])
    forecast = await researcher.post("/workloads/trainings", trial, {"dryRun": "true"})
    found["dry run"] = leaks(json.dumps(forecast))
    for path in ("/project", "/cluster"):
        for saying in ("Reclaimed by", "Moved to make room", "reserved for"):
            await eventually(lambda path=path, saying=saying: saying in json.dumps(http.events(path)))
    found["webhook"] = leaks(json.dumps(http.events("/project")))
    assert {where: seen for where, seen in found.items() if seen} == {}

    reclaimed = await researcher.get(f"/workloads/{contention.victims['reclaim']}")
    assert reclaimed["lastEviction"]["message"] == (
        f"Reclaimed by another project's workload: its queue is owed resources that queue {ours.name} had borrowed"
    )
    assert "reserved for another project's workload" in forecast["message"]
    causes = [event["data"].get("preemption") for event in http.events("/project")]
    assert {"cause": "reclaim", "by": ""} in causes

    named = sentences(contention)
    assert named["reserve"] in (await api.post("/workloads/trainings", trial, {"dryRun": "true"}))["message"]
    for path in ("/workloads/file", f"/nodes/occupancy?nodePool={site.name('reserve')}"):
        assert named["reserve"] in str(await api.get(path))
    assert [sentence for sentence in named.values() if sentence not in json.dumps(http.events("/cluster"))] == []
    assert {"cause": "reclaim", "by": contention.rival("reclaim")} in [
        event["data"].get("preemption") for event in http.events("/cluster")
    ]
    await api.grant("app", researcher.name, "Viewer", "project", theirs.ids["projectId"])
    assert await sees_the_rivals(researcher, contention)


@pytest.mark.slow
async def test_an_administrator_still_sees_the_rival_once_only_annotations_remember_the_eviction(api, site, contention):
    await eventually(lambda: sees_the_rivals(api, contention), every=0.3)
    victim = contention.victims["reclaim"]
    # All at once, or the first to come back would read the name from the bus before that is lost.
    for pid in [site.sandbox.process(name)["pid"] for name in ("workload-controller", "scheduler", "nats")]:
        os.kill(pid, signal.SIGKILL)

    async def forgotten():
        report = await query(site.sandbox.database_url, f"SELECT report FROM workloads WHERE id = '{victim}'")
        return "lastEviction" in report and "rival" not in report

    await eventually(forgotten, seconds=60, every=0.3)
    assert sentences(contention)["reclaim"] in (await api.get(f"/workloads/{victim}"))["lastEviction"]["message"]


async def test_the_routes_for_any_workload_still_need_the_right_for_its_type(api, teams):
    ours = teams[0]
    researcher = await api.with_role("L1 researcher", "project", ours.ids["projectId"])
    await researcher.post(f"/workloads/{ours.workloads['trainings']}/suspend")
    await researcher.post(f"/workloads/{ours.workloads['inferences']}/suspend", expect=403)
    await researcher.delete(f"/workloads/{ours.workloads['inferences']}", expect=403)
