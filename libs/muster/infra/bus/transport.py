"""nats-py's TCP transport, made safe for uvloop.

asyncio drops a write to a connection that has just been reset, and nats-py relies on that. uvloop raises
`RuntimeError`, which would crash the service or end nats-py's reconnecting for good.
"""

from collections.abc import Iterable

import nats.aio.client
from nats.aio.transport import TcpTransport


class _Transport(TcpTransport):
    def write(self, payload: bytes) -> None:
        self.writelines([payload])

    def writelines(self, payload: Iterable[bytes]) -> None:
        if self._io_writer and not self._io_writer.is_closing():
            self._io_writer.writelines(payload)


def install_transport() -> None:
    """nats-py has no option for this. It makes a transport by this name for each connection."""
    vars(nats.aio.client)["TcpTransport"] = _Transport
