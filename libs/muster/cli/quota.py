"""`muster quota`."""

from collections.abc import Iterator
from typing import Annotated, Literal

import typer

from muster.cli.errors import warn
from muster.cli.output import Format, FormatOption, print_structured, show_table, size
from muster.cli.server import connect
from muster.proto.api.organisation import QuotaFigures, QuotaTree, QuotaUnit

HEADER = ("Name", "Kind", "Quota", "Guaranteed", "Limit", "Fair Share", "In Use", "Borrowed", "Demand", "Pending")
Resource = Literal["gpu", "cpu", "memory"]


def quota(
    node_pool: Annotated[str, typer.Option(metavar="POOL", help="Only this pool.")] = "",
    resource: Resource = "gpu",
    output: FormatOption = Format.TEXT,
) -> None:
    tree = connect().call("GET", "org-unit/quotas", QuotaTree, query={"nodePool": node_pool})
    if tree.problem:
        warn(tree.problem)
    if not print_structured(tree, output):
        show_table(HEADER, _rows(tree, resource))


def _rows(tree: QuotaTree, resource: Resource) -> Iterator[list[object]]:
    """A pool's quota is what its nodes offer."""
    for pool in tree.pools:
        used = sum(getattr(unit, resource).allocated for unit in pool.units)
        offered = _amount(getattr(pool.offered, resource), resource)
        yield [pool.name, "pool", offered, "", "", "", _amount(used, resource), "", "", ""]
        yield from _branches(pool.units, resource, "")


def _branches(units: list[QuotaUnit], resource: Resource, stem: str) -> Iterator[list[object]]:
    for unit in units:
        last = unit is units[-1]
        own: QuotaFigures = getattr(unit, resource)
        amounts = (own.quota, own.guaranteed, own.limit, own.fair_share, own.allocated, own.borrowed, own.demand)
        name = f"{stem}{'└─' if last else '├─'} {unit.name}"
        yield [name, unit.type, *(_amount(amount, resource) for amount in amounts), unit.pending_workloads]
        yield from _branches(unit.children, resource, stem + ("   " if last else "│  "))


def _amount(amount: float | None, resource: Resource) -> object:
    if amount is None:
        return ""
    if amount < 0:
        return "unlimited"
    return {"gpu": amount, "cpu": amount / 1000, "memory": size(amount * 10**6)}[resource]
