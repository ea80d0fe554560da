"""Finds workloads through the API by the names that a user typed."""

from typing import Annotated, get_args

import typer

from muster.cli.client import ClientError
from muster.cli.client.session import Session
from muster.cli.errors import Exit, fail
from muster.cli.lookup import chosen_project, completions
from muster.proto.api.history import PodBody, WorkloadBody
from muster.proto.api.organisation import ProjectBody
from muster.proto.gangs import WorkloadType
from muster.proto.workload_types import DISTRIBUTED, TRAINING, TYPES

_TYPES: dict[str, list[str]] = {
    **{name: [each.title for each in TYPES.values() if each.scheduled_as == name] for name in get_args(WorkloadType)},
    "standard": [TRAINING.title],
    **{framework: [DISTRIBUTED.title] for framework in ("pytorch", "mpi", "tf", "xgboost", "jax")},
}
"""By the group that a command is typed under. Elsewhere it is about every type."""


def _group(ctx: typer.Context) -> str:
    return ctx.parent.info_name if ctx.parent and ctx.parent.info_name in _TYPES else ""


def workloads_of(
    ctx: typer.Context, session: Session, project: ProjectBody | None, *filters: str, deleted: bool = False
) -> list[WorkloadBody]:
    """Oldest first, so that what is submitted meanwhile does not shift the pages."""
    query = {"filterBy": [*filters, f"projectId=={project.id}"] if project else filters, "deleted": deleted}
    found, types = session.rows("workloads", WorkloadBody, query), _TYPES.get(_group(ctx))
    return [workload for workload in found if not types or workload.type in types]


def workload_named(ctx: typer.Context, session: Session, project: ProjectBody, wanted: str) -> WorkloadBody:
    """`wanted` is a name, or KIND/NAME where two kinds share one."""
    kind, _, name = wanted.rpartition("/")
    named = workloads_of(ctx, session, project, f"name=={name}")
    found = [each for each in named if kind.lower() in ("", each.kind.lower(), each.type.lower())]
    if not found:
        what = f"{_group(ctx)} workload".strip()
        raise ClientError(f"there is no {what} {wanted!r} in project {project.name}; see `muster list -A`", 404)
    if len(kinds := sorted({each.kind.lower() for each in found})) > 1:
        fail(f"{name} is ambiguous; write {' or '.join(f'{kind}/{name}' for kind in kinds)}", Exit.USAGE)
    return found[-1]


def find_workload(ctx: typer.Context, session: Session, project: str, wanted: str) -> WorkloadBody:
    return workload_named(ctx, session, chosen_project(session, project), wanted)


def find_workload_or_evicted(ctx: typer.Context, session: Session, project: str, wanted: str) -> WorkloadBody:
    """Also by the name of one of its pods, even one that an eviction deleted: that is when its user asks."""
    chosen = chosen_project(session, project)
    try:
        return workload_named(ctx, session, chosen, wanted)
    except ClientError as error:
        kind, _, name = wanted.rpartition("/")
        if error.status == 404 and kind.lower() in ("", "pod"):
            filters = [f"projectId=={chosen.id}", f"name=={name}"]
            if pods := list(session.rows("workloads/pods", PodBody, {"filterBy": filters, "includeDeleted": "true"})):
                for deleted in (False, True):
                    for workload in workloads_of(ctx, session, chosen, f"id=={pods[-1].workload_id}", deleted=deleted):
                        if not deleted or (workload.kind == "Pod" and workload.last_eviction):
                            return workload
        raise


def complete_workload(ctx: typer.Context, incomplete: str) -> list[str]:
    def names(session: Session) -> list[str]:
        name = ctx.params.get("project") or session.project
        project = chosen_project(session, name) if name else None
        return [workload.name for workload in workloads_of(ctx, session, project, f"name=^{incomplete}")]

    return completions(names, incomplete)


Name = Annotated[str, typer.Argument(metavar="NAME", autocompletion=complete_workload)]
Names = Annotated[list[str], typer.Argument(metavar="NAME...", autocompletion=complete_workload)]
