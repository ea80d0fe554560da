"""Tokens, local users and applications, on two replicas."""

import asyncio
import csv
import io
import secrets
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from runai import models
from runai.api_client import ApiClient as RunaiApiClient
from runai.configuration import Configuration
from runai.runai_client import RunaiClient

from tests.support.identity import (
    PASSWORD,
    at,
    audited,
    email,
    new_user,
    password_grant,
    replica,
    secret_grant,
    sign_in,
    visitor,
)
from tests.support.relay import Relay
from tests.support.sandbox import query
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def strict(sandbox, tmp_path_factory):
    """A replica with brief tokens and low limits."""
    limits = {"sign_in_failures_per_account": 2, "sign_in_failures_per_source": 5, "token_seconds": 1}
    with replica(sandbox, tmp_path_factory.mktemp("strict"), **limits) as url:
        yield url


@pytest.fixture
async def stranger(strict):
    async with visitor(strict) as client:
        yield client


def test_runapy_manages_access_and_its_models_accept_the_answers(sandbox):
    settings = Configuration(sandbox.client_id, sandbox.client_secret, runai_base_url=sandbox.api_url)
    client = RunaiClient(RunaiApiClient(settings))
    access = client.authentication_and_authorization

    def accepted(model, response):
        many = isinstance(response.data, list)
        return [model.from_dict(each) for each in response.data] if many else model.from_dict(response.data)

    creation = models.UserCreationRequest1(email=email())
    user = accepted(models.UserPostResponse, access.users.create_user(creation))
    found = accepted(models.User2, access.users.get_users(filter_by=[f"username=={user.username}"]))
    assert [each.id for each in found] == [user.id]
    creation = models.ApplicationCreationRequest(name=f"app-{secrets.token_hex(4)}")
    app = accepted(models.ApplicationPostResponse, access.applications.create_application(creation))
    assert app.name in [each.name for each in accepted(models.Application, access.applications.get_applications())]
    request = models.TokenRequest(grantType="client_credentials", clientID=app.client_id, clientSecret=app.secret)
    assert accepted(models.TokenResponse, access.tokens.grant_token(request)).access_token

    roles = {role.name: role.id for role in accepted(models.RoleV1, access.roles.get_roles_v1())}
    assert accepted(models.Permission, access.permissions.get_permissions())
    fields = models.AccessRuleCreationFields(
        subjectId=user.username, subjectType="user", roleId=roles["Viewer"], scopeType="tenant", scopeId="1001"
    )
    rule = accepted(models.AccessRule, access.access_rules.create_access_rule(fields))
    page = accepted(models.GetAccessRules200Response, access.access_rules.get_access_rules(subject_ids=[user.username]))
    assert page.access_rules == [rule]
    access.access_rules.delete_access_rule(rule.id)
    access.applications.delete_application_by_id(app.id)
    access.users.delete_user_by_id(user.id)

    now, hour = datetime.now(UTC), timedelta(hours=1)
    answer = client.audit.audit_logs.get_audit_logs(now - hour, now + hour, filter_by=[f"entity_id=={user.id}"])
    assert [entry.action for entry in accepted(models.GetAuditLogs200Response, answer).audit_logs] == [
        "delete",
        "create",
    ]


async def test_a_temporary_password_is_good_for_nothing_but_changing_it(api):
    user = await api.post("/users", {"email": email().upper()}, expect=201)
    name, temporary = user["username"], user["tempPassword"]
    await api.grant("user", name.upper(), "Viewer")
    first = await sign_in(api, name, temporary)
    assert (await first.get("/me"))["mustChangePassword"]
    assert "temporary" in (await first.get("/authorization/roles", expect=403))["message"]
    await first.post("/me/password", {"currentPassword": "not it", "newPassword": PASSWORD}, expect=403)
    for weak in ("short", temporary, name):
        refusal = await first.post("/me/password", {"currentPassword": temporary, "newPassword": weak}, expect=400)
        assert refusal["message"].startswith("newPassword")
    await first.post("/me/password", {"currentPassword": temporary, "newPassword": PASSWORD})
    await first.get("/me", expect=401)
    await api.post("/token", password_grant(name, temporary), expect=401)
    assert await (await sign_in(api, name)).get("/authorization/roles")


@pytest.mark.slow
async def test_revoking_a_users_tokens_holds_on_another_replica_at_once(api, strict):
    user = await new_user(api)
    path = f"/users/{user['id']}"

    async def revoked_by(deed, password=PASSWORD):
        client = await sign_in(api, user["username"], password)
        await at(strict, client).get("/me")
        answer = await deed(client)
        await at(strict, client).get("/me", expect=401)
        await at(strict, client).post("/token", client.refresh, expect=401)
        return answer

    bystander = await sign_in(api, user["username"])
    await revoked_by(lambda client: client.post("/me/logout"))
    await bystander.get("/me")
    await revoked_by(lambda _: api.post(f"{path}/logout"))
    reset = await revoked_by(lambda _: api.post(f"{path}/password"))
    await revoked_by(lambda _: api.delete(path), reset["tempPassword"])


async def test_an_applications_tokens_end_with_its_secret(api, strict, sandbox):
    client = await api.with_role("Viewer")
    path, name, first = f"/apps/{client.app['id']}", client.name, client.app["secret"]
    second = (await api.post(f"{path}/secret"))["secret"]
    await at(strict, client).get("/me", expect=401)
    await api.post("/token", secret_grant(name, first), expect=401)

    client = await api.as_app(name, second)
    tables = "SELECT a::text FROM accounts a UNION SELECT t::text FROM access_tokens t"
    stored = await query(sandbox.database_url, f"SELECT string_agg(a, '') FROM ({tables}) AS every")
    assert name in stored
    assert second not in stored + str(await api.get(path))
    assert client.token not in stored

    await api.patch(path, {"enabled": False})
    await api.post("/token", secret_grant(name, second), expect=401)
    await api.patch(path, {"enabled": True})
    await client.get("/me", expect=401)
    client = await api.as_app(name, second)
    await api.delete(path)
    await at(strict, client).get("/me", expect=401)


