"""`muster policy`."""

from collections.abc import Sequence
from typing import Annotated, Any, get_args

import msgspec
import typer

from muster.cli.errors import Exit, fail, fail_on, warn
from muster.cli.lookup import ProjectOption, YesOption, chosen_project, delete_if_confirmed
from muster.cli.output import Format, FormatOption, age, note, print_structured, say, show_rows, show_table
from muster.cli.scopes import Cluster, Department, Project, Tenant, find_scope
from muster.cli.server import connect
from muster.proto.api.policies import PolicyBody, PolicyList, PolicyOrigin
from muster.proto.workload_types import TYPES, TypeName

PATH = "/api/v2/policy"

TypeOption = Annotated[TypeName, typer.Option("--type", "-t", help="Of workload.")]
OnlyType = Annotated[TypeName | None, typer.Option("--type", "-t", help="Only this type of workload.")]


def show(
    kind: OnlyType = None,
    project: ProjectOption = "",
    department: Department = "",
    cluster: Cluster = False,
    tenant: Tenant = False,
    own: Annotated[bool, typer.Option("--own", help="Only that scope's policy, as `set` reads it.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    if own and not kind:
        fail(f"--own needs --type, with one of {', '.join(get_args(TypeName))}", Exit.USAGE)
    session = connect()
    if not (department or cluster or tenant):
        project = chosen_project(session, project).name
    scope = find_scope(session, project=project, department=department, cluster=cluster, tenant=tenant)
    kinds: Sequence[str] = [kind] if kind else get_args(TypeName)
    found = {each: session.call("GET", _path(each), PolicyBody, query=scope.fields) for each in kinds}
    if kind and own:
        if not (policy := found[kind].policy):
            fail(f"{scope.title} has no policy of its own for {TYPES[kind].plural}", Exit.NOT_FOUND)
        print_structured(policy, Format.YAML if output is Format.TEXT else output)
    elif not print_structured(found[kind] if kind else found, output):
        _show_origins(found, scope.title)


def list_(kind: OnlyType = None, output: FormatOption = Format.TEXT) -> None:
    rows = connect().call("GET", PATH, PolicyList, query={"workloadType": kind}).policies
    show_rows(
        rows,
        {
            "Type": lambda p: p.type,
            "Scope": lambda p: f"{p.meta.scope} {p.meta.scope_name}".strip(),
            "Changed": lambda p: age(p.meta.updated_at),
            "By": lambda p: p.meta.updated_by,
            "Problem": lambda p: _problem(p.status),
        },
        output,
        "No policies.",
    )


def set_(
    file: Annotated[str, typer.Option("--file", "-f", metavar="FILE", help="YAML or JSON. - is standard input.")],
    kind: TypeOption,
    project: Project = "",
    department: Department = "",
    cluster: Cluster = False,
    tenant: Tenant = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check it and show its effect; save nothing.")] = False,
) -> None:
    policy, session = _read(file), connect()
    scope = find_scope(session, project=project, department=department, cluster=cluster, tenant=tenant)
    body = {"meta": scope.fields, "policy": policy}
    saved = session.call("PUT", _path(kind), PolicyBody, body, {"validateOnly": dry_run})
    if dry_run:
        _show_origins({kind: saved}, scope.title)
        note("It is valid. Nothing was saved.")
    else:
        for warning in saved.warnings:
            warn(warning)
        say(f"Set the policy of {scope.title} for {TYPES[kind].plural}.")


def delete(
    kind: TypeOption,
    project: Project = "",
    department: Department = "",
    cluster: Cluster = False,
    tenant: Tenant = False,
    yes: YesOption = False,
) -> None:
    session = connect()
    scope = find_scope(session, project=project, department=department, cluster=cluster, tenant=tenant)
    what = f"the policy of {scope.title} for {TYPES[kind].plural}"
    delete_if_confirmed(session, _path(kind), what, yes, scope.fields)


def _path(kind: str) -> str:
    return f"{PATH}/{TYPES[kind].plural}"


def _read(file: str) -> dict[str, Any]:
    from muster.tools.manifests.documents import ManifestError, read_documents
    from muster.tools.manifests.policies import blank_warnings, policy_in

    with fail_on(ManifestError, code=Exit.USAGE):
        documents = [document for _, document in read_documents([file])]
    with fail_on(ManifestError, prefix=file, code=Exit.USAGE):
        policy = policy_in(documents)
    for warning in blank_warnings(policy):
        warn(warning)
    return policy


def _show_origins(found: dict[str, PolicyBody], scope_title: str) -> None:
    for body in found.values():
        problem = _problem(body.effective.status or (body.policy.status if body.policy else {}))
        for line in filter(None, (problem, *body.warnings)):
            warn(line)
    rows = [
        (kind, each.field, each.setting, _value(each), f"{each.scope} {each.scope_name}".strip())
        for kind, body in found.items()
        for each in body.origins
    ]
    if rows:
        show_table(("Type", "Field", "Setting", "Value", "Set by"), rows)
    elif not any(body.effective.status for body in found.values()):
        note(f"No policy applies in {scope_title}.")


def _value(origin: PolicyOrigin) -> str:
    value = origin.value
    if origin.setting == "options":
        return ", ".join(str(option["value"]) for option in value)
    if origin.setting == "defaultFrom":
        return f"{value['factor']} x {value['field']}"
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _problem(status: dict[str, Any]) -> str:
    return str(status.get("validation", {}).get("errorMessage", ""))
