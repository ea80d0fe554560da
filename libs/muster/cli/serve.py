"""`muster serve`: run one service in this process."""

import importlib
import os
from typing import Annotated

import msgspec
import typer

from muster.cli.errors import fail_on
from muster.infra import runtime
from muster.pipeline.accounting import accelerators
from muster.proto.services import ServiceName
from muster.proto.units import InvalidFieldError
from muster.workloads.kinds import set_extra_kinds


def serve(name: Annotated[ServiceName, typer.Argument(metavar="SERVICE", help=", ".join(ServiceName))]) -> None:
    """Run one service until SIGTERM. Its settings come from MUSTER_* environment variables."""
    service = importlib.import_module(f"muster.{name.replace('-', '_')}.service").SERVICE
    with fail_on(runtime.SettingsError):
        settings = runtime.load_settings(service.settings, os.environ)
        with fail_on(msgspec.DecodeError, InvalidFieldError, prefix="MUSTER_EXTRA_WORKLOAD_KINDS"):
            set_extra_kinds(msgspec.json.decode(settings.extra_workload_kinds))
        with fail_on(InvalidFieldError, prefix="MUSTER_ACCELERATORS"):
            accelerators.configure(settings.accelerators)
        raise typer.Exit(runtime.serve(service, settings))
