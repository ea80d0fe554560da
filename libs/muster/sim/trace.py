"""Job traces: the Philly layout, and what `muster usage export` writes."""

import math
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import msgspec

from muster.proto.gangs import MAX_GANG_PODS
from muster.sim import SimulationError
from muster.sim.notation import Numbers, Times
from muster.sim.sheet import Sheet

DEFAULT_PRIORITY = 50
MAX_TENANTS = 10_000
MAX_GPUS = 1_000_000
MAX_SECONDS = 3653 * 86_400
"""Ten years: the longest job, and the longest time from the first submission to the last."""

_FIELDS = {
    "tenant": ("cluster", "queue"),
    "submitted": ("timestamp", "submitted"),
    "duration": ("duration", "duration_seconds"),
    "gpus": ("num_gpus", "gpus"),
    "pods": ("pods",),
    "priority": ("priority",),
    "name": ("workload",),
}
_OPTIONAL = frozenset({"pods", "priority", "name"})
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_ESCAPE = re.compile(r"^'(?=[=+\-@\t\r])")


class Job(msgspec.Struct, frozen=True, gc=False):
    tenant: str
    submitted_ms: int
    duration_ms: int
    gpu_milli: int
    pods: int = 0
    """0 if the trace does not say."""
    priority: int = DEFAULT_PRIORITY
    name: str = ""
    line: int = 0

    @property
    def preemptible(self) -> bool:
        return self.priority < 100


def read_trace(path: Path) -> list[Job]:
    """The jobs in order of submission, and of the file where that is equal."""
    try:
        jobs = sorted(_jobs(Sheet(path, _FIELDS, _OPTIONAL)), key=lambda job: job.submitted_ms)
        if not jobs:
            raise SimulationError("there are no jobs below the header")
        if jobs[-1].submitted_ms - jobs[0].submitted_ms > 1000 * MAX_SECONDS:
            lines = f"lines {jobs[0].line} and {jobs[-1].line}"
            raise SimulationError(f"{lines} are further apart than the limit of ten years; check their dates")
        _check_tenants(jobs)
    except SimulationError as error:
        raise SimulationError(f"{path}: {error}") from None
    return jobs


def _jobs(sheet: Sheet) -> list[Job]:
    times = Times(lambda: (cells[1] for _, cells in sheet))
    numbers = Numbers(lambda: (c for _, cells in sheet for c in cells[2:6]), "." if sheet.separator == "," else None)

    def amount(least: int, most: int, scale: int = 1, blank: int | None = None) -> Callable[[str], int]:
        @lru_cache(maxsize=2**16)
        def read(text: str) -> int:
            if not text and blank is not None:
                return blank
            value = numbers.read(text)
            if not least <= value <= most or (scale == 1 and value % 1):
                raise ValueError(f"is not a {'whole ' * (scale == 1)}number from {least:,} to {most:,}")
            return math.ceil(value * scale)

        return read

    readers: list[Callable[[str], str | int]] = [
        _tenant,
        times.read_ms,
        amount(0, MAX_SECONDS, scale=1000),
        amount(0, MAX_GPUS, scale=1000),
        amount(1, MAX_GANG_PODS, blank=0),
        amount(-(2**31), 2**31 - 1, blank=DEFAULT_PRIORITY),
        _text,
    ]
    jobs = []
    for line, cells in sheet:
        values = []
        for field, read, cell in zip(_FIELDS, readers, cells, strict=True):
            try:
                values.append(read(cell))
            except ValueError as error:
                fault = f"{cell[:40]!r} {error}" if cell else "is blank; fill it in or remove the row"
                raise SimulationError(f"line {line}: {sheet.names[field]} {fault}") from None
        jobs.append(Job(*values, line=line))  # type: ignore[arg-type, misc]
    return jobs


def _check_tenants(jobs: list[Job]) -> None:
    lines = {job.tenant: job.line for job in reversed(jobs)}
    if len(lines) > MAX_TENANTS:
        raise SimulationError(f"{len(lines):,} tenants are more than the limit of {MAX_TENANTS:,}")
    spellings: dict[str, str] = {}
    for tenant, line in lines.items():
        if (other := spellings.setdefault(tenant.casefold(), tenant)) != tenant:
            raise SimulationError(
                f"line {line}: tenant {tenant!r} differs only in case from {other!r} on line {lines[other]}; "
                "spell them alike, or rename one"
            )


@lru_cache(maxsize=2**16)
def _tenant(cell: str) -> str:
    if not (name := _text(cell)):
        raise ValueError("is not a name")
    return name


def _text(cell: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", _ESCAPE.sub("", cell)).split())
    if len(text) > 512 or _CONTROL.search(text):
        raise ValueError("is not a name of up to 512 printable characters")
    return text
