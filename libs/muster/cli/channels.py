"""`muster channel`: where notifications go, and what became of them."""

import sys
from itertools import islice
from typing import Annotated
from urllib.parse import quote

import typer

from muster.cli.client.session import Session
from muster.cli.errors import Exit, fail
from muster.cli.lookup import Collection, completer
from muster.cli.options import read_text
from muster.cli.output import Format, FormatOption, ask, note, print_structured, say, show_facts, show_rows, when
from muster.cli.server import connect
from muster.proto.api.bodies import Count
from muster.proto.api.notifications import (
    ChannelBody,
    ChannelChange,
    ChannelConfig,
    ChannelCreation,
    ChannelType,
    DeliveryBody,
    Resend,
    Trial,
)


class _Channels(Collection[ChannelBody]):
    def path_of(self, session: Session, name: str) -> str:
        return f"{self.path}/{quote(name.lower(), safe='')}"


CHANNELS = _Channels("channel", "notification-channels", ChannelBody, paged=False)

Name = Annotated[str, typer.Argument(autocompletion=completer(CHANNELS))]
_SECRET = "Also @FILE, or - for standard input, which keeps it out of the shell's history."

delete = CHANNELS.delete_command()
list_ = CHANNELS.list_command(
    {
        "Channel": lambda c: c.name,
        "Type": lambda c: c.type,
        "Host": lambda c: c.host,
        "Owner": lambda c: "(shared)" if c.shared else c.created_by,
        "Waiting": lambda c: c.waiting,
        "Failed": lambda c: c.failed,
        "To": lambda c: [*(c.config.recipients or ()), *["subscribers"] * bool(c.config.direct_notifications)],
    },
    "No channels. `muster channel create` makes one.",
)


def change(
    ctx: typer.Context,
    name: Name,
    webhook: Annotated[str | None, typer.Option(metavar="URL", help=f"Post CloudEvents here. {_SECRET}")] = None,
    slack: Annotated[str | None, typer.Option(metavar="URL", help=f"An incoming webhook. {_SECRET}")] = None,
    slack_token: Annotated[str | None, typer.Option(help=f"A bot's token; it needs --to. {_SECRET}")] = None,
    smtp_host: Annotated[str | None, typer.Option(help="A mail server; it needs --from.")] = None,
    to: Annotated[list[str] | None, typer.Option(help="An e-mail address or a bot's Slack channel. Repeat it.")] = None,
    to_subscribers: Annotated[bool | None, typer.Option(help="Send e-mail to whoever subscribes.")] = None,
    sender: Annotated[str | None, typer.Option("--from", metavar="ADDRESS")] = None,
    smtp_port: Annotated[int | None, typer.Option(help="Default: 587. On 465, TLS from the start.")] = None,
    tls: Annotated[bool | None, typer.Option(help="Whether the mail server must speak TLS. Default: yes.")] = None,
    username: str | None = None,
    password: Annotated[str | None, typer.Option(help=_SECRET)] = None,
    signing_secret: Annotated[str | None, typer.Option(help=f"Default, or if empty: a new one. {_SECRET}")] = None,
    batch: Annotated[bool | None, typer.Option(help="Whether a webhook gets bursts as batches. Default: yes.")] = None,
    shared: Annotated[bool, typer.Option("--shared", help="Let everyone subscribe to it.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    named: dict[ChannelType, object] = {"webhook": webhook, "slack": slack or slack_token, "email": smtp_host}
    types, creating = [each for each, given in named.items() if given], ctx.info_name == "create"
    if len(types) > 1 or (creating and not types):
        fail("say where it sends, with one of --webhook, --slack, --slack-token and --smtp-host", Exit.USAGE)
    if shared and not creating:
        fail("--shared is chosen when a channel is created", Exit.USAGE)
    config = ChannelConfig(
        url=_secret(webhook or slack),
        api_token=_secret(slack_token),
        signing_secret=_secret(signing_secret),
        password=_secret(password),
        batch=batch,
        recipients=to or None,
        direct_notifications=to_subscribers,
        smtp_host=smtp_host,
        smtp_port=smtp_port,
        smtp_tls_enabled=tls,
        username=username,
        sender=sender,
    )
    if config == ChannelConfig():
        fail("nothing to change; pass a flag such as --to", Exit.USAGE)
    session = connect()
    if creating:
        creation = ChannelCreation(name=name, type=types[0], config=config, shared=shared)
        made = session.call("POST", CHANNELS.path, ChannelBody, creation)
    else:
        update = ChannelChange(config=config, type=types[0] if types else None)
        made = session.call("PATCH", CHANNELS.path_of(session, name), ChannelBody, update)
    if not print_structured(made, output):
        say(f"{'Created' if creating else 'Updated'} channel {made.name}. Try it: muster channel test {made.name}")
        if made.signing_secret:
            show_facts({"Signing secret": made.signing_secret})
            note("The secret is shown only now. The receiver checks signatures with it.")


def send_test(name: Name, output: FormatOption = Format.TEXT) -> None:
    session = connect()
    trial = session.call("POST", f"{CHANNELS.path_of(session, name)}/test", Trial)
    if not print_structured(trial, output):
        for outcome in trial.outcomes:
            say(f"{outcome.recipient or name}: {outcome.error or 'delivered'}")
    if not trial.delivered:
        fail("the test message was not delivered")


def log(
    name: Name,
    failed: Annotated[bool, typer.Option("--failed", help="Only those that were given up.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="How many, newest first.")] = 50,
    output: FormatOption = Format.TEXT,
) -> None:
    session, query = connect(), {"filterBy": ["state==failed"] * failed}
    show_rows(
        list(islice(session.rows(f"{CHANNELS.path_of(session, name)}/deliveries", DeliveryBody, query), limit)),
        {
            "ID": lambda d: d.id,
            "Time": lambda d: when(d.created_at),
            "State": lambda d: d.state,
            "Attempts": lambda d: d.attempts,
            "To": lambda d: d.recipient or name,
            "Event": lambda d: d.headline,
            "Last Error": lambda d: d.last_error,
        },
        output,
        "No deliveries.",
    )


def resend(
    name: Name,
    ids: Annotated[
        list[int] | None, typer.Argument(help="From `muster channel log`. Default: all that failed.")
    ] = None,
) -> None:
    session = connect()
    queued = session.call("POST", f"{CHANNELS.path_of(session, name)}/resend", Count, Resend(ids=ids or None))
    say(f"Queued {queued.count} {'delivery' if queued.count == 1 else 'deliveries'} again.")


def _secret(text: str | None) -> str | None:
    if text == "-" and sys.stdin.isatty():
        return ask("Secret", "pipe it in", hidden=True).strip()
    if text and (text == "-" or text.startswith("@")):
        return read_text(text.removeprefix("@"), "the secret's file (pass a secret that starts with @ as -)").strip()
    return text
