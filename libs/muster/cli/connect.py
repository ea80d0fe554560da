"""`muster connect`: links to a workspace's tools."""

import webbrowser
from typing import Annotated

import typer

from muster.cli.errors import Exit, fail
from muster.cli.lookup import ProjectOption
from muster.cli.output import Format, FormatOption, note, print_structured, say
from muster.cli.server import connect
from muster.cli.workload_lookup import Name, find_workload
from muster.proto.api.streams import WorkloadUrls


def connect_(
    ctx: typer.Context,
    name: Name,
    project: ProjectOption = "",
    open_it: Annotated[bool, typer.Option("--open", help="Open the first in your browser.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    session = connect()
    workload = find_workload(ctx, session, project, name)
    urls = session.call("GET", f"workloads/{workload.id}/urls", WorkloadUrls).urls
    if print_structured(urls, output):
        return
    if not urls:
        way_out = "submit it with --external-url container=PORT, or use `muster port-forward`"
        fail(f"{name} has no URL that you may open; {way_out}", Exit.NOT_FOUND)
    for url in urls:
        say(f"{url.tool_name or url.name or url.container}: {url.link}")
    note("A link signs one browser in, once." + f" {name} is still {workload.phase}." * (workload.phase != "Running"))
    if open_it and urls[0].link.startswith(("https://", "http://")):
        webbrowser.open(urls[0].link)
