"""Signing in and out: `muster login`, `logout`, `whoami`, `passwd` and `console`."""

import os
import sys
import threading
import webbrowser
from pathlib import Path
from typing import Annotated, Literal

import typer

from muster.cli.client import ClientError
from muster.cli.client.config import Login, editing_config, read_config
from muster.cli.client.session import Session, renewal_of, request_tokens, with_tokens
from muster.cli.client.single_sign_on import SingleSignOn
from muster.cli.client.transport import Transport, server_url
from muster.cli.errors import Exit, fail, warn
from muster.cli.output import (
    Format,
    FormatOption,
    ask,
    heading,
    note,
    print_structured,
    say,
    show_facts,
    show_rows,
    when,
)
from muster.cli.server import connect, find_session, warn_if_exposed
from muster.proto.api.identity import (
    LINK_PATH,
    MIN_PASSWORD_LENGTH,
    ConsoleLink,
    Me,
    PasswordChange,
    SignInMethods,
    TokenRequest,
    Tokens,
)

Method = Literal["user", "application", "sso", "remote-browser"]
StdinOption = Annotated[
    bool,
    typer.Option("--password-stdin", help="Read the password or secret from a line, and any new one from the next."),
]


def login(
    method: Annotated[Method | None, typer.Argument(help="Default: sso where the server has it, else user.")] = None,
    server: Annotated[str, typer.Option(envvar="MUSTER_API_URL", metavar="URL", help="Default: the last one.")] = "",
    user: Annotated[str, typer.Option("--user", "--username", "-u", metavar="EMAIL")] = "",
    client_id: Annotated[str, typer.Option("--client-id", "--name", metavar="ID", help="An application's.")] = "",
    password_stdin: StdinOption = False,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Sign on from another machine's browser.")] = False,
    ca_file: Annotated[
        Path | None, typer.Option(envvar="MUSTER_CA_FILE", help="The certificates to trust for this server.")
    ] = None,
) -> None:
    """Sign in, and stay signed in. A running sandbox needs no login, unless to be someone else in it."""
    last = read_config().login
    if not (server or last) and (sandbox := find_session()):
        if not (method or user or client_id):
            say(f"Already signed in, as the administrator of the sandbox at {sandbox.login.server}.")
            note("To use another server: muster login --server URL")
            return
        server = sandbox.login.server
    server = server_url(server or (last.server if last else ask("Server", "pass --server")))
    trusted = str(ca_file.resolve()) if ca_file else last.ca_file if last and last.server == server else ""
    transport, blank = Transport(server, trusted), Login(server=server, ca_file=trusted)
    warn_if_exposed(transport)
    if not (method or client_id):
        method = "user" if user or password_stdin or not _has_sso(transport) else "sso"
    if method == "user":
        tokens = _with_password(transport, user or ask("Email", "pass --user").strip(), password_stdin)
    elif method in ("sso", "remote-browser"):
        tokens = _through_browser(transport, local=method == "sso" and not no_browser)
    else:
        blank.client_id = client_id or ask("Client ID", "pass --client-id").strip()
        blank.client_secret = _secret("Secret", password_stdin)
        tokens = request_tokens(transport, renewal_of(blank))
    name = transport.call("GET", "me", Me, token=tokens.access_token).name
    with editing_config() as config:
        config.login = with_tokens(blank, tokens)
    say(f"Signed in to {server} as {name}.")
    for variable in filter(os.environ.get, ("MUSTER_TOKEN", "MUSTER_CLIENT_SECRET", "MUSTER_SANDBOX")):
        warn(f"{variable} is set, and comes before this login; unset it")


def logout(
    forget: Annotated[
        bool, typer.Option("--forget", help="Forget the server too, and so go back to a sandbox.")
    ] = False,
) -> None:
    with editing_config() as config:
        last = config.login
        config.login = Login(server=last.server, ca_file=last.ca_file) if last and not forget else None
    if not (last and last.access_token):
        say(f"Forgot {last.server}." if last and forget else "No login is stored.")
        return
    try:
        Session(last).call("POST", "me/logout", object)
    except ClientError as error:
        if error.status != 401:
            warn(f"the token is deleted here, but was not revoked: {error}")
    say(f"Signed out of {last.server}.")


