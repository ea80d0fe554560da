// The overview page: what the GPUs are doing, who waits for them, and who holds them idle.

import { get, withQuery } from "../../lib/api.js";
import { sum } from "../../lib/collections.js";
import { h } from "../../lib/dom.js";
import { capitalise, count, dateTime, duration, joinText, number, secondsSince } from "../../lib/format.js";
import { getQuery } from "../../lib/routes.js";
import { may } from "../../lib/session.js";
import {
  card,
  emptyState,
  heading,
  legend,
  muted,
  notice,
  numberOrMutedZero,
  swatch,
  workloadLink,
} from "../../ui/components.js";
import { poolFilter } from "../../ui/filters.js";
import { table } from "../../ui/table.js";
import { gpuBar, noNodes, simulatedBadge, statesIn } from "./gpus.js";
import { trends } from "./trends.js";

/** @typedef {Api.Occupancy["waiting"]} Longest */
/** @typedef {Longest["longest"][0]} Item */

/** @param {Page} page */
export default function overview(page) {
  const charts = trends(page);

  async function load() {
    const occupancy = await get("nodes/occupancy", { nodePool: getQuery().pool });
    charts.update(occupancy);
    return occupancy;
  }

  /** @param {Api.Occupancy} occupancy */
  function view({ gpus, pools, waiting, idle, simulated, problem }) {
    const { pool } = getQuery();
    const offered = pools.filter(({ name, nodes }) => nodes || name === pool);
    const shown = offered.filter(({ name }) => !pool || name === pool);
    const nodes = sum(shown, (each) => each.nodes);

    return [
      heading(["Overview", simulated && simulatedBadge()], null, poolFilter(offered)),
      problem && notice("warn", `Some figures are missing or old: ${problem}`),
      figures(gpus, nodes, pool),
      card(["Pools", legend(statesIn(gpus))], table(shown, POOL_COLUMNS, { empty: noNodes() })),
      charts.view(),
      h(".columns", waitingCard(waiting, pool), idleCard(idle, pool)),
    ];
  }

  return { title: "Overview", load, view };
}

/** @param {Api.Occupancy["gpus"]} gpus @param {number} nodes @param {string} [pool] */
function figures({ total, allocated, busy, idle, unmeasured, broken, unavailable, free }, nodes, pool) {
  /** @param {number} value @param {number} whole */
  const percent = (value, whole) => `${Math.round((100 * value) / (whole || 1))}%`;
  /** @type {(label: string, value: number, tone: string | null, note: string, query?: object) => Element} */
  const figure = (label, value, tone, note, query) =>
    h(
      "a.card.gpu-figure",
      { key: label, href: withQuery("/map", { pool, ...query }) },
      muted(tone && swatch(tone), label),
      h("strong", number(value)),
      h("small.muted", note),
    );
  const ofWhat = unmeasured ? `· ${number(unmeasured)} not measured` : "of those allocated";
  const faults = broken ? "Out of service" : "No faults reported";
  const brokenNote = unavailable ? `${number(unavailable)} more are unavailable` : faults;
  return h(
    ".gpu-figures",
    figure("GPUs", total, null, `On ${count(nodes, "node")}`),
    figure("Allocated", allocated, "allocated", `${percent(allocated, total)} · ${number(free)} free`),
    figure("Busy", busy, "busy", `${percent(busy, allocated)} ${ofWhat}`, { colour: "utilisation" }),
    figure("Idle", idle, "idle", "Allocated, and measured idle", { show: idle > 0 && "idle" }),
    figure("Broken", broken, "broken", brokenNote, { show: broken + unavailable > 0 && "trouble" }),
  );
}

/** @type {(name: keyof Api.Occupancy["gpus"]) => Column<Api.Occupancy["pools"][0]>} */
const gpuColumn = (name) => ({
  label: capitalise(name),
  kind: "number",
  cell: ({ gpus }) => numberOrMutedZero(gpus[name]),
});

/** @type {Column<Api.Occupancy["pools"][0]>[]} */
const POOL_COLUMNS = [
  { label: "Pool", cell: ({ name }) => h("a", { href: withQuery("/map", { pool: name }) }, name) },
  { label: "Use", kind: "wide", cell: ({ gpus }) => gpuBar(gpus) },
  { label: "Nodes", kind: "number", cell: ({ nodes }) => number(nodes) },
  .../** @type {const} */ (["total", "allocated", "busy", "idle", "broken", "free"]).map(gpuColumn),
];

/** @param {Longest} waiting @param {string} [pool] */
function waitingCard(waiting, pool) {
  /** @param {Item} row */
  const line = (row) => [
    itemHeader(row, row.position && `position ${row.position} in its queue`),
    h("p.clipped.muted", { title: row.reason }, capitalise(row.reason || "not looked at yet")),
  ];
  const more = withQuery("/workloads", { phase: "Pending", pool, sortBy: "createdAt", sortOrder: "asc" });
  return longestCard("Waiting longest", waiting, line, more, "Nothing is waiting");
}

/** @param {Longest} idle @param {string} [pool] */
function idleCard(idle, pool) {
  /** @param {Item} row */
  function line(row) {
    const onMap = h("a", { href: withQuery("/map", { workload: row.id }) }, "Show on the map");
    return [itemHeader(row, row.submittedBy), h("p.muted", `In pool ${row.nodePool} · `, onMap)];
  }
  const more = withQuery("/map", { pool, show: "idle" });
  return longestCard("Holding idle GPUs", idle, line, more, "No GPU is measured idle");
}

/** @param {Item} row @param {Child} detail */
function itemHeader(row, detail) {
  return h(
    "header",
    workloadLink(row),
    muted(joinText([row.projectName, detail])),
    h("b", count(row.gpus, "GPU")),
    h("time", { datetime: row.since, title: `Since ${dateTime(row.since)}` }, duration(secondsSince(row.since))),
  );
}

/** @type {(title: string, list: Longest, line: (row: Item) => Child, href: string, nothing: string) => Element} */
function longestCard(title, { count: total, gpus, longest, hidden }, line, href, nothing) {
  const others = hidden > 0 && `${count(hidden, "workload")} of other teams ${hidden === 1 ? "is" : "are"} not shown.`;
  if (!total) {
    return card(title, emptyState(may("read", "workloads", {}) ? nothing : `${nothing} in your projects`, others));
  }
  return card(
    [title, h("a", { href }, `${count(total, "workload")}, ${count(gpus, "GPU")}`)],
    h("ol.longest", longest.map((row) => h("li", { key: row.id }, line(row)))),
    others && h("small.muted", others),
  );
}
