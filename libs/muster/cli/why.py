"""`muster why`: explains why a workload waits, from the API or straight from Kubernetes."""

import os
import time
from datetime import UTC, datetime
from typing import Annotated

import typer

from muster.cli.errors import Exit, fail, fail_on
from muster.cli.helm_values import use_values
from muster.cli.lookup import ProjectOption
from muster.cli.options import ValuesOption, find_kubeconfig
from muster.cli.output import Format, FormatOption, print_structured, say, when
from muster.cli.server import connect, find_session
from muster.cli.text import cell
from muster.cli.workload_lookup import complete_workload, find_workload_or_evicted
from muster.proto.api.history import WorkloadBody
from muster.proto.units import format_time

FRESH_SECONDS, ASKS, PAUSE_SECONDS = 10, 16, 0.25
"""A reason follows its workload's phase by a moment, which is just when people ask."""


def why(
    ctx: typer.Context,
    workload: Annotated[str, typer.Argument(help="Its name, or KIND/NAME.", autocompletion=complete_workload)],
    project: ProjectOption = "",
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="Ask Kubernetes, in this namespace.")] = "",
    kubeconfig: Annotated[str, typer.Option(metavar="FILE", help="Ask Kubernetes, with this file.")] = "",
    values: ValuesOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Say why a workload waits and what would start it, or where it runs.

    With -n or --kubeconfig, or with no server to talk to, it asks Kubernetes, and also knows PodGroups and pods.
    """
    if project and (namespace or kubeconfig):
        fail("-p asks Muster's API, while -n and --kubeconfig ask Kubernetes; pass one or the other", Exit.USAGE)
    if namespace or kubeconfig or not (project or find_session()):
        use_values(values)
        _from_kubernetes(kubeconfig or os.environ.get("KUBECONFIG", ""), namespace, workload, output)
    elif not print_structured(found := _with_reason(ctx, project, workload), output):
        _explain(found)


def _with_reason(ctx: typer.Context, project: str, name: str) -> WorkloadBody:
    session = connect()
    for _ in range(ASKS):
        workload = find_workload_or_evicted(ctx, session, project, name)
        fresh = (datetime.now(UTC) - workload.phase_updated_at).total_seconds() < FRESH_SECONDS
        just_waiting = fresh and workload.phase in ("Creating", "Pending") and not workload.deleted_at
        if not just_waiting or workload.explanation or workload.phase_message:
            break
        time.sleep(PAUSE_SECONDS)
    return workload


def _explain(workload: WorkloadBody) -> None:
    if workload.deleted_at and (eviction := workload.last_eviction):
        say(f"Pod {workload.name} in project {workload.project_name} is gone, and no controller makes it again.")
        say(f"Evicted at {when(eviction.at)}: {eviction.message}")
        return
    where = f" on {cell(workload.nodes)}" if workload.running_pods else ""
    say(f"{workload.type} {workload.name} in project {workload.project_name} is {workload.phase}{where}.")
    if explanation := workload.explanation:
        for reason in map(str, explanation.reasons):
            say(f"  - {reason[:1].upper()}{reason[1:]}")
        if position := workload.position or explanation.position:
            say(f"Position {position} in its queue, in pool {workload.node_pool}.")
        if explanation.remedy:
            say(f"To start it: {explanation.remedy}.")
        if explanation.start_estimate_ms:
            say(f"Estimated start: by {format_time(explanation.start_estimate_ms)}.")
    elif workload.phase_message:
        say(workload.phase_message)
    if eviction := workload.last_eviction:
        say(f"Last evicted at {when(eviction.at)}: {eviction.message}")


def _from_kubernetes(kubeconfig: str, namespace: str, workload: str, output: Format) -> None:
    import asyncio

    from muster.cli.why_from_objects import NotFoundError, describe, read_status
    from muster.infra.kube import ApiError, ConfigError

    with fail_on(ApiError, ConfigError, NotFoundError):
        result = asyncio.run(read_status(find_kubeconfig(kubeconfig), namespace, workload))
    if not print_structured(result, output):
        for line in describe(result).split("\n"):
            say(line)
