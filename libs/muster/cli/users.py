"""`muster user`."""

from typing import Annotated

import typer

from muster.cli.lookup import Collection, completer
from muster.cli.output import Format, FormatOption, note, print_structured, say, show_facts, when
from muster.cli.server import connect
from muster.proto.api.identity import TemporaryPassword, UserBody, UserCreation

USERS = Collection("user", "users", UserBody, key="username")

Name = Annotated[str, typer.Argument(autocompletion=completer(USERS))]

delete = USERS.delete_command("email")
list_ = USERS.list_command(
    {
        "User": lambda u: u.username,
        "Type": lambda u: "local" if u.is_local else "sso",
        "Last Login": lambda u: when(u.last_login),
        "Groups": lambda u: u.groups,
    },
    "No users. Add one with `muster user create EMAIL`.",
)


def create(email: str, output: FormatOption = Format.TEXT) -> None:
    _show(connect().call("POST", USERS.path, TemporaryPassword, UserCreation(email=email)), output)


def reset_password(email: Name, output: FormatOption = Format.TEXT) -> None:
    session = connect()
    _show(session.call("POST", f"{USERS.path_of(session, email)}/password", TemporaryPassword), output)


def logout(email: Name) -> None:
    session = connect()
    session.call("POST", f"{USERS.path_of(session, email)}/logout", object)
    say(f"Ended every session of {email}.")


def _show(made: TemporaryPassword, output: Format) -> None:
    if not print_structured(made, output):
        show_facts({"User": made.username, "Temporary password": made.temp_password})
        note(
            "It is shown only now, and they choose their own at the first login. Roles come from `muster access grant`."
        )
