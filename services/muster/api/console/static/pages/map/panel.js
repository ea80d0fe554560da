// The panel beside the cluster map: the selection, or else the nodes that need attention, and the legend.

import { sum } from "../../lib/collections.js";
import { h } from "../../lib/dom.js";
import { capitalise, count, duration, joinText, number, secondsSince } from "../../lib/format.js";
import { card, definitionList, muted, notice, phaseBadge } from "../../ui/components.js";
import { hasProblem, nameOf, select } from "./model.js";
import { activityOf, cell } from "./racks.js";

/** @import { Context, Gpu, MapNode, Part, Workload } from "./model.js" */

/** @typedef {(context: Context, value: string) => Child[]} View A title and its content. */

const MAX_SHOWN = 10;

/** @param {Context} context */
export function panel(context) {
  const { kind, value } = context.selection;
  const [title, ...content] = (VIEWS[kind] ?? defaultView)(context, value);
  const props = { "aria-label": "Clear the selection", title: "Clear (Esc)", onclick: () => select({}) };
  const header = h("header", h("h2", { "aria-live": "polite" }, title), kind && h("button.icon-button", props, "✕"));
  const selected = h("section.card", { key: "selected" }, header, content);
  return h("aside.map-panel", { "aria-label": "Selection and legend" }, title && selected, legend(context));
}

/** @type {Record<string, View>} */
const VIEWS = {
  workload: workloadView,
  node: nodeView,
  search({ model, nodes, selection }, text) {
    const [workloads, found] = [model.workloads.filter(selection.hasWorkload), nodes.filter(selection.hasNode)];
    const lists = [workloadList(workloads), nodeList(found, ({ pool }) => pool)];
    const nothing = h("p.muted", "No node matches, and no workload that holds or reserves GPUs.");
    return [`Matches for “${text}”`, lists.some(Boolean) ? lists : nothing];
  },
  project: ({ model, selection }, name) => [
    `Project ${name}`,
    workloadList(model.workloads.filter(selection.hasWorkload)),
    h("a", { href: `/workloads?project=${encodeURIComponent(name)}` }, "All its workloads"),
  ],
  idle({ nodes, selection }) {
    const parts = Map.groupBy(nodes.flatMap((node) => node.parts.filter(selection.hasPart)), (part) => part.workload);
    const holders = [...parts].map(([workload, own]) => ({ ...workload, gpus: gpusOf(own) }));
    return ["Idle GPUs", workloadList(holders) || h("p.muted", "No GPU is measured idle.")];
  },
  trouble: ({ nodes }) => ["Out of service", problemList(nodes) || h("p.muted", "Nothing is.")],
};

/** @param {Part[]} parts */
const gpusOf = (parts) => sum(parts, ({ portion }) => portion);
/** @param {string} label @param {object} query */
const selectButton = (label, query) => h("button.choice", { title: label, onclick: () => select(query) }, label);
/** @param {Workload} workload */
const workloadButton = (workload) =>
  workload.id ? selectButton(workload.name, { workload: workload.id }) : h("span", nameOf(workload));

/** It is false without rows. @template T @param {T[]} rows @param {(row: T) => Child} line */
function list(rows, line) {
  const more = rows.length > MAX_SHOWN && h("li.muted", `and ${number(rows.length - MAX_SHOWN)} more`);
  return rows.length > 0 && h("ul.map-list", rows.slice(0, MAX_SHOWN).map((row) => h("li", line(row))), more);
}

/** @param {Workload[]} workloads */
const workloadList = (workloads) =>
  list(workloads.toSorted((a, b) => b.gpus - a.gpus), (each) => [
    workloadButton(each),
    muted(joinText([each.projectName, each.gpus ? count(each.gpus, "GPU") : "waits"])),
  ]);

/** @param {MapNode[]} nodes @param {(node: MapNode) => string} note */
const nodeList = (nodes, note) =>
  list(nodes, (node) => [selectButton(node.name, { node: node.name }), muted(note(node))]);

