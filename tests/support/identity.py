"""Another replica of the sandbox's API, and users to sign in to it."""

import secrets
from contextlib import asynccontextmanager, contextmanager

import aiohttp
import psutil

from muster.sandbox.loopback import connect_problem, reserve_port
from muster.sandbox.process import Process
from tests.support.api import ApiClient

PASSWORD = "correct horse battery"


@contextmanager
def replica(sandbox, folder, port=None, **settings):
    """Its URL. `settings` are MUSTER_* variables that differ from the sandbox's."""
    port = port or reserve_port()
    url = f"http://127.0.0.1:{port}"
    own = {"http_port": reserve_port(), "api_port": port, "api_url": url} | settings
    env = psutil.Process(sandbox.process("api")["pid"]).environ()
    env |= {f"MUSTER_{name.upper()}": str(value) for name, value in own.items()}
    with Process("api", folder, [*sandbox.muster, "serve", "api"], lambda: connect_problem(port), env):
        yield url


@asynccontextmanager
async def visitor(url):
    """A client with no token, on a loopback address of its own, so that no other test pays for its failures."""
    address = "127." + ".".join(str(1 + secrets.randbelow(250)) for _ in range(3))
    connector = aiohttp.TCPConnector(local_addr=(address, 0), limit=0)
    async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
        client = ApiClient(url, http)
        client.address = address
        yield client


def at(url, client):
    """The same caller, at another replica."""
    return ApiClient(url, client.http, client.token)


def email():
    return f"user-{secrets.token_hex(4)}@example.com"


def password_grant(name, password=PASSWORD):
    return {"grantType": "password", "username": name, "password": password}


def secret_grant(client_id, secret):
    return {"grantType": "client_credentials", "clientID": client_id, "clientSecret": secret}


async def sign_in(client, name, password=PASSWORD):
    tokens = await client.post("/token", password_grant(name, password))
    signed_in = client.with_token(tokens["accessToken"], name)
    signed_in.refresh = {"grantType": "refresh_token", "refreshToken": tokens["refreshToken"]}
    return signed_in


async def new_user(api):
    """A local user whose password is `PASSWORD`."""
    user = await api.post("/users", {"email": email()})
    first = await sign_in(api, user["username"], user["tempPassword"])
    await first.post("/me/password", {"currentPassword": user["tempPassword"], "newPassword": PASSWORD})
    return user


async def audited(api, *filters):
    params = {"filterBy": ",".join(filters), "numberOfSamples": 1000, "sortOrder": "asc"}
    return (await api.get("/audit/log", params=params))["audit_logs"]