def whoami(output: FormatOption = Format.TEXT) -> None:
    session = connect()
    me = session.call("GET", "me", Me)
    if print_structured(me, output):
        return
    source = {"login": "muster login", "sandbox": f"the sandbox in {session.place}", None: "the environment"}
    facts = {"Name": me.name, "Type": me.type, "Groups": me.groups, "Server": session.login.server}
    show_facts(facts | {"Signed in by": source[session.stored_as], "Project": session.project})
    heading("Roles")
    show_rows(
        me.access_rules,
        {"Role": lambda r: r.role_name, "Scope": lambda r: f"{r.scope_type} {r.scope_name}"},
        if_none="None yet; ask an administrator for one.",
    )


def passwd(password_stdin: StdinOption = False) -> None:
    session = connect()
    name = session.call("GET", "me", Me).name
    current = _secret("Current password", password_stdin)
    tokens = _change_password(session.transport, session.token(), name, current, password_stdin)
    if session.stored_as == "login":
        with editing_config() as config:
            config.login = with_tokens(session.login, tokens)
    say("Changed your password. Your other sessions have ended.")


def console() -> None:
    url, remark = link_to_console(connect())
    note(remark)
    say(url)


def link_to_console(session: Session) -> tuple[str, str]:
    link = session.call("POST", LINK_PATH, ConsoleLink)
    return session.login.server + link.path, f"This link signs in as you. It works once, until {when(link.expires_at)}."


def _has_sso(transport: Transport) -> bool:
    return transport.call("GET", "sso", SignInMethods).sso


def _with_password(transport: Transport, user: str, from_stdin: bool) -> Tokens:
    password = _secret("Password", from_stdin)
    tokens = request_tokens(transport, TokenRequest(grant_type="password", username=user, password=password))
    if not tokens.must_change_password:
        return tokens
    note(f"That password is temporary. Choose your own, of at least {MIN_PASSWORD_LENGTH} characters.")
    return _change_password(transport, tokens.access_token, user, password, from_stdin)


def _change_password(transport: Transport, token: str, user: str, current: str, from_stdin: bool) -> Tokens:
    """A change ends every session, so this begins a new one."""
    while len(new := _secret("New password", from_stdin, twice=True)) < MIN_PASSWORD_LENGTH:
        if from_stdin:
            fail(f"the new password needs at least {MIN_PASSWORD_LENGTH} characters", Exit.USAGE)
        note(f"It needs at least {MIN_PASSWORD_LENGTH} characters.")
    change = PasswordChange(current_password=current, new_password=new)
    transport.call("POST", "me/password", object, change, token=token)
    return request_tokens(transport, TokenRequest(grant_type="password", username=user, password=new))


def _through_browser(transport: Transport, *, local: bool) -> Tokens:
    def open_url(url: str) -> None:
        note(f"Opening your browser. If nothing happens, go to {url}")
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()  # Some browsers do not return.

    if not _has_sso(transport):
        fail(f"{transport.server} has no single sign-on; run `muster login user`", Exit.USAGE)
    flow = SingleSignOn(transport)
    if local:
        code = flow.code_from_browser(open_url)
    else:
        note(f"In any browser, go to {flow.url()}")
        code = typer.prompt("The code that it shows", err=True).strip()
    return request_tokens(transport, flow.request(code))


def _secret(what: str, from_stdin: bool, *, twice: bool = False) -> str:
    """Never from an argument, which other users could read and the shell would remember."""
    if from_stdin:
        if not (line := sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")):
            fail(f"the {what.lower()} must be on the next line of standard input", Exit.USAGE)
        return line
    return ask(what, "pass --password-stdin", hidden=True, twice=twice)
