// Draws a pool's zones, racks and nodes. Only the racks in or near sight have their nodes in the page.

import { sum } from "../../lib/collections.js";
import { h, render } from "../../lib/dom.js";
import { capitalise, joinText, number } from "../../lib/format.js";
import { nameOf, select } from "./model.js";

/** @import { Context, Gpu, MapNode, Part, Pool } from "./model.js" */

const NEAR = "250px";

/** @param {Page} page */
export function racks(page) {
  const views = new WeakMap();
  const near = new WeakSet();
  const observer = new IntersectionObserver((entries) => entries.forEach(onIntersection), { rootMargin: NEAR });
  page.signal.addEventListener("abort", () => observer.disconnect());

  /** @param {IntersectionObserverEntry} entry */
  function onIntersection({ target, isIntersecting }) {
    if (isIntersecting) near.add(target);
    else near.delete(target);
    paint(target);
  }

  /** @param {Element} element */
  function paint(element) {
    if (near.has(element) || element.contains(document.activeElement)) render(element, views.get(element)());
    else if (element.firstChild) render(element);
  }

  /** @param {Pool["zones"][0]["racks"][0]} rack @param {Context} context */
  function rack({ key, name, nodes }, context) {
    /** @param {Element} element */
    const draw = (element) => {
      if (!views.has(element)) observer.observe(element);
      views.set(element, () => nodes.map((node) => nodeRow(node, context)));
      paint(element);
    };
    return h(
      ".rack",
      { key, class: nodes.some((node) => context.selection.highlighted.has(node)) && "highlighted" },
      name && h("h4", name),
      h(".rack-nodes", { style: { "--nodes": nodes.length }, draw }),
    );
  }

  /** @param {Pool["zones"]} zones @param {Context} context */
  return (zones, context) =>
    zones.map(({ name, racks: own }) => {
      const drawn = h(".racks", own.map((each) => rack(each, context)));
      return h(".zone", { key: name, onkeydown: onArrowKey }, name && h("h3", name), drawn);
    });
}

/**
 * Up and down go from node to node, and left and right from rack to rack.
 * @param {KeyboardEvent & { target: Node }} event
 */
function onArrowKey(event) {
  const by = { ArrowDown: 1, ArrowUp: -1, ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if (!by || event.altKey || event.metaKey) return;
  event.preventDefault();
  const selector = ["ArrowLeft", "ArrowRight"].includes(event.key) ? ".rack" : ".map-node";
  const all = [...document.querySelectorAll(selector)];
  const next = all[all.findIndex((each) => each.contains(event.target)) + by];
  /** @type {HTMLElement | undefined} */ (next?.querySelector(".map-node") ?? next)?.focus();
}

/** @param {Part} part */
export const activityOf = ({ activity, percent }) =>
  ({ busy: `${percent}% busy`, idle: "idle", unmeasured: "not measured" })[activity];

/** @param {MapNode} node @param {Context} context */
function nodeRow(node, context) {
  const { selection } = context;
  const { name, problem, reservation, gpus } = node;
  const broken = gpus.filter((gpu) => gpu.problem).length;
  const held = sum(node.parts, ({ portion }) => portion);
  const notes = [problem, reservation && `reserved for ${nameOf(reservation.workload)}`, broken && `${broken} broken`];
  const label = joinText([`${name}: ${number(held)} of ${gpus.length} GPUs allocated`, ...notes], ", ");
  const classes = [
    problem && "down",
    reservation && "reserved",
    selection.hasWholeNode(node) && "chosen",
    selection.kind && !selection.highlighted.has(node) && "dim",
  ];
  return h(
    "button.map-node",
    { key: name, class: classes, title: label, "aria-label": label, onclick: () => select({ node: name }) },
    h("span.node-name", name),
    h("span.cells", gpus.length ? gpus.map((gpu) => cell(gpu, node, context)) : h("small.muted", "No GPUs")),
  );
}

/** @param {Gpu} gpu @param {MapNode} node @param {Context} context */
export function cell(gpu, node, { selection, colours }) {
  /** @param {Part} [part] */
  const isDim = (part) =>
    selection.kind && !(selection.hasNode(node) || selection.hasGpu(gpu) || (part && selection.hasPart(part)));
  /** @param {Part} part */
  const slice = (part) => {
    const { workload, portion } = part;
    const share = portion < 1 && `${number(portion)} of GPU ${gpu.index}`;
    /** @type {Handler} */
    const onclick = (event) => (event.stopPropagation(), select({ workload: workload.id }));
    return h("i", {
      class: [part.activity, isDim(part) ? "dim" : selection.kind && "highlighted"],
      title: gpu.problem ? null : joinText([nameOf(workload), workload.projectName, share, activityOf(part)]),
      style: { width: `${100 * portion}%`, "background-color": colours.of(part) },
      onclick: workload.id && !gpu.problem ? onclick : null,
    });
  };
  const title = gpu.problem ? `GPU ${gpu.index} is broken. ${capitalise(gpu.problem)}` : null;
  return h("span.cell", { class: gpu.problem && (isDim() ? "broken dim" : "broken"), title }, gpu.parts.map(slice));
}
