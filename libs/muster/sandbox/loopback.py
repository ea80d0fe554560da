"""Ports on 127.0.0.1, and whether a server answers on one."""

import http.client
import socket
import ssl
from contextlib import closing

HOST = "127.0.0.1"

_reserved: list[socket.socket] = []


def reserve_port() -> int:
    """A free port that stays ours until this process ends, even while its server is being restarted.

    The kernel hands a bound port to nobody else who asks for a free one. A server that names it can still listen
    there, since servers set SO_REUSEADDR and this socket never listens.
    """
    holder = socket.socket()
    holder.bind((HOST, 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    _reserved.append(holder)
    return int(holder.getsockname()[1])


def accepts(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


def answers(port: int, path: str, tls: ssl.SSLContext | None = None, token: str = "") -> bool:
    """Whether a GET of `path` returns 200."""
    connection = (
        http.client.HTTPSConnection(HOST, port, timeout=5, context=tls)
        if tls
        else http.client.HTTPConnection(HOST, port, timeout=5)
    )
    with closing(connection):
        try:
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
