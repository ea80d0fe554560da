// Every pool, zone, rack, node and GPU, and who has it. What is selected is in the address.

import { get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, number } from "../../lib/format.js";
import { card, empty, heading, notice, picker, searchBox, segments } from "../../ui/parts.js";
import { byProject, byUtilisation } from "./colours.js";
import { arrange, selectionOf } from "./model.js";
import { panel } from "./panel.js";
import { racks } from "./racks.js";
import { gpuBar, simulatedBadge } from "../overview/gpus.js";

const NOTHING = { workload: "", node: "", project: "", show: "", search: "" };
const COLOURS = { "": "Project", utilisation: "Utilisation" };
const MANY_NODES = 64;

export default function map(page) {
  const drawRacks = racks(page);
  let scrolledTo = null;

  function change(query) {
    page.setQuery(query);
    page.redraw();
  }

  const select = (query) => change({ ...NOTHING, ...query });
  const onkeydown = ({ key }) => key === "Escape" && !document.querySelector("dialog") && select({});
  document.addEventListener("keydown", onkeydown, { signal: page.signal });

  async function load() {
    const { workload: id } = page.query;
    const detail = id && get(`workloads/${encodeURIComponent(id)}`).catch((error) => ({ id, error }));
    const [found, workload] = await Promise.all([get("nodes/map"), detail]);
    return { ...arrange(found), workload };
  }

  /** Once for each selection, and only if none of it is in sight. */
  function reveal({ key }) {
    const lit = [...document.querySelectorAll(".rack.lit")];
    if (key === scrolledTo || (key && !lit.length)) return;
    scrolledTo = key;
    const isInSight = ({ top, bottom }) => bottom > 0 && top < innerHeight;
    if (!lit.some((rack) => isInSight(rack.getBoundingClientRect()))) lit[0]?.scrollIntoView({ block: "center" });
  }

  function view(model) {
    const { pool } = page.query;
    const colour = page.query.colour === "utilisation" ? "utilisation" : "";
    const pools = model.pools.filter(({ name }) => !pool || name === pool);
    const nodes = pools.flatMap((each) => each.nodes);
    const selection = selectionOf(model, nodes, page.query);
    const scene = { model, nodes, selection, select, colours: colour ? byUtilisation() : byProject(model) };
    const choices = [["", "All pools"], ...model.pools.map(({ name }) => [name, name])];
    const poolCard = ({ name, gpus, nodes: own, zones }) =>
      card(
        [
          `Pool ${name}`,
          h(
            "span.muted",
            `${count(own.length, "node")} · ${number(gpus.allocated)} of ${count(gpus.total, "GPU")} allocated`,
          ),
          gpuBar(gpus),
        ],
        drawRacks(zones, scene),
      );
    const none = pool
      ? empty(`Pool ${pool} has no nodes`, null, h("button", { onclick: () => change({ pool: "" }) }, "Show all pools"))
      : empty("There are no nodes yet", "Nodes show up here as soon as they join the cluster.");
    requestAnimationFrame(() => reveal(selection));
    return [
      heading(
        ["Cluster map", model.simulated && simulatedBadge()],
        null,
        searchBox(page, "Find a workload or node"),
        picker("Pool", choices, pool, (name) => change({ pool: name })),
        segments("Colour by", COLOURS, colour, (value) => change({ colour: value })),
      ),
      model.problem && notice("warn", `Some of this is missing or old: ${model.problem}`),
      nodes.length
        ? h(".map", { class: nodes.length > MANY_NODES && "dense" }, panel(scene), h(".stack", pools.map(poolCard)))
        : none,
    ];
  }

  return { title: "Cluster map", load, view };
}
