"""`muster simulate`: a job trace, replayed through the engine on a virtual clock."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from muster.cli.errors import Exit, fail, fail_on, warn
from muster.cli.output import Format, FormatOption, print_structured
from muster.proto.units import InvalidFieldError, parse_duration_ms
from muster.tools.manifests import ManifestError, read_manifests
from muster.tools.simulate import Policy, SimulationError, policies, results, terminal
from muster.tools.simulate.formats import read_trace
from muster.tools.simulate.scenario import Model, Scenario, pool_by_use, pool_from

MAX_NODES = 20_000
MAX_GPUS_PER_NODE = 128


def simulate(
    trace: Annotated[
        Path, typer.Argument(help="From `sacct -P` or `muster usage export`, or an SWF, Acme or Philly trace.")
    ],
    nodes: Annotated[int, typer.Option(min=1, max=MAX_NODES, metavar="N", help="How many nodes to simulate.")],
    gpus_per_node: Annotated[int, typer.Option(min=1, max=MAX_GPUS_PER_NODE, metavar="N")] = 8,
    files: Annotated[
        list[str] | None,
        typer.Option("--filename", "-f", metavar="FILE", help="Queues and pool settings. Default: quota by use."),
    ] = None,
    tenant: Annotated[str, typer.Option(metavar="COLUMN", help="The column that names a job's tenant.")] = "",
    policy: Annotated[Policy, typer.Option(metavar="POLICY", help=f"One of {', '.join(Policy)}.")] = Policy.MUSTER,
    compare: Annotated[
        list[Policy] | None, typer.Option(metavar="POLICY", help="Another policy to show beside it. Repeatable.")
    ] = None,
    checkpoint: Annotated[str, typer.Option(metavar="DURATION|never", help="How often a job saves its work.")] = "30m",
    grace: Annotated[str, typer.Option(metavar="DURATION", help="How long an evicted pod takes to exit.")] = "30s",
    declare_runtimes: Annotated[
        bool, typer.Option("--declare-runtimes", help="Tell the scheduler each job's exact duration.")
    ] = False,
    output: FormatOption = Format.TEXT,
    html: Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also save a report.")] = None,
) -> None:
    """Replay a job trace on simulated nodes, and report allocation, waits, evictions and lost work."""
    model = Model(
        nodes=nodes,
        gpus_per_node=gpus_per_node,
        checkpoint_ms=None if checkpoint == "never" else _duration_ms("--checkpoint", checkpoint),
        grace_ms=_duration_ms("--grace", grace),
        declare_runtimes=declare_runtimes,
    )
    with fail_on(ManifestError, SimulationError):
        read = read_trace(trace, tenant)
        pool, warnings = pool_from(read_manifests(files), read.jobs) if files else (pool_by_use(read.jobs, model), [])
    read.warnings += warnings
    for warning in read.warnings:
        warn(warning)
    scenario = Scenario(model, pool, read.jobs)
    if html:
        _check_destination(html, [trace, *map(Path, files or ())])
    with terminal.progress_bars() as bars:
        tasks = {
            each: bars.add_task(each, total=len(scenario.jobs)) for each in dict.fromkeys([policy, *(compare or ())])
        }
        outcomes = [policies.simulate(scenario, each, partial(bars.advance, task)) for each, task in tasks.items()]
    report = results.report(read, scenario, outcomes)
    if not print_structured(report, output):
        terminal.show(report)
    if html:
        from muster.tools.simulate import page

        try:
            html.write_text(page.render(report, trace.name), "utf-8", "replace")
        except OSError as error:
            fail(f"--html: {html}: {error.strerror}")


def _duration_ms(option: str, text: str) -> int:
    with fail_on(InvalidFieldError, prefix=option, code=Exit.USAGE):
        duration_ms = parse_duration_ms(text)
    if duration_ms <= 0:
        fail(f"{option}: {text!r} is not above zero; the least is 1ms", Exit.USAGE)
    return duration_ms


def _check_destination(html: Path, inputs: list[Path]) -> None:
    """Before a replay that may take minutes."""
    if not html.parent.is_dir():
        fail(f"--html: there is no folder {html.parent}", Exit.USAGE)
    if html.exists() and any(path.exists() and html.samefile(path) for path in inputs):
        fail(f"--html: {html} is one of the inputs; name another file", Exit.USAGE)
