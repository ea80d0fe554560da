"""A benchmark's results."""

from typing import NamedTuple

from rich import box
from rich.table import Table
from rich.text import Text


class Row(NamedTuple):
    name: str
    ours: str
    against: str
    ratio: str
    target: str
    met: bool | None
    """None for a figure that has no target."""


def as_table(rows):
    table = Table("Benchmark", "Muster", "Against", "Ratio", "Target", "", box=box.MARKDOWN)
    for row in rows:
        verdict = {True: Text("met", "green"), False: Text("missed", "red"), None: Text()}[row.met]
        table.add_row(*map(Text, row[:5]), verdict)
    return table
