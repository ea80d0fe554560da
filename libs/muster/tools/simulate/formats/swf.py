"""Reads the Standard Workload Format of the Parallel Workloads Archive: 18 numbers a job, with -1 for unknown."""

import math
import re
from collections.abc import Iterator

from msgspec.structs import replace

from muster.tools.simulate import SimulationError
from muster.tools.simulate.sheet import TextFile
from muster.tools.simulate.trace import MAX_GPUS, MAX_SECONDS, NEVER_STARTED, Job, Trace

_FIELDS = 18
_TENANT_FIELDS = {"group": 13, "user": 12, "queue": 15, "partition": 16}
_NUMBER = re.compile(r"[-+]?(?:\d{1,18}\.?\d{0,18}|\.\d{1,18})(?:[eE][-+]?\d{1,2})?")
_START = re.compile(r";\s*UnixStartTime:\s*(\d{1,11})\b")
_PARTS = (2, 3, 4)
"""The statuses of one stretch of a job that was suspended and resumed."""
_CANCELLED = 5

_Record = dict[int, float]
"""A job's fields, by the format's own numbering from 1."""


def is_swf(file: TextFile) -> bool:
    first = next((cells for _, cells in _lines(file)), [])
    return ".swf" in map(str.lower, file.suffixes) or (len(first) >= _FIELDS and all(map(_NUMBER.fullmatch, first)))


def read(file: TextFile, tenant: str) -> Trace:
    """A processor is taken as a GPU."""
    if tenant and tenant.lower() not in _TENANT_FIELDS:
        raise SimulationError(f"--tenant: the Standard Workload Format has {', '.join(_TENANT_FIELDS)}, not {tenant!r}")
    trace = Trace()
    has_groups = tenant or any(record[_TENANT_FIELDS["group"]] >= 0 for _, record in _records(file))
    if not has_groups:
        trace.warnings.append("no job has a group, so the tenants are the users")
    tenant = tenant.lower() or ("group" if has_groups else "user")
    start_ms = 1000 * next((int(found[1]) for text in file.lines() if (found := _START.match(text.strip()))), 0)
    whole: set[float] = set()
    parts: dict[float, list[Job]] = {}
    for line, record in _records(file):
        if isinstance(job := _job(line, record, tenant, start_ms), str):
            trace.leave_out(line, job)
        elif record[11] in _PARTS:
            parts.setdefault(record[1], []).append(job)
        else:
            whole.add(record[1])
            trace.jobs.append(job)
    for number, jobs in parts.items():
        if number not in whole:
            trace.jobs.append(replace(jobs[0], duration_ms=sum(job.duration_ms for job in jobs)))
        for job in jobs[number not in whole :]:
            trace.leave_out(job.line, "it is one stretch of a suspended job, which is replayed whole")
    return trace


def _job(line: int, record: _Record, tenant: str, start_ms: int) -> Job | str:
    """The job, or why the record has none."""
    submitted, seconds, allocated, requested = record[2], record[4], record[5], record[8]
    processors = allocated if allocated > 0 else requested
    if seconds < 0 or (not seconds and record[11] == _CANCELLED):
        return NEVER_STARTED
    if processors <= 0 or submitted < 0:
        return "its processors or its time of submission are unknown"
    if seconds > MAX_SECONDS or processors > MAX_GPUS:
        raise SimulationError(f"line {line}: the job is over the limit of ten years or {MAX_GPUS:,} processors")
    who = record[_TENANT_FIELDS[tenant]]
    return Job(
        tenant=f"{tenant}-{who:.0f}" if who >= 0 else f"no-{tenant}",
        submitted_ms=start_ms + round(1000 * submitted),
        duration_ms=round(1000 * seconds),
        gpu_milli=math.ceil(1000 * processors),
        name=f"{record[1]:.0f}",
        line=line,
    )


def _records(file: TextFile) -> Iterator[tuple[int, _Record]]:
    for line, cells in _lines(file):
        if len(cells) < _FIELDS:
            raise SimulationError(f"line {line}: {len(cells)} fields where the Standard Workload Format has {_FIELDS}")
        if odd := next((cell for cell in cells[:_FIELDS] if not _NUMBER.fullmatch(cell)), None):
            raise SimulationError(f"line {line}: field {cells.index(odd) + 1}, {odd[:40]!r}, is not a number")
        yield line, dict(enumerate(map(float, cells[:_FIELDS]), 1))


def _lines(file: TextFile) -> Iterator[tuple[int, list[str]]]:
    for line, text in enumerate(file.lines(), 1):
        if cells := text.partition(";")[0].replace("\x1a", "").split():
            yield line, cells
