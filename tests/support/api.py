"""A client of the REST API."""

import json as jsonlib
import secrets
from contextlib import asynccontextmanager
from functools import partialmethod

import aiohttp


class ApiClient:
    """`get`, `post`, `put`, `patch` and `delete` return the parsed answer, and assert its status: `expect`, or any 2xx.

    A path that does not start with /api/ is taken to be below /api/v1.
    """

    def __init__(self, url, http, token="", name=""):
        self.url, self.http, self.token, self.name = url, http, token, name
        self._apps = []

    @classmethod
    @asynccontextmanager
    async def administrator(cls, sandbox):
        """The sandbox's own client. The applications of `with_role` are deleted after the block."""
        async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as http:
            client = await cls(sandbox.api_url, http).as_app(sandbox.client_id, sandbox.client_secret)
            yield client
            for app in client._apps:
                await client.send("DELETE", f"/apps/{app['id']}")

    @property
    def headers(self):
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    async def send(self, method, path, json=None, params=None, **more):
        """The response, whatever its status, with its body parsed in `.parsed`."""
        url = self.url + (path if path.startswith("/api/") else f"/api/v1/{path.lstrip('/')}")
        headers = self.headers | more.pop("headers", {})
        async with self.http.request(method, url, json=json, params=params, headers=headers, **more) as response:
            text = await response.text()
        response.parsed = jsonlib.loads(text) if text and response.content_type == "application/json" else text or None
        return response

    async def request(self, method, path, json=None, params=None, expect=None):
        response = await self.send(method, path, json, params)
        as_expected = response.status == expect if expect else 200 <= response.status < 300
        assert as_expected, f"{method} {path} answers {response.status}: {response.parsed}"
        return response.parsed

    get = partialmethod(request, "GET")
    post = partialmethod(request, "POST")
    put = partialmethod(request, "PUT")
    patch = partialmethod(request, "PATCH")
    delete = partialmethod(request, "DELETE")

    def with_token(self, token, name=""):
        return ApiClient(self.url, self.http, token, name)

    async def as_app(self, client_id, secret):
        tokens = await self.post("/token", {"grantType": "app_token", "AppId": client_id, "AppSecret": secret})
        return self.with_token(tokens["accessToken"], client_id)

    async def grant(self, subject_type, subject_id, role_name, scope_type="tenant", scope_id="", expect=None):
        roles = {role["name"]: role["id"] for role in await self.get("/authorization/roles")}
        subject = {"subjectType": subject_type, "subjectId": subject_id}
        rule = subject | {"roleId": roles[role_name], "scopeType": scope_type, "scopeId": str(scope_id)}
        return await self.post("/authorization/access-rules", rule, expect=expect)

    async def with_role(self, role_name, scope_type="tenant", scope_id=""):
        """The client of a new application that has only this rule. Its `app` has the `id`, `clientId` and `secret`."""
        app = await self.post("/apps", {"name": f"test-{secrets.token_hex(4)}"})
        self._apps.append(app)
        await self.grant("app", app["clientId"], role_name, scope_type, scope_id)
        client = await self.as_app(app["clientId"], app["secret"])
        client.app = app
        return client
