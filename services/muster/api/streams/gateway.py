"""The HTTP server through which browsers reach tools. Each tool has its own origin, and API tokens are not accepted."""

import asyncio
import html
import socket
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple, TypeVar

from aiohttp import web
from yarl import URL

from muster.api.cluster import Cluster
from muster.api.settings import ApiSettings
from muster.api.streams import access_checks, headers, pods, proxy, tool_sessions
from muster.api.streams.tool_sessions import ToolSession
from muster.api.streams.tools import host_label, tools_of
from muster.api.web import Api, Caller, ProblemError
from muster.api.web.errors import problem_or_500
from muster.api.web.limits import ConnectionLimit, Limiter
from muster.infra.kube.channels import first_of
from muster.infra.runtime import SettingsError
from muster.infra.shares import on_behalf_of
from muster.proto.k8s.meta import ObjectMeta

LINK = "muster-link"
MAX_CACHED_CHECKS = 4096

T = TypeVar("T")

_PRIVATE = headers.ISOLATION | {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_CONFIRMATION_PAGE = """<!doctype html><title>Muster</title>
<p>Another page has sent you to this address of your tool. Open it only if you meant to.</p>
<p><a href="{url}">{url}</a></p>
"""
_AGAIN = "ask Muster for a new link to this tool"


class _Access(NamedTuple):
    caller: Caller
    pod: ObjectMeta
    checked_at: float


class ToolGateway:
    def __init__(self, api: Api, cluster: Cluster) -> None:
        self._api, self._cluster = api, cluster
        self._settings = settings = api.settings
        self._connections = ConnectionLimit(settings.tool_requests_per_caller)
        self._recent_checks: dict[ToolSession, _Access] = {}
        self._checks = Limiter("requests", running=1, waiting=2 * settings.tool_requests_per_caller)
        self._listener = _listen(settings)
        self.wildcard = _wildcard(settings, self._listener.getsockname()[1])
        self._scheme = self.wildcard.partition(":")[0]

    async def run(self) -> None:
        async with proxy.session(self._cluster.kube) as self._client:
            server = web.Server(self._answer, access_log=None, handler_cancellation=True, auto_decompress=False)
            runner = web.ServerRunner(server, shutdown_timeout=1)
            await runner.setup()
            try:
                await web.SockSite(runner, self._listener).start()
                await asyncio.Future()
            finally:
                await runner.cleanup()

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        proxied = None
        try:
            origin = f"{self._scheme}://{request.headers.get('Host', '').lower()}"
            here = origin + request.rel_url.raw_path
            if not here.isascii() or not origin.isprintable():
                raise ProblemError(400, "the URL is not valid")
            cross_origin = headers.is_cross_origin(request.headers, origin)
            if cross_origin and not headers.is_navigation(request.method, request.headers):
                raise ProblemError(403, "a tool takes no requests from the pages of another origin")
            if link := request.query.get(LINK):
                return await self._sign_in(request, link, here)
            tool_session = await self._session_of(request, origin)
            if cross_origin:
                return _confirmation_page(origin + request.rel_url.raw_path_qs, tool_session)
            access = await _shielded(self._access(tool_session))
            proxied = proxy.ProxiedRequest(self._client, request, self._scheme, f"{tool_session.session} {origin}")
            with self._connections.slot(access.caller), on_behalf_of(access.caller.key):
                checking = access_checks.keep_checking(self._settings, lambda: self._access(tool_session))
                await first_of(proxied.run(access.pod, tool_session.port), checking)
            assert proxied.response is not None
            return proxied.response
        except Exception as error:
            if proxied and proxied.response is not None:
                if request.transport:
                    request.transport.close()
                return proxied.response
            problem = problem_or_500(error, request)
            return web.Response(status=problem.status, text=f"{problem.message}\n", headers=_PRIVATE | problem.headers)

    async def _sign_in(self, request: web.BaseRequest, link: str, here: str) -> web.StreamResponse:
        cookie = await self._look_up(request, link, lambda: tool_sessions.redeem_link(self._api.database, link, here))
        if not cookie:
            raise ProblemError(401, f"this link has been used or has expired; {_AGAIN}")
        response = web.Response(status=303, headers=_PRIVATE | {"Location": here})
        name, secure = headers.session_cookie(self._scheme), self._scheme == "https"
        response.set_cookie(name, cookie, path="/", httponly=True, samesite="Lax", secure=secure)
        return response

    async def _session_of(self, request: web.BaseRequest, origin: str) -> ToolSession:
        if cookies := headers.own_cookies(request.headers, self._scheme):
            find = partial(tool_sessions.find_by_cookies, self._api.database, cookies)
            for tool_session in await self._look_up(request, " ".join(cookies), find):
                if origin == self.wildcard.replace("*", host_label(tool_session.workload_id, tool_session.port)):
                    return tool_session
        raise ProblemError(401, f"this browser is not signed in here; {_AGAIN}")

    async def _look_up(self, request: web.BaseRequest, secret: str, query: Callable[[], Awaitable[T]]) -> T:
        async def limited() -> T:
            async with self._api.limits.credential_lookup(secret, self._api.source_key(request)):
                return await query()

        return await _shielded(limited())

    async def _access(self, tool_session: ToolSession) -> _Access:
        """Repeats the checks that the link was issued under. A page's many requests share one check."""
        if access := self._recent(tool_session):
            return access
        async with self._checks.slot(tool_session.session):
            return self._recent(tool_session) or await self._check(tool_session)

    def _recent(self, tool_session: ToolSession) -> _Access | None:
        access = self._recent_checks.get(tool_session)
        return access if access and time.monotonic() - access.checked_at < self._settings.stream_check_seconds else None

    async def _check(self, tool_session: ToolSession) -> _Access:
        self._recent_checks.pop(tool_session, None)
        cluster, now = self._cluster, time.monotonic()
        caller, workload = await access_checks.recheck(
            self._api, cluster, tool_session.session, pods.ACCESS, tool_session.workload_id
        )
        tools = await tools_of(cluster, workload)
        if not any(tool.container == tool_session.port and tool.allows(caller) for tool in tools):
            raise ProblemError(403, f"workload {workload.name} no longer offers this tool to {caller.name}")
        pod = await pods.pod_to_connect_to(cluster, caller, workload, "")
        if len(self._recent_checks) >= MAX_CACHED_CHECKS:
            del self._recent_checks[next(iter(self._recent_checks))]
        self._recent_checks[tool_session] = access = _Access(caller, pod.metadata, now)
        return access


def _confirmation_page(url: str, tool_session: ToolSession) -> web.Response:
    """Stands between another site's link and a tool, since even a GET may act. It redirects only to the front page."""
    onward = {"Refresh": f"0; url={url}"} if url == tool_session.url else {}
    text = "" if onward else _CONFIRMATION_PAGE.format(url=html.escape(url.encode(errors="replace").decode()))
    return web.Response(status=200 if onward else 403, text=text, content_type="text/html", headers=_PRIVATE | onward)


async def _shielded(work: Awaitable[T]) -> T:
    """A request is cancelled when its caller hangs up, and a cancelled query would cost its database connection."""
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return await asyncio.shield(task)


def _listen(settings: ApiSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.http_host else socket.AF_INET
    try:
        return socket.create_server((settings.http_host, settings.tools_port), family=family)
    except OSError as error:
        raise SettingsError(f"MUSTER_TOOLS_PORT: cannot listen on port {settings.tools_port}: {error}") from None


def _wildcard(settings: ApiSettings, port: int) -> str:
    """The origin as a browser would write it. Where any free port was taken, that is the one that browsers need."""
    url = URL(settings.tools_url.replace("*", "w"))
    if not settings.tools_port and url.host == "w.localhost" and not url.explicit_port:
        url = url.with_port(port)
    return str(url.origin()).replace("//w.", "//*.", 1)
