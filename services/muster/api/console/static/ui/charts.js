// Charts, by plotly.js. It is large, so it is fetched only once a chart is shown, and never delays the page.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { color } from "../lib/theme.js";
import { legend } from "./parts.js";

export const PERIODS = { "15m": 900, "1h": 3600, "24h": 86_400, "7d": 604_800, "30d": 2_592_000 };

const drawn = new Map(); // What each chart's element shows.
let library = null;

/** Plotly takes some texts for markup, so a name from a user must pass through this. */
export const plain = (text) => String(text).replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

/** `{ GPU_UTILIZATION: [[Date, number], …] }` from one of the API's `metrics` routes. */
export async function measurements(path, metricType, start, end = new Date(), numberOfSamples = 60, filters = {}) {
  const query = { metricType, start: start.toISOString(), end: end.toISOString(), numberOfSamples, ...filters };
  const found = (await get(`${path}/metrics`, query)).measurements;
  const points = (type) => found.find((each) => each.type === type)?.values ?? [];
  return Object.fromEntries(
    metricType.map((type) => [type, points(type).map(({ timestamp, value }) => [new Date(timestamp), Number(value)])]),
  );
}

/** `series` is `[{ label, tone, points, dashed }]`. */
export function timeChart(label, series, { suffix = "", most } = {}) {
  if (!series.some(({ points }) => points.length)) return h(".chart.none", "Nothing was measured in this period");
  const traces = series.map(({ label: name, tone, points, dashed }) => ({
    name,
    x: points.map(([time]) => localTime(time)),
    y: points.map(([, value]) => value),
    mode: points.length > 1 ? "lines" : "markers",
    line: { color: color(tone), width: dashed ? 1.5 : 2, dash: dashed ? "dot" : "solid" },
    fill: dashed ? "none" : "tozeroy",
    fillcolor: `${color(tone)}22`,
    hovertemplate: `%{y:.3~r}${suffix}`,
  }));
  const yaxis = { ticksuffix: suffix, ...(most ? { range: [0, most * 1.03] } : { rangemode: "tozero" }) };
  const chart = plot(label, traces, {
    xaxis: { type: "date", range: spanOf(series).map(localTime) },
    yaxis,
    hovermode: "x unified",
  });
  return [chart, legend(Object.fromEntries(series.map((each) => [each.tone, each.label])))];
}

/** A minute at the least, or Plotly would label a single point in milliseconds. */
function spanOf(series) {
  const times = series.flatMap(({ points }) => points.map(([time]) => time));
  const [first, last] = [Math.min(...times), Math.max(...times)];
  return [new Date(Math.min(first, last - 60_000)), new Date(last + (first === last ? 10_000 : 0))];
}

/** Any of Plotly's traces, in the console's theme. */
export function plot(label, traces, { xaxis, yaxis, ...layout } = {}) {
  const axis = {
    gridcolor: color("line"),
    linecolor: color("line"),
    zeroline: false,
    fixedrange: true,
    automargin: true,
  };
  const themed = {
    margin: { l: 8, r: 12, t: 8, b: 8 },
    paper_bgcolor: color("surface"),
    plot_bgcolor: color("surface"),
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: color("muted") },
    hoverlabel: { bgcolor: color("surface"), bordercolor: color("edge"), font: { color: color("text") } },
    showlegend: false,
    xaxis: { ...axis, showgrid: false, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...layout,
  };
  return h(".chart", {
    key: label,
    role: "img",
    "aria-label": label,
    draw: (element) => draw(element, traces, themed),
  });
}

async function draw(element, traces, layout) {
  const signature = JSON.stringify([traces, layout]);
  if (drawn.get(element) === signature) return;
  drawn.set(element, signature);
  const plotly = await (library ??= load()).catch(() => (library = null));
  if (!plotly) return drawn.delete(element);
  for (const gone of [...drawn.keys()].filter((each) => !each.isConnected)) {
    drawn.delete(gone);
    plotly.purge(gone);
  }
  if (drawn.get(element) === signature)
    plotly.react(element, traces, layout, { displayModeBar: false, responsive: true });
}

function load() {
  // Plotly's styles for maps, which the console's policy would refuse, are left out if their id is taken.
  document.head.append(h("template", { id: "17ae9e42e4fa3e7c06fe95ec91b1119e5a4c05dc79afabe050bbaba88da47580" }));
  return new Promise((resolve, onerror) =>
    document.head.append(h("script", { src: "/console/plotly.js", onload: () => resolve(window.Plotly), onerror })),
  );
}

/** Plotly knows no time zones. */
const localTime = (time) => new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
