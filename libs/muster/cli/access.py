"""`muster role` and `muster access`: list roles, and grant and revoke them."""

from typing import Annotated

import typer

from muster.cli.apps import APPS
from muster.cli.client.session import Session
from muster.cli.errors import Exit, fail
from muster.cli.lookup import Collection, completer
from muster.cli.output import Format, FormatOption, print_structured, say, show_rows
from muster.cli.scopes import Cluster, Department, Project, Tenant, find_scope
from muster.cli.server import connect
from muster.cli.users import USERS
from muster.proto.api.identity import TENANT_ID, AccessRuleBody, AccessRuleCreation, Me, RoleBody

ROLES = Collection("role", "authorization/roles", RoleBody, paged=False)
RULES = Collection("access rule", "authorization/access-rules", AccessRuleBody)

Role = Annotated[str, typer.Argument(help='Such as "L1 researcher", or l1-researcher.')]
User = Annotated[str, typer.Option(metavar="EMAIL", autocompletion=completer(USERS))]
Group = Annotated[str, typer.Option(help="A group of the single sign-on provider.")]
App = Annotated[str, typer.Option(autocompletion=completer(APPS))]

list_roles = ROLES.list_command({"Role": lambda r: r.name, "Description": lambda r: r.description})


def describe_role(role: Role, output: FormatOption = Format.TEXT) -> None:
    found = _role(connect(), role)
    if not print_structured(found, output):
        say(f"{found.name}: {found.description}")
        permissions = [*found.permissions, *found.muster_permissions]
        show_rows(permissions, {"On": lambda p: p.resource_type, "May": lambda p: p.actions})


def list_rules(
    subject: Annotated[str, typer.Option(help="Only this user's, group's or application's.")] = "",
    output: FormatOption = Format.TEXT,
) -> None:
    show_rows(
        RULES.all(connect(), *[f"subjectId=={subject}"] * bool(subject)),
        {
            "ID": lambda r: r.id,
            "Subject": lambda r: r.subject_id,
            "Type": lambda r: r.subject_type,
            "Role": lambda r: r.role_name,
            "Scope": lambda r: f"{r.scope_type} {r.scope_name}",
            "Granted By": lambda r: r.created_by,
        },
        output,
        "No access rules.",
    )


def grant(
    role: Role,
    user: User = "",
    group: Group = "",
    app: App = "",
    project: Project = "",
    department: Department = "",
    cluster: Cluster = False,
    tenant: Tenant = False,
) -> None:
    if sum(map(bool, (user, group, app))) != 1:
        fail("say whom it is for, with one of --user, --group and --app", Exit.USAGE)
    session = connect()
    scope = find_scope(session, project=project, department=department, cluster=cluster, tenant=tenant)
    rule = AccessRuleCreation(
        subject_id=user or group or APPS.named(session, app).client_id,
        subject_type="user" if user else "group" if group else "app",
        role_id=_role(session, role).id,
        scope_type=scope.type,
        scope_id=scope.id or (session.call("GET", "me", Me).cluster_id if cluster else str(TENANT_ID)),
    )
    made = session.call("POST", RULES.path, AccessRuleBody, rule)
    say(f"Rule {made.id}: {made.subject_id} is {made.role_name} in {made.scope_type} {made.scope_name}.")


def revoke(rule_id: Annotated[int, typer.Argument(metavar="ID", help="From `muster access list`.")]) -> None:
    connect().call("DELETE", f"{RULES.path}/{rule_id}", object)
    say(f"Revoked rule {rule_id}.")


def _role(session: Session, name: str) -> RoleBody:
    roles = ROLES.all(session)
    if not (found := [role for role in roles if role.name.lower().replace(" ", "-") == name.lower().replace(" ", "-")]):
        fail(f"there is no role {name!r}; choose from {', '.join(role.name for role in roles)}", Exit.NOT_FOUND)
    return found[0]
