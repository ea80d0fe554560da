"""Reserves ports on 127.0.0.1, and probes whether the servers on them are ready."""

import socket
import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection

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


def connect_problem(port: int) -> str:
    with socket.socket() as client:
        return f"nothing listens on port {port}" if client.connect_ex((HOST, port)) else ""


def http_problem(port: int, path: str, tls: ssl.SSLContext | None = None, token: str = "") -> str:
    """Empty if a GET of `path` returns 200."""
    connection = HTTPSConnection(HOST, port, timeout=5, context=tls) if tls else HTTPConnection(HOST, port, timeout=5)
    with closing(connection):
        try:
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
            response = connection.getresponse()
            answer = " ".join(response.read().decode(errors="replace").split())
        except (OSError, HTTPException) as error:
            return f"{path} does not answer: {error}"
    return "" if response.status == 200 else f"{path} answers {response.status} {answer[:300]}"
