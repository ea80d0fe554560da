"""The server that browsers reach tools through. It has an origin of its own, and takes no token of the API's."""

import asyncio
import socket
import time
from typing import NamedTuple

from aiohttp import web
from yarl import URL

from muster.api.streams import guard, headers, passes, pods, proxy
from muster.api.streams.passes import Pass
from muster.api.streams.settings import StreamSettings
from muster.api.streams.tools import Addresses, tools_of
from muster.api.web import Api, Caller, ProblemError
from muster.kube.channels import first_of
from muster.proto.k8s.meta import ObjectMeta
from muster.runtime import SettingsError

LINK = "muster-link"
MAX_REMEMBERED = 4096

_PRIVATE = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"}
_AGAIN = "ask Muster for a new link to this tool"


class _Visit(NamedTuple):
    caller: Caller
    pod: ObjectMeta
    checked_at: float


class Gateway:
    def __init__(self, api: Api, settings: StreamSettings) -> None:
        self._api, self._settings = api, settings
        self._slots = guard.Slots(settings.tool_requests_per_caller)
        self._visits: dict[Pass, _Visit] = {}
        self._listener = _listen(settings)
        self._origin = _origin(api, settings, self._listener.getsockname()[1])
        self._scheme = self._origin.partition(":")[0]
        self.addresses = Addresses(self._origin)

    async def run(self) -> None:
        async with proxy.session(self._api.runtime.kube) as self._client:
            server = web.Server(self._answer, access_log=None, handler_cancellation=True, auto_decompress=False)
            runner = web.ServerRunner(server, shutdown_timeout=1)
            await runner.setup()
            try:
                await web.SockSite(runner, self._listener).start()
                await asyncio.Future()
            finally:
                await runner.cleanup()

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        exchange = None
        try:
            here = self._url_of(request)
            if link := request.query.get(LINK):
                return await self._sign_in(link, here)
            granted, visit = await self._admit(request, here)
            exchange = proxy.Exchange(self._client, request, self._scheme, self._cookie_path(granted.url))
            with self._slots.one_for(visit.caller):
                checking = guard.keep_checking(self._settings, lambda: self._visit(granted))
                await first_of(exchange.run(visit.pod, granted.port), checking)
            assert exchange.response is not None
            return exchange.response
        except Exception as error:
            if exchange and exchange.response is not None:
                if request.transport:
                    request.transport.close()
                return exchange.response
            problem = guard.as_problem(error)
            return web.Response(status=problem.status, text=f"{problem.message}\n", headers=_PRIVATE | problem.headers)

    def _url_of(self, request: web.BaseRequest) -> str:
        """What the browser asked for, without the query."""
        origin = f"{self._scheme}://{request.headers.get('Host', '').lower()}"
        if not (origin + request.rel_url.raw_path).isascii() or not origin.isprintable():
            raise ProblemError(400, "the URL is not valid")
        # Cookies also come along from other ports and sibling hosts, and a WebSocket needs no preflight.
        if request.headers.get("Origin", origin) != origin:
            raise ProblemError(403, "a tool takes no requests from the pages of another origin")
        return origin + request.rel_url.raw_path

    def _cookie_path(self, url: str) -> str:
        return URL(url).raw_path if self.addresses.shared else "/"

    def _covers(self, url: str, here: str) -> bool:
        return f"{here}/".startswith(url if self.addresses.shared else "/".join(url.split("/")[:3]) + "/")

    async def _sign_in(self, link: str, here: str) -> web.StreamResponse:
        if not (cookie := await passes.exchange(self._api.database, link, here)):
            raise ProblemError(401, f"this link has been used or has expired; {_AGAIN}")
        response = web.Response(status=303, headers=_PRIVATE | {"Location": here})
        path = self._cookie_path(here).removesuffix("/") or "/"
        secure = self._scheme == "https"
        response.set_cookie(headers.COOKIE, cookie, path=path, httponly=True, samesite="Lax", secure=secure)
        return response

    async def _admit(self, request: web.BaseRequest, here: str) -> tuple[Pass, _Visit]:
        cookies = headers.own_cookies(request.headers)
        for granted in await passes.of_cookies(self._api.database, cookies) if cookies else ():
            if self._covers(granted.url, here):
                return granted, await self._visit(granted)
        raise ProblemError(401, f"this browser is not signed in here; {_AGAIN}")

    async def _visit(self, granted: Pass) -> _Visit:
        """All that the link was given on is checked again. A page's many requests share one check."""
        visit, now = self._visits.get(granted), time.monotonic()
        if visit and now - visit.checked_at < self._settings.stream_check_seconds:
            return visit
        self._visits.pop(granted, None)
        api = self._api
        caller, workload = await guard.check_again(api, granted.session, pods.ACCESS, granted.workload_id)
        if not any(tool.container == granted.port and tool.admits(caller) for tool in await tools_of(api, workload)):
            raise ProblemError(403, f"workload {workload.name} no longer offers this tool to {caller.name}")
        pod = await pods.enter(api, caller, workload, "")
        if len(self._visits) >= MAX_REMEMBERED:
            del self._visits[next(iter(self._visits))]
        self._visits[granted] = visit = _Visit(caller, pod.metadata, now)
        return visit


def _listen(settings: StreamSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.http_host else socket.AF_INET
    try:
        return socket.create_server((settings.http_host, settings.tools_port), family=family)
    except OSError as error:
        raise SettingsError(f"MUSTER_TOOLS_PORT: cannot listen on port {settings.tools_port}: {error}") from None


def _origin(api: Api, settings: StreamSettings, port: int) -> str:
    """Written as a browser would write it. By default it is the API's host, on the port that is listened on."""
    if not settings.tools_url:
        host = URL(api.settings.api_url).host or "127.0.0.1"
        return str(URL.build(scheme="http", host=host, port=port))
    origin = str(URL(settings.tools_url.replace("*", "w")).origin())
    if api.settings.api_url and origin == str(URL(api.settings.api_url).origin()):
        raise SettingsError("MUSTER_TOOLS_URL: it must differ from MUSTER_API_URL, or tools could read users' tokens")
    return origin.replace("//w.", "//*.", 1) if "*" in settings.tools_url else origin
