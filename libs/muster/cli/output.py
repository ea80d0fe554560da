"""What commands print: tables for people, and the API's own bodies for scripts."""

import json
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, TypeVar

import msgspec
import typer

from muster.cli.errors import Exit, fail
from muster.cli.text import cell, plain, table

T = TypeVar("T")
Columns = Mapping[str, Callable[[T], object]]


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    YAML = "yaml"


FormatOption = Annotated[Format, typer.Option("--output", "-o", help="JSON and YAML have every field.")]


def say(message: object) -> None:
    typer.echo(plain(message))


def note(message: object) -> None:
    """For the person, not for the pipe."""
    typer.echo(plain(message), err=True)


def ask(what: str, otherwise: str, *, hidden: bool = False, twice: bool = False) -> str:
    """Prompt for a value. `otherwise` says how to give it where there is no terminal."""
    if not sys.stdin.isatty():
        fail(f"{what}: there is no terminal to ask in; {otherwise}", Exit.USAGE)
    return str(typer.prompt(what, hide_input=hidden, confirmation_prompt=twice, err=True))


def print_structured(value: object, output: Format) -> bool:
    """Print `value` if the format is one for scripts, and say whether it was. Both escape control characters."""
    if output is Format.JSON:
        typer.echo(json.dumps(msgspec.to_builtins(value), indent=2))
    elif output is Format.YAML:
        import yaml

        typer.echo(yaml.safe_dump(msgspec.to_builtins(value), sort_keys=False), nl=False)
    return output is not Format.TEXT


def show_rows(rows: Sequence[T], columns: Columns[T], output: Format = Format.TEXT, if_none: str = "") -> None:
    if print_structured(rows, output):
        return
    if if_none and not rows:
        note(if_none)
    else:
        show_table(list(columns), ([read(row) for read in columns.values()] for row in rows))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    first, *rest = table(header, rows, shutil.get_terminal_size().columns if sys.stdout.isatty() else None)
    typer.echo("\n".join([typer.style(first, bold=True), *rest]))


def show_facts(facts: Mapping[str, object]) -> None:
    """A line for each that has a value."""
    known = {f"{name}:": cell(value) for name, value in facts.items() if value not in (None, "", [])}
    width = max(map(len, known), default=0) + 2
    typer.echo("\n".join(f"{plain(name):<{width}}{value}" for name, value in known.items()))


def heading(text: str) -> None:
    typer.secho(f"\n{text}", bold=True)


def age(moment: datetime | None) -> str:
    """Its largest unit, such as 5m."""
    if moment is None:
        return ""
    seconds = max(0, int((datetime.now(UTC) - moment).total_seconds()))
    units = (("d", 86_400), ("h", 3600), ("m", 60))
    return next((f"{seconds // size}{unit}" for unit, size in units if seconds >= 2 * size), f"{seconds}s")


def when(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if moment else ""


def size(count_bytes: float | None) -> str:
    if count_bytes is None:
        return ""
    scale, unit = next((each for each in ((2**40, "Ti"), (2**30, "Gi")) if count_bytes >= each[0]), (2**20, "Mi"))
    return f"{round(count_bytes / scale, 1):g}{unit}" if count_bytes else "0"
