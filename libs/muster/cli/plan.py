"""`muster plan` and `muster snapshot`: what would happen, without touching a cluster."""

import asyncio
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import typer
from rich.console import Console

from muster.cli.errors import Exit, fail, fail_on, warn
from muster.cli.helm_values import use_values
from muster.cli.options import KubeconfigOption, ValuesOption, find_kubeconfig, scheduler_names
from muster.cli.output import Format, FormatOption, print_structured
from muster.proto.units import to_ms
from muster.tools import plan as offline
from muster.tools.manifests import ManifestError, read_manifests
from muster.tools.plan import display

_Saved = Literal["yaml", "json"]


def plan(
    files: Annotated[list[str], typer.Option("--filename", "-f", metavar="FILE", help="A file, a folder, or -.")],
    more_files: Annotated[list[str] | None, typer.Argument(metavar="[FILE]...", help="More of the same.")] = None,
    output: FormatOption = Format.TEXT,
    now: Annotated[str, typer.Option(metavar="RFC3339", help="The time to plan at. Default: now.")] = "",
    values: ValuesOption = None,
) -> None:
    """Schedule manifests until nothing changes, and show who starts, waits or is evicted.

    A later object replaces an earlier one of its name: `-f snapshot.yaml -f change.yaml` is a what-if.
    """
    installed = use_values(values)
    installed.configure_accelerators()
    try:
        moment = datetime.fromisoformat(now) if now else datetime.now(UTC)
    except ValueError:
        fail(f"--now: {now!r} is not an RFC 3339 time, such as 2026-01-15T12:00:00Z", Exit.USAGE)
    with fail_on(ManifestError):
        manifests, restricted = read_manifests([*files, *(more_files or ())]), installed.restrict_scheduling
        result = offline.plan(manifests, to_ms(moment), scheduler_names(), restrict_scheduling=restricted)
    for warning in result.warnings:
        warn(warning)
    if not print_structured(result, output):
        tables = display.workloads_table(result), display.queues_table(result)
        Console(highlight=False).print(*tables, display.summary(result))


def snapshot(
    file: Annotated[Path | None, typer.Argument(help="Where to save it. Default: standard output.")] = None,
    kubeconfig: KubeconfigOption = "",
    output: Annotated[_Saved | None, typer.Option("--output", "-o", help="Default: by the name.")] = None,
    nats_url: Annotated[str, typer.Option(envvar="MUSTER_NATS_URL", help="To include past usage.")] = "",
    values: ValuesOption = None,
) -> None:
    """Save what scheduling depends on, for `muster plan`. No secrets, environment, commands or images are saved."""
    from muster.infra.kube import ApiError, Client, ConfigError  # These are slow to import, and `plan` needs neither.
    from muster.tools.plan.snapshot import take_snapshot

    use_values(values)
    output = output or ("json" if file and file.suffix == ".json" else "yaml")

    async def take(path: str) -> tuple[dict[str, Any], list[str]]:
        async with Client(path) as kube:
            return await take_snapshot(kube, nats_url, scheduler_names())

    with fail_on(ApiError, ConfigError, OSError):
        objects, warnings = asyncio.run(take(find_kubeconfig(kubeconfig)))
        text = msgspec.json.encode(objects) + b"\n" if output == "json" else msgspec.yaml.encode(objects)
        if file:
            file.write_bytes(text)
        else:
            typer.echo(text, nl=False)
    for warning in warnings:
        warn(warning)
