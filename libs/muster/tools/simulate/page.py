"""A report as one HTML page, with its charts inline. It has no scripts and loads nothing."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

import jinja2
import pygal
from markupsafe import Markup
from pygal.etree import etree
from pygal.style import Style

from muster.tools.simulate import tables
from muster.tools.simulate.results import PolicyResult, Report, Timeline, Waits

MAX_TENANTS_CHARTED = 20

_STYLE = Style(
    background="transparent",
    plot_background="transparent",
    foreground="#44505c",
    foreground_strong="#1b2530",
    foreground_subtle="#c5ccd3",
    colors=("#1764c0", "#d9730d", "#2f8f5b", "#6b7783"),
    guide_stroke_color="#dfe4e9",
    major_guide_stroke_color="#dfe4e9",
    opacity=1,
    stroke_opacity=1,
    stroke_width=2,
    font_family="system-ui, sans-serif",
    label_font_size=12,
    major_label_font_size=12,
    title_font_size=13,
    legend_font_size=13,
)


def render(report: Report, title: str) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    first = report.policies[0]
    busiest = sorted(first.wait_by_tenant, key=lambda name: -first.wait_by_tenant[name].jobs)[:MAX_TENANTS_CHARTED]
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8")).render(
        title=title,
        assumptions=tables.assumptions(report),
        notes=[*(f"Warning: {each}." for each in report.warnings), *tables.notes(report)],
        summary=tables.summary(report),
        by_size=tables.waits_by_size(report),
        by_tenant=tables.waits_by_tenant(report),
        allocated=_over_time(report, "GPUs allocated", lambda line: line.allocated_gpus, report.model.gpus),
        pending=_over_time(report, "GPUs pending", lambda line: line.pending_gpus, 1),
        size_chart=_mean_waits(report, "GPUs a job", list(first.wait_by_size), lambda result: result.wait_by_size),
        tenant_chart=_mean_waits(report, "Busiest tenants", busiest, lambda result: result.wait_by_tenant),
    )


def _over_time(report: Report, label: str, series: Callable[[Timeline], list[float]], least_top: int) -> Markup:
    longest = max(result.makespan_seconds for result in report.policies)
    unit, seconds = _unit(longest)
    top = max(least_top, *(max(series(result.timeline)) for result in report.policies))
    chart = _chart(pygal.XY, f"{unit} since the first submission", label, show_dots=False, range=(0, top))
    for result in report.policies:
        step = result.timeline.step_seconds / seconds
        points = [((index + 0.5) * step, gpus) for index, gpus in enumerate(series(result.timeline))]
        chart.add(str(result.policy), points)
    return _svg(chart)


def _mean_waits(
    report: Report, label: str, groups: list[str], waits_of: Callable[[PolicyResult], dict[str, Waits]]
) -> Markup:
    by_policy = {str(result.policy): waits_of(result) for result in report.policies}
    unit, seconds = _unit(max((w.mean_seconds for waits in by_policy.values() for w in waits.values()), default=0))
    rotation = 30 if len(groups) > 8 else 0
    chart = _chart(pygal.Bar, label, f"Mean wait, {unit.lower()}", x_labels=groups, x_label_rotation=rotation)
    for policy, waits in by_policy.items():
        chart.add(policy, [waits[group].mean_seconds / seconds if group in waits else None for group in groups])
    return _svg(chart)


def _unit(largest_seconds: float) -> tuple[str, int]:
    units = ("Days", 86_400), ("Hours", 3600)
    return next((unit for unit in units if largest_seconds >= 3 * unit[1]), ("Minutes", 60))


def _chart(kind: Any, x_title: str, y_title: str, **options: Any) -> Any:
    layout = {"width": 900, "height": 320, "legend_at_bottom": True, "margin_bottom": 32, "max_scale": 8}
    text = {"x_title": x_title, "y_title": y_title, "truncate_legend": -1, "truncate_label": 16}
    return kind(style=_STYLE, js=[], value_formatter="{:,.6g}".format, **layout, **text, **options)


def _svg(chart: Any) -> Markup:
    """The serialiser escapes the labels. pygal's script only configures tooltips, which the page does without."""
    root = chart.render_tree(legend_at_bottom_columns=len(chart.raw_series))
    for parent in root.iter("defs"):
        for script in parent.findall("script"):
            parent.remove(script)
    return Markup(etree.tostring(root, encoding="unicode"))
