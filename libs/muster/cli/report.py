"""`muster report`."""

import sys
from typing import Annotated, Literal

import typer

from muster.cli.output import Format, note, print_structured, show_table
from muster.cli.server import connect
from muster.proto.api.reports import Consumption, ConsumptionReport

_PATH = "org-unit/reports/consumption"
Output = Literal["text", "json", "csv"]


def report(
    by: Annotated[
        str, typer.Option(metavar="A,B", help="Any of department, project, user, pool, gpu-model, and day or month.")
    ] = "project",
    start: Annotated[
        str, typer.Option(metavar="TIME", help="Such as 2026-03 or 2026-03-01T09:00. Default: the month's start.")
    ] = "",
    end: Annotated[str, typer.Option(metavar="TIME", help="The first moment left out. Default: now.")] = "",
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="Such as Asia/Kolkata.")] = "UTC",
    department: Annotated[str, typer.Option(help="Only this department.")] = "",
    project: Annotated[str, typer.Option("--project", "-p", help="Only this project.")] = "",
    user: Annotated[str, typer.Option(help="Only what this user submitted.")] = "",
    pool: Annotated[str, typer.Option("--node-pool", help="Only this pool.")] = "",
    gpu_model: Annotated[str, typer.Option(help="Only this model.")] = "",
    price: Annotated[
        list[str] | None, typer.Option(metavar="MODEL=PRICE", help="Of a GPU-hour, throughout. * is any other model.")
    ] = None,
    output: Annotated[Output, typer.Option("--output", "-o", help="JSON and CSV have every figure.")] = "text",
) -> None:
    period = {"start": start, "end": end, "timezone": timezone}
    only = {"department": department, "project": project, "user": user, "pool": pool, "gpuModel": gpu_model}
    query = {**period, **only, "groupBy": by.replace("gpu-model", "gpuModel").replace(" ", ""), "price": price}
    if output == "csv":
        sys.stdout.buffer.writelines(connect().lines(_PATH, {**query, "format": "csv"}))
        return
    found = connect().call("GET", _PATH, ConsumptionReport, query=query)
    if print_structured(found, Format(output)):
        return
    note(f"From {found.start:%Y-%m-%d %H:%M} to {found.end:%Y-%m-%d %H:%M}, {found.timezone}.")
    if found.recorded_since > found.start:
        note(f"Nothing is recorded before {found.recorded_since:%Y-%m-%d %H:%M}.")
    if not found.rows:
        note("No usage.")
        return
    names = ["GPU model" if name == "gpuModel" else name.capitalize() for name in found.group_by]
    figures = ["GPU-h", "Over quota", "Idle", "CPU-h", "GiB-h", "Wait-h", "Mean wait", "Preempted", "Cost"]
    rows = [[*row.group.values(), *_cells(row)] for row in found.rows]
    rows.append(["Total", *[""] * (len(names) - 1), *_cells(found.total)])
    shown = slice(None if found.prices else -1)
    show_table([*names, *figures][shown], (row[shown] for row in rows))
    for change in found.price_periods[1:]:
        listed = ", ".join(f"{model}={price:.10g}" for model, price in change.prices.items())
        note(f"Prices from {change.start:%Y-%m-%d %H:%M}: {listed or 'none'}.")
    if found.prices and found.total.cost is None:
        note("Some GPUs have no price. List their models with --by gpu-model, or add --price '*=PRICE'.")


def _cells(row: Consumption) -> list[str]:
    hours = row.gpu_hours, row.gpu_hours_over_quota, row.idle_gpu_hours, row.cpu_hours, row.memory_gib_hours
    wait = "" if row.mean_wait_seconds is None else f"{row.mean_wait_seconds:,.0f}s"
    return [*map(_amount, hours), _amount(row.wait_hours), wait, str(row.preemptions), _amount(row.cost)]


def _amount(value: float | None) -> str:
    return "" if value is None else f"{value:,.2f}"
