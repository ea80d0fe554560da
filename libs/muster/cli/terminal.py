"""`muster exec` and `bash`, which join this process's input, output and terminal to a container."""

import asyncio
import json
import os
import shutil
import signal
import sys
import termios
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager, suppress
from tty import setraw
from typing import Annotated

import msgspec
import typer

from muster.cli.client.sockets import Socket, open_socket
from muster.cli.lookup import ProjectOption
from muster.cli.options import ContainerOption, PodOption
from muster.cli.server import connect
from muster.cli.workload_lookup import Name, find_workload
from muster.proto.api.streams import Channel, TerminalSize


def exec_(
    ctx: typer.Context,
    name: Name,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    project: ProjectOption = "",
    stdin: Annotated[bool, typer.Option("--stdin", "-i", help="Pass your input on.")] = False,
    tty: Annotated[bool, typer.Option("--tty", "-t", help="Give it a terminal, if you have one.")] = False,
    pod: PodOption = "",
    container: ContainerOption = "",
) -> None:
    session, terminal = connect(), tty and sys.stdin.isatty()
    path = f"workloads/{find_workload(ctx, session, project, name).id}/exec"
    query = {"command": json.dumps(command), "pod": pod, "container": container, "stdin": stdin, "tty": terminal}
    raise typer.Exit(asyncio.run(_run(open_socket(session, path, query), stdin=stdin, terminal=terminal)))


def bash(
    ctx: typer.Context, name: Name, project: ProjectOption = "", pod: PodOption = "", container: ContainerOption = ""
) -> None:
    """Open bash in a workload. For an image without it: muster exec NAME -it -- sh"""
    exec_(ctx, name, ["bash"], project, stdin=True, tty=True, pod=pod, container=container)


async def _run(opening: AbstractAsyncContextManager[Socket], *, stdin: bool, terminal: bool) -> int:
    """The command's exit code."""
    loop = asyncio.get_running_loop()
    async with opening as socket:
        with ExitStack() as stack:
            if terminal:
                await _send_size(socket)
                loop.add_signal_handler(signal.SIGWINCH, lambda: loop.create_task(_send_size(socket)))
            if terminal and stdin:
                stack.enter_context(_raw(sys.stdin.fileno()))
            if stdin:  # A thread, since the loop cannot watch a file; a daemon, since a read cannot be cancelled.
                threading.Thread(target=_send_input, args=(sys.stdin.fileno(), socket, loop), daemon=True).start()
            return (await socket.receive(_write)).exit_code or 0


async def _write(channel: int, payload: bytes) -> None:
    stream = (sys.stderr if channel == Channel.STDERR else sys.stdout).buffer
    stream.write(payload)
    stream.flush()


async def _send_size(socket: Socket) -> None:
    width, height = shutil.get_terminal_size()
    await socket.send(Channel.RESIZE, msgspec.json.encode(TerminalSize(width=width, height=height)))


def _send_input(descriptor: int, socket: Socket, loop: asyncio.AbstractEventLoop) -> None:
    with suppress(RuntimeError, CancelledError):  # The command may end first.
        with suppress(OSError):
            while data := os.read(descriptor, 65536):
                asyncio.run_coroutine_threadsafe(socket.send(Channel.STDIN, data), loop).result()
        asyncio.run_coroutine_threadsafe(socket.send(Channel.CLOSE_STDIN), loop).result()


@contextmanager
def _raw(descriptor: int) -> Iterator[None]:
    before = termios.tcgetattr(descriptor)
    setraw(descriptor, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(descriptor, termios.TCSADRAIN, before)
