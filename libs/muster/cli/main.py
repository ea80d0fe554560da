"""The table of commands."""

import typer

from muster.cli import demo, plan, sandbox, serve, simulate, usage, why

app = typer.Typer(
    name="muster",
    help="An open GPU scheduler and control plane for Kubernetes.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(plan.plan)
app.command()(plan.snapshot)
app.command()(serve.serve)
app.command()(simulate.simulate)
app.add_typer(sandbox.app, name="sandbox")
app.command()(why.why)
app.add_typer(usage.app, name="usage")


@app.callback()
def _options() -> None:
    pass


def main() -> None:
    app()
