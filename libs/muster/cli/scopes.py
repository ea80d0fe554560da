"""The options that choose a scope (a project, a department, the cluster or the tenant), and its lookup."""

from typing import Annotated, Any, NamedTuple

import typer

from muster.cli.client.session import Session
from muster.cli.errors import Exit, fail
from muster.cli.lookup import DEPARTMENTS, PROJECTS, completer

Project = Annotated[str, typer.Option("--project", "-p", autocompletion=completer(PROJECTS), help="A project's name.")]
Department = Annotated[
    str, typer.Option("--department", "-d", autocompletion=completer(DEPARTMENTS), help="A department's name.")
]
Cluster = Annotated[bool, typer.Option("--cluster", help="The whole cluster.")]
Tenant = Annotated[bool, typer.Option("--tenant", help="The widest scope, which also holds users and applications.")]


class Scope(NamedTuple):
    type: Any
    id: str
    """Empty for the cluster and the tenant."""
    title: str

    @property
    def fields(self) -> dict[str, str]:
        """As the API's policies and assets take it."""
        return {"scope": self.type} | ({f"{self.type}Id": self.id} if self.id else {})


def find_scope(session: Session, **options: str | bool) -> Scope:
    """The scope that one of the command's `options` names, such as `project="vision"` or `cluster=True`."""
    given = [(kind, name) for kind, name in options.items() if name]
    if len(given) != 1:
        fail(f"for whom? Pass exactly one of {', '.join(f'--{kind}' for kind in options)}", Exit.USAGE)
    [(kind, name)] = given
    if isinstance(name, bool):
        return Scope(kind, "", f"the {kind}")
    unit = PROJECTS.named(session, name) if kind == "project" else DEPARTMENTS.named(session, name)
    return Scope(kind, unit.id, f"{kind} {name}")
