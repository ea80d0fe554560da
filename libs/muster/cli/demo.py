"""`muster demo`."""

import asyncio
import shlex
import sys
from pathlib import Path

import typer
from rich.console import Console

from muster.cli.client import ClientError
from muster.cli.client.config import Login
from muster.cli.client.session import Session
from muster.cli.errors import fail
from muster.cli.login import link_to_console
from muster.cli.sandbox import Folder, how_to_use, sandbox_folder, sign_in_hint
from muster.infra.kube import ApiError, Client
from muster.sandbox import lifecycle
from muster.tools.demo.client import GPUS_PER_NODE, NODES, DemoClient, DemoError
from muster.tools.demo.company import create_company
from muster.tools.demo.display import render
from muster.tools.demo.story import QUOTA, story

_READING_SECONDS = 3


def demo(folder: Folder = None) -> None:
    typer.echo("Starting Kubernetes, NATS, PostgreSQL and Muster's services on this machine...")
    with sandbox_folder(folder) as root:
        ready = lifecycle.up(root, len(NODES), GPUS_PER_NODE)
    typer.echo(f"Only the two nodes of {GPUS_PER_NODE} GPUs are simulated. Each team has a quota of {QUOTA}.\n")
    try:
        asyncio.run(_play(ready.kubeconfig))
        login = Login(server=ready.api_url, client_id=ready.client_id, client_secret=ready.client_secret)
        link, remark = link_to_console(Session(login))
    except (DemoError, ApiError, ClientError) as error:
        fail(f"{error}. Logs are in {ready.logs}")
    muster = shlex.quote(str(Path(sys.executable).with_name("muster")))
    stop = f"{muster} sandbox down --dir {shlex.quote(str(root))}" if folder else "make stop"
    typer.echo(
        f"The sandbox is still up, and the CLI is signed in to it as its administrator. Try:\n\n{sign_in_hint(root)}"
        f"  alias muster={shlex.quote(muster)}\n"
        "  muster workload list -A\n"
        "  muster quota\n"
        "  muster training submit mine -i pytorch/pytorch -g 2 -p team-a --dry-run    # would it start, and evict?\n"
        "  muster training submit mine -i pytorch/pytorch -g 4 -p team-b\n"
        "  muster why mine -p team-b\n\n"
        f"Or go on with kubectl:\n\n{how_to_use(ready)}\n\n"
        f"To stop it: {stop}\n\nThe web console also shows a small company at work. {remark}\n\n  {link}"
    )


async def _play(kubeconfig: str) -> None:
    console, number = Console(highlight=False), 0
    async with Client(kubeconfig) as kube:
        async for scene in story(DemoClient(kube)):
            console.print(render(number := number + 1, scene))
            if console.is_terminal:
                await asyncio.sleep(_READING_SECONDS)
        await create_company(kube)
