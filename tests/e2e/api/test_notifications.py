"""From events on the bus to receivers on loopback, through the API's channels and subscriptions."""

import asyncio
import json
import os
import signal

import msgspec
import pytest
from aiohttp import web
from cloudevents.core.formats.json import JSONFormat
from standardwebhooks import Webhook

from muster.infra.bus import Bus
from muster.infra.bus.events import EventWriter
from muster.proto.resources import Project
from muster.sandbox.loopback import reserve_port
from tests.support.events import workload_event
from tests.support.receivers import closed_url, http, smtp  # noqa: F401
from tests.support.sandbox import fetch, query
from tests.support.waiting import eventually

# ruff: noqa: F811


class Team:
    """A project in a department of its own. What it publishes are events of workloads that do not exist."""

    def __init__(self, api, writer, name, project, department, uid):
        self.api, self.writer, self.name, self.project, self.department = api, writer, name, project, department
        self._facts = {"project": name, "project_uid": uid, "department": f"{name}-d"}
        self.channels = []

    def publish(self, *names, what="running", **facts):
        for name in names:
            event = workload_event(what, name, **self._facts | facts)
            self.writer.publish(msgspec.structs.replace(event, id=f"{self.name}-{event.id}"))

    async def channel(self, short, kind, config, caller=None, **more):
        self.channels.append(name := f"{self.name}-{short}")
        body = {"name": name, "type": kind, "config": config, **more}
        made = await (caller or self.api).post("/notification-channels", body)
        return made | {"path": f"/notification-channels/{name}"}

    async def subscribe(self, channel, scope="project", caller=None, expect=None, category="workload"):
        scope_id = {"project": self.project, "department": self.department}.get(scope, "")
        body = {"events": [{"category": category}], "channels": [channel["name"]], "scopeType": scope}
        return await (caller or self.api).post("/subscriptions", body | {"scopeId": scope_id}, expect=expect)

    async def subscribed(self, short, kind, config):
        await self.subscribe(channel := await self.channel(short, kind, config))
        return channel

    async def log(self, channel, state, count):
        async def found():
            page = await self.api.get(
                f"{channel['path']}/deliveries", params={"filterBy": f"state=={state}", "limit": 500}
            )
            assert len(page["deliveries"]) == count
            return page

        return (await eventually(found))["deliveries"]


@pytest.fixture
async def team(api, site, sandbox, kube):
    name = site.name("heard")
    department = await api.post("/org-unit/departments", {"name": name + "-d"})
    project = await api.post("/org-unit/projects", {"name": name, "parentId": department["id"]})
    async with Bus(sandbox.nats_url, "test") as bus:
        writing = asyncio.create_task((writer := EventWriter(bus)).run())
        team = Team(api, writer, name, project["id"], department["id"], (await kube.get(Project, name)).metadata.uid)
        yield team
        writing.cancel()
    for channel in team.channels:
        await api.send("DELETE", f"/notification-channels/{channel}")
    await api.delete(f"/org-unit/projects/{project['id']}")
    await api.delete(f"/org-unit/departments/{department['id']}")


def names(http, path):
    return [event["data"]["name"] for event in http.events(path)]


async def hears(http, path, expected):
    def heard():
        assert names(http, path) == expected
        return True

    await eventually(heard)


async def signed_in(api, username, password):
    tokens = await api.post("/token", {"grantType": "password", "username": username, "password": password})
    return api.with_token(tokens["accessToken"])


def told(titles):
    """How many events some messages tell of."""
    return sum(int(title.split()[0]) if " events: " in title else 1 for title in titles)


@pytest.mark.slow
async def test_a_burst_is_signed_batches_and_one_digest(team, http, smtp, sandbox):
    hook = await team.subscribed("hook", "webhook", {"url": f"{http.url}/hook"})
    await team.subscribe(hook, "department")
    await team.subscribed("slack", "slack", {"url": f"{http.url}/slack"})
    await team.subscribed("mail", "email", smtp.config | {"recipients": ["ada@example.com"]})
    team.publish("first")
    await eventually(lambda: http.to("/hook") and http.to("/slack") and smtp.mails)
    team.publish(*(sweep := [f"s{n}" for n in range(500)]))

    await hears(http, "/hook", ["first", *sweep])
    for request in http.to("/hook"):
        Webhook(hook["signingSecret"]).verify(request.body, dict(request.headers))
    single, *batches = http.to("/hook")
    assert single.headers["Content-Type"] == "application/cloudevents+json"
    assert "application/cloudevents-batch+json" in {request.headers["Content-Type"] for request in batches}
    parsed = [JSONFormat().read(None, json.dumps(event)) for event in http.events("/hook")]
    assert {event.get_type() for event in parsed} == {"dev.muster.workload.running"}

    await eventually(lambda: told(json.loads(request.body)["text"] for request in http.to("/slack")) == 501)
    await eventually(lambda: told(mail["Subject"].removeprefix("[Muster] ") for mail in smtp.mails) == 501)
    assert max(len(http.to("/slack")), len(smtp.mails)) < 20
    assert f"{sandbox.api_url}/workloads/uid-first" in smtp.mails[0].get_content()
    metrics = fetch(sandbox.process("notifier")["metricsUrl"])
    assert 'muster_notifier_deliveries_total{kind="webhook",outcome="delivered"}' in metrics


