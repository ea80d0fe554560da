"""A submit command for each kind of workload, and `inference update`. Their options come from the table of flags."""

import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any, get_args

import typer

from muster.cli.dry_runs import show_dry_run
from muster.cli.errors import Exit, fail
from muster.cli.lazy_commands import split_at_dashes
from muster.cli.logs import print_logs
from muster.cli.lookup import ProjectOption, chosen_project
from muster.cli.output import Format, FormatOption, note, print_structured, say
from muster.cli.server import connect
from muster.cli.submit.bodies import INFERENCE, TRAINING, WORKSPACE, Arguments, Kind, request_of, update_of
from muster.cli.submit.flags import Flag, flags_of
from muster.cli.wait import TimeoutOption, timeout_of, wait_for
from muster.cli.workload_lookup import Name, find_workload
from muster.proto import workload_types
from muster.proto.api.dry_runs import DryRun
from muster.proto.api.streams import LogsQuery
from muster.proto.api.submission import AnyRequest, Framework, InferenceUpdateSpec, NamedAssets, Submitted

CommandOption = Annotated[
    bool, typer.Option("--command", "-c", help="What follows -- replaces the image's entry point.")
]


def _submit(
    ctx: typer.Context,
    words: Annotated[list[str] | None, typer.Argument(metavar="[NAME] [-- ARGUMENT...]")] = None,
    project: ProjectOption = "",
    name: Annotated[str, typer.Option(hidden=True)] = "",
    name_prefix: Annotated[
        str, typer.Option("--name-prefix", "--job-name-prefix", help="Without a NAME, one is made from this.")
    ] = "",
    command: CommandOption = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say if it would start, borrow or evict. Exits 8 if it would wait.")
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Return once it runs.")] = False,
    timeout: TimeoutOption = "",
    follow: Annotated[bool, typer.Option("--follow", help="Print its log until it ends. Ctrl-C leaves it be.")] = False,
    output: FormatOption = Format.TEXT,
    interactive: Annotated[bool, typer.Option("--interactive", help="A workspace, not a training.")] = False,
    inference: Annotated[bool, typer.Option("--inference", help="An inference, not a training.")] = False,
    jupyter: Annotated[bool, typer.Option("--jupyter", help="A Jupyter workspace.")] = False,
    run_as_user: Annotated[bool, typer.Option("--run-as-user", help="With your user and group ids.")] = False,
    no_master: Annotated[bool, typer.Option("--no-master", help="Only workers.")] = False,
    master_args: Annotated[str | None, typer.Option(help="The master's arguments, if they differ.")] = None,
    master_no_gpus: Annotated[bool, typer.Option("--master-no-gpus", help="The master needs no GPU.")] = False,
    template: Annotated[str | None, typer.Option(metavar="NAME", help="Start from this template.")] = None,
    environment_asset: Annotated[str | None, typer.Option(metavar="NAME", help="Such as jupyter or vscode.")] = None,
    compute: Annotated[str | None, typer.Option(metavar="NAME", help="A compute resource.")] = None,
    datasource: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A data source or volume.")] = None,
    credential: Annotated[list[str] | None, typer.Option(metavar="NAME", help="As variables, or to pull.")] = None,
    *,
    kind: Kind | None,
    flags: dict[Flag, Any],
) -> None:
    names, rest = split_at_dashes(ctx, words or [])
    if len(names := [*names, *filter(None, [name])]) > 1:
        fail(
            f"{names[0]!r} and {names[1]!r} cannot both be its name; put the container's arguments after --", Exit.USAGE
        )
    if inference and (interactive or jupyter):
        fail("--inference cannot go with --interactive or --jupyter", Exit.USAGE)
    kind = kind or (INFERENCE if inference else WORKSPACE if interactive or jupyter else TRAINING)
    given = Arguments(
        flags, "".join(names), name_prefix, rest, command, jupyter, run_as_user, no_master, master_args, master_no_gpus
    )
    seconds = timeout_of(timeout) if wait or timeout else None
    request = request_of(kind, given)
    request.template_id = template
    if environment_asset or compute or datasource or credential:
        request.assets = NamedAssets(
            environment=environment_asset, compute=compute, datasources=datasource or [], credentials=credential or []
        )
    _send(kind, request, project, output, dry_run=dry_run, wait_seconds=seconds, follow=follow)


