"""`muster app`."""

from typing import Annotated

import typer

from muster.cli.lookup import Collection, completer
from muster.cli.output import Format, FormatOption, note, print_structured, say, show_facts, when
from muster.cli.server import connect
from muster.proto.api.identity import AppBody, AppCreation, AppPatch, AppSecret

APPS = Collection("app", "apps", AppBody, paged=False)

Name = Annotated[str, typer.Argument(autocompletion=completer(APPS))]

delete = APPS.delete_command()
list_ = APPS.list_command(
    {
        "App": lambda a: a.name,
        "Client ID": lambda a: a.client_id,
        "Enabled": lambda a: a.enabled,
        "Last Login": lambda a: when(a.last_login),
    }
)


def create(name: str, output: FormatOption = Format.TEXT) -> None:
    _show(connect().call("POST", APPS.path, AppSecret, AppCreation(name=name)), output)


def rotate_secret(name: Name, output: FormatOption = Format.TEXT) -> None:
    session = connect()
    _show(session.call("POST", f"{APPS.path_of(session, name)}/secret", AppSecret), output)


def set_enabled(ctx: typer.Context, name: Name) -> None:
    session, enabled = connect(), ctx.info_name == "enable"
    session.call("PATCH", APPS.path_of(session, name), object, AppPatch(enabled=enabled))
    say(f"{'Enabled' if enabled else 'Disabled'} app {name}.")


def _show(made: AppSecret, output: Format) -> None:
    if not print_structured(made, output):
        show_facts({"Client ID": made.client_id, "Secret": made.secret})
        note("The secret is shown only now. Scripts pass these as MUSTER_CLIENT_ID and MUSTER_CLIENT_SECRET.")