async def test_a_token_expires_and_its_session_gives_another(api, stranger):
    client = await sign_in(stranger, (await new_user(api))["username"])

    async def expired():
        return (await client.send("GET", "/me")).status == 401

    await eventually(expired)
    renewed = api.with_token((await api.post("/token", client.refresh))["accessToken"])
    assert (await renewed.get("/me"))["name"] == client.name


@pytest.mark.parametrize("header", ["", "Bearer", "Basic abc", "Bearer a.b.c", "Bearer é", "Bearer " + "a" * 4000])
async def test_what_is_not_a_token_gets_a_401(stranger, header):
    response = await stranger.send("GET", "/me", headers={"Authorization": header})
    assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")


@pytest.mark.slow
async def test_guesses_at_a_name_are_throttled_alike_whether_or_not_it_exists(api, strict):
    async def answers(name):
        async with visitor(strict) as one, visitor(strict) as other:
            wrong = [await one.post("/token", password_grant(name, "a guess"), expect=401) for _ in range(2)]
            refused = await other.send("POST", "/token", password_grant(name))
        assert 0 < int(refused.headers["Retry-After"]) <= 300
        return wrong, refused.status

    user = await new_user(api)
    known = await answers(user["username"])
    assert known == await answers(email())
    assert known[1] == 429
    reset = await api.post(f"/users/{user['id']}/password")
    await sign_in(at(strict, api), user["username"], reset["tempPassword"])


@pytest.mark.slow
async def test_a_strangers_guesses_do_not_lock_a_user_out_where_they_have_signed_in(api, strict):
    name = (await new_user(api))["username"]
    async with visitor(strict) as usual, visitor(strict) as other:
        await sign_in(usual, name)
        answers = [(await other.send("POST", "/token", password_grant(name, "a guess"))).status for _ in range(3)]
        assert answers == [401, 401, 429]
        assert (await (await sign_in(usual, name)).get("/me"))["name"] == name


@pytest.mark.slow
async def test_others_failures_at_a_shared_address_do_not_lock_a_user_out(api, stranger):
    name = (await new_user(api))["username"]
    answers = [(await stranger.send("POST", "/token", password_grant(email()))).status for _ in range(6)]
    assert answers == [401] * 5 + [429]
    typo = await stranger.post("/token", password_grant(name, "a typo"), expect=429)
    assert (await (await sign_in(stranger, name)).get("/me"))["name"] == name
    assert typo["message"].startswith("the user name or the password is wrong")


@pytest.mark.slow
async def test_an_address_that_has_failed_too_often_gets_three_guesses_at_a_name(api):
    name, locked = (await new_user(api))["username"], email()
    async with visitor(api.url) as guesser:
        for _ in range(51):
            await guesser.send("POST", "/token", password_grant(locked))
        for password in ("one", "two", "three", PASSWORD):
            await guesser.post("/token", password_grant(name, password), expect=429)
    await sign_in(api, name)


@pytest.mark.slow
async def test_a_flood_neither_locks_out_an_application_nor_fills_the_audit_log(api, stranger):
    app = (await api.with_role("Viewer")).app
    guesses = [secret_grant(app["clientId"], "a guess")] * 60 + [password_grant(email()) for _ in range(60)]
    flood = asyncio.gather(*(stranger.send("POST", "/token", guess) for guess in guesses))
    await at(stranger.url, api).get("/me")
    assert Counter(response.status for response in await flood) == {401: 10, 429: 110}
    await stranger.as_app(app["clientId"], app["secret"])
    entries = await audited(api, f"source_ip=={stranger.address}")
    assert Counter(entry["http_status_code"] for entry in entries) == {401: 10, 429: 2, 200: 1}


async def test_a_name_stays_text_in_the_audit_file(api, stranger):
    await stranger.post("/token", secret_grant('=1+1,"é"\n', "a guess"), expect=401)
    text = await api.get("/audit/log/file", params={"filterBy": f"source_ip=={stranger.address}"})
    assert text.startswith("\N{BYTE ORDER MARK}")
    [row] = csv.DictReader(io.StringIO(text[1:]))
    assert (row["subject"], row["action"], row["result"]) == ('\'=1+1,"é"\n', "sign-in", "Failed")


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/token", {"grantType": "password", "username": "a"}, "password"),
        ("/token", {"grantType": "magic"}, "grantType"),
        ("/users", {"email": "nobody"}, "email"),
        ("/users", {"email": "a@example.com", "notify": True}, "notify"),
        ("/apps", {"name": "No Good"}, "name"),
    ],
)
async def test_bad_input_is_refused_by_name(api, path, body, field):
    assert (await api.post(path, body, expect=400))["message"].startswith(field)


@pytest.mark.slow
async def test_without_postgresql_it_says_so_and_then_recovers(api, sandbox, tmp_path):
    grant = secret_grant(sandbox.client_id, sandbox.client_secret)
    async with Relay(sandbox.database_url) as network:
        network.cut()
        with replica(sandbox, tmp_path, database_url=network.url) as url:
            client = at(url, api)
            for _ in ("down from the start", "down later"):
                for refusal in (await client.get("/me", expect=503), await client.post("/token", grant, expect=503)):
                    assert "cannot use PostgreSQL" in refusal["message"]
                network.mend()

                async def recovered(client=client):
                    return (await client.send("GET", "/me")).status == 200

                await eventually(recovered)
                await client.post("/token", grant)
                network.cut()
