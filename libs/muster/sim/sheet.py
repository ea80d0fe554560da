"""The rows of a CSV file, whatever its encoding, its separator and the titles above its header."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from muster.sim import SimulationError

MAX_FILE_BYTES = 512 * 2**20
MAX_TITLE_LINES = 100

_SEPARATORS = ",;\t|"
_HEAD_CHARS = 2**18
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_PACKED = {b"PK\x03\x04": "a workbook or zip file", b"\xd0\xcf\x11\xe0": "a workbook", b"\x1f\x8b": "compressed"}


class Sheet:
    """`fields` gives the names that each field's column may have. All but the `optional` ones must be there."""

    def __init__(self, path: Path, fields: Mapping[str, tuple[str, ...]], optional: frozenset[str]) -> None:
        self._data = _read(path)
        self._encoding = _encoding(self._data)
        self._header_line, self.separator, self._header = self._find_header(fields, optional)
        self._columns = [_column(self._header, names) for names in fields.values()]
        self.names = {
            field: self._header[column].strip()
            for field, column in zip(fields, self._columns, strict=True)
            if column is not None
        }
        """Each field's column, as the file spells it."""

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and its cells in the order of `fields`. A missing column is blank."""
        lines = islice(self._text(), self._header_line, None)
        rows = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        width = max(index for index, name in enumerate(self._header, 1) if name.strip())
        needed = 1 + max(column or 0 for column in self._columns)
        line = self._header_line + 1
        try:
            for row in rows:
                if "".join(row).strip() and row != self._header and not (len(row) == 1 and row[0].startswith("#")):
                    if len(row) < needed or "".join(row[width:]).strip():
                        raise SimulationError(
                            f"line {line}: {len(row)} cells where the header has {width}, starting {row[0][:40]!r}; "
                            f"complete or remove the row, and quote any cell that holds {self.separator!r}"
                        )
                    yield line, ["" if column is None else row[column].strip() for column in self._columns]
                line = self._header_line + rows.line_num + 1
        except csv.Error as error:
            raise SimulationError(f"line {line}: {error}; look for a quote that is not closed") from None

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self._data), self._encoding, errors="replace")

    def _find_header(
        self, fields: Mapping[str, tuple[str, ...]], optional: frozenset[str]
    ) -> tuple[int, str, list[str]]:
        missing = required = [names for field, names in fields.items() if field not in optional]
        for line, text in enumerate(self._text().read(_HEAD_CHARS).split("\n")[: MAX_TITLE_LINES + 1], 1):
            for separator in _SEPARATORS:
                row = next(csv.reader([text[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
                absent = [names for names in required if _column(row, names) is None]
                if not absent:
                    return line, separator, row
                missing = min(missing, absent, key=len)
        wanted = "; ".join(" or ".join(names) for names in missing)
        raise SimulationError(f"no header with these columns in the first {MAX_TITLE_LINES} lines: {wanted}")


def _read(path: Path) -> bytes:
    too_large = SimulationError(f"larger than the limit of {MAX_FILE_BYTES // 2**20} MiB; replay a part at a time")
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise too_large
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)  # A pipe has no size.
    except OSError as error:
        raise SimulationError(error.strerror) from None
    if len(data) > MAX_FILE_BYTES:
        raise too_large
    for signature, kind in _PACKED.items():
        if data.startswith(signature):
            raise SimulationError(f"the file is {kind}; save it as CSV")
    return data


def _encoding(data: bytes) -> str:
    if marked := next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None):
        return marked
    if 0 in data[:2]:
        return "utf-16-le" if data[0] else "utf-16-be"
    try:
        data.decode()
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def _column(header: list[str], names: tuple[str, ...]) -> int | None:
    keys = {_key(name) for name in names}
    found = [index for index, cell in enumerate(header) if _key(cell) in keys]
    if len(found) > 1:
        first, second = (f"{index + 1} ({header[index].strip()})" for index in found[:2])
        raise SimulationError(f"columns {first} and {second} mean the same; remove or rename one")
    return found[0] if found else None


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
