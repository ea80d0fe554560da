"""The client's half of a single sign-on: a proof key, and a loopback port where the browser leaves the code."""

import base64
import hashlib
import secrets
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from muster.cli.client import ClientError
from muster.cli.client.transport import Transport
from muster.proto.api.identity import TokenRequest

TIMEOUT_SECONDS = 300


class SingleSignOn:
    def __init__(self, transport: Transport) -> None:
        self._transport, self._verifier = transport, secrets.token_urlsafe(48)

    def url(self, **query: str) -> str:
        """Without a `redirectUri`, its last page shows the code."""
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self._verifier.encode()).digest()).decode().rstrip("=")
        return self._transport.url("sso/login", {"codeChallenge": challenge, **query})

    def request(self, code: str) -> TokenRequest:
        return TokenRequest(grant_type="exchange_token", code=code, code_verifier=self._verifier)

    def code_from_browser(self, open_url: Callable[[str], None]) -> str:
        state, answers = secrets.token_urlsafe(24), []

        class Callback(BaseHTTPRequestHandler):
            timeout = 2  # Browsers open spare connections, and say nothing on them.

            def do_GET(self) -> None:
                answer = dict(parse_qsl(urlsplit(self.path).query))
                if not secrets.compare_digest(answer.get("state", "").encode(), state.encode()):
                    self.send_error(404)
                    return
                answers.append(answer)
                self.send_response(200)
                self.send_header("Content-Type", "text/plain; charset=utf-8")
                self.end_headers()
                self.wfile.write(b"You can close this tab, and go back to the terminal.\n")

            def log_message(self, *_: Any) -> None:
                pass

        with HTTPServer(("127.0.0.1", 0), Callback) as server:
            server.timeout, deadline = 1, time.monotonic() + TIMEOUT_SECONDS
            open_url(self.url(redirectUri=f"http://127.0.0.1:{server.server_port}/callback", state=state))
            while not answers and time.monotonic() < deadline:
                server.handle_request()
        if not answers:
            raise ClientError("the browser did not come back; if it is on another machine, pass --no-browser", 401)
        if "code" not in answers[0]:
            raise ClientError(f"single sign-on failed: {answers[0].get('error', 'no code came back')}", 401)
        return answers[0]["code"]
