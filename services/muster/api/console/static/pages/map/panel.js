// Beside the map: what is selected or else what needs a look, and the legend.

import { h } from "../../lib/dom.js";
import { count, duration, number, secondsSince, sentence } from "../../lib/format.js";
import { card, facts, notice, phase } from "../../ui/parts.js";
import { isTroubled, nameOf } from "./model.js";
import { activityOf, cell } from "./racks.js";

const MOST = 10;

export function panel(scene) {
  const { kind, value } = scene.selection;
  const [title, ...content] = (VIEWS[kind] ?? attention)(scene, value);
  const clear =
    kind &&
    h(
      "button.tool",
      { "aria-label": "Clear the selection", title: "Clear (Esc)", onclick: () => scene.select({}) },
      "✕",
    );
  const selected = h(
    "section.card",
    { key: "selected" },
    h("header", h("h2", { "aria-live": "polite" }, title), clear),
    content,
  );
  return h("aside.map-panel", { "aria-label": "Selection and legend" }, title && selected, legend(scene));
}

const VIEWS = {
  workload: workloadView,
  node: nodeView,
  search: (scene, text) => {
    const [workloads, nodes] = [
      scene.model.workloads.filter(scene.selection.hasWorkload),
      scene.nodes.filter(scene.selection.hasNode),
    ];
    const none =
      !workloads.length &&
      !nodes.length &&
      h("p.muted", "No node matches, and no workload that holds or reserves GPUs.");
    return [`Matches for “${text}”`, none, workloadList(workloads, scene), nodeList(nodes, scene, ({ pool }) => pool)];
  },
  project: (scene, name) => [
    `Project ${name}`,
    workloadList(scene.model.workloads.filter(scene.selection.hasWorkload), scene),
    h("a", { href: `/workloads?project=${encodeURIComponent(name)}` }, "All its workloads"),
  ],
  idle: (scene) => {
    const parts = Map.groupBy(
      scene.nodes.flatMap((node) => node.parts.filter(scene.selection.hasPart)),
      (part) => part.workload,
    );
    const holders = [...parts].map(([workload, own]) => ({ ...workload, gpus: sum(own) }));
    return ["Idle GPUs", workloadList(holders, scene) || h("p.muted", "No GPU is measured idle.")];
  },
  trouble: (scene) => [
    "Out of service",
    nodeList(scene.nodes.filter(isTroubled), scene, trouble) || h("p.muted", "Nothing is."),
  ],
};

const sum = (parts) => parts.reduce((total, { portion }) => total + portion, 0);
const trouble = ({ problem, gpus }) =>
  [problem && sentence(problem), ...gpus.map((gpu) => gpu.problem && `GPU ${gpu.index}: ${gpu.problem}`)]
    .filter(Boolean)
    .join("; ");
const choice = (label, query, { select }) => h("button.choice", { title: label, onclick: () => select(query) }, label);
const workloadChoice = (workload, scene) =>
  workload.id ? choice(workload.name, { workload: workload.id }, scene) : h("span", nameOf(workload));

function list(rows, line) {
  const more = rows.length > MOST && h("li.muted", `and ${number(rows.length - MOST)} more`);
  return (
    rows.length > 0 &&
    h(
      "ul.map-list",
      rows.slice(0, MOST).map((row) => h("li", line(row))),
      more,
    )
  );
}

function workloadList(workloads, scene) {
  const note = ({ projectName, gpus }) =>
    [projectName, gpus ? count(gpus, "GPU") : "waits"].filter(Boolean).join(" · ");
  return list(
    workloads.toSorted((a, b) => b.gpus - a.gpus),
    (each) => [workloadChoice(each, scene), h("span.muted", note(each))],
  );
}

const nodeList = (nodes, scene, note) =>
  list(nodes, (node) => [choice(node.name, { node: node.name }, scene), h("span.muted", note(node))]);

