"""`muster port-forward`: listens on local ports, and carries each connection to a workload."""

import asyncio
import os
import re
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from typing import Annotated

import typer

from muster.cli.client import ClientError
from muster.cli.client.session import Session
from muster.cli.client.sockets import Socket, open_socket
from muster.cli.errors import Exit, fail, warn
from muster.cli.lookup import ProjectOption
from muster.cli.options import PodOption
from muster.cli.output import say
from muster.cli.server import connect
from muster.cli.workload_lookup import Name, find_workload
from muster.proto.api.streams import Channel

_LINGER_SECONDS = 5
"""A client that has finished sending may still await its answer, and Kubernetes cannot pass a half-close on."""


def port_forward(
    ctx: typer.Context,
    name: Name,
    ports: Annotated[list[str] | None, typer.Argument(metavar="[LOCAL:]PORT...", help=":PORT takes any port.")] = None,
    more_ports: Annotated[list[str] | None, typer.Option("--port", metavar="[LOCAL:]PORT", help="The same.")] = None,
    project: ProjectOption = "",
    address: Annotated[str, typer.Option(help="Whoever can reach it reaches the workload.")] = "127.0.0.1",
    pod: PodOption = "",
) -> None:
    if not (pairs := [_port_pair(text) for text in [*(ports or ()), *(more_ports or ())]]):
        fail(f"which port? Write, say: muster port-forward {name} 8888", Exit.USAGE)
    session = connect()
    path = f"workloads/{find_workload(ctx, session, project, name).id}/port-forward"
    asyncio.run(_forward(session, path, pod, address, pairs))


def _port_pair(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"(?:([0-9]{0,5}):)?([0-9]{1,5})", text):
        local, remote = int(match[2] if match[1] is None else match[1] or 0), int(match[2])
        if local < 65536 and 0 < remote < 65536:
            return local, remote
    raise typer.BadParameter(f"{text!r} is not a port; write 8888, or 9000:8888 to reach it at 9000")


async def _forward(session: Session, path: str, pod: str, address: str, ports: list[tuple[int, int]]) -> None:
    """Until interrupted, or until a refusal that every later connection would get too."""
    refusals: asyncio.Queue[ClientError] = asyncio.Queue()

    async def serve(port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with closing(writer), suppress(ConnectionError, asyncio.CancelledError):
                async with open_socket(session, path, {"port": port, "pod": pod}) as socket:
                    await _carry(socket, reader, writer)
        except ClientError as error:
            if error.status in (401, 403, 404):
                refusals.put_nowait(error)
            else:
                warn(error)

    async with AsyncExitStack() as stack:
        for local, remote in ports:
            try:
                server = await asyncio.start_server(partial(serve, remote), address, local)
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                fail(f"cannot listen on {address}:{local}: {cause}; for any port, write :{remote}")
            stack.callback(server.close)
            say(f"Forwarding {address}:{server.sockets[0].getsockname()[1]} to port {remote}")
        raise await refusals.get()


async def _carry(socket: Socket, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    async def upwards() -> None:
        while data := await reader.read(65536):
            await socket.send(Channel.STDIN, data)

    async def downwards(_: int, payload: bytes) -> None:
        writer.write(payload)
        await writer.drain()

    sending, receiving = asyncio.create_task(upwards()), asyncio.create_task(socket.receive(downwards))
    try:
        done, _ = await asyncio.wait([sending, receiving], return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
        await asyncio.wait([receiving], timeout=_LINGER_SECONDS)
    finally:
        sending.cancel()
        receiving.cancel()
        await asyncio.gather(sending, receiving, return_exceptions=True)
