"""Formats a report as tables of text, for both the terminal and the HTML page."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from muster.proto.units import format_duration
from muster.tools.simulate.results import PolicyResult, Report, Waits

MAX_NOTES = 10


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def assumptions(report: Report) -> str:
    model = report.model
    checkpoints = f"every {format_duration(model.checkpoint_ms)}" if model.checkpoint_ms else "never"
    return (
        f"{report.jobs:,} jobs on {model.nodes:,} simulated nodes of {model.gpus_per_node} GPUs. "
        f"Jobs checkpoint {checkpoints}, evicted pods exit in {format_duration(model.grace_ms)}, "
        f"and run times are {'declared' if model.declare_runtimes else 'not declared'}."
    )


def summary(report: Report) -> Table:
    columns = [_figures(result) for result in report.policies]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    return Table("Summary", ["", *(result.policy for result in report.policies)], rows)


def waits_by_size(report: Report) -> Table:
    sizes = {size: [size] for result in report.policies for size in result.wait_by_size}
    return _waits(report, "Wait by job size", ["GPUs"], sizes, lambda result: result.wait_by_size)


def waits_by_tenant(report: Report) -> Table:
    tenants = {
        name: [name, "-" if tenant.quota_gpus < 0 else f"{tenant.quota_gpus:,.10g}"]
        for name, tenant in report.tenants.items()
    }
    return _waits(report, "Wait by tenant", ["Tenant", "Quota"], tenants, lambda result: result.wait_by_tenant)


def notes(report: Report) -> Iterator[str]:
    """The rows and jobs that were left out, and the violations."""
    yield from (f"{rows}." for rows in report.left_out)
    for job in report.never_fit[:MAX_NOTES]:
        yield f"Line {job.line} ({job.workload or job.tenant}, {job.gpus:,.10g} GPUs) was left out: {job.reason}."
    if len(report.never_fit) > MAX_NOTES:
        yield f"{len(report.never_fit) - MAX_NOTES:,} more jobs were left out; -o json lists them."
    for result in report.policies:
        yield from (f"Violation under {result.policy}: {text}." for text in result.violation_examples[:MAX_NOTES])


def _figures(result: PolicyResult) -> dict[str, str]:
    held = result.useful_gpu_hours + result.lost_gpu_hours
    return {
        "Jobs completed": f"{result.completed:,}",
        "Violations": f"{result.violations:,}",
        "GPU allocation": f"{result.allocation:.1%}",
        "Wait, mean": _time(result.wait.mean_seconds),
        "Wait, p50": _time(result.wait.p50_seconds),
        "Wait, p95": _time(result.wait.p95_seconds),
        "Turnaround, mean": _time(result.mean_turnaround_seconds),
        "Makespan": _time(result.makespan_seconds),
        "Jobs interrupted": f"{result.interrupted_jobs:,}",
        **{f"Pods evicted: {cause}": f"{pods:,}" for cause, pods in result.evictions.items()},
        "GPU-hours lost": f"{result.lost_gpu_hours:,.1f} ({result.lost_gpu_hours / (held or 1):.2%})",
    }


def _waits(
    report: Report,
    title: str,
    header: list[str],
    groups: dict[str, list[str]],
    waits_of: Callable[[PolicyResult], dict[str, Waits]],
) -> Table:
    """A row for each group and policy. Only a group's first row has its labels."""
    rows = []
    for group, labels in groups.items():
        found = [(result.policy, waits) for result in report.policies if (waits := waits_of(result).get(group))]
        for index, (policy, waits) in enumerate(found):
            times = map(_time, (waits.mean_seconds, waits.p50_seconds, waits.p95_seconds))
            rows.append([*("" if index else label for label in labels), policy, f"{waits.jobs:,}", *times])
    return Table(title, [*header, "Policy", "Jobs", "Mean", "p50", "p95"], rows)


def _time(seconds: float) -> str:
    return format_duration(1000 * round(seconds))
