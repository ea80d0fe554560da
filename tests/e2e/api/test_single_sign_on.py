"""Single sign-on through a provider on loopback. The tests play the browser and the terminal."""

import secrets
from types import SimpleNamespace

import pytest
import requests
from yarl import URL

from muster.api.identity.credentials import digest
from muster.sandbox.loopback import reserve_port
from tests.support import oidc
from tests.support.identity import audited, email, password_grant, replica, visitor

TERMINAL = "http://127.0.0.1:50000/callback"  # Redirects to it are read, never followed.
VERIFIER = secrets.token_urlsafe(32)


@pytest.fixture(scope="module")
def servers(sandbox, tmp_path_factory):
    with oidc.provider() as issuer, requests.Session() as http:
        http.trust_env = False
        port = reserve_port()
        callback = f"http://127.0.0.1:{port}/api/v1/sso/callback"
        client = http.post(f"{issuer}/oauth2/clients", json={"redirect_uris": [callback]}).json()
        settings = {f"oidc_{name}": client[name] for name in ("client_id", "client_secret")}
        with replica(sandbox, tmp_path_factory.mktemp("sso"), port, oidc_issuer=issuer, **settings) as url:
            yield SimpleNamespace(issuer=issuer, url=url)


@pytest.fixture
async def browser(servers):
    async with visitor(servers.url) as client:
        client.issuer = servers.issuer
        yield client


async def to_callback(browser, claims, subject=None, destination=TERMINAL, action="authorize"):
    """The query with which the provider sends the browser back."""
    subject = subject or claims["email"]
    (await browser.http.put(f"{browser.issuer}/users/{subject}", json=claims)).raise_for_status()
    params = {"codeChallenge": digest(VERIFIER), "state": "mine", "redirectUri": destination}
    begun = await browser.send("GET", "/sso/login", params=params, allow_redirects=False)
    form = {"sub": subject, "action": action}
    async with browser.http.post(begun.headers["Location"], data=form, allow_redirects=False) as signed_on:
        # This provider leaves the state out of a refusal, against RFC 6749.
        return {"state": URL(begun.headers["Location"]).query["state"], **URL(signed_on.headers["Location"]).query}


async def call_back(browser, query):
    return await browser.send("GET", "/sso/callback", params=query, allow_redirects=False)


async def sign_on(browser, claims, **more):
    """The query that reaches the terminal."""
    handed = URL((await call_back(browser, await to_callback(browser, claims, **more))).headers["Location"])
    assert (str(handed.with_query(None)), handed.query["state"]) == (TERMINAL, "mine")
    return handed.query


def exchange(code, verifier=VERIFIER):
    return {"grantType": "exchange_token", "code": code, "codeVerifier": verifier}


@pytest.mark.slow
async def test_a_group_gives_its_role_until_a_sign_on_without_it(api, browser):
    name, group = email(), f"Vision {secrets.token_hex(4)}"
    await api.grant("group", group, "Viewer")
    assert await browser.get("/sso") == {"sso": True}
    code = (await sign_on(browser, {"email": name.upper(), "groups": [group]}, subject=name))["code"]
    client = browser.with_token((await browser.post("/token", exchange(code)))["accessToken"])
    me = await client.get("/me")
    assert (me["name"], me["groups"], me["isLocal"]) == (name, [group], False)
    assert [rule["roleName"] for rule in me["accessRules"]] == ["Viewer"]
    await client.get("/authorization/roles")
    await browser.post("/token", exchange(code), expect=401)
    await browser.post("/token", password_grant(name), expect=401)

    await sign_on(browser, {"email": name})
    await client.get("/authorization/roles", expect=403)
    assert len(await audited(api, f"subject=={name}", "entity_name==sso", "result==Succeeded")) == 2


async def test_without_a_listener_the_browser_shows_the_code(browser):
    page = await call_back(browser, await to_callback(browser, {"email": email()}, destination=""))
    assert page.content_type == "text/plain"
    assert (await browser.post("/token", exchange(page.parsed.split()[-1])))["refreshToken"]


async def test_a_code_is_useless_without_its_verifier(browser):
    code = (await sign_on(browser, {"email": email()}))["code"]
    await browser.post("/token", exchange(code, "another"), expect=401)


async def test_a_name_cannot_be_claimed_from_a_local_user_or_another_subject(api, browser):
    local, remote = (await api.post("/users", {"email": email()}))["username"], email()
    assert "code" in await sign_on(browser, {"email": remote})
    for name in (local, remote):
        assert "another user's" in (await sign_on(browser, {"email": name}, subject="someone-else"))["error"]
        assert await audited(api, f"subject=={name}", "http_status_code==403")
    await api.post("/users", {"email": remote}, expect=409)


async def test_the_terminal_hears_of_a_refusal_at_the_provider(browser):
    assert "access_denied" in (await sign_on(browser, {"email": email()}, action="deny"))["error"]


async def test_others_failures_at_a_shared_address_do_not_stop_a_sign_on(browser):
    answers = [(await call_back(browser, {"state": "stale"})).status for _ in range(51)]
    assert answers == [400] * 50 + [429]
    assert "code" in await sign_on(browser, {"email": email()})


async def test_a_callback_counts_only_in_the_browser_that_began_it(browser):
    query = await to_callback(browser, {"email": email()})
    async with visitor(browser.url) as other:
        assert (await call_back(other, query)).status == 400
        other.issuer = browser.issuer
        await to_callback(other, {"email": email()})
        assert (await call_back(other, query)).status == 400
    assert "code=" in (await call_back(browser, query)).headers["Location"]


@pytest.mark.parametrize("uri", ["https://example.com/", "http://127.0.0.1:1@example.com/", "{url}/workspaces/a/"])
async def test_codes_go_only_to_the_users_own_machine(browser, uri):
    params = {"codeChallenge": digest(VERIFIER), "redirectUri": uri.format(url=browser.url)}
    response = await browser.send("GET", "/sso/login", params=params, allow_redirects=False)
    assert (response.status, response.parsed["message"].split(":")[0]) == (400, "redirectUri")
