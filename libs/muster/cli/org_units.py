"""`muster project` and `muster department`, which share their quota options."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
import typer

from muster.cli.dry_runs import show_effects
from muster.cli.errors import Exit, fail, fail_on
from muster.cli.lookup import DEPARTMENTS, PROJECTS, Collection, completer
from muster.cli.output import Format, FormatOption, heading, print_structured, say, show_facts, show_rows
from muster.cli.server import connect
from muster.proto.api.dry_runs import DryRun
from muster.proto.api.organisation import DepartmentBody, PoolResources, ProjectBody, ResourceQuota, Summed, UnitBody
from muster.proto.units import InvalidFieldError, format_duration, parse_duration_ms, parse_quantity

Body = dict[str, Any]

_RULES = {
    "trainingJobTimeLimitSeconds": "Training time limit",
    "trainingJobMaxIdleDurationSeconds": "Training idle limit",
    "interactiveJobTimeLimitSeconds": "Workspace time limit",
    "interactiveJobMaxIdleDurationSeconds": "Workspace idle limit",
    "interactiveJobPreemptIdleDurationSeconds": "Preemptible workspace idle limit",
}
_SUMMABLE: dict[str, Summed] = {"gpu": "gpu", "cpu": "cpu", "memory": "memory", "weight": "overQuotaWeight"}
_Limit = Annotated[str | None, typer.Option(metavar="TIME", help="Such as 12h, or none.")]


def list_projects(output: FormatOption = Format.TEXT) -> None:
    session = connect()
    default = session.project
    show_rows(
        PROJECTS.all(session),
        {
            "Project": lambda p: p.name,
            "Default": lambda p: "*" if p.name == default else "",
            "Department": lambda p: p.metadata.department_name,
            "GPU Quota": lambda p: _bound(p.total_resources.gpu_quota),
            "GPU Alloc": lambda p: p.status.quota_status.allocated.gpu,
            "Pending": lambda p: sum(pool.number_of_pending_workloads for pool in p.current.resources),
            "Status": lambda p: p.status.phase,
        },
        output,
        "No projects. An administrator can run `muster project create NAME --gpu-quota N`, or give you a role in one.",
    )


def set_project(name: Annotated[str, typer.Argument(autocompletion=completer(PROJECTS))]) -> None:
    session = connect()
    session.remember_project(PROJECTS.named(session, name).name)
    say(f"The default project is now {name}.")


@PROJECTS.describe_command
def describe_project(project: ProjectBody) -> None:
    department, namespace = project.metadata.department_name, project.status.namespace
    _describe(project, {"Department": department, "Allowed": project.allow, "Namespace": namespace})


list_departments = DEPARTMENTS.list_command(
    {
        "Department": lambda d: d.name,
        "GPU Quota": lambda d: _bound(d.total_resources.gpu_quota),
        "GPU Alloc": lambda d: d.status.quota_status.allocated.gpu,
        "Status": lambda d: d.status.phase,
        "Projects": lambda d: [child.name for child in d.children],
    }
)


@DEPARTMENTS.describe_command
def describe_department(department: DepartmentBody) -> None:
    _describe(department, {"Projects": [child.name for child in department.children]})


def _checked(amount: float | None) -> float | None:
    """JSON has no infinity: it would be sent as null, which changes nothing."""
    if amount is not None and not (math.isfinite(1000 * amount) and (amount >= 0 or amount == -1)):
        raise typer.BadParameter("give a finite number, 0 or more. For a quota or limit, -1 is unlimited")
    return amount


def _amount(least: float, metavar: str, text: str) -> Any:
    return typer.Option(min=least, metavar=metavar, help=text, callback=_checked)


def _bound(amount: float | None) -> object:
    return "unlimited" if amount is None or amount < 0 else amount


def _sums(unit: UnitBody | None, pool: str) -> list[Summed]:
    return unit.sum_of_projects.get(pool, []) if isinstance(unit, DepartmentBody) else []


def _describe(unit: UnitBody, facts: dict[str, object]) -> None:
    rules = msgspec.to_builtins(unit.scheduling_rules)
    show_facts(
        {"Name": unit.name, "ID": unit.id, "Description": unit.description}
        | facts
        | {"Status": f"{unit.status.phase} {unit.status.phase_message}".strip(), "Pools": unit.default_node_pools}
        | {title: format_duration(1000 * rules[name]) for name, title in _RULES.items() if rules.get(name)}
    )
    held = {status.node_pool_name: status.allocated.gpu for status in unit.status.node_pool_quota_statuses}
    heading("Quota")
    show_rows(
        unit.resources,
        {
            "Pool": _pool_of,
            "GPU Quota": lambda r: _bound((r.gpu or ResourceQuota()).deserved or 0),
            "GPU Limit": lambda r: _bound(r.gpu.limit if r.gpu else None),
            "GPU Alloc": lambda r: held.get(_pool_of(r), 0),
            "Weight": lambda r: r.gpu and r.gpu.over_quota_weight,
            "Rank": lambda r: r.priority,
            "CPU Quota": lambda r: _bound(r.cpu.deserved / 1000 if r.cpu and r.cpu.deserved is not None else None),
            "Memory Quota": lambda r: (
                f"{r.memory.deserved:.12g}{r.memory.units}"
                if r.memory and _bound(r.memory.deserved) != "unlimited"
                else "unlimited"
            ),
        }
        | ({"Sum of Projects": lambda r: _sums(unit, _pool_of(r))} if isinstance(unit, DepartmentBody) else {}),
    )


def _pool_of(resources: PoolResources) -> str:
    return resources.node_pool.name if resources.node_pool else "default"


def _change_command(units: Collection[Any], *, creating: bool) -> Callable[..., None]:
    """The `create` or `update` command."""
    of_departments = units is not PROJECTS

    def change(
        name: Annotated[str, typer.Argument(autocompletion=None if creating else completer(units))],
        gpu_quota: Annotated[float | None, _amount(-1, "GPUS", "What it is guaranteed.")] = None,
        gpu_limit: Annotated[float | None, _amount(-1, "GPUS", "-1 is unlimited.")] = None,
        cpu_quota: Annotated[float | None, _amount(-1, "CORES", "-1 is unlimited.")] = None,
        memory_quota: Annotated[str | None, typer.Option(metavar="SIZE", help="Such as 512G, or -1.")] = None,
        over_quota_weight: Annotated[float | None, _amount(0, "WEIGHT", "Its part of what is idle.")] = None,
        sum_of_projects: Annotated[
            str | None,
            typer.Option(
                hidden=creating or not of_departments,
                metavar="WHAT,...",
                help="Stop stating gpu, cpu, memory or, for default, weight, so that it follows the projects'.",
            ),
        ] = None,
        rank: Annotated[int | None, typer.Option(help="A higher rank borrows first.")] = None,
        node_pool: Annotated[str, typer.Option(metavar="POOL", help="Where the flags above apply; else default.")] = "",
        default_node_pools: Annotated[
            str | None, typer.Option(hidden=of_departments, metavar="POOL,...", help="Tried in order. Empty is all.")
        ] = None,
        description: str | None = None,
        training_time_limit: _Limit = None,
        training_idle_limit: _Limit = None,
        workspace_time_limit: _Limit = None,
        workspace_idle_limit: _Limit = None,
        department: Annotated[str, typer.Option(hidden=of_departments, autocompletion=completer(DEPARTMENTS))] = "",
        namespace: Annotated[
            str, typer.Option(hidden=of_departments or not creating, help="An existing namespace to take.")
        ] = "",
        allow: Annotated[
            str | None, typer.Option(hidden=of_departments, metavar="PRIVILEGE,...", help="Such as hostPath.")
        ] = None,
        secrets: Annotated[
            str | None, typer.Option(hidden=of_departments, metavar="NAME,...", help="Those that workloads may use.")
        ] = None,
        service_accounts: Annotated[
            str | None, typer.Option(hidden=of_departments, metavar="NAME,...", help="Those that workloads may use.")
        ] = None,
        dry_run: Annotated[
            bool, typer.Option("--dry-run", hidden=creating, help="Only say who would start or be evicted.")
        ] = False,
        output: FormatOption = Format.TEXT,
    ) -> None:
        if creating and dry_run:
            fail("--dry-run is for update: a new unit has no workloads to start", Exit.USAGE)
        if of_departments and default_node_pools is not None:
            fail("--default-node-pools is for projects", Exit.USAGE)
        sums = list(dict.fromkeys(_split(sum_of_projects) or []))
        if unknown := [each for each in sums if each not in _SUMMABLE]:
            fail(f"--sum-of-projects: {unknown[0]!r} is not one of {', '.join(_SUMMABLE)}", Exit.USAGE)
        session = connect()
        old: UnitBody | None = None if creating else units.named(session, name)
        quota = {
            "gpu": _given({"deserved": gpu_quota, "limit": gpu_limit, "overQuotaWeight": over_quota_weight}),
            "cpu": _given({"deserved": cpu_quota and max(-1, 1000 * cpu_quota)}),
            "memory": {} if memory_quota is None else {"deserved": _megabytes(memory_quota), "units": "MB"},
        }
        limits = (training_time_limit, training_idle_limit, workspace_time_limit, workspace_idle_limit)
        body = _given(
            {
                "name": name if creating else None,
                "description": description,
                "resources": _resources(old, node_pool, quota, rank, sums),
                "defaultNodePools": _split(default_node_pools),
                "schedulingRules": _rules(old, _given(dict(zip(_RULES, limits, strict=False)))),
                "parentId": DEPARTMENTS.named(session, department).id if department else None,
                "requestedNamespace": namespace or None,
                "allow": _split(allow),
                "secrets": _split(secrets),
                "serviceAccounts": _split(service_accounts),
            }
        )
        if not body:
            fail("nothing to change; pass a flag such as --gpu-quota", Exit.USAGE)
        if old and dry_run:
            show_effects(session.call("PUT", f"{units.path}/{old.id}", DryRun, body, {"dryRun": True}), output)
            return
        method, path = ("PUT", f"{units.path}/{old.id}") if old else ("POST", units.path)
        if not print_structured(session.call(method, path, object, body), output):
            say(f"{'Created' if creating else 'Updated'} {units.noun} {name}.")

    return change


def _given(fields: Body) -> Body:
    return {name: value for name, value in fields.items() if value is not None}


def _split(text: str | None) -> list[str] | None:
    return None if text is None else text.replace(",", " ").split()


def _resources(
    old: UnitBody | None, pool: str, quota: dict[str, Body], rank: int | None, sums: list[str]
) -> list[Body] | None:
    """The API replaces the list whole, so what was not asked to change is sent back as it was."""
    if not pool and rank is None and not any(quota.values()) and not sums:
        return None
    pool = pool or "default"
    pools = {_pool_of(each): msgspec.to_builtins(each) for each in (old.resources if old else ())}
    entry = pools.setdefault(pool, {"nodePool": {"name": pool}})
    for name, each in pools.items():
        requested = [_SUMMABLE[what] for what in sums] if name == pool else []
        if unstated := {*_sums(old, name), *requested}:
            each["sumOfProjects"] = requested  # Even if empty, it makes every figure that is sent a stated one.
        for what in unstated:
            resource, field = ("gpu", what) if what == "overQuotaWeight" else (what, "deserved")
            each.get(resource, {}).pop(field, None)
    entry |= {resource: entry.get(resource, {}) | amounts for resource, amounts in quota.items() if amounts}
    if rank is not None:
        entry["priority"] = str(rank)
    return list(pools.values())


def _rules(old: UnitBody | None, limits: dict[str, str]) -> Body | None:
    if not limits:
        return None
    with fail_on(InvalidFieldError, code=Exit.USAGE):
        seconds = {name: None if text == "none" else parse_duration_ms(text) // 1000 for name, text in limits.items()}
    return _given((msgspec.to_builtins(old.scheduling_rules) if old else {}) | seconds)


def _megabytes(text: str) -> float:
    with fail_on(InvalidFieldError, code=Exit.USAGE):
        return -1 if text == "-1" else parse_quantity(text) / 10**6


create_project, create_department = (_change_command(units, creating=True) for units in (PROJECTS, DEPARTMENTS))
update_project, update_department = (_change_command(units, creating=False) for units in (PROJECTS, DEPARTMENTS))
delete_project, delete_department = PROJECTS.delete_command(), DEPARTMENTS.delete_command()
