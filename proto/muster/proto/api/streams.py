"""Logs, exec, port-forward and the URLs of a workload's tools, under `/api/v1/workloads/{workloadId}`.

All take the usual bearer token. What is refused before a stream begins, a WebSocket's handshake included, gets an HTTP
status and an `Error`. `pod` defaults to the leader, and `container` to the pod's default or first one.

**`GET /logs`** takes a `LogsQuery` and answers in `application/x-ndjson`: one `LogEvent` to a line of at most 1 MiB,
and never more than `HEARTBEAT_SECONDS` apart. The last is an `end` or an `error`; without one, the stream was cut.

**`GET /exec`** takes an `ExecQuery` and becomes a WebSocket. Every message is binary and at most `MAX_MESSAGE_BYTES`.
Its first byte is a `Channel`, and the rest is the payload. The server's last message is on `END`, and then it closes.

**`GET /port-forward`** takes a `PortForwardQuery` and becomes a WebSocket of the same form, which carries one TCP
connection: `STDIN` to the port, and `STDOUT` from it. Closing the WebSocket closes the connection. Kubernetes cannot
half-close one, so `CLOSE_STDIN` is ignored.

On both WebSockets the server pings every `HEARTBEAT_SECONDS`. Neither has a subprotocol.

**`GET /urls`** answers with `WorkloadUrls`. Where tools have no hosts of their own it answers 409, and the lines of the
message are the reason, the `muster port-forward` command, and the address at which that serves each tool.
"""

from datetime import datetime
from enum import IntEnum
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from muster.proto.api.bodies import Request, Response

HEARTBEAT_SECONDS = 15
MAX_MESSAGE_BYTES = 2**20

_Name = Annotated[str, Meta(max_length=253)]


class LogsQuery(Request, kw_only=True):
    pod: _Name = ""
    container: _Name = ""
    tail: Annotated[int, Meta(ge=-1, lt=2**31, description="Begin this many lines from the end. -1 is all.")] = -1
    since: Annotated[int, Meta(ge=0, lt=2**31, description="Begin this many seconds ago. 0 is the start.")] = 0
    previous: Annotated[bool, Meta(description="The container's run before its last restart. Not with follow.")] = False
    timestamps: bool = False
    follow: Annotated[bool, Meta(description="Go on through waits, restarts and new pods until it ends.")] = False


class LogEvent(msgspec.Struct, kw_only=True, omit_defaults=True):
    """By `type`:

    - `log`: the container's own output, with its newlines, in `text`; or in `data` (base64) if it is not UTF-8.
    - `source`: the output that follows is that of `pod` and `container`.
    - `notice`: `text` says why nothing comes, or what has happened. It is for a person, on stderr.
    - `heartbeat`: nothing.
    - `end`: all has been sent. When following, `phase` is the workload's, and `text` says why it is over.
    - `error`: it cannot go on. `code` is the HTTP status that fits, and `text` says why.
    """

    type: Literal["log", "source", "notice", "heartbeat", "end", "error"]
    text: str = ""
    data: bytes = b""
    pod: str = ""
    container: str = ""
    phase: str = ""
    code: int = 0


class ExecQuery(Request, kw_only=True):
    command: Annotated[
        str, Meta(max_length=4096, description='The program and its arguments as a JSON array, such as ["ls", "-l"].')
    ]
    pod: _Name = ""
    container: _Name = ""
    stdin: bool = False
    tty: Annotated[bool, Meta(description="With a terminal, stderr comes on stdout.")] = False


class PortForwardQuery(Request, kw_only=True):
    port: Annotated[int, Meta(ge=1, le=65535)]
    pod: _Name = ""


class Channel(IntEnum):
    STDIN = 0
    STDOUT = 1
    STDERR = 2
    END = 3
    """From the server: a `StreamEnd`, as JSON."""
    RESIZE = 4
    """From the client: a `TerminalSize`, as JSON. Send one first, and another on every change."""
    CLOSE_STDIN = 255
    """From the client, with no payload."""


class TerminalSize(Request, kw_only=True):
    width: Annotated[int, Meta(ge=0, le=65535)]
    height: Annotated[int, Meta(ge=0, le=65535)]


class StreamEnd(Response, kw_only=True):
    exit_code: int | None = None
    """The command's, if it ran to its end."""
    error: str = ""
    """Why the stream failed or was ended. Empty after an exit code, or when the port closed its connection."""
    code: int = 0
    """With an error, the HTTP status that fits it."""


class WorkloadUrl(Response, kw_only=True):
    name: str
    tool_type: str
    tool_name: str
    container: int
    """The port."""
    url: str
    """Where the tool is, for a browser that has opened a `link`."""
    link: str
    """Signs one browser in to this tool alone, and leads to `url`. It works once."""
    link_expires_at: datetime


class WorkloadUrls(Response, kw_only=True):
    urls: list[WorkloadUrl]
    """Only those that the caller is authorised for."""
