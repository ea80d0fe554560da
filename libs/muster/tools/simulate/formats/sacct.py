"""Reads Slurm's accounting records, as `sacct -P` or `sacct -p` prints them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from muster.proto.gangs import MAX_GANG_PODS
from muster.tools.simulate import SimulationError
from muster.tools.simulate.formats import gres
from muster.tools.simulate.notation import Numbers, Times
from muster.tools.simulate.sheet import Column, Layout, Row, Sheet, cells_of
from muster.tools.simulate.trace import MAX_SECONDS, NEVER_STARTED, Job, Trace, printable, tenant_name

LAYOUT = Layout(
    "sacct",
    tenant=("Account", "User"),
    required=(
        ("JobID", "JobIDRaw"),
        ("Submit", "Eligible"),
        ("Elapsed", "ElapsedRaw", "End"),
        ("AllocTRES", "ReqTRES", "AllocGRES", "ReqGRES"),
    ),
    advice="Export it with: sacct -a -X -P -S START -o JobID,Account,User,Submit,Start,Elapsed,AllocTRES,State",
)

_ID = re.compile(r"(\d[\d_\[\]%,:-]*)(\+\d+)?(\..+)?")
"""A job or a task of an array, then a component of a heterogeneous job, then a step."""
_ELAPSED = re.compile(r"(?:(\d{1,5})-)?(?:(\d{1,5}):)?(\d\d?):(\d\d(?:\.\d{1,6})?)")
_NODES = re.compile(r"(?:^|,)node=(\d{1,9}K?)(?:,|$)")
_SHARED = re.compile(r"\b(?:shard|mps)[=:]")
_UNSET = ("", "none", "unknown", "(null)", "n/a")
_WITHOUT_A_RUN = ("PENDING", "CANCELLED", "REVOKED", "DEADLINE")
_REMARKS = {
    "running": "had not ended, and are replayed for the time that they had run",
    "shared": "asked for shards or MPS, whose size the trace does not give, and are replayed without GPUs",
}
_FREE_TEXT = (
    *("JobName", "Constraints", "Comment", "AdminComment", "SystemComment", "Extra"),
    *("SubmitLine", "WorkDir", "StdIn", "StdOut", "StdErr"),
)
_LISTS = ("AllocTRES", "ReqTRES", "AllocGRES", "ReqGRES", "NodeList")
_SHAPES = {
    name: re.compile(pattern)
    for pattern, names in {
        r"\d\S*": ("JobID", "JobIDRaw", "Submit", "Elapsed", "ElapsedRaw", "NNodes"),
        r"\d.*|None|Unknown": ("Start", "End"),
        r"(\S+=\S+)?": ("AllocTRES", "ReqTRES"),
        r"[A-Z_]+( by \d+)?": ("State",),
    }.items()
    for name in names
}
_MAX_LINES = 1000
"""Of one row."""


def read(sheet: Sheet, tenant: str) -> Trace:
    trace, reader = Trace(), _Reader(sheet, tenant)
    jobs: dict[tuple[str, str, int], dict[str, Job]] = {}  # Each run of a job, by component.
    for row in _rows(sheet, reader.used):
        name, component, step = row.read(reader.id, _id)
        job = "it is a step of a job" if step else reader.job(row, name)
        if isinstance(job, str):
            trace.leave_out(row.line, job)
            continue
        components = jobs.setdefault((row[reader.cluster], name, job.submitted_ms), {})
        if earlier := components.get(component):
            trace.leave_out(row.line, "it repeats an earlier row's job, as where two exports overlap")
            job = max(earlier, job, key=lambda each: each.duration_ms)
        elif components:
            trace.leave_out(row.line, "it is a component of a heterogeneous job, which is replayed as one gang")
        components[component] = job
    trace.jobs = [_joined(list(components.values())) for components in jobs.values()]
    trace.warnings += [f"{count:,} of the jobs {_REMARKS[kind]}" for kind, count in reader.remarks.items() if count]
    if not any(job.gpu_milli for job in trace.jobs):
        trace.warnings.append("no job has GPUs; Slurm records them only if AccountingStorageTRES includes gres/gpu")
    return trace


class _Reader:
    def __init__(self, sheet: Sheet, tenant: str) -> None:
        self.used: list[Column] = []
        self.remarks: Counter[str] = Counter()

        def first(*names: str) -> Column | None:
            found = next(filter(None, map(sheet.column, names)), None)
            self.used += [found] if found else []
            return found

        self.id, self.cluster = first("JobID", "JobIDRaw"), first("Cluster")
        self._tenants = list(filter(None, map(first, [tenant] if tenant else LAYOUT.tenant)))
        self._submit, self._start, self._end = first("Submit", "Eligible"), first("Start"), first("End")
        self._raw, self._elapsed = first("ElapsedRaw"), first("Elapsed")
        self._state, self._nodes = first("State"), first("NNodes", "AllocNodes", "ReqNodes")
        self._alloc_tres, self._req_tres = first("AllocTRES"), first("ReqTRES")
        self._alloc_gres, self._req_gres = first("AllocGRES"), first("ReqGRES")
        moments = (self._submit, self._start, self._end)
        self._times = Times(lambda: (row[each] for row in _rows(sheet, self.used) for each in moments))
        self._numbers = Numbers(lambda: (row[self._raw] for row in _rows(sheet, self.used)), ".")

    def job(self, row: Row, name: str) -> Job | str:
        """The job, or why the row has none."""
        state = row[self._state].upper()
        if state.startswith("PENDING") or "[" in name or (self._start and _is_unset(row[self._start])):
            return NEVER_STARTED
        if (duration_ms := self._duration_ms(row)) is None:
            return "its run time is unknown"
        if not duration_ms and (state.startswith(_WITHOUT_A_RUN) or (self._alloc_tres and not row[self._alloc_tres])):
            return NEVER_STARTED
        tres = row[self._alloc_tres] or row[self._req_tres]
        nodes = gres.count(found[1]) if (found := _NODES.search(tres)) else row.read(self._nodes, _node_count)
        milli = (
            row.read(self._alloc_tres if row[self._alloc_tres] else self._req_tres, gres.tres_milli)
            or row.read(self._alloc_gres, gres.gres_milli)
            or row.read(self._req_gres, gres.gres_milli) * (1 if "PER_JOB" in row[self._req_gres] else nodes or 1)
        )
        self.remarks["running"] += state.startswith(("RUNNING", "SUSPENDED"))
        self.remarks["shared"] += not milli and bool(_SHARED.search(tres or row[self._alloc_gres]))
        tenant = next((each for each in self._tenants if not _is_unset(row[each])), self._tenants[0])
        return Job(
            tenant=row.read(tenant, tenant_name),
            submitted_ms=row.read(self._submit, self._times.read_ms),
            duration_ms=duration_ms,
            gpu_milli=milli,
            pods=nodes if nodes <= MAX_GANG_PODS else 0,
            name=printable(name[:512]),
            line=row.line,
        )

    def _duration_ms(self, row: Row) -> int | None:
        if self._raw:
            seconds = float(row.read(self._raw, self._numbers.read))
        elif self._elapsed and row[self._elapsed] != "INVALID":
            seconds = row.read(self._elapsed, _seconds)
        elif self._start and not _is_unset(row[self._end]):
            seconds = (row.read(self._end, self._times.read_ms) - row.read(self._start, self._times.read_ms)) / 1000
        else:
            return None
        return round(1000 * seconds) if 0 <= seconds <= MAX_SECONDS else None


def _joined(components: list[Job]) -> Job:
    if len(components) == 1:
        return components[0]
    sizes = {job.gpu_milli / (job.pods or 1) for job in components}
    return replace(
        components[0],
        duration_ms=max(job.duration_ms for job in components),
        gpu_milli=sum(job.gpu_milli for job in components),
        pods=sum(job.pods or 1 for job in components) if len(sizes) == 1 else 0,
    )


def _id(cell: str) -> tuple[str, str, str]:
    if not (found := _ID.fullmatch(cell)):
        raise ValueError("is not a job's id like 4101, 4101_7, 4101+1 or 4101.batch")
    return found[1], found[2] or "", found[3] or ""


def _seconds(cell: str) -> float:
    if not (found := _ELAPSED.fullmatch(cell)):
        raise ValueError("is not a time like 01:30:00 or 2-01:30:00")
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups())
    return ((24 * days + hours) * 60 + minutes) * 60 + seconds


def _node_count(cell: str) -> int:
    return gres.count(cell.partition("-")[0]) if cell else 0


def _is_unset(cell: str) -> bool:
    return cell.lower() in _UNSET


def _rows(sheet: Sheet, used: Sequence[Column]) -> Iterator[Row]:
    """sacct quotes nothing, so a job's name may hold the separator or a line break. The `used` cells are reliable."""
    separator, width = sheet.separator, len(sheet.header)
    names = _FREE_TEXT + (_LISTS if separator == "," else ())
    free = [column.place for name in names if (column := sheet.column(name))]
    shapes = [(column.place, shape) for name, shape in _SHAPES.items() if (column := sheet.column(name))]

    def is_likely(cells: list[str]) -> bool:
        return all(shape.fullmatch(cells[at].strip()) for at, shape in shapes if at < len(cells))

    lines, in_last_cell = sheet.lines(), False
    for line, text in lines:
        cells = cells_of(text, separator)
        if sheet.is_filler(cells):
            continue
        if not sheet.width <= len(cells) <= width or "".join(cells[sheet.width :]).strip():
            cells = text.split(separator)
        if len(cells) < sheet.width and in_last_cell and not (cells[1:] and is_likely(cells)):
            continue
        for _ in range(_MAX_LINES):
            if len(cells) >= width or len(cells) - 1 not in free or len(cells) == sheet.width == width:
                break
            cells += next(lines, (0, ""))[1].split(separator)[1:]
        if "".join(cells[sheet.width :]).strip() or (free and len(cells) > width):
            extra = len(cells) - width
            readings = (_merged(cells, at, extra, separator) for at in free if extra > 0)
            likely = list(filter(is_likely, readings))
            is_clear = len({tuple(each[column.place] for column in used) for each in likely}) == 1
            cells = likely[0] if is_clear else []
        if len(cells) < sheet.width:
            raise SimulationError(
                f"line {line}: its cells do not match the header's {sheet.width} columns; remove the row, "
                "or export again with -P and without the columns of free text, such as JobName"
            )
        in_last_cell = sheet.width - 1 in free and separator == "|"
        yield Row(line, cells)


def _merged(cells: list[str], at: int, extra: int, separator: str) -> list[str]:
    end = at + extra + 1
    return [*cells[:at], separator.join(cells[at:end]), *cells[end:]]
