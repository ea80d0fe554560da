"""Options that several commands share, and the readers of their values."""

import os
import sys
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from muster.cli.errors import Exit, fail, fail_on
from muster.proto.labels import SCHEDULER_NAMES
from muster.proto.units import InvalidFieldError, parse_duration_ms

MAX_FILE_BYTES = 2**20

KubeconfigOption = Annotated[str, typer.Option(envvar="KUBECONFIG", metavar="FILE", help="Default: ~/.kube/config.")]
PodOption = Annotated[str, typer.Option("--pod", help="Default: the leader.")]
ContainerOption = Annotated[str, typer.Option("--container", "-c", help="Default: the first.")]
ValuesOption = Annotated[
    Path | None,
    typer.Option("--values", envvar="MUSTER_VALUES", metavar="FILE", help="The Helm values of the installation."),
]


def find_kubeconfig(paths: str) -> str:
    """The first of a `KUBECONFIG` list that exists."""
    paths = paths or str(Path("~/.kube/config").expanduser())
    if not (found := [path for path in paths.split(os.pathsep) if path and Path(path).exists()]):
        fail(f"no cluster: {paths} does not exist; pass --kubeconfig or set KUBECONFIG")
    return found[0]


def duration_seconds(option: str, text: str) -> int:
    """A bare number is seconds."""
    with fail_on(InvalidFieldError, prefix=option, code=Exit.USAGE):
        return abs(parse_duration_ms(f"{text}s" if text.isdigit() else text)) // 1000


def since_time(text: str) -> datetime:
    """The value of `--since`: a duration before now, or a date and time."""
    if "-" not in text[1:]:
        return datetime.now(UTC) - timedelta(seconds=duration_seconds("--since", text))
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        fail(f"--since: {text!r} is neither a duration such as 2h nor a time such as 2026-01-31T09:00", Exit.USAGE)


def read_text(path: str, called: str) -> str:
    """A small file, or standard input for `-`. Errors name it as `called`, since a path may be a mistyped secret."""
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).expanduser().open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            fail(f"{called} has more than {MAX_FILE_BYTES} bytes", Exit.USAGE)
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        fail(f"cannot read {called}: {error.strerror}", Exit.USAGE)
    except UnicodeError:
        fail(f"{called} is not text in UTF-8", Exit.USAGE)


def scheduler_names() -> tuple[str, ...]:
    return tuple(os.environ.get("MUSTER_SCHEDULER_NAMES", "").replace(",", " ").split()) or SCHEDULER_NAMES
