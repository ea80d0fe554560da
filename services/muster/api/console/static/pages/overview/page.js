// What the GPUs are doing, who waits for them, and who holds them idle.

import { get, withQuery } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, duration, moment, number, secondsSince, sentence } from "../../lib/format.js";
import { may } from "../../lib/session.js";
import { card, empty, heading, legend, notice, picker, workloadLink } from "../../ui/parts.js";
import { table } from "../../ui/table.js";
import { gpuBar, simulatedBadge, statesIn } from "./gpus.js";
import { trends } from "./trends.js";

export default function overview(page) {
  const charts = trends(page);

  async function load() {
    const found = await get("nodes/occupancy", { nodePool: page.query.pool });
    charts.update(found);
    return found;
  }

  function view({ gpus, pools, waiting, idle, simulated, problem }) {
    const { pool } = page.query;
    const offered = pools.filter(({ name, nodes }) => nodes || name === pool);
    const shown = offered.filter(({ name }) => !pool || name === pool);
    const nodes = shown.reduce((sum, each) => sum + each.nodes, 0);
    const choices = [["", "All pools"], ...offered.map(({ name }) => [name, name])];
    const none = empty("There are no nodes yet", "Nodes show up here as soon as they join the cluster.");
    return [
      heading(
        ["Overview", simulated && simulatedBadge()],
        null,
        picker("Pool", choices, pool, (name) => page.setQuery({ pool: name })),
      ),
      problem && notice("warn", `Some figures are missing or old: ${problem}`),
      figures(gpus, nodes, pool),
      card(["Pools", legend(statesIn(gpus))], table(POOL_COLUMNS, shown, { key: ({ name }) => name, none })),
      charts.view(),
      h(".columns", waitingCard(waiting, pool), idleCard(idle, pool)),
    ];
  }

  return { title: "Overview", load, view };
}

function figures({ total, allocated, busy, idle, unmeasured, broken, unavailable, free }, nodes, pool) {
  const part = (value, whole) => `${Math.round((100 * value) / (whole || 1))}%`;
  const figure = (label, value, tone, note, query) =>
    h(
      "a.card.gpu-figure",
      { key: label, href: withQuery("/map", { pool, ...query }) },
      h("span.muted", tone && h("i", { style: { background: `var(--${tone})` } }), label),
      h("strong", number(value)),
      h("small.muted", note),
    );
  const busyNote = `${part(busy, allocated)} ${unmeasured ? `· ${number(unmeasured)} not measured` : "of those allocated"}`;
  const brokenNote = unavailable
    ? `${number(unavailable)} more are unavailable`
    : broken
      ? "Out of service"
      : "No faults reported";
  return h(
    ".gpu-figures",
    figure("GPUs", total, null, `On ${count(nodes, "node")}`),
    figure("Allocated", allocated, "allocated", `${part(allocated, total)} · ${number(free)} free`),
    figure("Busy", busy, "busy", busyNote, { colour: "utilisation" }),
    figure("Idle", idle, "idle", "Allocated, and measured idle", { show: idle > 0 && "idle" }),
    figure("Broken", broken, "broken", brokenNote, { show: broken + unavailable > 0 && "trouble" }),
  );
}

const gpuColumn = (label, name) => ({
  label,
  kind: "number",
  cell: ({ gpus }) => (gpus[name] ? number(gpus[name]) : h("span.muted", "0")),
});

const POOL_COLUMNS = [
  { label: "Pool", cell: ({ name }) => h("a", { href: withQuery("/map", { pool: name }) }, name) },
  { label: "Use", kind: "wide", cell: ({ gpus }) => gpuBar(gpus) },
  { label: "Nodes", kind: "number", cell: ({ nodes }) => number(nodes) },
  ...["Total", "Allocated", "Busy", "Idle", "Broken", "Free"].map((label) => gpuColumn(label, label.toLowerCase())),
];

function waitingCard(waiting, pool) {
  const line = (row) => [
    who(row, row.position && `position ${row.position} in its queue`),
    h("p.clipped.muted", { title: row.reason }, sentence(row.reason || "not looked at yet")),
  ];
  const more = withQuery("/workloads", { phase: "Pending", pool, sortBy: "createdAt", sortOrder: "asc" });
  return notedCard("Waiting longest", waiting, line, more, "Nothing is waiting");
}

function idleCard(idle, pool) {
  const line = (row) => [
    who(row, row.submittedBy),
    h(
      "p.muted",
      `In pool ${row.nodePool} · `,
      h("a", { href: withQuery("/map", { workload: row.id }) }, "Show on the map"),
    ),
  ];
  return notedCard(
    "Holding idle GPUs",
    idle,
    line,
    withQuery("/map", { pool, show: "idle" }),
    "No GPU is measured idle",
  );
}

function who(row, detail) {
  return h(
    "header",
    workloadLink(row),
    h("span.muted", [row.projectName, detail].filter(Boolean).join(" · ")),
    h("b", count(row.gpus, "GPU")),
    h("time", { datetime: row.since, title: `Since ${moment(row.since)}` }, duration(secondsSince(row.since))),
  );
}

function notedCard(title, { count: total, gpus, longest, hidden }, line, href, nothing) {
  const others = hidden > 0 && `${count(hidden, "workload")} of other teams ${hidden === 1 ? "is" : "are"} not shown.`;
  if (!total) return card(title, empty(may("read", "workloads", {}) ? nothing : `${nothing} in your projects`, others));
  return card(
    [title, h("a", { href }, `${count(total, "workload")}, ${count(gpus, "GPU")}`)],
    h(
      "ol.noted",
      longest.map((row) => h("li", { key: row.id }, line(row))),
    ),
    others && h("small.muted", others),
  );
}
