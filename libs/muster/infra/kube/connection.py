"""The HTTP connection to the API server: credentials, timeouts, throttling, and one error type for every failure."""

import asyncio
import ipaddress
import random
import time
import urllib.request
from collections import deque
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import aiohttp
import msgspec
import structlog
from kubernetes_asyncio.client.configuration import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject
from kubernetes_asyncio.config.incluster_config import load_incluster_config
from kubernetes_asyncio.config.kube_config import load_kube_config
from prometheus_client import Counter, Histogram
from yarl import URL

from muster.infra.metrics import BUCKETS
from muster.infra.shares import Shares

JSON = "application/json"
TOKEN_SECONDS = 60
THROTTLED_TRIES = 8
GATHER_SECONDS = 0.025
BUSY_LINES = 10
"""A stream is busy while it brings this many lines in every four times `GATHER_SECONDS`."""
_CLOSING = aiohttp.ClientWSTimeout(ws_close=2)

Query = Mapping[str, str | int]
log = structlog.get_logger()
REQUESTS = Counter("muster_kube_requests", "Requests to the API server; status 0 is no answer", ["method", "status"])
REQUEST_SECONDS = Histogram("muster_kube_request_seconds", "Time until the API server answered", buckets=BUCKETS)


class ConfigError(Exception):
    """There is no usable way to reach the cluster."""


