"""`muster sandbox`: a whole installation on this machine."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from muster.cli.client import ClientError
from muster.cli.client.config import read_config
from muster.cli.errors import fail
from muster.cli.helm_values import use_values
from muster.cli.options import ValuesOption
from muster.cli.output import Format, FormatOption, print_structured
from muster.sandbox import SandboxError, lifecycle
from muster.sandbox.state import Status, default_folder, running_status

Folder = Annotated[
    Path | None,
    typer.Option("--dir", help="Where the sandbox keeps its data.", show_default="~/.local/state/muster/sandbox"),
]


def up(
    folder: Folder = None,
    nodes: Annotated[
        int | None, typer.Option(min=0, max=5000, help="Simulated nodes.", show_default="2, or as before")
    ] = None,
    gpus_per_node: Annotated[
        int | None, typer.Option(min=0, max=128, help="Simulated GPUs on each.", show_default="8, or as before")
    ] = None,
    values: ValuesOption = None,
) -> None:
    with sandbox_folder(folder) as root:
        ready = lifecycle.up(root, nodes, gpus_per_node, use_values(values).workload_kinds)
    typer.echo(f"The sandbox in {root} is up. Its nodes and GPUs are simulated.\n")
    typer.echo(f"{sign_in_hint(root)}  muster top nodes\n{how_to_use(ready)}")


def down(folder: Folder = None) -> None:
    with sandbox_folder(folder) as root:
        stopped = lifecycle.down(root)
    typer.echo(f"The sandbox is down. Its data stays in {root}." if stopped else f"No sandbox is running in {root}.")


def status(folder: Folder = None, output: FormatOption = Format.TEXT) -> None:
    """Show the sandbox's processes and how to reach it. The JSON form has the URLs of NATS and PostgreSQL too."""
    with sandbox_folder(folder) as root:
        current = running_status(root) or fail(f"no sandbox is running in {root}: start one with `muster sandbox up`")
    if print_structured(current, output):
        return
    typer.echo(f"{'PROCESS':<25}{'PID':<10}METRICS")
    for process in current.processes:
        typer.echo(f"{process.name:<25}{process.pid or 'down':<10}{process.metrics_url or ''}".rstrip())
    typer.echo(f"\nNodes and GPUs are simulated. Logs are in {current.logs}.\n\n{how_to_use(current)}")


def sign_in_hint(root: Path) -> str:
    """The line, if any is needed, after which commands go to this sandbox rather than to another server."""
    line = f"  export MUSTER_SANDBOX={shlex.quote(str(root))}\n"
    with suppress(ClientError):
        chosen = read_config().login or os.environ.get("MUSTER_SANDBOX") or os.environ.get("MUSTER_API_URL")
        if not chosen and root == default_folder().resolve():
            return ""
    return line


def how_to_use(current: Status) -> str:
    return (
        f"  export KUBECONFIG={shlex.quote(current.kubeconfig)}\n"
        f"  alias kubectl={shlex.quote(shlex.quote(current.kubectl))}\n"
        "  kubectl get nodes"
    )


@contextmanager
def sandbox_folder(folder: Path | None) -> Iterator[Path]:
    """The sandbox's folder, for a block whose failures become one line."""
    try:
        yield (folder or default_folder()).expanduser().resolve()
    except SandboxError as error:
        fail(error)
    except OSError as error:
        fail(f"cannot use {error.filename}: {error.strerror}" if error.filename else error)
