"""CSV in which users' text stays text."""

import csv
import io
from collections.abc import Iterable
from datetime import datetime


def as_csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> bytes:
    out = io.StringIO()
    # Everything is quoted, since some spreadsheets split at semicolons.
    csv.writer(out, quoting=csv.QUOTE_ALL).writerows([header, *(map(_cell, row) for row in rows)])
    return out.getvalue().encode()


def _cell(value: object) -> str:
    """A spreadsheet takes what starts with an apostrophe for text, never for a formula."""
    text = value.isoformat() if isinstance(value, datetime) else "" if value is None else str(value)
    return f"'{text}" if text[:1].isspace() or text.startswith(("=", "+", "-", "@")) else text
