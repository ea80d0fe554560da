// A pool's zones and racks. Only the racks in or near sight have their nodes in the page.

import { h, render } from "../../lib/dom.js";
import { number, sentence } from "../../lib/format.js";
import { nameOf } from "./model.js";

const NEAR = "250px";

export function racks(page) {
  const views = new WeakMap();
  const near = new WeakSet();
  const observer = new IntersectionObserver((entries) => entries.forEach(cross), { rootMargin: NEAR });
  page.signal.addEventListener("abort", () => observer.disconnect());

  function cross({ target, isIntersecting }) {
    if (isIntersecting) near.add(target);
    else near.delete(target);
    paint(target);
  }

  function paint(element) {
    if (near.has(element) || element.contains(document.activeElement)) render(element, views.get(element)());
    else if (element.firstChild) render(element);
  }

  function rack({ key, name, nodes }, scene) {
    const draw = (element) => {
      if (!views.has(element)) observer.observe(element);
      views.set(element, () => nodes.map((node) => nodeRow(node, scene)));
      paint(element);
    };
    return h(
      ".rack",
      { key, class: nodes.some((node) => scene.selection.lit.has(node)) && "lit" },
      name && h("h4", name),
      h(".rack-nodes", { style: { "--nodes": nodes.length }, draw }),
    );
  }

  const zone = ({ name, racks: own }, scene) =>
    h(
      ".zone",
      { key: name, onkeydown: step },
      name && h("h3", name),
      h(
        ".racks",
        own.map((each) => rack(each, scene)),
      ),
    );
  return (zones, scene) => zones.map((each) => zone(each, scene));
}

/** Up and down go from node to node, and left and right from rack to rack. */
function step(event) {
  const [by, selector] =
    { ArrowDown: [1], ArrowUp: [-1], ArrowRight: [1, ".rack"], ArrowLeft: [-1, ".rack"] }[event.key] ?? [];
  if (!by || event.altKey || event.metaKey) return;
  event.preventDefault();
  const all = [...document.querySelectorAll(selector ?? ".map-node")];
  const next = all[all.indexOf(event.target.closest(selector ?? ".map-node")) + by];
  (next?.querySelector(".map-node") ?? next)?.focus();
}

export const activityOf = ({ activity, percent }) =>
  ({ busy: `${percent}% busy`, idle: "idle", unmeasured: "not measured" })[activity];

function nodeRow(node, scene) {
  const { selection, select } = scene;
  const { name, problem, reservation, gpus } = node;
  const broken = gpus.filter((gpu) => gpu.problem).length;
  const held = node.parts.reduce((sum, { portion }) => sum + portion, 0);
  const notes = [problem, reservation && `reserved for ${nameOf(reservation.workload)}`, broken && `${broken} broken`];
  const label = [`${name}: ${number(held)} of ${gpus.length} GPUs allocated`, ...notes].filter(Boolean).join(", ");
  const marks = {
    down: problem,
    reserved: reservation,
    chosen: selection.keeps(node),
    dim: selection.kind && !selection.lit.has(node),
  };
  return h(
    "button.map-node",
    {
      key: name,
      class: Object.keys(marks)
        .filter((mark) => marks[mark])
        .join(" "),
      title: label,
      "aria-label": label,
      onclick: () => select({ node: name }),
    },
    h("span.node-name", name),
    h("span.cells", gpus.length ? gpus.map((gpu) => cell(gpu, node, scene)) : h("small.muted", "No GPUs")),
  );
}

export function cell(gpu, node, { selection, select, colours }) {
  const isDim = (part) =>
    selection.kind && !(selection.hasNode(node) || selection.hasGpu(gpu) || (part && selection.hasPart(part)));
  const slice = (part) => {
    const { workload, portion } = part;
    const about = [
      nameOf(workload),
      workload.projectName,
      portion < 1 && `${number(portion)} of GPU ${gpu.index}`,
      activityOf(part),
    ];
    return h("i", {
      class: [part.activity, isDim(part) ? "dim" : selection.kind && "lit"].filter(Boolean).join(" "),
      title: gpu.problem ? null : about.filter(Boolean).join(" · "),
      style: { width: `${100 * portion}%`, "background-color": colours.of(part) },
      onclick:
        workload.id && !gpu.problem ? (event) => (event.stopPropagation(), select({ workload: workload.id })) : null,
    });
  };
  const title = gpu.problem ? `GPU ${gpu.index} is broken. ${sentence(gpu.problem)}` : null;
  return h("span.cell", { class: gpu.problem && (isDim() ? "broken dim" : "broken"), title }, gpu.parts.map(slice));
}
