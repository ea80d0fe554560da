"""Runs a program that insists on listening on every interface in a network namespace that has only loopback.

As a script, this is the first process in that namespace. It listens on the ports that the program may call, hands
those sockets to the test, which relays them to its own loopback, and then becomes the program.
"""

import asyncio
import fcntl
import os
import socket
import struct
import sys
from contextlib import AsyncExitStack, asynccontextmanager

from muster.sandbox.loopback import HOST
from muster.sandbox.process import Process
from tests.support.relay import Relay

_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


class _InwardRelay(Relay):
    def __init__(self, listener):
        super().__init__(f"tcp://{HOST}:{listener.getsockname()[1]}")
        self._listener = listener

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, sock=self._listener)


@asynccontextmanager
async def in_private_network(name, folder, command, env, ports):
    ours, theirs = socket.socketpair()
    launcher = [sys.executable, "-m", __name__, str(theirs.fileno()), ",".join(map(str, ports))]
    command = ["unshare", "--map-root-user", "--net", *launcher, *command]
    env = env | {"PYTHONPATH": __file__.removesuffix("tests/support/private_network.py")}
    async with AsyncExitStack() as stack:
        with ours, theirs:
            process = stack.enter_context(Process(name, folder, command, str, env, pass_fds=[theirs.fileno()]))
            theirs.close()
            _, descriptors, *_ = socket.recv_fds(ours, 1, len(ports))
        assert descriptors, f"cannot make a network namespace: {process.log.read_text()}"
        for descriptor in descriptors:
            await stack.enter_async_context(_InwardRelay(socket.socket(fileno=descriptor)))
        yield process


def _launch(descriptor, ports, *command):
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    listeners = [socket.create_server((HOST, int(port))) for port in ports.split(",")]
    with socket.socket(fileno=int(descriptor)) as channel:
        socket.send_fds(channel, [b"."], [listener.fileno() for listener in listeners])
    os.execv(command[0], command)


if __name__ == "__main__":
    _launch(*sys.argv[1:])
