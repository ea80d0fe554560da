"""The table of commands."""

import typer

app = typer.Typer(
    name="muster",
    help="An open GPU scheduler and control plane for Kubernetes.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.callback()
def _options() -> None:
    pass


def main() -> None:
    app()
