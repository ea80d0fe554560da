"""`muster events`."""

import json
import time
from collections.abc import Iterator
from typing import Annotated, Literal

import typer

from muster.cli.client import ClientError
from muster.cli.client.session import Session
from muster.cli.errors import warn
from muster.cli.lookup import PROJECTS
from muster.cli.options import since_time
from muster.cli.output import note, say, when
from muster.cli.server import connect
from muster.cli.workload_lookup import find_workload_or_evicted
from muster.proto.api.bodies import Error
from muster.proto.api.events import EVENTS_PATH
from muster.proto.events import Event, HardwareFacts, WorkloadFacts

RETRY_SECONDS = 1
Output = Literal["text", "json"]


def events(
    ctx: typer.Context,
    name: Annotated[str, typer.Argument(metavar="[WORKLOAD]", help="Only this workload's.")] = "",
    project: Annotated[str, typer.Option("--project", "-p", help="Default: all that you may see.")] = "",
    types: Annotated[
        list[str] | None, typer.Option("--type", "-t", help="Such as workload.preempted, or workload.")
    ] = None,
    since: Annotated[str, typer.Option(metavar="TIME", help="Such as 2d, or a date and time. Default: 1h.")] = "",
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on as they happen. Alone, from now.")] = False,
    output: Annotated[Output, typer.Option("--output", "-o", help="JSON is one CloudEvent a line.")] = "text",
) -> None:
    query: dict[str, object] = {"type": types or [], "since": since and since_time(since).isoformat(), "follow": follow}
    session = connect()
    if name:
        query["workloadId"] = find_workload_or_evicted(ctx, session, project, name).id
    elif project:
        query["project"] = PROJECTS.named(session, project).name
    count = 0
    for data in _resuming(session, query) if follow else _read(session, query):
        count += 1
        if output == "json":
            typer.echo(json.dumps(json.loads(data)))  # With control characters escaped.
        else:
            event = session.transport.decode(data, Event)
            say(f"{when(event.time)}  {event.kind:<18}  {event.subject}  {_detail(event)}".rstrip())
    if not count:
        note("No events. --since looks further back, and -f waits for new ones.")


def _detail(event: Event) -> str:
    facts = event.data
    if isinstance(facts, WorkloadFacts) and event.kind == "workload.scheduled" and facts.nodes:
        return f"On {', '.join(facts.nodes[:4])}{' and more' * (len(facts.nodes) > 4)}"
    return facts.message + " (simulated)" * (isinstance(facts, HardwareFacts) and facts.simulated)


def _resuming(session: Session, query: dict[str, object]) -> Iterator[bytes]:
    """Goes on through a restart of the API, once it has been reached."""
    warned = None
    while True:
        try:
            yield from _read(session, query)
        except ClientError as error:
            if "after" not in query or error.status < 500:
                raise
            if warned != query["after"]:
                warn(f"{error}; trying again, and nothing is missed")
            warned = query["after"]
        time.sleep(RETRY_SECONDS)


def _read(session: Session, query: dict[str, object]) -> Iterator[bytes]:
    """Each event's JSON. `after` in the query is kept at the last one that has been given out."""
    fields: dict[bytes, bytes] = {}
    for line in session.lines(EVENTS_PATH, query):
        if line != b"\n":
            name, _, value = line.rstrip(b"\n").partition(b": ")
            fields[name] = value
            continue
        if fields.get(b"event") == b"end":
            return
        if fields.get(b"event") == b"problem":
            problem = session.transport.decode(fields[b"data"], Error)
            raise ClientError(problem.message, problem.code)
        if b"data" in fields:
            yield fields[b"data"]
        if b"id" in fields:
            query["after"] = fields[b"id"].decode()
        fields = {}
    raise ClientError("the events were cut off", 503)
