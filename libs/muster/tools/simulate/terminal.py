"""Prints progress bars and the report on a terminal."""

import io
import sys

import rich.table
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from muster.tools.simulate import tables
from muster.tools.simulate.results import Report


def progress_bars() -> Progress:
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), "jobs", TimeElapsedColumn()
    hidden = not sys.stderr.isatty()
    return Progress(*columns, console=Console(stderr=True), transient=True, disable=hidden, refresh_per_second=4)


def show(report: Report) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a letter of a tenant's name.
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(tables.assumptions(report), end="\n\n")
    for title, header, rows in (tables.waits_by_tenant(report), tables.waits_by_size(report), tables.summary(report)):
        table = rich.table.Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
        for index, heading in enumerate(header):
            table.add_column(heading, justify="right" if index else "left", overflow="fold")
        for row in rows:
            table.add_row(*row)
        console.print(table)
    for note in tables.notes(report):
        console.print(note, soft_wrap=True)
