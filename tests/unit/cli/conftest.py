"""A scripted server on loopback, for what the real one cannot be made to do."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.cli import Cli


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        url, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        request = SimpleNamespace(
            path=url.path.removeprefix("/api/v1/"),
            query=dict(parse_qsl(url.query)),
            body=json.loads(self.rfile.read(length) or "null"),
            token=self.headers.get("Authorization", "").removeprefix("Bearer "),
        )
        self.server.requests.append(request)
        status, body, *headers = self.server.routes[request.path](request)
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_PATCH = answer  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    """`routes` maps a path to a function from the request to a status, a body and any headers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.routes, running.requests, running.url = {}, [], f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def muster(tmp_path):
    return Cli(tmp_path)
