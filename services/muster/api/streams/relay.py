"""The routes for exec and port-forward, which relay between the caller's WebSocket and the Kubernetes API server's."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

import msgspec
from aiohttp import ClientWebSocketResponse, WSMsgType, web

from muster.api.history.lookup import Workload, workload_in_path
from muster.api.streams import access_checks, pods
from muster.api.streams.tools import check_private_tools
from muster.api.web import ROUTES, Call, Named, ProblemError
from muster.api.web.errors import problem_or_500
from muster.infra.kube import channels
from muster.proto.api.streams import (
    HEARTBEAT_SECONDS,
    MAX_MESSAGE_BYTES,
    Channel,
    ExecQuery,
    PortForwardQuery,
    StreamEnd,
    TerminalSize,
)
from muster.proto.k8s.containers import PodContainers

MAX_OUTCOME_BYTES = 2**16
CLOSE_SECONDS = 300
"""How long a caller has to read the rest and close. If we closed first, its next pong would reset the connection."""

_PATH = "/api/v1/workloads/{workloadId}"
_Pump = Callable[[], Awaitable[None]]
_Send = Callable[[int, bytes], Awaitable[None]]
_Command = Annotated[list[Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")]], msgspec.Meta(min_length=1)]


class _Session:
    def __init__(self, call: Call, workload: Workload) -> None:
        self._call, self._workload = call, workload
        self._socket = web.WebSocketResponse(max_msg_size=MAX_MESSAGE_BYTES + 1, compress=False, timeout=CLOSE_SECONDS)
        self.end = StreamEnd()
        if not self._socket.can_prepare(call.http):
            raise ProblemError(400, "this route is a WebSocket; ask for an upgrade")

    async def send(self, channel: int, data: bytes) -> None:
        for start in range(0, len(data), channels.CHUNK_BYTES):
            await self._socket.send_bytes(bytes([channel]) + data[start : start + channels.CHUNK_BYTES])

    async def run(
        self, pod: PodContainers, upstream: ClientWebSocketResponse, to_caller: _Pump, to_pod: _Send
    ) -> web.StreamResponse:
        """`to_caller` copies all of the pod's output, and `to_pod` is called with each of the caller's messages."""
        call = self._call

        async def check() -> None:
            caller, _ = await access_checks.recheck(
                call.api, call.cluster, call.caller.session, call.right, self._workload.id
            )
            pods.check_privileges(call.cluster, caller, pod)

        try:
            await self._socket.prepare(call.http)
            checking = access_checks.keep_checking(call.api.settings, check)
            pings = self._keep_alive(), channels.keep_alive(upstream)
            await channels.first_of(to_caller(), self._receive(to_pod), checking, *pings)
        except ConnectionError:
            self.end = StreamEnd(error="the connection to the pod was lost", code=503)
        except Exception as error:
            problem = problem_or_500(error, call.http)
            self.end = StreamEnd(error=problem.message, code=problem.status)
        finally:
            await upstream.close()
        with suppress(ConnectionError):
            await self.send(Channel.END, msgspec.json.encode(self.end))
        await self._socket.close()
        return self._socket

    async def _receive(self, to_pod: _Send) -> None:
        with suppress(ConnectionError):
            async for message in self._socket:
                if message.type is not WSMsgType.BINARY or not message.data:
                    raise ProblemError(400, "a message must be binary, and begin with the number of its channel")
                await to_pod(message.data[0], message.data[1:])
            return
        await asyncio.Future()  # The pod's end has closed, and its last output or outcome is still to be sent.

    async def _keep_alive(self) -> None:
        """Pings the caller. No pong is awaited, since it may be stuck behind data that the caller is slow to read."""
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            await self._socket.ping()


@ROUTES.get(f"{_PATH}/exec", pods.ACCESS, on=workload_in_path, status=101, audited_as="exec")
async def execute(call: Call, target: Workload, query: ExecQuery) -> web.StreamResponse:
    """Run a command in a container, over a WebSocket."""
    try:
        command = msgspec.json.decode(query.command, type=_Command)
    except msgspec.DecodeError:
        raise ProblemError(400, 'command: expected a JSON array of strings, such as ["ls", "-l"]') from None
    session = _Session(call, target)
    pod = await pods.pod_to_connect_to(call.cluster, call.caller, target, query.pod)
    await check_private_tools(call.cluster, call.caller, target)
    container = pods.container_of(pod, query.container)
    if not pod.runs(container).state.running:
        raise ProblemError(409, pods.why_not_running(pod, container))
    _audit(call, target, f"{command[0][:200]} in {pod.metadata.name}/{container}")  # Arguments may be secrets.
    upstream = await channels.open_exec(
        call.cluster.kube, pod.metadata.key, container, command, stdin=query.stdin, tty=query.tty
    )

    async def to_pod(channel: int, data: bytes) -> None:
        if message := _for_kubernetes(channel, data, query):
            await upstream.send_bytes(message)

    async def to_caller() -> None:
        outcome = b""
        while (message := await upstream.receive()).type is WSMsgType.BINARY:
            if message.data[:1] == bytes([Channel.END]):
                outcome = (outcome + message.data[1:])[:MAX_OUTCOME_BYTES]
            elif message.data:
                await session.send(message.data[0], message.data[1:])
        session.end = StreamEnd(exit_code=channels.exit_code(outcome))

    return await session.run(pod, upstream, to_caller, to_pod)


@ROUTES.get(f"{_PATH}/port-forward", pods.ACCESS, on=workload_in_path, status=101, audited_as="port-forward")
async def forward_port(call: Call, target: Workload, query: PortForwardQuery) -> web.StreamResponse:
    """Connect to a port of a pod, over a WebSocket."""
    session = _Session(call, target)
    pod = await pods.pod_to_connect_to(call.cluster, call.caller, target, query.pod)
    await check_private_tools(call.cluster, call.caller, target, query.port)
    _audit(call, target, f"port {query.port} of {pod.metadata.name}")
    tunnel = await channels.Tunnel.open(call.cluster.kube, pod.metadata.key, query.port)

    async def to_pod(channel: int, data: bytes) -> None:
        if channel == Channel.STDIN:
            await tunnel.send(data)

    async def to_caller() -> None:
        while data := await tunnel.receive():
            await session.send(Channel.STDOUT, data)

    return await session.run(pod, tunnel.websocket, to_caller, to_pod)


def _for_kubernetes(channel: int, data: bytes, query: ExecQuery) -> bytes:
    """Translates a caller's message. It is dropped if this exec lacks its channel, since Kubernetes would stall."""
    match channel:
        case Channel.STDIN:
            return bytes([channel]) + data if query.stdin and data else b""
        case Channel.CLOSE_STDIN:
            return bytes([channel, Channel.STDIN]) if query.stdin else b""
        case Channel.RESIZE:
            try:
                size = msgspec.json.decode(data, type=TerminalSize)
            except (msgspec.DecodeError, UnicodeError) as error:
                raise ProblemError(400, f"the terminal's size: {error}") from None
            resize = msgspec.json.encode({"Width": size.width, "Height": size.height})
            return bytes([channel]) + resize if query.tty else b""
    raise ProblemError(400, f"a client cannot send on channel {channel}")


def _audit(call: Call, workload: Workload, what: str) -> None:
    call.about = Named(workload.id, f"{workload.name} ({what})", workload.scope)
