"""`muster subscription`: which events go to which channels."""

from typing import Annotated
from urllib.parse import quote

import typer

from muster.cli.channels import CHANNELS
from muster.cli.lookup import Collection, completer
from muster.cli.output import Format, FormatOption, print_structured, say
from muster.cli.scopes import Cluster, Department, Project, find_scope
from muster.cli.server import connect
from muster.proto.api.notifications import EventChoice, NotificationType, SubscriptionBody, SubscriptionRequest
from muster.proto.events import TYPE_PREFIX

SUBSCRIPTIONS = Collection("subscription", "subscriptions", SubscriptionBody, key="id", paged=False)
TYPES = Collection("type", "notification-types", NotificationType, paged=False)

USUAL_TYPES = "workload.running,workload.preempted,workload.idle,workload.stopped,workload.completed,workload.failed"


def _about(subscription: SubscriptionBody) -> str:
    plain = {"mine": "own workloads", "cluster": "the cluster"}
    return plain.get(subscription.scope_type, f"{subscription.scope_type} {subscription.scope_name}")


def _kinds(subscription: SubscriptionBody) -> list[str]:
    return [f"{choice.category}.{what}" for choice in subscription.events for what in choice.types]


list_ = SUBSCRIPTIONS.list_command(
    {
        "ID": lambda s: s.id,
        "Owner": lambda s: s.created_by,
        "About": _about,
        "Active": lambda s: s.active,
        "Channels": lambda s: s.channels,
        "Events": _kinds,
    },
    "No subscriptions. `muster subscription create` makes one.",
)


types = TYPES.list_command(
    {
        "Type": lambda t: f"{t.category}.{t.type}",
        "Scopes": lambda t: t.scope_types,
        "Says": lambda t: t.description,
    }
)


def create(
    channels: Annotated[list[str], typer.Argument(metavar="CHANNEL...", autocompletion=completer(CHANNELS))],
    kinds: Annotated[
        list[str] | None,
        typer.Option("--type", "-t", help="Such as workload.failed, quota or '*'. Default: a start, and every stop."),
    ] = None,
    project: Project = "",
    department: Department = "",
    cluster: Cluster = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Send events to channels: those of the workloads that you submit, or of a project or a department.

    With --cluster, they include the events of nodes and GPUs.
    """
    patterns = ",".join(kinds or [USUAL_TYPES]).split(",")
    parts = [pattern.strip().removeprefix(TYPE_PREFIX).partition(".") for pattern in patterns]
    events = [EventChoice(category=category, types=[what] if what else []) for category, _, what in parts]
    session, request = connect(), SubscriptionRequest(events=events, channels=channels)
    if project or department or cluster:
        scope = find_scope(session, project=project, department=department, cluster=cluster)
        request.scope_type, request.scope_id = scope.type, scope.id
    made = session.call("POST", SUBSCRIPTIONS.path, SubscriptionBody, request)
    if not print_structured(made, output):
        say(f"Subscription {made.id} tells {', '.join(made.channels)} of {_about(made)}: {', '.join(_kinds(made))}.")


def delete(key: Annotated[str, typer.Argument(metavar="ID", autocompletion=completer(SUBSCRIPTIONS))]) -> None:
    connect().call("DELETE", f"{SUBSCRIPTIONS.path}/{quote(key, safe='')}", object)
    say(f"Deleted subscription {key}.")
