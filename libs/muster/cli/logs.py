"""`muster logs`."""

import sys
from typing import Annotated

import msgspec
import typer

from muster.cli.client import ClientError
from muster.cli.client.session import Session
from muster.cli.errors import Exit, fail
from muster.cli.lookup import ProjectOption
from muster.cli.options import ContainerOption, PodOption, duration_seconds
from muster.cli.output import note
from muster.cli.server import connect
from muster.cli.workload_lookup import Name, find_workload
from muster.proto.api.streams import LogEvent, LogsQuery


def logs(
    ctx: typer.Context,
    name: Name,
    project: ProjectOption = "",
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on through waits and restarts to its end.")
    ] = False,
    tail: Annotated[int, typer.Option("--tail", "-t", min=-1, metavar="N", help="Only the last lines.")] = -1,
    since: Annotated[str, typer.Option(metavar="TIME", help="Only the last 10m, say.")] = "",
    previous: Annotated[bool, typer.Option("--previous", help="From before its last restart.")] = False,
    timestamps: Annotated[bool, typer.Option("--timestamps")] = False,
    pod: PodOption = "",
    container: ContainerOption = "",
) -> None:
    query = LogsQuery(pod=pod, container=container, tail=tail, previous=previous, timestamps=timestamps, follow=follow)
    query.since = duration_seconds("--since", since) if since else 0
    session = connect()
    print_logs(session, find_workload(ctx, session, project, name).id, query)


def print_logs(session: Session, workload_id: str, query: LogsQuery) -> None:
    """The container's bytes go to stdout as they are, and everything else to stderr."""
    source = ""
    for line in session.lines(f"workloads/{workload_id}/logs", msgspec.to_builtins(query)):
        event = session.transport.decode(line, LogEvent)
        match event.type:
            case "log":
                sys.stdout.buffer.write(event.data or event.text.encode())
                sys.stdout.buffer.flush()
            case "source":
                if source not in ("", event.pod):
                    note(f"Now following pod {event.pod}")
                source = event.pod
            case "notice":
                note(event.text)
            case "error":
                raise ClientError(event.text, event.code)
            case "end" if event.phase == "Failed":
                fail(event.text or "the workload has failed", Exit.WORKLOAD_FAILED)
            case "end":
                if event.text:
                    note(event.text)
                return
    raise ClientError("the log was cut off, though the workload goes on; run `muster logs` again", 503)