def _send(
    kind: Kind,
    request: AnyRequest,
    project_name: str,
    output: Format,
    *,
    dry_run: bool,
    wait_seconds: float | None,
    follow: bool,
) -> None:
    session, path = connect(), f"workloads/{kind.info.plural}"
    project = chosen_project(session, project_name)
    request.project_id, request.cluster_id = project.id, project.cluster_id
    if dry_run:
        result = session.call("POST", path, DryRun, request, {"dryRun": True})
        show_dry_run(request.name, result, output)
        raise typer.Exit(0 if result.would_start else Exit.NOT_YET.value)
    answer = session.call("POST", path, dict[str, Any], request)
    made = session.transport.convert(answer, Submitted)
    if not print_structured(answer, output):
        (note if follow else say)(f"Submitted {kind.noun} {made.name} to project {project.name}.")
    if wait_seconds is not None:
        wait_for(session, made.workload_id, "running", wait_seconds)
    if follow:
        print_logs(session, made.workload_id, LogsQuery(follow=True))
    elif output is Format.TEXT:
        verb = "connect" if answer.get("spec", {}).get("exposedUrls") else "logs -f"
        note(f"Next: muster {verb} {made.name}" + f" -p {project.name}" * bool(project_name))


def _update(
    ctx: typer.Context,
    name: Name,
    words: Annotated[list[str] | None, typer.Argument(metavar="[-- ARGUMENT...]")] = None,
    project: ProjectOption = "",
    command: CommandOption = False,
    output: FormatOption = Format.TEXT,
    *,
    flags: dict[Flag, Any],
) -> None:
    """Change an inference service by a rolling update.

    What no flag names stays as it is. A list, such as that of -e, is replaced whole, and so are the GPU flags together.
    """
    stray, rest = split_at_dashes(ctx, words or [])
    if stray:
        fail(f"{stray[0]!r} is not a flag; put the container's arguments after --", Exit.USAGE)
    change, session = update_of(Arguments(flags, words=rest, command=command)), connect()
    workload = find_workload(ctx, session, project, name)
    answer = session.call("PATCH", f"workloads/{INFERENCE.info.plural}/{workload.id}", object, change)
    if not print_structured(answer, output):
        say(f"Updating inference {workload.name}.")


def _command(kind: Kind | None) -> Callable[..., None]:
    """Without a kind it is the old `submit`, whose switches choose one."""
    flags = kind.flags if kind else list(dict.fromkeys([*TRAINING.flags, *INFERENCE.flags]))
    left_out = {"interactive", "inference"} if kind else set()
    if kind not in (None, WORKSPACE):
        left_out.add("jupyter")
    if not (kind and kind.framework):
        left_out |= {"no_master", "master_args", "master_no_gpus"}
    return _with_flags(_submit, flags, left_out, kind=kind)


def _with_flags(
    run: Callable[..., None], flags: list[Flag], left_out: Collection[str] = (), **fixed: object
) -> Callable[..., None]:
    """A command with the parameters of `run` and an option for each flag. Those that are given go to it as `flags`."""

    def command(**given: Any) -> None:
        chosen = {flag: value for flag in flags if (value := given.pop(flag.parameter)) is not None}
        run(**given, **fixed, flags=chosen)

    own = [each for name, each in inspect.signature(run).parameters.items() if name not in ("flags", *fixed, *left_out)]
    command.__signature__ = inspect.Signature([*own, *map(_option, flags)])  # type: ignore[attr-defined]
    command.__doc__ = run.__doc__
    return command


def _option(flag: Flag) -> inspect.Parameter:
    option = typer.Option(*flag.names.split(), metavar=flag.metavar or None, help=flag.help, show_default=False)
    shape = bool if not flag.metavar else list[str] if flag.path.endswith("[]") else str
    annotation = Annotated[shape | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(flag.parameter, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


submit, training, workspace, inference = map(_command, (None, TRAINING, WORKSPACE, INFERENCE))
pytorch, mpi, tf, xgboost, jax = (_command(Kind(workload_types.DISTRIBUTED, name)) for name in get_args(Framework))
update_inference = _with_flags(_update, flags_of(InferenceUpdateSpec))
