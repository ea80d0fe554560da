"""Groups of commands that import a command only when it runs. Listing them, in help or completion, imports nothing."""

import importlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup

from muster.cli.client import ClientError
from muster.cli.errors import Exit, fail

_HELP = ["-h", "--help"]


class Entry(NamedTuple):
    target: "str | CommandTable"
    """`module:name` of a function in muster.cli, or a further table."""
    summary: str
    """Its line in its group's help. Its own help is the function's docstring, if that has one."""
    hidden: bool = False
    default: str = ""
    """Of a group: the command that runs when none is named."""


CommandTable = Mapping[str, Mapping[str, Entry]]
"""Commands by name, under the headings that help shows."""


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta[__name__] = len(args) - args.index("--") - 1 if "--" in args else 0
        return super().parse_args(ctx, args)


def split_at_dashes(ctx: typer.Context, words: list[str]) -> tuple[list[str], list[str]]:
    """A command's arguments before `--`, and after it."""
    own = max(0, len(words) - ctx.meta[__name__])
    return words[:own], words[own:]


def build_app(group: Entry, *, top: bool = False) -> typer.Typer:
    assert not isinstance(group.target, str)
    table: CommandTable = group.target
    entries = {name: entry for section in table.values() for name, entry in section.items()}

    class Group(TyperGroup):
        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings)
            for name, entry in entries.items():
                self.add_command(TyperCommand(name, help=entry.summary, hidden=entry.hidden))

        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            unnamed = args[0].startswith("-") and args[0] not in _HELP if args else not ctx.resilient_parsing
            return super().parse_args(ctx, [group.default, *args] if group.default and unnamed else args)

        def resolve_command(self, ctx: Any, args: list[str]) -> Any:
            name, _, rest = super().resolve_command(ctx, args)
            return name, _load(name, entries[name]) if name else None, rest

        def format_commands(self, ctx: Any, formatter: Any) -> None:
            width = max(map(len, entries))
            for title, section in table.items():
                with formatter.section(title):
                    formatter.write_dl([(n.ljust(width), e.summary) for n, e in section.items() if not e.hidden])

        def invoke(self, ctx: Any) -> Any:
            try:
                return super().invoke(ctx)
            except ClientError as error:
                fail(error, Exit.of_status(error.status))

    app = typer.Typer(
        cls=Group,
        help=group.summary,
        no_args_is_help=True,
        add_completion=top,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": _HELP, "max_content_width": 120},
    )
    app.callback()(lambda: None)
    return app


def _load(name: str, entry: Entry) -> Any:
    if not isinstance(entry.target, str):
        return typer.main.get_group(build_app(entry))
    module, attribute = entry.target.split(":")
    function = getattr(importlib.import_module(f"muster.cli.{module}"), attribute)
    holder = typer.Typer(rich_markup_mode=None)
    holder.command(name, cls=_Command, help=function.__doc__ or entry.summary)(function)
    return typer.main.get_group(holder).commands[name]
