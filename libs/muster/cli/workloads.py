"""Listing, describing, suspending, resuming and deleting workloads."""

from typing import Annotated, get_args

import typer

from muster.cli.client import ClientError
from muster.cli.errors import Exit, complain, fail
from muster.cli.lookup import ProjectOption, chosen_project
from muster.cli.output import (
    Columns,
    Format,
    FormatOption,
    age,
    heading,
    print_structured,
    say,
    show_facts,
    show_rows,
    size,
    when,
)
from muster.cli.server import connect
from muster.cli.text import cell
from muster.cli.workload_lookup import Name, Names, find_workload_or_evicted, workload_named, workloads_of
from muster.proto.api.history import HistoryPage, HistoryRecord, PodBody, WorkloadBody
from muster.proto.units import format_duration, parse_quantity
from muster.proto.workload_types import TYPES
from muster.proto.workloads import Phase

RECORDS_SHOWN = 20
_PATHS = {each.title: f"workloads/{each.plural}" for each in TYPES.values()}
"""A role may have rights over one type of workload without having them over all."""
_BY_CATEGORY = {each.category: f"workloads/{each.resource}" for each in TYPES.values()}

AllOption = Annotated[
    bool, typer.Option("--all-projects", "--all", "-A", help="The default without a default project.")
]


def list_(
    ctx: typer.Context,
    project: ProjectOption = "",
    everywhere: AllOption = False,
    status: Annotated[str, typer.Option(metavar="PHASE", help="Such as Pending or Running.")] = "",
    output: FormatOption = Format.TEXT,
) -> None:
    if status and status.capitalize() not in get_args(Phase):
        fail(f"--status: {status!r} is not one of {', '.join(get_args(Phase))}", Exit.USAGE)
    columns: Columns[WorkloadBody] = {
        "Workload": lambda w: w.name,
        "Type": lambda w: w.type,
        "Status": lambda w: w.phase,
        "Project": lambda w: w.project_name,
        "Running/Req.Pods": lambda w: f"{w.running_pods}/{w.requested_pods.number}",
        "GPU Alloc": lambda w: f"{w.allocated_resources.gpu:.2f}",
        "Age": lambda w: age(w.created_at),
        "Reason": lambda w: "" if w.phase in ("Running", "Completed") and not w.pending_pods else w.phase_message,
    }
    found, where = _listed(ctx, project, everywhere, *[f"phase=={status.capitalize()}"] * bool(status))
    show_rows(found, columns, output, f"No workloads{where}.")


def top(
    ctx: typer.Context, project: ProjectOption = "", everywhere: AllOption = False, output: FormatOption = Format.TEXT
) -> None:
    found, where = _listed(ctx, project, everywhere, "phase!=Completed", "phase!=Failed")
    show_rows(
        sorted((w for w in found if w.nodes), key=lambda w: -w.allocated_resources.gpu),
        {
            "Workload": lambda w: w.name,
            "Project": lambda w: w.project_name,
            "GPU Alloc": lambda w: w.allocated_resources.gpu,
            "GPU Idle": lambda w: w.idle_seconds and format_duration(1000 * w.idle_seconds),
            "CPU Alloc": lambda w: w.allocated_resources.cpu,
            "Memory Alloc": lambda w: size(parse_quantity(w.allocated_resources.cpu_memory)),
            "Run Time": lambda w: format_duration(1000 * w.total_running_time_seconds),
            "Nodes": lambda w: w.nodes,
        },
        output,
        f"Nothing runs{where}.",
    )


def _listed(ctx: typer.Context, name: str, everywhere: bool, *filters: str) -> tuple[list[WorkloadBody], str]:
    session = connect()
    project = chosen_project(session, name) if not everywhere and (name or session.project) else None
    where = f" in project {project.name}; -A shows every project" if project else ""
    return workloads_of(ctx, session, project, *filters), where