async def test_a_subscription_hears_only_what_its_owner_may_read(team, api, http):
    member = await api.with_role("L1 researcher", "project", team.project)
    project, mine = [await team.channel(n, "webhook", {"url": f"{http.url}/{n}"}, member) for n in ("project", "mine")]
    for scope in ("department", "cluster"):
        await team.subscribe(project, scope, member, expect=403)
    assert "needs a scopeType of cluster" in (await team.subscribe(mine, "mine", member, 400, "gpu"))["message"]
    await team.subscribe(project, "project", member)
    await team.subscribe(mine, "mine", member)
    witness = await team.channel("witness", "webhook", {"url": f"{http.url}/witness"})
    await team.subscribe(witness, "project", member, expect=404)
    await team.subscribe(witness, "department")

    team.publish("elsewhere", submitted_by=member.name, project_uid="other", department="default")
    team.publish("others", submitted_by="someone")
    team.publish("own", submitted_by=member.name)
    await hears(http, "/project", ["others", "own"])
    await hears(http, "/mine", ["own"])

    rules = await api.get("/authorization/access-rules", params={"filterBy": f"subjectId=={member.name}"})
    await api.delete(f"/authorization/access-rules/{rules['accessRules'][0]['id']}")
    team.publish("late", submitted_by=member.name)
    await hears(http, "/witness", ["others", "own", "late"])
    assert [len((await api.get(f"{each['path']}/deliveries"))["deliveries"]) for each in (project, mine)] == [2, 1]
    assert [s["active"] for s in await api.get("/subscriptions") if s["createdBy"] == member.name] == [False, False]
    await api.delete(f"/apps/{member.app['id']}")
    await api.get(mine["path"], expect=404)
    assert not [s for s in await api.get("/subscriptions") if s["createdBy"] == member.name]


async def test_a_shared_mail_channel_writes_to_each_subscriber(team, api, smtp):
    channel = await team.channel("mail", "email", smtp.config | {"directNotifications": True}, shared=True)
    user = await api.post("/users", {"email": f"{team.name}@example.com"})
    await api.grant("user", user["username"], "Viewer", "project", team.project)
    temporary, password = user["tempPassword"], "a long new password"
    viewer = await signed_in(api, user["username"], temporary)
    await viewer.post("/me/password", {"currentPassword": temporary, "newPassword": password})
    viewer = await signed_in(api, user["username"], password)
    await team.subscribe(channel, "mine", viewer)
    await viewer.get(f"{channel['path']}/deliveries", expect=403)
    assert "not an e-mail address" in (await team.subscribe(channel, expect=400))["message"]
    team.publish("a1", what="preempted", submitted_by=user["username"])
    assert (await eventually(lambda: smtp.mails))[0].recipients == [user["username"]]
    await api.delete(f"/users/{user['id']}")


async def test_a_refused_delivery_is_logged_and_can_be_resent(team, api, http):
    hook = await team.subscribed("hook", "webhook", {"url": f"{http.url}/hook"})
    http.answers["/hook"] = [web.Response(status=422), web.Response(status=500)]
    team.publish("a1")
    [failed] = await team.log(hook, "failed", 1)
    assert (failed["headline"], failed["lastError"]) == ("Workload a1 is running", "the receiver answered 422")
    assert await api.post(f"{hook['path']}/resend") == {"count": 1}
    assert (await team.log(hook, "delivered", 1))[0]["attempts"] == 3
    assert len({request.headers["webhook-id"] for request in http.to("/hook")[1:]}) == 1


