// The cluster map: every pool, zone, rack, node and GPU, and who uses it. The selection is kept in the address.

import { get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, number } from "../../lib/format.js";
import { getQuery, setQuery } from "../../lib/routes.js";
import { button, card, emptyState, heading, muted, notice } from "../../ui/components.js";
import { buttonGroup, poolFilter, searchBox } from "../../ui/filters.js";
import { gpuBar, noNodes, simulatedBadge } from "../overview/gpus.js";
import { byProject, byUtilisation } from "./colours.js";
import { buildModel, select, selectionOf } from "./model.js";
import { panel } from "./panel.js";
import { racks } from "./racks.js";

/** @import { Context, Model, Pool } from "./model.js" */

const COLOURS = [["", "Project"], ["utilisation", "Utilisation"]];
const MANY_NODES = 64;

/** @param {Page} page */
export default function map(page) {
  const drawRacks = racks(page);
  let scrolledTo = "";

  // A selection is shown at once, with the data that is already here.
  addEventListener("popstate", page.redraw, { signal: page.signal });
  /** @param {KeyboardEvent} event */
  const onkeydown = ({ key }) => key === "Escape" && !document.querySelector("dialog") && select({});
  document.addEventListener("keydown", onkeydown, { signal: page.signal });

  async function load() {
    const { workload: id } = getQuery();
    const detail = id && get(`workloads/${encodeURIComponent(id)}`)
      .then((workload) => ({ workload }), (error) => ({ error: error.message }));
    const [response, selected] = await Promise.all([get("nodes/map"), detail]);
    return { ...buildModel(response), id, ...selected };
  }

  /** Once for each selection, and only if none of it is in sight. @param {Context["selection"]} selection */
  function scrollToSelection({ kind, value }) {
    const key = kind && `${kind} ${value}`;
    const highlighted = [...document.querySelectorAll(".rack.highlighted")];
    if (key === scrolledTo || (key && !highlighted.length)) return;
    scrolledTo = key;
    /** @param {DOMRect} box */
    const isInSight = ({ top, bottom }) => bottom > 0 && top < innerHeight;
    if (!highlighted.some((rack) => isInSight(rack.getBoundingClientRect()))) {
      highlighted[0]?.scrollIntoView({ block: "center" });
    }
  }

  /** @param {Model} model */
  function view(model) {
    const { pool } = getQuery();
    const colour = getQuery().colour === "utilisation" ? "utilisation" : "";
    const pools = model.pools.filter(({ name }) => !pool || name === pool);
    const nodes = pools.flatMap((each) => each.nodes);
    const selection = selectionOf(model, nodes);
    const context = { model, nodes, selection, colours: colour ? byUtilisation() : byProject(model) };

    /** @param {Pool} pool */
    const poolCard = ({ name, gpus, nodes: own, zones }) =>
      card([
        `Pool ${name}`,
        muted(`${count(own.length, "node")} · ${number(gpus.allocated)} of ${count(gpus.total, "GPU")} allocated`),
        gpuBar(gpus),
      ], drawRacks(zones, context));
    const showAll = button("Show all pools", () => setQuery({ pool: "" }));
    const empty = pool ? emptyState(`Pool ${pool} has no nodes`, null, showAll) : noNodes();
    requestAnimationFrame(() => scrollToSelection(selection));
    return [
      heading(
        ["Cluster map", model.simulated && simulatedBadge()],
        null,
        searchBox("Find a workload or node"),
        poolFilter(model.pools),
        buttonGroup("colour", "Colour by", COLOURS, { chosen: colour }),
      ),
      model.problem && notice("warn", `Some of this is missing or old: ${model.problem}`),
      nodes.length
        ? h(".map", { class: nodes.length > MANY_NODES && "dense" }, panel(context), h(".stack", pools.map(poolCard)))
        : empty,
    ];
  }

  return { title: "Cluster map", load, view };
}