def describe(ctx: typer.Context, name: Name, project: ProjectOption = "", output: FormatOption = Format.TEXT) -> None:
    session = connect()
    workload = find_workload_or_evicted(ctx, session, project, name)
    path = f"workloads/{workload.id}"
    pods = list(session.rows(f"{path}/pods", PodBody, {}))
    latest = {"sortOrder": "desc", "limit": RECORDS_SHOWN}
    history = session.call("GET", f"{path}/history", HistoryPage, query=latest).records[::-1]
    if print_structured({"workload": workload, "pods": pods, "history": history}, output):
        return
    show_facts(_facts(workload))
    heading("Pods")
    columns: Columns[PodBody] = {
        "Pod": lambda p: p.name,
        "Status": lambda p: p.k8s_phase,
        "Node": lambda p: p.node_name,
        "GPU Alloc": lambda p: p.allocated_resources.gpu,
        "Exit Code": lambda p: p.exit_code,
        "Message": lambda p: p.message or p.reason,
    }
    show_rows(pods, columns)
    heading("History")
    show_rows(history, {"Time": lambda r: when(r.meta.creation_timestamp), "What": _history_line})


def _facts(workload: WorkloadBody) -> dict[str, object]:
    requested, eviction = workload.workload_requested_resources, workload.last_eviction
    priority = workload.priority_class_name or cell(workload.priority)
    return {
        "Name": workload.name,
        "Type": f"{workload.type} ({workload.kind})",
        "Project": workload.project_name,
        "Namespace": workload.namespace,
        "Status": f"Deleted at {when(workload.deleted_at)}" if workload.deleted_at else workload.phase,
        "Reason": workload.phase_message,
        "Pods": f"{workload.running_pods} of {workload.requested_pods.number} running",
        "GPUs": f"{cell(workload.allocated_resources.gpu)} allocated, {cell(requested.gpu.request)} requested",
        "GPU memory": requested.gpu_memory and requested.gpu_memory.request,
        "Priority": f"{priority} ({'' if workload.preemptible else 'non-'}preemptible)",
        "Pool": workload.node_pool,
        "Images": workload.images,
        "Submitted by": workload.submitted_by,
        "Created": when(workload.created_at),
        "Started": when(workload.started_at),
        "Ended": when(workload.completed_at),
        "Last eviction": eviction and f"{when(eviction.at)} {eviction.message}",
    }


def _history_line(record: HistoryRecord) -> str:
    if event := record.spec.event:
        return f"{event.reason}: {event.message}"
    update = record.spec.phase_update
    return f"{update.phase}: {update.phase_message}".removesuffix(": ") if update else ""


def act(ctx: typer.Context, names: Names, project: ProjectOption = "") -> None:
    # Suspends, resumes or deletes, by the command's name. One failure does not stop the rest, and gives the exit code.
    session, verb, failures = connect(), ctx.info_name or "", []
    chosen = chosen_project(session, project)
    for name in dict.fromkeys(names):
        try:
            workload = workload_named(ctx, session, chosen, name)
            path = f"{_PATHS.get(workload.type) or _BY_CATEGORY.get(workload.category, 'workloads')}/{workload.id}"
            if verb == "delete":
                session.call("DELETE", path, object)
            else:
                session.call("POST", f"{path}/{verb}", object)
            say(f"{verb.capitalize().removesuffix('e')}ed {workload.name}.")
        except ClientError as error:
            complain(error)
            failures.append(Exit.of_status(error.status))
    if failures:
        raise typer.Exit(failures[0].value)


def delete_in_either_form(ctx: typer.Context, names: Names, project: ProjectOption = "") -> None:
    """Delete workloads. `delete job NAME...` is the same as `delete NAME...`."""
    act(ctx, _without_noun(names), project)


def describe_in_either_form(
    ctx: typer.Context, names: Names, project: ProjectOption = "", output: FormatOption = Format.TEXT
) -> None:
    """Show workloads with their pods and history. `describe job NAME` is the same as `describe NAME`."""
    for name in _without_noun(names):
        describe(ctx, name, project, output)


def _without_noun(words: list[str]) -> list[str]:
    """A first word that names another kind of thing is refused, so that `delete project x` deletes no workload x."""
    if len(words) > 1 and words[0] in ("project", "department", "node", "nodepool", "topology", "user", "app"):
        raise ClientError(f"this command is for workloads; see `muster {words[0]} --help`", 400)
    return words[1:] if len(words) > 1 and words[0] in ("job", "jobs", "workload", "workloads") else words
