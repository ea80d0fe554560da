// The pools page: node pools, and the network topologies that they place gangs by.

import { getAll } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { number } from "../../../lib/format.js";
import { may } from "../../../lib/session.js";
import { actionButton, deleteButton, primaryButton } from "../../../ui/actions.js";
import { badge, bar, card, emptyState, heading, muted, twoLines } from "../../../ui/components.js";
import { table } from "../../../ui/table.js";
import { editPool, editTopology, PLACEMENTS, SHARING } from "./dialogs.js";

/** @type {Record<string, string>} */
const TONES = { Ready: "good", Unschedulable: "warn" };

const load = () => Promise.all([getAll("node-pools", "nodepools"), getAll("network-topologies", "networkTopologies")]);

/** @param {Loaded<typeof load>} data */
const view = ([pools, topologies]) => [
  heading("Pools", "A pool is the nodes with one label. Each pool has its own quotas and is scheduled by itself."),
  poolsCard(pools, topologies),
  topologiesCard(topologies),
];

export default () => ({ title: "Pools", load, view });

/** @param {Api.Pool[]} pools @param {Api.Topology[]} topologies */
function poolsCard(pools, topologies) {
  const create = may("create", "nodepools", {}) && primaryButton("New pool", () => editPool(topologies));
  const consequence = "Its nodes go to the default pool, unless another pool selects them.";
  /** @param {Api.Pool} pool */
  const buttons = (pool) => [
    may("update", "nodepools", {}) && actionButton("Edit", `pool ${pool.name}`, () => editPool(topologies, pool)),
    may("delete", "nodepools", {}) && !pool.isDefault &&
    deleteButton(`pool ${pool.name}`, consequence, `node-pools/${pool.id}`),
  ];
  return card(["Node pools", create], table(pools, [...POOL_COLUMNS, { kind: "actions", cell: buttons }]));
}

/** @param {Api.Topology[]} topologies */
function topologiesCard(topologies) {
  const create = may("create", "network-topologies", {}) && primaryButton("New topology", () => editTopology());
  const advice =
    "A topology names the node labels of zones and racks, so that a gang's pods are placed close together.";
  /** @param {Api.Topology} row */
  const buttons = (row) => [
    may("update", "network-topologies", {}) && actionButton("Edit", `topology ${row.name}`, () => editTopology(row)),
    may("delete", "network-topologies", {}) &&
    deleteButton(`topology ${row.name}`, "Workloads can no longer ask for its levels.", `network-topologies/${row.id}`),
  ];
  const list = table(topologies, [
    { label: "Name", cell: ({ name }) => name },
    { label: "Levels, widest first", kind: "wide", cell: levelsCell },
    { label: "Pools", cell: ({ nodePools }) => nodePools.join(", ") || muted("None") },
    { kind: "actions", cell: buttons },
  ], { empty: emptyState("No topologies yet", advice) });
  return card(["Network topologies", create], list);
}

/** @param {Api.Topology} topology */
const levelsCell = ({ levels }) => h("ol.levels", levels.map((level) => h("li", h("code", level))));

/** @type {Column<Api.Pool>[]} */
const POOL_COLUMNS = [
  {
    label: "Name",
    cell: (pool) =>
      twoLines(pool.name, pool.isDefault ? "Nodes in no other pool" : `${pool.labelKey}=${pool.labelValue}`),
  },
  {
    label: "Status",
    cell: (pool) => [badge(pool.phase, TONES[pool.phase]), pool.phaseMessage && h("small.detail", pool.phaseMessage)],
  },
  { label: "Nodes", kind: "number", cell: ({ status }) => number(status.nodeCount) },
  { label: "GPUs allocated", kind: "wide", cell: gpus },
  {
    label: "Placement",
    cell: ({ placementStrategy: { gpu, cpu } }) =>
      twoLines(PLACEMENTS[gpu ?? "binpack"], cpu !== gpu && `Without GPUs: ${PLACEMENTS[cpu ?? "binpack"]}`),
  },
  { label: "GPU sharing", cell: (pool) => SHARING[pool.gpuSharing] },
  {
    label: "Topology",
    cell: (pool) =>
      twoLines(pool.networkTopologyName ?? muted("None"), pool.status.gpuNetworkAccelerationDetected && "NVLink"),
  },
];

/** @param {Api.Pool} pool */
function gpus({ status: { gpus: total, allocatedGpus: value } }) {
  const label = `${number(value)} of ${number(total)}`;
  return h(".gauge", bar([{ value, tone: "allocated", label }], Math.max(total, value)), h("span", label));
}
