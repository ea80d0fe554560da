"""HTTP and SMTP servers for notifications to go to, on the one loopback address that test sandboxes allow."""

import asyncio
import email
import email.policy
import json
import socket
from collections import namedtuple
from functools import cache

import pytest
from aiohttp import web
from aiosmtpd.smtp import SMTP

from tests.support.sandbox import RECEIVERS_HOST

Request = namedtuple("Request", "path headers body status at")


def reserved_socket(host=RECEIVERS_HOST):
    """It never listens, but keeps the port ours while a receiver is down."""
    holder = socket.socket()
    holder.bind((host, 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return holder


_closed = cache(reserved_socket)


def closed_url():
    return f"http://{RECEIVERS_HOST}:{_closed().getsockname()[1]}/closed"


class HttpReceiver:
    """Gives each path the responses in `answers[path]` in turn, and then 200. A path in `stalled` gets none."""

    def __init__(self):
        self._holder = reserved_socket()
        self.port = self._holder.getsockname()[1]
        self.url = f"http://{RECEIVERS_HOST}:{self.port}"
        self.requests, self.answers, self.stalled = [], {}, set()

    async def start(self):
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, RECEIVERS_HOST, self.port).start()

    async def stop(self):
        await self._runner.cleanup()

    def to(self, path):
        return [request for request in self.requests if request.path == path]

    def events(self, path):
        """Those that a webhook has accepted."""
        bodies = [json.loads(request.body) for request in self.to(path) if request.status == 200]
        return [event for body in bodies for event in (body if isinstance(body, list) else [body])]

    async def _handle(self, request):
        body, stalls, waiting = await request.read(), request.path in self.stalled, self.answers.get(request.path)
        response = waiting.pop(0) if waiting else web.json_response({"ok": True})
        now = asyncio.get_running_loop().time()
        self.requests.append(Request(request.path, request.headers.copy(), body, 0 if stalls else response.status, now))
        if stalls:
            await asyncio.Future()
        return response


class SmtpReceiver:
    """Gives the replies in `refusals` in turn, and then takes mail. `options` are those of aiosmtpd."""

    def __init__(self, host=RECEIVERS_HOST, **options):
        self._holder, self._options = reserved_socket(host), options
        self.host, self.port = self._holder.getsockname()
        self.mails, self.refusals = [], []

    @property
    def config(self):
        return {"smtpHost": self.host, "smtpPort": self.port, "smtpTlsEnabled": False, "from": "muster@example.com"}

    async def start(self, tls=None):
        self._server = await asyncio.get_running_loop().create_server(
            lambda: SMTP(self, hostname="receiver", **self._options), self.host, self.port, ssl=tls
        )

    async def stop(self):
        self._server.close()

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        if self.refusals:
            return self.refusals.pop(0)
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mail.recipients = envelope.rcpt_tos
        self.mails.append(mail)
        return "250 OK"


@pytest.fixture
async def http():
    await (receiver := HttpReceiver()).start()
    yield receiver
    await receiver.stop()


@pytest.fixture
async def smtp():
    await (receiver := SmtpReceiver()).start()
    yield receiver
    await receiver.stop()
