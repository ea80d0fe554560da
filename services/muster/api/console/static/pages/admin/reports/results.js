// A consumption report as a chart and as a table.

import { sum } from "../../../lib/collections.js";
import { h } from "../../../lib/dom.js";
import { duration, number } from "../../../lib/format.js";
import { getQuery } from "../../../lib/routes.js";
import { barChart } from "../../../ui/charts.js";
import { muted } from "../../../ui/components.js";
import { pageOf, pager, table } from "../../../ui/table.js";

/** @typedef {Api.Report["total"]} Row */
/** @typedef {Exclude<keyof Row, "group">} Figure */

export const GROUPINGS = {
  project: "Project",
  department: "Department",
  user: "User",
  pool: "Pool",
  gpuModel: "GPU model",
  day: "Day",
  month: "Month",
};

const MAX_BARS = 20;
const PARTS = /** @type {const} */ ([
  { figure: "gpuHoursInQuota", label: "Within quota", tone: "allocated" },
  { figure: "gpuHoursOverQuota", label: "Over quota", tone: "borrowed" },
]);
const TWO_PLACES = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const fixed = TWO_PLACES.format;
/** @type {[Figure, string, (value: number) => string][]} */
const FIGURES = [
  ["gpuHours", "GPU-hours", fixed],
  ["gpuHoursOverQuota", "Over quota", fixed],
  ["idleGpuHours", "Idle", fixed],
  ["cpuHours", "CPU-hours", fixed],
  ["memoryGibHours", "GiB-hours", fixed],
  ["podsStarted", "Pods", number],
  ["meanWaitSeconds", "Mean wait", duration],
  ["preemptions", "Preemptions", number],
  ["cost", "Cost", fixed],
];

/**
 * A bar for each of the first grouping: days and months in order, and of the others the largest.
 * @param {Api.Report} report
 */
export function reportChart({ rows, groupBy: [by] }) {
  const groups = [...Map.groupBy(rows, (row) => row.group[by])].map(([name, some]) => ({
    name: name || "(none)",
    values: PARTS.map(({ figure }) => sum(some, (row) => row[figure])),
    hours: sum(some, (row) => row.gpuHours),
  }));
  const bars = ["day", "month"].includes(by) ? groups : groups.sort((a, b) => b.hours - a.hours).slice(0, MAX_BARS);
  const cut = bars.length < groups.length && h("span", `The largest ${bars.length} of ${number(groups.length)}`);
  return barChart(`GPU-hours by ${GROUPINGS[by]}`, [...PARTS], bars, cut);
}

/** @param {Api.Report} report */
export function reportTable({ rows, total, groupBy, prices }) {
  const { sortBy = "", sortOrder } = getQuery();
  /** @param {Fields} row */
  const valueOf = (row) => row.group[sortBy] ?? row[sortBy] ?? -1;
  const sign = sortOrder === "desc" ? -1 : 1;
  const sorted = rows.toSorted((a, b) => sign * (Number(valueOf(a) > valueOf(b)) - Number(valueOf(a) < valueOf(b))));
  const shown = pageOf(sorted);
  /** @type {(by: keyof typeof GROUPINGS, index: number) => Column<Row>} */
  const group = (by, index) => ({
    label: GROUPINGS[by],
    sortBy: by,
    cell: (row) => (row === total ? index === 0 && "Total" : row.group[by] || muted("None")),
  });
  /** @type {(figure: typeof FIGURES[0]) => Column<Row> | false} */
  const figure = ([name, label, format]) =>
    (name !== "cost" || Object.keys(prices).length > 0) && {
      label,
      sortBy: name,
      kind: "number",
      cell: (row) => (row[name] === null ? muted("–") : format(row[name])),
    };
  const columns = [...groupBy.map(group), ...FIGURES.map(figure)];
  return [
    h(".with-total", table([...shown, total], columns, { key: (row) => JSON.stringify(row.group) })),
    pager(shown.length, { total: rows.length }),
  ];
}
