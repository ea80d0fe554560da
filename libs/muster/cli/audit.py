"""`muster audit`."""

from typing import Annotated

import typer

from muster.cli.options import since_time
from muster.cli.output import Format, FormatOption, show_rows, when
from muster.cli.server import connect
from muster.proto.api.identity import AuditEntry, AuditPage

_PAGE = 1000


def audit(
    since: Annotated[str, typer.Option(metavar="TIME", help="Such as 2h or 7d.")] = "",
    subject: Annotated[str, typer.Option(help="Only what this user or application did.")] = "",
    filters: Annotated[
        list[str] | None, typer.Option("--filter", metavar="FIELD==VALUE", help="Such as result==Failed.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most entries to show, newest first.")] = 50,
    output: FormatOption = Format.TEXT,
) -> None:
    start = since_time(since) if since else None
    query = {"start": when(start), "filterBy": [*(filters or ()), *[f"subject=={subject}"] * bool(subject)]}
    session = connect()
    entries: dict[str, AuditEntry] = {}  # By id, since new entries push old ones on to the next page.
    offset: int | None = 0
    while offset is not None and len(entries) < limit:
        window = {"offset": offset, "numberOfSamples": min(_PAGE, limit)}
        page = session.call("GET", "audit/log", AuditPage, query={**query, **window})
        entries |= {entry.id: entry for entry in page.audit_logs}
        offset = page.next
    show_rows(
        list(entries.values())[:limit],
        {
            "Time": lambda e: when(e.timestamp),
            "Subject": lambda e: e.subject,
            "Action": lambda e: e.metadata.get("operation") or e.action,
            "Kind": lambda e: e.entity_type,
            "Name": lambda e: e.entity_name,
            "Result": lambda e: e.result,
            "From": lambda e: e.source_ip,
            "Message": lambda e: e.metadata.get("message"),
        },
        output,
        "No entries.",
    )
