"""A TCP relay on loopback that stands for a bad network between a client and one of the test's own servers."""

import asyncio
from contextlib import suppress

from yarl import URL


class Relay:
    def __init__(self, url):
        self._target = URL(url)
        self._sockets, self._silenced = set(), set()
        self._open = True
        self.connections = 0

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.url = str(self._target.with_port(self._server.sockets[0].getsockname()[1]))
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()

    def cut(self):
        """Break every connection, and each new one until `mend`."""
        self._open = False
        for socket in self._sockets:
            socket.transport.abort()

    def mend(self):
        self._open = True

    def retarget(self, url):
        """Send new connections to a server that has moved."""
        self._target = URL(url)

    def silence(self):
        """Leave today's connections open, but let nothing more through them."""
        self._silenced |= self._sockets

    async def _relay(self, from_client, to_client):
        self.connections += 1
        if not self._open:
            to_client.transport.abort()
            return
        self._sockets.add(to_client)
        try:
            from_server, to_server = await asyncio.open_connection(self._target.host, self._target.port)
        except OSError:
            to_client.transport.abort()
            return
        self._sockets.add(to_server)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(self._copy(from_client, to_server), self._copy(from_server, to_client))
        self._sockets -= {to_client, to_server} - self._silenced

    async def _copy(self, source, sink):
        with suppress(ConnectionError):
            while (data := await source.read(65536)) and not sink.is_closing():
                if sink not in self._silenced:
                    sink.write(data)
        if sink not in self._silenced:
            sink.close()