class ApiError(Exception):
    """A request failed. Status 0 means that no answer came, so a write may still have happened."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(status, reason, message)
        self.status, self.reason, self.message = status, reason, message

    def __str__(self) -> str:
        return f"{self.message} ({self.status} {self.reason})" if self.status else self.message

    @property
    def transient(self) -> bool:
        """Whether the same request might succeed later."""
        return self.status in (0, 429) or self.status >= 500

    @classmethod
    def parse(cls, status: int, body: bytes) -> Self:
        """From a Status object, or from whatever a load balancer sent in its place."""
        try:
            found = msgspec.json.decode(body, type=_Status)
        except msgspec.DecodeError:
            return cls(status, "Unknown", body[:200].decode(errors="replace").strip())
        return cls(status or found.code, found.reason or "Unknown", found.message)


@contextmanager
def suppress_status(*statuses: int) -> Iterator[None]:
    """Like `contextlib.suppress`, for an `ApiError` with one of these statuses."""
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


class _Status(msgspec.Struct):
    code: int = 0
    reason: str = ""
    message: str = ""


class Connection:
    """In-cluster unless given a kubeconfig. At most `concurrency` requests run at once; streams do not count."""

    def __init__(self, kubeconfig: str | Path | None, concurrency: int, timeout_seconds: float) -> None:
        self._kubeconfig = kubeconfig
        self._slots = asyncio.Semaphore(concurrency)
        self._shares = Shares(concurrency)
        self._timeout = aiohttp.ClientTimeout(total=timeout_seconds)

    async def __aenter__(self) -> Self:
        config = await self._load()
        config.connection_pool_maxsize = 0
        config.trust_env = False  # aiohttp would consult the environment and ~/.netrc, in a thread, on every request.
        self._origin = str(config.host)
        self._route: dict[str, Any] = {"proxy": _proxy(config), "server_hostname": config.tls_server_name}
        try:
            self._session: aiohttp.ClientSession = RESTClientObject(config).pool_manager
        except OSError as error:
            raise ConfigError(f"cannot read the certificates for {config.host}: {error}") from None
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def request(
        self, method: str, path: str, query: Query | None = None, body: object = None, content_type: str = JSON
    ) -> bytes:
        """The body of a successful answer. Waits out throttling, but an eviction's 429 is a disruption budget's."""
        data = None if body is None else msgspec.json.encode(body)
        tries = 1 if path.endswith("/eviction") else THROTTLED_TRIES
        async with self._shares.one(), self._slots:  # Held while backing off, so that throttling lowers the load.
            while True:
                with self._as_api_errors():
                    async with await self._send(method, path, query, data, content_type, self._timeout) as response:
                        answer = await response.read()
                if response.status < 300:
                    return answer
                tries -= 1
                if response.status != 429 or not tries:
                    raise ApiError.parse(response.status, answer)
                after = response.headers.get("Retry-After", "")
                await asyncio.sleep(min(int(after) if after.isdecimal() else 1, 30) * random.uniform(1, 1.25))

    async def stream(self, path: str, query: Query, silence_seconds: float) -> AsyncGenerator[list[bytes]]:
        """Yields an empty list once the stream is open, then its lines, in batches as they arrive.

        A quiet stream's lines come at once. A busy one's are left to gather, since every stage that follows takes far
        less time over a batch than over its lines one by one.
        """
        timeout = aiohttp.ClientTimeout(connect=silence_seconds, sock_read=silence_seconds)
        with self._as_api_errors():
            async with await self._send("GET", path, query, None, JSON, timeout) as response:
                if response.status >= 300:
                    raise ApiError.parse(response.status, await response.read())
                yield []
                rest, arrivals = b"", deque([0.0] * BUSY_LINES, BUSY_LINES)
                async for chunk in response.content.iter_any():
                    *lines, rest = (rest + chunk).split(b"\n")
                    arrivals += [now := time.monotonic()] * len(lines)
                    yield lines
                    if now - arrivals[0] < 4 * GATHER_SECONDS:
                        await asyncio.sleep(now + GATHER_SECONDS - time.monotonic())

    async def download(self, path: str, query: Query) -> AsyncGenerator[bytes]:
        """Yields `b""` once the response has begun, then its bytes as they arrive. It has no read timeout."""
        with self._as_api_errors():
            async with asyncio.timeout(self._timeout.total):
                response = await self._send("GET", path, query, None, JSON, aiohttp.ClientTimeout())
            async with response:
                if response.status >= 300:
                    raise ApiError.parse(response.status, await response.read())
                _keep_the_tail(response.connection.transport if response.connection else None)
                yield b""
                async for chunk in response.content.iter_any():
                    yield chunk

    async def websocket(
        self, path: str, query: Sequence[tuple[str, str]], protocols: Sequence[str]
    ) -> aiohttp.ClientWebSocketResponse:
        """The caller closes it."""
        # The headers are passed on to the kubelet, which answers 406 to JSON.
        target = await self._target(path, query, {"Accept": "*/*"})
        with self._as_api_errors():
            try:
                async with asyncio.timeout(self._timeout.total):
                    socket: aiohttp.ClientWebSocketResponse = await self._session.ws_connect(
                        protocols=protocols, timeout=_CLOSING, **target
                    )
            except aiohttp.WSServerHandshakeError as error:  # aiohttp has dropped the body that says why.
                raise ApiError(error.status, "NoStream", f"no stream to {path}: status {error.status}") from None
        _keep_the_tail(transport_of(socket))
        return socket

    async def _target(self, path: str, query: object, headers: dict[str, str]) -> dict[str, Any]:
        """aiohttp's arguments for where a request goes, with credentials that are at most `TOKEN_SECONDS` old."""
        if time.monotonic() - self._loaded_at > TOKEN_SECONDS:
            await self._refresh()
        url = URL(self._origin + path, encoded=True)
        return {"url": url, "params": query, "headers": self._headers | headers, **self._route}

    async def _send(
        self, method: str, path: str, query: Query | None, data: bytes | None, kind: str, limit: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        target = await self._target(path, query, {"Content-Type": kind})
        began = time.monotonic()
        try:
            response = await self._session.request(method, data=data, timeout=limit, allow_redirects=False, **target)
        except (aiohttp.ClientError, TimeoutError):
            REQUESTS.labels(method, 0).inc()
            raise
        REQUESTS.labels(method, response.status).inc()
        REQUEST_SECONDS.observe(time.monotonic() - began)
        if response.status == 401 and time.monotonic() - self._loaded_at > 1:
            response.release()
            await self._refresh()
            return await self._send(method, path, query, data, kind, limit)
        return response

    async def _load(self) -> Configuration:
        config = Configuration()
        try:
            if self._kubeconfig:
                Path(self._kubeconfig).stat()  # noqa: ASYNC240  The loader would take a missing file for an empty one.
                await load_kube_config(str(self._kubeconfig), client_configuration=config, persist_config=False)
            else:
                load_incluster_config(config)
        except Exception as error:  # The loaders pass on whatever YAML, base64 or a credential plugin raised.
            source = f"kubeconfig {self._kubeconfig}" if self._kubeconfig else "the in-cluster configuration"
            raise ConfigError(f"cannot load {source}: {' '.join(str(error).split())}") from None
        self._loaded_at = time.monotonic()
        self._headers = {"Accept": JSON, "Accept-Encoding": "identity", "User-Agent": "muster"}
        if token := config.api_key.get("BearerToken"):
            self._headers["Authorization"] = token.strip()
        return config

    async def _refresh(self) -> None:
        try:
            self._loaded_at = time.monotonic()  # Meanwhile, other requests go on with the old token.
            await self._load()
        except ConfigError as error:
            self._loaded_at = time.monotonic()
            log.warning("keeping the old credentials", error=str(error))

    @contextmanager
    def _as_api_errors(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise ApiError(0, "Timeout", f"the API server at {self._origin} did not answer in time") from None
        except aiohttp.ClientError as error:
            raise ApiError(0, "Unreachable", f"no answer from the API server at {self._origin}: {error}") from None


def _proxy(config: Configuration) -> str | None:
    url = URL(str(config.host))
    host = url.host or "localhost"
    try:
        loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        loopback = host == "localhost"
    if loopback:
        return None
    return config.proxy or (None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get(url.scheme))


def transport_of(websocket: aiohttp.ClientWebSocketResponse) -> asyncio.Transport | None:
    """The transport under a WebSocket, until it is closed. aiohttp has no public way to it."""
    return websocket._conn.transport if websocket._conn else None


def _keep_the_tail(transport: asyncio.Transport | None) -> None:
    """Prevents a slow reader from losing the end of a TLS stream.

    While the reader is paused, uvloop reads ahead, and drops what it has not decrypted when the peer closes. With these
    limits it stops reading as soon as it holds such bytes, so it sees the close only after it has delivered them.
    """
    if set_limits := getattr(transport, "set_read_buffer_limits", None):
        set_limits(high=1, low=0)
