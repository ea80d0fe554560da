"""`muster wait`, and the `--wait` of submit."""

import time
from typing import Annotated, Literal

import typer

from muster.cli.client import ClientError
from muster.cli.client.session import Session
from muster.cli.errors import Exit, fail
from muster.cli.lookup import ProjectOption
from muster.cli.options import duration_seconds
from muster.cli.output import note
from muster.cli.server import connect
from muster.cli.workload_lookup import Name, find_workload
from muster.proto.api.history import WorkloadBody

_LONGEST_PAUSE_SECONDS = 3
_OUTAGE_SECONDS = 60


Goal = Literal["running", "completed", "stopped"]
TimeoutOption = Annotated[str, typer.Option("--timeout", metavar="TIME", help="Stop waiting after this long: 10m.")]


def wait(
    ctx: typer.Context,
    name: Name,
    project: ProjectOption = "",
    goal: Annotated[Goal, typer.Option("--for")] = "running",
    timeout: TimeoutOption = "",
) -> None:
    session = connect()
    wait_for(session, find_workload(ctx, session, project, name).id, goal, timeout_of(timeout))


def timeout_of(timeout: str) -> float:
    return duration_seconds("--timeout", timeout) if timeout else float("inf")


def wait_for(session: Session, workload_id: str, goal: Goal, seconds: float) -> None:
    """Tell each change on stderr. One that has completed has nothing left to wait for."""
    deadline, pause, said = time.monotonic() + seconds, 0.1, ""
    while True:
        workload = _read(session, workload_id, min(deadline, time.monotonic() + _OUTAGE_SECONDS))
        state = f"{workload.name} is {workload.phase}: {workload.phase_message}".removesuffix(": ")
        if workload.phase == "Failed":
            fail(f"{state}; see `muster logs {workload.name} -p {workload.project_name}`", Exit.WORKLOAD_FAILED)
        if state != said:
            note(said := state)
        if workload.phase.lower() in (goal, "completed"):
            return
        if workload.deleted_at:
            fail(f"{workload.name} was deleted", Exit.WORKLOAD_FAILED)
        if (left := deadline - time.monotonic()) <= 0:
            fail(f"{workload.name} is still {workload.phase}, and is left as it is", Exit.NOT_YET)
        time.sleep(min(pause := min(1.5 * pause, _LONGEST_PAUSE_SECONDS), left))


def _read(session: Session, workload_id: str, deadline: float) -> WorkloadBody:
    """A wait of hours outlasts a restart of the server."""
    while True:
        try:
            return session.call("GET", f"workloads/{workload_id}", WorkloadBody)
        except ClientError as error:
            if Exit.of_status(error.status) is not Exit.UNAVAILABLE or time.monotonic() > deadline:
                raise
        time.sleep(1)
