"""How a command gives up."""

from typing import NoReturn

import typer


def fail(message: object) -> NoReturn:
    """Print one line that names the cause, and exit with status 1."""
    typer.echo(f"muster: {message}", err=True)
    raise typer.Exit(1)