function attention(scene) {
  const troubled = scene.nodes.filter(isTroubled);
  const reserved = [
    ...Map.groupBy(
      scene.nodes.filter((node) => node.reservation),
      (node) => node.reservation.workload,
    ),
  ];
  return [
    troubled.length + reserved.length > 0 && "Worth a look",
    nodeList(troubled, scene, trouble),
    list(reserved, ([workload, nodes]) => [
      workloadChoice(workload, scene),
      h("span.muted", `Has reserved ${count(nodes.length, "node")}`),
    ]),
  ];
}

function workloadView(scene, id) {
  const { model, selection } = scene;
  const found = model.workload?.id === id ? model.workload : null;
  const name = found?.name ?? model.workloads.find(selection.hasWorkload)?.name ?? "Workload";
  if (!found || found.error)
    return [name, found ? notice("warn", sentence(found.error.message)) : h("p.muted", "Loading…")];
  const parts = [...selection.lit].flatMap((node) => node.parts.filter(selection.hasPart));
  const measured = parts.filter(({ percent }) => percent !== null);
  const note = (node) => {
    const held = sum(node.parts.filter(selection.hasPart));
    return [held > 0 && count(held, "GPU"), node.reservation?.workload.id === id && "reserved"]
      .filter(Boolean)
      .join(", ");
  };
  return [
    name,
    facts({
      Status: phase(found.phase),
      Project: found.projectName,
      GPUs: number(found.allocatedResources.gpu),
      Utilisation:
        parts.length > 0 &&
        (measured.length
          ? `${Math.round(measured.reduce((total, { percent }) => total + percent, 0) / measured.length)}%`
          : "Not measured"),
      "Idle for": found.idleSeconds > 0 && duration(found.idleSeconds),
    }),
    found.phaseMessage && h("p.muted", found.phaseMessage),
    nodeList([...selection.lit], scene, note) || h("p.muted", "It holds and reserves none of these nodes."),
    h("a.button", { href: `/workloads/${found.id}` }, "Open the workload"),
  ];
}

function nodeView(scene, name) {
  const node = scene.nodes.find(scene.selection.hasNode);
  if (!node) return [name, h("p.muted", "There is no such node here.")];
  const { problem, devicesProblem, reservation } = node;
  const user = (part) =>
    h(
      "div",
      workloadChoice(part.workload, scene),
      h("span.muted", part.portion < 1 && `${number(part.portion)} · `, activityOf(part)),
    );
  const line = (gpu) =>
    h(
      "li",
      h("span.muted", gpu.index),
      cell(gpu, node, scene),
      h(
        ".users",
        gpu.problem && h("span.fault", sentence(gpu.problem)),
        gpu.parts.map(user),
        !gpu.problem && !gpu.parts.length && h("span.muted", problem ? "Unavailable" : "Free"),
      ),
    );
  return [
    name,
    h("p.muted", [`Pool ${node.pool}`, ...node.place, node.gpuType].filter(Boolean).join(" · ")),
    problem && notice("bad", `It takes no new pods, as it is ${problem}`),
    reservation &&
      notice(
        "info",
        "Reserved for ",
        workloadChoice(reservation.workload, scene),
        `, which has waited long. For ${duration(secondsSince(reservation.since))}, room that comes free here has been kept for it.`,
      ),
    devicesProblem && notice("warn", sentence(devicesProblem)),
    h("ul.map-gpus", node.gpus.map(line)),
  ];
}

function legend(scene) {
  const key = ({ label, colour, gpus, query }) =>
    h(
      "li",
      { key: label },
      h("span.cell", { style: { background: colour } }),
      query ? choice(label, query, scene) : h("span", label),
      gpus >= 0 && h("span.muted", number(gpus)),
    );
  const sample = (label, mark) => h("li", mark, h("span", label));
  return card(
    "Legend",
    h("ul.map-legend", scene.colours.keys.map(key)),
    h(
      "ul.map-legend.marks",
      sample("Free", h("span.cell")),
      sample("Idle", h("span.cell", h("i.idle"))),
      sample("Fraction", h("span.cell", h("i.half"))),
      sample("Broken", h("span.cell.broken")),
      sample("Reserved", h("span.cell.reserved")),
      sample("Unavailable", h("span.cell.down")),
    ),
  );
}
