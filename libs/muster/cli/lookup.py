"""Turns the names that users type into the API's ids, and completes them in the shell."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

import typer

from muster.cli.client import ClientError
from muster.cli.client.session import Session
from muster.cli.client.transport import Query
from muster.cli.errors import Exit, fail
from muster.cli.output import Columns, Format, FormatOption, print_structured, say, show_rows
from muster.cli.server import connect
from muster.cli.text import plain
from muster.proto.api.organisation import DepartmentBody, ProjectBody

T = TypeVar("T")

COMPLETION_SECONDS = 2

YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. Without a terminal, it never asks.")]


@dataclass(frozen=True)
class Collection(Generic[T]):
    """One of the API's lists, with the commands that are the same for all of them."""

    noun: str
    """Also the name of its group of commands."""
    path: str
    row: type[T]
    key: str = "name"
    paged: bool = True

    def all(self, session: Session, *filters: str) -> list[T]:
        if not self.paged:
            return session.call("GET", self.path, list[self.row])  # type: ignore[name-defined]
        return list(session.rows(self.path, self.row, {"filterBy": list(filters)}))

    def named(self, session: Session, name: str) -> T:
        """Most names are in lower case, but a pool that is named by a node's label need not be."""
        for wanted in dict.fromkeys((name, name.lower())):
            for row in self.all(session, f"{self.key}=={wanted}"):
                if getattr(row, self.key) == wanted:
                    return row
        raise ClientError(
            f"there is no {self.noun} {name!r} that you may see; `muster {self.noun} list` shows them", 404
        )

    def path_of(self, session: Session, name: str) -> str:
        row: Any = self.named(session, name)
        return f"{self.path}/{row.id}"

    def list_command(self, columns: Columns[T], if_none: str = "") -> Callable[..., None]:
        def list_(output: FormatOption = Format.TEXT) -> None:
            show_rows(self.all(connect()), columns, output, if_none)

        return list_

    def describe_command(self, show: Callable[[T], None]) -> Callable[..., None]:
        """A decorator for the function that prints one row as text."""

        def describe(
            name: Annotated[str, typer.Argument(autocompletion=completer(self))], output: FormatOption = Format.TEXT
        ) -> None:
            if not print_structured(row := self.named(connect(), name), output):
                show(row)

        return describe

    def delete_command(self, metavar: str = "name") -> Callable[..., None]:
        def delete(
            name: Annotated[str, typer.Argument(metavar=metavar, autocompletion=completer(self))],
            yes: YesOption = False,
        ) -> None:
            session = connect()
            delete_if_confirmed(session, self.path_of(session, name), f"{self.noun} {name}", yes)

        return delete


def delete_if_confirmed(session: Session, path: str, what: str, yes: bool, query: Query | None = None) -> None:
    if not yes and sys.stdin.isatty() and not typer.confirm(plain(f"Delete {what}?"), err=True):
        fail("nothing was deleted")
    session.call("DELETE", path, object, query=query)
    say(f"Deleted {what}.")


PROJECTS = Collection("project", "org-unit/projects", ProjectBody)
DEPARTMENTS = Collection("department", "org-unit/departments", DepartmentBody)


def completer(collection: Collection[Any]) -> Callable[[str], list[str]]:
    def names(session: Session) -> list[str]:
        return [getattr(row, collection.key) for row in collection.all(session)]

    return lambda incomplete: completions(names, incomplete)


def completions(names: Callable[[Session], list[str]], incomplete: str) -> list[str]:
    """A failure offers nothing. So does a name that a shell could take for more than a word."""
    with suppress(ClientError):
        session = connect(quiet=True)
        session.transport.timeout_seconds = COMPLETION_SECONDS
        return sorted(
            {n for n in names(session) if n.startswith(incomplete) and all(c.isalnum() or c in "-._@" for c in n)}
        )
    return []


ProjectOption = Annotated[
    str,
    typer.Option("--project", "-p", autocompletion=completer(PROJECTS), help="Default: that of `muster project set`."),
]


def chosen_project(session: Session, name: str) -> ProjectBody:
    """Someone with only one project need not name it."""
    if name := name or session.project:
        return PROJECTS.named(session, name)
    projects = PROJECTS.all(session)
    if not projects:
        fail("you have no project; ask an administrator for a role in one, or `muster project create`", Exit.NOT_FOUND)
    if len(projects) > 1:
        names = ", ".join(project.name for project in projects[:5]) + ", ..." * (len(projects) > 5)
        fail(f"which project? Pass -p, or run `muster project set NAME`, with one of {names}", Exit.USAGE)
    return projects[0]
