"""HTTP to one server. Redirects are never followed, since they would carry a token elsewhere."""

import http.client
import ipaddress
import ssl
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec

from muster.cli.client import ClientError
from muster.proto.api.bodies import Error

T = TypeVar("T")
Query = Mapping[str, Any]

TIMEOUT_SECONDS = 60
_MAX_ERROR_BYTES = 2**16
_MAX_LINE_BYTES = 2**21


def server_url(text: str) -> str:
    """One spelling for each server, so that two can be compared. Without a scheme it is HTTPS."""
    text = text.strip()
    try:
        parts = urlsplit(text if "://" in text else f"https://{text}")
        port = parts.port
        if parts.scheme not in ("http", "https") or not parts.hostname or not text.isascii() or " " in text:
            raise ValueError
    except ValueError:
        raise ClientError(f"{text!r} is not a server's address; write one like https://muster.example.com") from None
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ClientError("a server's address takes no user, password or query; write one like https://HOST:PORT")
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    suffix = "" if port in (None, {"http": 80, "https": 443}[parts.scheme]) else f":{port}"
    return f"{parts.scheme}://{host}{suffix}{parts.path.rstrip('/').removesuffix('/api/v1')}"


class Transport:
    def __init__(self, server: str, ca_file: str = "", timeout_seconds: float = TIMEOUT_SECONDS) -> None:
        self.server, self.ca_file, self.timeout_seconds = server, ca_file, timeout_seconds

    @property
    def on_loopback(self) -> bool:
        host = urlsplit(self.server).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    @cached_property
    def tls(self) -> ssl.SSLContext | None:
        try:
            return ssl.create_default_context(cafile=self.ca_file or None) if self.server.startswith("https") else None
        except OSError as error:
            raise ClientError(f"cannot read certificates from {self.ca_file}: {error.strerror}") from None

    def url(self, path: str, query: Query | None = None) -> str:
        """`path` is under /api/v1, unless it begins with /api/. What is None, False or empty in `query` is dropped."""
        given = {name: value for name, value in (query or {}).items() if value is not False and value not in (None, "")}
        text = urlencode({name: "true" if value is True else value for name, value in given.items()}, doseq=True)
        root = "" if path.startswith("/api/") else "/api/v1/"
        return f"{self.server}{root}{path}{'?' if text else ''}{text}"

    def call(
        self, method: str, path: str, shape: type[T], body: object = None, query: Query | None = None, token: str = ""
    ) -> T:
        with self._failures(), self._open(method, path, body, query, token) as response:
            return self.decode(response.read() or b"null", shape)

    def lines(self, path: str, query: Query, token: str) -> Iterator[bytes]:
        """A body as it arrives."""
        with self._failures(), self._open("GET", path, None, query, token) as response:
            while line := response.readline(_MAX_LINE_BYTES):
                yield line

    def _open(self, method: str, path: str, body: object, query: Query | None, token: str) -> http.client.HTTPResponse:
        data = None if body is None else msgspec.json.encode(body)
        request = urllib.request.Request(self.url(path, query), data, {"User-Agent": "muster-cli"}, method=method)
        if data:
            request.add_header("Content-Type", "application/json")
        if token:
            request.add_header("Authorization", f"Bearer {token}")
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.ProxyHandler({} if self.on_loopback else None))
        opener.add_handler(urllib.request.HTTPSHandler(context=self.tls) if self.tls else urllib.request.HTTPHandler())
        response: http.client.HTTPResponse = opener.open(request, timeout=self.timeout_seconds)
        if response.status < 300:
            return response
        with response:
            raise self.refusal(response.status, response.read(_MAX_ERROR_BYTES))

    def decode(self, answer: bytes, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(answer, type=shape)
        except msgspec.DecodeError as error:
            raise ClientError(f"{self.server} did not answer as this version of Muster does: {error}") from None

    def convert(self, answer: object, shape: type[T]) -> T:
        return self.decode(msgspec.json.encode(answer), shape)

    def refusal(self, status: int, body: bytes) -> ClientError:
        try:
            return ClientError(msgspec.json.decode(body, type=Error).message, status)
        except msgspec.DecodeError:
            message = f"{self.server} answered {status}, and not as Muster does; check the address"
            return ClientError(message, status if status >= 500 else 0)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise ClientError("an argument is not valid UTF-8") from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", None) if isinstance(error, urllib.error.URLError) else error
            if isinstance(cause, ssl.SSLCertVerificationError):
                way_out = "sign in with `muster login --ca-file FILE`, or set MUSTER_CA_FILE"
                raise ClientError(f"cannot trust {self.server}: {cause.verify_message}; {way_out}", 503) from None
            said = getattr(cause, "strerror", None) or cause
            raise ClientError(f"cannot reach {self.server}: {said}; check the address and network", 503) from None
