"""A reader of YAML and JSON files, with limits on size, depth and aliases.

YAML is assembled here from the C parser's events. Its own composer recurses until the process crashes, expands
aliases without bound, lets a repeated key hide an object, and forgets that `1.10` was not written `1.1`.
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

MAX_FILE_BYTES = 512 * 2**20
MAX_DEPTH = 200
MAX_ALIASED_VALUES = 10_000_000

_SUFFIXES = (".yaml", ".yml", ".json")
_NUMBER = re.compile(r"[-+]?(?:([0-9]{1,30})|(?:[0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,3})?)")


class ManifestError(Exception):
    """The input cannot be read. The text names the file and, where there is one, the object and field."""


@dataclass(frozen=True, slots=True)
class Unquoted:
    """A number or boolean, until the field that it is in says whether its text or its value is meant."""

    text: str
    value: bool | int | float


_WORDS: dict[str, Unquoted | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **{
        text: Unquoted(text, word in ("true", "yes", "on"))
        for word in ("true", "yes", "on", "false", "no", "off")
        for text in (word, word.title(), word.upper())
    },
}
_JSON = msgspec.json.Decoder(float_hook=lambda text: Unquoted(text, float(text)))


def read_documents(paths: Iterable[str | Path]) -> Iterator[tuple[str, Any]]:
    """Each document that is not empty, with the name of its file. `-` is standard input."""
    for path in (file for given in paths for file in _files(Path(given))):
        name = "standard input" if str(path) == "-" else str(path)
        try:
            yield from ((name, document) for document in parse_documents(_read(path)))
        except OSError as error:
            raise ManifestError(f"{name}: {error.strerror}") from None
        except ManifestError as error:
            raise ManifestError(f"{name}: {error}") from None


def parse_documents(text: str) -> Iterator[Any]:
    """Each document that is not empty."""
    try:
        yield from (document for document in _parse(text) if document is not None)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = " ".join(filter(None, (error.problem, error.context)))
        hint = "; is it a tab, or a ``` from a pasted page?" if "cannot start any token" in problem else ""
        raise ManifestError(f"{line}{problem}{hint}") from None
    except yaml.YAMLError as error:
        raise ManifestError(f"not YAML or JSON: {str(error).splitlines()[0]}") from None


def mappings_in(document: Any) -> Iterator[dict[str, Any]]:
    """Every mapping at any depth, outer ones first. The caller may change each before its contents are visited."""
    pending = [document]
    for part in pending:
        if isinstance(part, dict):
            yield part
            pending += part.values()
        elif isinstance(part, list):
            pending += part


def _files(path: Path) -> list[Path]:
    if str(path) == "-" or not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in _SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not found:
        raise ManifestError(f"{path}: the folder holds no {', '.join(_SUFFIXES)} files")
    return found


def _read(path: Path) -> str:
    too_large = ManifestError(f"larger than the limit of {MAX_FILE_BYTES // 2**20} MiB; split it into several files")
    if str(path) != "-" and path.stat().st_size > MAX_FILE_BYTES:
        raise too_large
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise too_large
    # Names and quantities are ASCII, so a legacy code page can spoil only comments and free text.
    return data.decode(json.detect_encoding(data), errors="replace").replace("\ufeff", "")


def _parse(text: str) -> Iterable[Any]:
    if re.match(r"\s*[{\[]", text):
        try:
            return _JSON.decode_lines(text)
        except msgspec.DecodeError:
            pass  # It may be YAML in flow style. If it is not, that parser names the line.
        except RecursionError:
            raise ManifestError(f"nested deeper than the limit of {MAX_DEPTH} levels") from None
    return _Assembler().documents(text)


@dataclass(slots=True)
class _Open:
    """A mapping or list that has not ended yet."""

    items: list[Any]
    start: Any
    values_before: int


class _Assembler:
    def __init__(self) -> None:
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        self._aliased = 0

    def documents(self, text: str) -> Iterator[Any]:
        stack: list[_Open] = []
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            self._values += 1
            if isinstance(event, yaml.ScalarEvent):
                value = _plain(event.value) if event.implicit[0] else event.value
                if event.anchor:
                    self._anchors[event.anchor] = value, 1
            elif isinstance(event, yaml.CollectionStartEvent):
                if len(stack) == MAX_DEPTH:
                    raise _error(event, f"nested deeper than the limit of {MAX_DEPTH} levels")
                stack.append(_Open([], event, self._values))
                continue
            elif isinstance(event, yaml.CollectionEndEvent):
                value = self._close(stack.pop())
            elif isinstance(event, yaml.AliasEvent):
                value = self._follow(event)
            else:
                continue
            if stack:
                stack[-1].items.append(value)
            else:
                yield value

    def _close(self, ended: _Open) -> Any:
        value = _mapping(ended) if isinstance(ended.start, yaml.MappingStartEvent) else ended.items
        if ended.start.anchor:
            self._anchors[ended.start.anchor] = value, self._values - ended.values_before
        return value

    def _follow(self, alias: yaml.AliasEvent) -> Any:
        if alias.anchor not in self._anchors:
            raise _error(alias, f"alias *{alias.anchor} does not follow a complete anchor of that name")
        value, size = self._anchors[alias.anchor]
        self._values += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise _error(alias, f"aliases expand to more than the limit of {MAX_ALIASED_VALUES:,} values")
        return value


def _plain(text: str) -> str | Unquoted | None:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] <= "9" and (number := _NUMBER.fullmatch(text)):
        return Unquoted(text, int(text) if number[1] else float(text))
    return text


def _mapping(ended: _Open) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for written, value in zip(ended.items[::2], ended.items[1::2], strict=True):
        key = written.text if isinstance(written, Unquoted) else written
        if not isinstance(key, str):
            raise _error(ended.start, "a key is not text; if this is a template, render it first")
        if key in mapping:
            raise _error(ended.start, f"key {key!r} is repeated in the mapping that starts here; is a --- missing?")
        mapping[key] = value
    if "<<" in mapping:
        merged = mapping.pop("<<")
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise _error(ended.start, "<< merges only mappings")
            mapping = other | mapping
    return mapping


def _error(event: Any, problem: str) -> ManifestError:
    return ManifestError(f"line {event.start_mark.line + 1}: {problem}")
