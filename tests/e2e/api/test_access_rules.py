"""Who may give and take roles, and see that it was done."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.support.identity import audited, email, replica, secret_grant, visitor
from tests.support.sandbox import query
from tests.support.waiting import eventually

RULES = "/authorization/access-rules"


@pytest.fixture
async def units(api, site):
    """The ids of a department, a project in it and a project outside it."""
    await site.apply("run.ai/v1", "Department", site.name("lab"), spec={})
    await site.apply("run.ai/v1", "Project", site.name("inside"), spec={"department": site.name("lab")})
    await site.apply("run.ai/v1", "Project", site.name("outside"), spec={})

    async def number(kind, name):
        found = await api.get(f"/org-unit/{kind}", params={"filterBy": f"name=={site.name(name)}"})
        return found[kind] and found[kind][0]["id"]

    return SimpleNamespace(
        lab=await eventually(lambda: number("departments", "lab")),
        inside=await eventually(lambda: number("projects", "inside")),
        outside=await eventually(lambda: number("projects", "outside")),
    )


async def test_a_department_administrator_gives_takes_and_sees_only_within_the_department(api, units):
    head, name = await api.with_role("Department administrator", "department", units.lab), email()
    given = await head.grant("user", name, "L1 researcher", "project", units.inside, expect=201)
    await head.grant("user", name, "L1 researcher", "project", units.inside, expect=409)
    await head.grant("user", name, "Viewer", "project", units.outside, expect=403)
    await head.grant("user", name, "Viewer", "tenant", expect=403)
    await head.grant("app", head.name, "System administrator", "department", units.lab, expect=403)
    await head.post("/users", {"email": name}, expect=403)

    stronger = await api.grant("user", name, "System administrator", "project", units.inside)
    foreign = await api.grant("user", name, "Viewer", "project", units.outside)
    listed = await head.get(RULES, params={"subjectIds": name})
    assert [rule["id"] for rule in listed["accessRules"]] == [given["id"], stronger["id"]]
    await head.get(f"{RULES}/{foreign['id']}", expect=403)
    await head.delete(f"{RULES}/{foreign['id']}", expect=403)
    await head.delete(f"{RULES}/{stronger['id']}", expect=403)
    await head.delete(f"{RULES}/{given['id']}")

    seen = await audited(head, f"entity_name=@{name}", "result==Succeeded")
    ids = [str(rule["id"]) for rule in (given, stronger, given)]
    assert [(e["action"], e["entity_id"]) for e in seen] == list(zip(("create", "create", "delete"), ids, strict=True))
    assert not await audited(head, "action==sign-in")


async def test_nobody_rises_by_taking_over_a_stronger_account(api):
    manager = await api.with_role("Department administrator")
    app = f"/apps/{(await api.with_role('System administrator')).app['id']}"
    await api.grant("user", name := email(), "System administrator")
    await manager.post("/users", {"email": name}, expect=403)
    user = f"/users/{(await api.post('/users', {'email': name}))['id']}"
    for path in (f"{app}/secret", f"{user}/password", f"{user}/logout"):
        await manager.post(path, expect=403)
    await manager.patch(app, {"enabled": False}, expect=403)
    await manager.delete(user, expect=403)
    await manager.post(f"/apps/{(await api.with_role('Editor')).app['id']}/secret")
    await api.delete(user)


async def test_rules_go_with_their_subject(api):
    viewer = await api.with_role("Viewer")
    await api.delete(f"/apps/{viewer.app['id']}")
    await api.grant("app", viewer.name, "Viewer", expect=404)
    again = await api.post("/apps", {"name": viewer.name})
    assert (await (await api.as_app(viewer.name, again["secret"])).get("/me"))["accessRules"] == []


@pytest.mark.slow
async def test_the_last_administrator_stays_and_a_new_secret_restores_the_first(sandbox, tmp_path):
    await query(sandbox.database_url, f"CREATE DATABASE {(database := 'd' + email()[5:13])}")
    url = f"{sandbox.database_url.rpartition('/')[0]}/{database}"
    with replica(sandbox, tmp_path, database_url=url) as api_url:
        async with visitor(api_url) as anyone:
            first = await anyone.as_app(sandbox.client_id, sandbox.client_secret)
            [own_rule], [own_app] = (await first.get("/me"))["accessRules"], await first.get("/apps")
            await first.grant("group", "admins", "System administrator")
            await first.delete(f"{RULES}/{own_rule['id']}", expect=409)
            await first.patch(f"/apps/{own_app['id']}", {"enabled": False}, expect=409)

            others = [await first.with_role("System administrator") for _ in range(2)]
            await first.delete(f"{RULES}/{own_rule['id']}")
            leaving = await asyncio.gather(*(each.send("DELETE", f"/apps/{each.app['id']}") for each in others))
            assert sorted(response.status for response in leaving) == [204, 409]

    with replica(sandbox, tmp_path, database_url=url, admin_secret="b" * 32) as api_url:
        async with visitor(api_url) as anyone:
            await anyone.with_token(first.token).get("/me", expect=401)
            await anyone.post("/token", secret_grant(sandbox.client_id, sandbox.client_secret), expect=401)
            assert await (await anyone.as_app(sandbox.client_id, "b" * 32)).get("/apps")
    await query(sandbox.database_url, f"DROP DATABASE {database} WITH (FORCE)")
