"""Workloads to connect to, and a client for the API's streams."""

import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp

from muster.proto.api.streams import Channel
from muster.proto.k8s.containers import PodContainers
from tests.support.waiting import eventually


class Lab:
    """One project, `a`, with one simulated node of one GPU."""

    def __init__(self, site, api):
        self.site, self.api, self.namespace = site, api, site.name("a")

    async def set_up(self):
        await self.site.pool()
        await self.site.team("a", quota=1)
        await self.site.nodes("n", gpus=1)
        return self

    async def listed(self, made):
        """The path of a workload, once the API knows it."""
        path = f"/workloads/{made['metadata']['uid']}"

        async def known():
            return (await self.api.send("GET", path)).status == 200

        await eventually(known)
        return path

    async def running(self, name, gpus=0, **more):
        path = await self.listed(await self.site.pod("a", name, gpus, **more))

        async def runs():
            return (await self.pod(name)).status.phase == "Running"

        await eventually(runs)
        return path

    async def pod(self, name):
        return await self.site.kube.get(PodContainers, f"{self.namespace}/{name}")

    async def member(self, role="L1 researcher", team="a"):
        rows = await query_projects(self.api, self.site.name(team))
        return await self.api.with_role(role, "project", rows[0]["id"])


async def query_projects(api, name):
    async def found():
        return (await api.get("/org-unit/projects", params={"filterBy": f"name=={name}"}))["projects"]

    return await eventually(found)


class _Localhost(aiohttp.ThreadedResolver):
    async def resolve(self, host, *arguments, **more):
        assert host.endswith(".localhost")
        return await super().resolve("127.0.0.1", *arguments, **more)


def browser():
    """A client that keeps cookies and, as browsers do, finds every name under localhost on loopback."""
    connector = aiohttp.TCPConnector(resolver=_Localhost())
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.CookieJar(unsafe=True))


class Log:
    def __init__(self, response):
        self.response, self.events = response, []

    async def until(self, kind, saying=""):
        async with asyncio.timeout(40):
            while line := await self.response.content.readline():
                self.events.append(event := json.loads(line))
                if event["type"] == kind and saying in event.get("text", ""):
                    return event
        raise AssertionError(f"no {kind} saying {saying!r} in {self.events}")

    @property
    def lines(self):
        return "".join(event["text"] for event in self.events if event["type"] == "log").splitlines()


@asynccontextmanager
async def log(api, path, **params):
    async with api.http.get(f"{api.url}/api/v1{path}/logs", params=_query(params), headers=api.headers) as response:
        assert response.status == 200, await response.text()
        yield Log(response)


def connect(api, path, **params):
    return api.http.ws_connect(f"{api.url}/api/v1{path}", params=_query(params), headers=api.headers)


async def to_the_end(socket):
    """Its stdout, its stderr and how it ended."""
    got = dict.fromkeys((Channel.STDOUT, Channel.STDERR, Channel.END), b"")
    async with asyncio.timeout(30):
        async for message in socket:
            got[message.data[0]] += message.data[1:]
    return got[Channel.STDOUT], got[Channel.STDERR], json.loads(got[Channel.END])


def _query(params):
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in params.items()}
