"""`muster doctor`."""

import asyncio
from typing import Annotated

import typer

from muster.cli.errors import Exit, fail_on
from muster.cli.helm_values import HelmValues
from muster.cli.options import KubeconfigOption, find_kubeconfig
from muster.cli.output import Format, FormatOption, print_structured
from muster.cli.text import plain
from muster.infra.kube import ApiError, Client, ConfigError
from muster.tools.doctor import Finding, examine

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


def doctor(
    kubeconfig: KubeconfigOption = "",
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="Where Muster is installed.")] = "muster-system",
    output: FormatOption = Format.TEXT,
) -> None:
    async def look(path: str) -> list[Finding]:
        async with Client(path) as kube:
            return await examine(kube, namespace)

    HelmValues().configure_accelerators()
    with fail_on(ApiError, ConfigError, prefix="cannot use Kubernetes", code=Exit.UNAVAILABLE):
        findings = asyncio.run(look(find_kubeconfig(kubeconfig)))
    if not print_structured(findings, output):
        for each in findings:
            typer.echo(
                typer.style(f"{each.verdict:<9}", _COLOURS[each.verdict]) + f"{each.check:<13}{plain(each.message)}"
            )
            if each.fix:
                typer.echo(f"{'':<22}To fix it: {plain(each.fix)}")
    if any(each.verdict == "failed" for each in findings):
        raise typer.Exit(Exit.FAILED.value)