async def test_secrets_stay_hidden_and_a_test_message_tells_the_truth(team, api, http, smtp, sandbox):
    hook = await team.channel("hook", "webhook", {"url": f"{closed_url()}/hidden"})
    trial = await api.post(f"{hook['path']}/test")
    assert (trial["delivered"], trial["outcomes"][0]["error"]) == (
        False,
        "cannot reach the receiver: Connection refused",
    )
    changed = await api.patch(hook["path"], {"config": {"url": f"{http.url}/hidden"}})
    assert (await api.post(f"{hook['path']}/test"))["delivered"]
    Webhook(hook["signingSecret"]).verify(http.requests[0].body, dict(http.requests[0].headers))

    login = {"smtpTlsEnabled": True, "username": "u", "password": "hidden", "recipients": ["ada@example.com"]}
    mail = await team.channel("mail", "email", smtp.config | login)
    assert (
        "give it again" in (await api.patch(mail["path"], {"config": {"smtpPort": http.port}}, expect=400))["message"]
    )
    refusal = await api.patch(
        hook["path"], {"config": {"url": f"http://127.0.0.1:{reserve_port()}/hidden"}}, expect=400
    )
    assert refusal["message"].startswith("config.url: 127.0.0.1 is a loopback, link-local or private address")

    rows = "SELECT string_agg(c::text || encode(sealed, 'escape'), '') FROM notification_channels c"
    audit = await query(sandbox.database_url, "SELECT string_agg(a::text, '') FROM audit_log a WHERE path ~ 'notif'")
    seen = [changed, mail, await api.get("/notification-channels"), await query(sandbox.database_url, rows), audit]
    assert not [each for each in seen if "hidden" in str(each) or hook["signingSecret"] in str(each)]
    assert hook["signingSecret"] not in sandbox.log("api")


async def test_the_number_of_channels_is_bounded(team, api):
    member, config = await api.with_role("ML engineer", "project", team.project), {"url": closed_url()}
    for number in range(20):
        await team.channel(f"c{number}", "slack", config, member)
    refusal = await member.post("/notification-channels", {"type": "slack", "config": config}, expect=409)
    assert "limited to 20" in refusal["message"]


@pytest.mark.slow
async def test_a_429_is_waited_out_and_a_silent_receiver_delays_no_other(team, http):
    http.stalled.add("/silent")
    http.answers["/busy"] = [web.Response(status=429, headers={"Retry-After": "3"})]
    for name in ("silent", "busy", "well"):
        await team.subscribed(name, "webhook", {"url": f"{http.url}/{name}", "batch": False})
    team.publish("a", "b", "c")
    await hears(http, "/well", ["a", "b", "c"])
    await hears(http, "/busy", ["a", "b", "c"])
    assert len(http.to("/silent")) == 1, "its first request is still under way"
    throttled, again, *_ = http.to("/busy")
    assert again.at - throttled.at >= 3
    assert again.headers["webhook-id"] == throttled.headers["webhook-id"]


@pytest.mark.slow
async def test_nothing_is_lost_through_outages_and_a_killed_notifier(team, http, smtp, sandbox):
    hook = await team.subscribed("hook", "webhook", {"url": f"{http.url}/hook"})
    mail = await team.subscribed("mail", "email", smtp.config | {"recipients": ["ada@example.com"]})
    everything = [f"w{n}" for n in range(300)]
    await http.stop()
    await smtp.stop()
    team.publish(*everything[:100])
    for channel in (hook, mail):
        await team.log(channel, "waiting", 100)

    async def has_tried():
        return [each for each in await team.log(hook, "waiting", 100) if "refused" in each["lastError"]]

    await eventually(has_tried)
    http.stalled.add("/hook")
    await http.start()
    await eventually(lambda: http.requests)
    sandbox.kill("notifier")  # In the middle of a request.
    http.stalled.clear()
    team.publish(*everything[100:200])
    await team.log(hook, "delivered", 200)
    assert http.requests[1].headers["webhook-id"] == http.requests[0].headers["webhook-id"]
    assert http.requests[1].body == http.requests[0].body

    team.publish(*everything[200:])
    os.kill(sandbox.process("postgres")["pid"], signal.SIGINT)
    await smtp.start()
    await eventually(lambda: set(names(http, "/hook")) == set(everything), seconds=90)
    await eventually(lambda: told(each["Subject"].removeprefix("[Muster] ") for each in smtp.mails) >= 300)
    await team.log(mail, "delivered", 300)


@pytest.mark.slow
async def test_old_deliveries_are_given_up_and_later_forgotten(team, sandbox):
    hook = await team.subscribed("hook", "webhook", {"url": closed_url()})
    team.publish("a1")
    [waiting] = await team.log(hook, "waiting", 1)
    age = "UPDATE notification_deliveries SET {0} = {0} - interval '15 days' WHERE id = " + str(waiting["id"])
    await query(sandbox.database_url, age.format("queued_at"))
    assert (await team.log(hook, "failed", 1))[0]["lastError"].startswith("gave up: cannot reach")
    await query(sandbox.database_url, age.format("finished_at"))
    await team.log(hook, "failed", 0)
