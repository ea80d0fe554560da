"""`muster serve`: run one service in this process."""

import importlib
import os
from enum import StrEnum
from typing import Annotated

import typer

from muster.cli.errors import fail


class ServiceName(StrEnum):
    ADMISSION = "admission"
    POD_GROUPER = "pod-grouper"
    QUEUE_MANAGER = "queue-manager"
    SCHEDULER = "scheduler"
    BINDER = "binder"
    NODE_AGENT = "node-agent"
    METRICS_EXPORTER = "metrics-exporter"
    WORKLOAD_CONTROLLER = "workload-controller"
    API = "api"
    NOTIFIER = "notifier"


def serve(name: Annotated[ServiceName, typer.Argument(metavar="SERVICE", help=", ".join(ServiceName))]) -> None:
    """Run one service until SIGTERM. Its settings come from MUSTER_* environment variables."""
    from muster import runtime

    service = importlib.import_module(f"muster.{name.replace('-', '_')}.service").SERVICE
    try:
        raise typer.Exit(runtime.serve(service, runtime.load_settings(service.settings, os.environ)))
    except runtime.SettingsError as error:
        fail(error)
