"""Proxies HTTP and WebSockets to a pod's port. Every connection is a port-forward, so no address is ever dialled."""

import asyncio
import socket
from contextlib import suppress
from typing import Any, cast

import aiohttp
from aiohttp import web
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from muster.api.streams import headers, websockets
from muster.api.web import ProblemError
from muster.infra.kube import ApiError, Client
from muster.infra.kube.channels import Tunnel, first_of, keep_alive, splice
from muster.proto.k8s.meta import ObjectMeta

_UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}


class _Tunnels(aiohttp.BaseConnector):
    """Reads a URL's host as `uid.namespace.name`. With the UID in it, no idle connection is reused for another pod."""

    def __init__(self, kube: Client) -> None:
        super().__init__(limit=0)
        self._kube = kube
        self._carrying: set[asyncio.Task[None]] = set()

    async def _create_connection(self, req: aiohttp.ClientRequest, traces: Any, timeout: Any) -> ResponseHandler:  # noqa: ASYNC109
        _, namespace, name = (req.url.raw_host or "").split(".", 2)
        tunnel = await Tunnel.open(self._kube, f"{namespace}/{name}", req.url.port or 80)
        ours, theirs = socket.socketpair()
        task = asyncio.create_task(self._carry(ours, tunnel))
        self._carrying.add(task)
        task.add_done_callback(self._carrying.discard)
        _, protocol = await asyncio.get_running_loop().create_connection(self._factory, sock=theirs)
        return protocol

    async def _carry(self, end: socket.socket, tunnel: Tunnel) -> None:
        try:
            with suppress(ApiError, ConnectionError):  # The request fails by itself once its socket is closed.
                await first_of(splice(end, tunnel.receive, tunnel.send), keep_alive(tunnel.websocket))
        finally:
            await tunnel.websocket.close()


def session(kube: Client) -> aiohttp.ClientSession:
    """It adds, keeps and decodes nothing."""
    return aiohttp.ClientSession(
        connector=_Tunnels(kube),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        timeout=aiohttp.ClientTimeout(),
    )


class ProxiedRequest:
    """One request. `response` is set once the answer has begun, after which a failure can only cut it."""

    def __init__(self, client: aiohttp.ClientSession, request: web.BaseRequest, scheme: str, cookie_key: str) -> None:
        self._client, self._request = client, request
        self._cookie_key = cookie_key if headers.is_browser(request.headers) else None
        self._headers = headers.request_headers(request.headers, scheme, self._cookie_key)
        self.response: web.StreamResponse | None = None

    async def run(self, pod: ObjectMeta, port: int) -> None:
        path, query = self._request.rel_url.raw_path, self._request.rel_url.raw_query_string
        host = f"{pod.uid}.{pod.namespace}.{pod.name}"
        url = URL.build(scheme="http", host=host, port=port, path=path, query_string=query, encoded=True)
        try:
            if self._request.headers.get("Upgrade", "").lower() == "websocket":
                await self._websocket(url)
            else:
                await self._http(url)
        except aiohttp.ClientError:
            raise ProblemError(
                502, f"nothing answers on port {port} of pod {pod.name}; is it still starting?"
            ) from None

    async def _http(self, url: URL) -> None:
        request = self._request
        body = request.content if request.body_exists else None
        async with self._client.request(
            request.method, url, headers=self._headers, data=body, allow_redirects=False
        ) as answer:
            passed = headers.response_headers(answer.headers, self._cookie_key)
            self.response = response = web.StreamResponse(status=answer.status, headers=passed)
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)

    async def _websocket(self, url: URL) -> None:
        request = self._request
        self._headers.update(_UPGRADE)
        async with self._client.get(url, headers=self._headers, allow_redirects=False) as answer:
            protocol = answer.connection.protocol if answer.connection else None
            if answer.status != 101 or protocol is None:
                raise ProblemError(answer.status if answer.status >= 400 else 502, "the tool refused the WebSocket")
            tool, browser = websockets.Upgraded(protocol), websockets.Upgraded(request.protocol)
            protocol.set_parser(tool, tool.reader)
            if not protocol.connected:
                tool.feed_eof()
            passed = headers.response_headers(answer.headers, self._cookie_key)
            passed.update(_UPGRADE)
            self.response = response = web.StreamResponse(status=101, headers=passed)
            response.force_close()
            await response.prepare(request)
            request.protocol.set_parser(cast(Any, browser))
            await websockets.relay(browser, tool)
