// The overview's charts of allocation and utilisation. They load by themselves, so a long period delays nothing else.

import { keysOf } from "../../lib/collections.js";
import { h } from "../../lib/dom.js";
import { capitalise } from "../../lib/format.js";
import { loadMetrics } from "../../lib/metrics.js";
import { getQuery } from "../../lib/routes.js";
import { may, me } from "../../lib/session.js";
import { timeChart } from "../../ui/charts.js";
import { card } from "../../ui/components.js";
import { buttonGroup, dropdown } from "../../ui/filters.js";

const PERIODS = { "15m": 900, "1h": 3600, "24h": 86_400, "7d": 604_800, "30d": 2_592_000 };
const MIN_SPAN_MS = 1000 * PERIODS["15m"];
const MAX_PAUSE_MS = 300_000;
const OF_CLUSTER = [
  { type: "ALLOCATED_GPU", label: "Allocated", tone: "allocated" },
  { type: "TOTAL_GPU", label: "In service", tone: "offline", dashed: true },
];
const OF_UNIT = [
  { type: "GPU_ALLOCATION", label: "Allocated", tone: "allocated" },
  { type: "GPU_QUOTA", label: "Quota", tone: "offline", dashed: true },
];
const UTILISATION = [
  { type: "GPU_UTILIZATION", label: "Compute", tone: "busy" },
  { type: "GPU_MEMORY_UTILIZATION", label: "Memory", tone: "borrowed", dashed: true },
];

/** @param {Page} page */
export function trends(page) {
  const units = may("read", "dashboards-consumption", {}) ? null : readableUnits();
  const period = () => keysOf(PERIODS).find((name) => name === getQuery().period) ?? "1h";
  const unit = () => units?.find(({ key }) => key === getQuery().of) ?? units?.[0];
  const allocation = units ? OF_UNIT : OF_CLUSTER;
  let [requested, dueAt, error] = ["", 0, ""];
  /** @type {Record<string, Point[]> | null} */
  let metrics = null;

  /** @param {Api.Occupancy} occupancy */
  async function update({ clusterId, gpus }) {
    const { collection = "clusters", id = clusterId } = unit() ?? {};
    const [nodepoolName, spanMs] = [getQuery().pool, 1000 * PERIODS[period()]];
    const request = JSON.stringify([collection, id, nodepoolName, spanMs]);
    if (units?.length === 0 || (request === requested && Date.now() < dueAt)) return;
    if (request !== requested) [metrics, error] = [null, ""];
    [requested, dueAt] = [request, Infinity];
    const metricType = [...allocation, ...UTILISATION].map(({ type }) => type);
    // The database's work is about pods times samples, so a large cluster gets fewer.
    const [end, numberOfSamples] = [Date.now(), gpus.total > 2000 ? 20 : 60];
    const query = { metricType, start: end - spanMs, end, numberOfSamples, nodepoolName };
    const result = await loadRecorded(collection, id, query)
      .catch((failure) => ({ series: metrics, stepMs: 0, error: failure.message }));
    if (request !== requested) return;
    [metrics, error, dueAt] = [result.series, result.error, Date.now() + Math.min(result.stepMs, MAX_PAUSE_MS)];
    page.redraw();
  }

  /** @param {string} label @param {typeof UTILISATION} lines */
  function chart(label, lines, percent = false) {
    if (!metrics) return h(".no-chart", { role: "status" }, capitalise(error) || "Loading…");
    // An unlimited quota is -1, and has no line.
    const pointsOf = (/** @type {string} */ type) => metrics?.[type].filter(({ value }) => value >= 0) ?? [];
    return timeChart(label, lines.map((line) => ({ ...line, points: pointsOf(line.type) })), { percent });
  }

  function view() {
    if (units?.length === 0) return null;
    const choices = units?.map(({ key, label }) => [key, label]) ?? [];
    const title = `GPUs allocated${units?.length === 1 ? ` to ${units[0].label}` : ""}`;
    const whose = choices.length > 1 && dropdown("of", "Whose", choices, { chosen: unit()?.key });
    const periods = buttonGroup("period", "Period", keysOf(PERIODS), { chosen: period() });
    return h(
      ".columns.trends",
      card([title, whose], chart("GPUs allocated over time", allocation)),
      card(["Utilisation of allocated GPUs", periods], chart("Utilisation over time", UTILISATION, true)),
    );
  }

  return { update, view };
}

/** The departments and projects whose history the caller may read. */
function readableUnits() {
  const units = me.accessRules.flatMap(({ scopeType: type, scopeId: id, scopeName }) => {
    if (type !== "department" && type !== "project") return [];
    if (!may("read", "dashboards-consumption", { [`${type}Id`]: id })) return [];
    const collection = /** @type {const} */ (`org-unit/${type}s`);
    return { key: `${type}s/${id}`, collection, id, label: `${type} ${scopeName}` };
  });
  return [...new Map(units.map((unit) => [unit.key, unit])).values()];
}

/**
 * If records began late in the period, they are loaded again from there, so that a young cluster gets a full line.
 * @param {Parameters<typeof loadMetrics>} request
 */
async function loadRecorded(...[collection, id, query]) {
  for (let spanMs = query.end - query.start;;) {
    const series = await loadMetrics(collection, id, { ...query, start: Math.floor(query.end - spanMs) });
    const [points, stepMs] = [series[query.metricType[0]].length, spanMs / query.numberOfSamples];
    if (!points || points > query.numberOfSamples / 4 || spanMs <= MIN_SPAN_MS) return { series, stepMs, error: "" };
    spanMs = Math.max(points * stepMs, MIN_SPAN_MS);
  }
}
