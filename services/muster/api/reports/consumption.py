"""The consumption report: hours, waits, preemptions and cost, as JSON or CSV."""

import asyncio
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from muster.api.reports.periods import cut, local, read_period, read_zone
from muster.api.reports.snapshot import Account, price_of, prices_between, usage_snapshot
from muster.api.web import ROUTES, Call, On, ProblemError, Right
from muster.api.web.spreadsheets import CsvFile, as_csv
from muster.infra.clock import now_ms
from muster.infra.database.consumption import Figures
from muster.infra.database.record_settings import parse_prices
from muster.proto.api.reports import Consumption, ConsumptionQuery, ConsumptionReport, Grouping, PricePeriod

READ = Right("dashboards-consumption", "read")

HOUR_MS = 3_600_000
_FIELDS = {"department": "department", "project": "project", "user": "user", "pool": "pool", "gpuModel": "gpu_model"}


@dataclass
class _Sum:
    figures: Figures = field(default_factory=Figures)
    cost: float | None = 0

    def add(self, figures: Figures, price: float | None) -> None:
        self.figures = self.figures.plus(figures)
        if figures.gpu and self.cost is not None:
            self.cost = None if price is None else self.cost + price * figures.gpu / 1000 / HOUR_MS


@ROUTES.get("/api/v1/org-unit/reports/consumption", READ, on=On.ROWS)
async def report_consumption(call: Call, query: ConsumptionQuery) -> ConsumptionReport | CsvFile:
    """Report GPU, CPU and memory hours, waits, preemptions and cost, as JSON or CSV."""
    report = await build_report(call, query, list(dict.fromkeys(query.group_by)) or ["project"])
    return report if query.format == "json" else await as_file(report)


async def build_report(call: Call, query: ConsumptionQuery, by: list[Grouping]) -> ConsumptionReport:
    zone, now = read_zone(query.timezone), now_ms()
    start, end = read_period(query.start, query.end, zone, now)
    given = parse_prices(query.price, "price")
    if "day" in by and "month" in by:
        raise ProblemError(400, "groupBy: give day or month, not both")
    parts = cut(start, end, zone, "day" if "day" in by else "month") if {"day", "month"} & {*by} else {start: ""}

    # Accounts that differ neither in what the report is grouped by nor in price are summed as one.
    kinds: dict[tuple[tuple[str | None, ...], tuple[float | None, ...]], int] = {}
    async with usage_snapshot(call.api.database, call.cluster.id, now) as snapshot:
        lists = {since: each | given for since, each in (await prices_between(snapshot, start, end)).items()}
        accounts, groups = _wanted(call, query, snapshot.accounts), {}
        models = {account.gpu_model for account in accounts}
        model_prices = {model: tuple(price_of(model, each) for each in lists.values()) for model in models}
        for account in accounts:
            names = tuple(getattr(account, _FIELDS[each]) if each in _FIELDS else None for each in by)
            groups[account.id] = kinds.setdefault((names, model_prices[account.gpu_model]), len(kinds))
        edges = sorted({*parts, *lists})
        found = await snapshot.sum_usage([*edges, end], groups)

    def finish() -> ConsumptionReport:
        sums: dict[tuple[str, ...], _Sum] = defaultdict(_Sum)
        total, kind_of, part_starts, changes = _Sum(), list(kinds), list(parts), list(lists)
        for (index, group), figures in found.items():
            names, kind_prices = kind_of[group]
            part = parts[part_starts[bisect_right(part_starts, edges[index]) - 1]]
            price = kind_prices[bisect_right(changes, edges[index]) - 1]
            if any(figures):
                sums[tuple(part if name is None else name for name in names)].add(figures, price)
                total.add(figures, price)
        prices = {model: price for each in lists.values() for model, price in each.items()}
        return ConsumptionReport(
            start=local(start, zone),
            end=local(end, zone),
            timezone=query.timezone,
            recorded_since=local(snapshot.watermarks.began_ms, zone),
            group_by=by,
            prices=prices,
            price_periods=[PricePeriod(start=local(since, zone), prices=each) for since, each in lists.items()],
            rows=[_row(dict(zip(by, names, strict=True)), sums[names], prices) for names in sorted(sums)],
            total=_row({}, total, prices),
        )

    return await asyncio.to_thread(finish)


def _wanted(call: Call, query: ConsumptionQuery, accounts: list[Account]) -> list[Account]:
    if (projects := call.project_ids()) is not None:
        visible = set(projects)
        accounts = [account for account in accounts if account.project_id in visible]
    for name in _FIELDS.values():
        if value := getattr(query, name):
            accounts = [account for account in accounts if getattr(account, name) == value]
    return accounts


def _row(group: dict[str, str], summed: _Sum, prices: Mapping[str, float]) -> Consumption:
    def hours(amount_ms: float, unit: int = 1000) -> float:
        return round(max(amount_ms, 0.0) / unit / HOUR_MS, 6)

    used = summed.figures
    return Consumption(
        group=group,
        gpu_hours=hours(used.gpu),
        gpu_hours_in_quota=hours(used.gpu - used.gpu_over),
        gpu_hours_over_quota=hours(used.gpu_over),
        measured_gpu_hours=hours(used.measured),
        idle_gpu_hours=hours(used.idle) if used.measured else None,
        cpu_hours=hours(used.cpu),
        cpu_hours_in_quota=hours(used.cpu - used.cpu_over),
        cpu_hours_over_quota=hours(used.cpu_over),
        memory_gib_hours=hours(used.memory, 1024),
        memory_gib_hours_in_quota=hours(used.memory - used.memory_over, 1024),
        memory_gib_hours_over_quota=hours(used.memory_over, 1024),
        pods_started=round(used.starts),
        wait_hours=hours(used.waiting_ms, 1),
        mean_wait_seconds=round(used.waited_ms / used.starts / 1000, 3) if used.starts else None,
        preemptions=round(used.preemptions),
        cost=round(summed.cost, 4) if prices and summed.cost is not None else None,
    )


async def as_file(report: ConsumptionReport) -> CsvFile:
    header = [*report.group_by, *(each.encode_name for each in msgspec.structs.fields(Consumption)[1:])]
    rows = ([*row.group.values(), *msgspec.structs.astuple(row)[1:]] for row in report.rows)
    name = f"consumption-{report.start:%Y%m%d}-{report.end:%Y%m%d}"
    return CsvFile(name, await asyncio.to_thread(as_csv, header, rows))