/** @param {MapNode[]} nodes */
const problemList = (nodes) =>
  nodeList(nodes.filter(hasProblem), ({ problem, gpus }) => {
    const ofGpus = gpus.map((gpu) => gpu.problem && `GPU ${gpu.index}: ${gpu.problem}`);
    return joinText([problem && capitalise(problem), ...ofGpus], "; ");
  });

/** @type {View} */
function defaultView({ nodes }) {
  const reserved = Map.groupBy(nodes.flatMap((node) => node.reservation ?? []), ({ workload }) => workload);
  const lists = [
    problemList(nodes),
    list([...reserved], ([each, own]) => [workloadButton(each), muted(`Has reserved ${count(own.length, "node")}`)]),
  ];
  return [lists.some(Boolean) && "Worth a look", lists];
}

/** @type {View} */
function workloadView({ model, selection }, id) {
  const { workload: found, error = "" } = model.id === id ? model : {};
  const name = found?.name ?? model.workloads.find(selection.hasWorkload)?.name ?? "Workload";
  if (!found) return [name, error ? notice("warn", capitalise(error)) : h("p.muted", "Loading…")];
  const parts = [...selection.highlighted].flatMap((node) => node.parts.filter(selection.hasPart));
  const measured = parts.flatMap(({ percent }) => percent ?? []);
  /** @param {MapNode} node */
  const note = (node) => {
    const held = gpusOf(node.parts.filter(selection.hasPart));
    return joinText([held > 0 && count(held, "GPU"), node.reservation?.workload.id === id && "reserved"], ", ");
  };
  return [
    name,
    definitionList({
      Status: phaseBadge(found.phase),
      Project: found.projectName,
      GPUs: number(found.allocatedResources.gpu),
      Utilisation: parts.length > 0 &&
        (measured.length ? `${Math.round(sum(measured, Number) / measured.length)}%` : "Not measured"),
      "Idle for": found.idleSeconds > 0 && duration(found.idleSeconds),
    }),
    found.phaseMessage && h("p.muted", found.phaseMessage),
    nodeList([...selection.highlighted], note) || h("p.muted", "It holds and reserves none of these nodes."),
    h("a.button", { href: `/workloads/${found.id}` }, "Open the workload"),
  ];
}

/** @type {View} */
function nodeView(context, name) {
  const node = context.nodes.find(context.selection.hasNode);
  if (!node) return [name, h("p.muted", "There is no such node here.")];
  const { problem, devicesProblem, reservation } = node;
  /** @param {Part} part */
  const user = (part) =>
    h("div", workloadButton(part.workload), muted(part.portion < 1 && `${number(part.portion)} · `, activityOf(part)));
  /** @param {Gpu} gpu */
  const line = (gpu) => {
    const fault = gpu.problem && h("span.fault", capitalise(gpu.problem));
    const free = !fault && !gpu.parts.length && muted(problem ? "Unavailable" : "Free");
    return h("li", muted(gpu.index), cell(gpu, node, context), h(".users", fault, gpu.parts.map(user), free));
  };
  return [
    name,
    h("p.muted", joinText([`Pool ${node.pool}`, ...node.place, node.gpuType])),
    problem && notice("bad", `It takes no new pods, as it is ${problem}`),
    reservation && reservationNotice(reservation),
    devicesProblem && notice("warn", capitalise(devicesProblem)),
    h("ul.map-gpus", node.gpus.map(line)),
  ];
}

/** @param {NonNullable<MapNode["reservation"]>} reservation */
function reservationNotice({ workload, since }) {
  const kept = `For ${duration(secondsSince(since))}, room that comes free here has been kept for it.`;
  return notice("info", "Reserved for ", workloadButton(workload), `, which has waited long. ${kept}`);
}

/** @param {Context} context */
function legend(context) {
  /** @param {Context["colours"]["legend"][0]} entry */
  const key = ({ label, colour, gpus, query }) =>
    h(
      "li",
      { key: label },
      h("span.cell", { style: { background: colour } }),
      query ? selectButton(label, query) : h("span", label),
      gpus !== undefined && muted(number(gpus)),
    );
  /** @param {string} label @param {Element} mark */
  const sample = (label, mark) => h("li", mark, h("span", label));
  return card(
    "Legend",
    h("ul.map-legend", context.colours.legend.map(key)),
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
