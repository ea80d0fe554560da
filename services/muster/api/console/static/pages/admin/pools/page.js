// Node pools, and the network topologies that they place gangs by.

import { all, remove } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { number } from "../../../lib/format.js";
import { may } from "../../../lib/session.js";
import { badge, bar, card, empty, heading } from "../../../ui/parts.js";
import { table } from "../../../ui/table.js";
import { command, drastic, none, twoLines } from "../controls.js";
import { editPool, editTopology, PLACEMENTS, SHARING } from "./dialogs.js";

const TONES = { Ready: "good", Unschedulable: "warn" };

export default function pools(page) {
  const load = () => Promise.all([all("node-pools", "nodepools"), all("network-topologies", "networkTopologies")]);

  function view([rows, topologies]) {
    const changePool = (pool) => [
      may("update", "nodepools", {}) && command(page, "Edit", `pool ${pool.name}`, () => editPool(topologies, pool)),
      may("delete", "nodepools", {}) &&
        !pool.isDefault &&
        drastic(
          page,
          "Delete",
          `pool ${pool.name}`,
          "Its nodes go to the default pool, unless another pool selects them.",
          () => remove(`node-pools/${pool.id}`),
          `Deleted pool ${pool.name}.`,
        ),
    ];
    const changeTopology = (topology) => [
      may("update", "network-topologies", {}) &&
        command(page, "Edit", `topology ${topology.name}`, () => editTopology(topology)),
      may("delete", "network-topologies", {}) &&
        drastic(
          page,
          "Delete",
          `topology ${topology.name}`,
          "Workloads can no longer ask for its levels.",
          () => remove(`network-topologies/${topology.id}`),
          `Deleted topology ${topology.name}.`,
        ),
    ];
    return [
      heading("Pools", "A pool is the nodes with one label. Each pool has its own quotas and is scheduled by itself."),
      card(
        ["Node pools", may("create", "nodepools", {}) && command(page, "New pool", null, () => editPool(topologies))],
        table([...POOL_COLUMNS, { kind: "actions", cell: changePool }], rows),
      ),
      card(
        [
          "Network topologies",
          may("create", "network-topologies", {}) && command(page, "New topology", null, () => editTopology()),
        ],
        table([...TOPOLOGY_COLUMNS, { kind: "actions", cell: changeTopology }], topologies, {
          none: empty(
            "No topologies yet",
            "A topology names the node labels of zones and racks, so that a gang's pods are placed close together.",
          ),
        }),
      ),
    ];
  }

  return { title: "Pools", load, view };
}

const POOL_COLUMNS = [
  {
    label: "Name",
    cell: (pool) =>
      twoLines(pool.name, pool.isDefault ? "Nodes in no other pool" : `${pool.labelKey}=${pool.labelValue}`),
  },
  {
    label: "Status",
    cell: (pool) => [badge(pool.phase, TONES[pool.phase]), pool.phaseMessage && h("small.remark", pool.phaseMessage)],
  },
  { label: "Nodes", kind: "number", cell: ({ status }) => number(status.nodeCount) },
  { label: "GPUs allocated", kind: "wide", cell: gpus },
  {
    label: "Placement",
    cell: ({ placementStrategy: { gpu, cpu } }) =>
      twoLines(PLACEMENTS[gpu], cpu !== gpu && `Without GPUs: ${PLACEMENTS[cpu]}`),
  },
  { label: "GPU sharing", cell: (pool) => SHARING[pool.gpuSharing] },
  {
    label: "Topology",
    cell: (pool) =>
      twoLines(pool.networkTopologyName ?? none(), pool.status.gpuNetworkAccelerationDetected && "NVLink"),
  },
];

const TOPOLOGY_COLUMNS = [
  { label: "Name", cell: ({ name }) => name },
  {
    label: "Levels, widest first",
    kind: "wide",
    cell: ({ levels }) =>
      h(
        "ol.levels",
        levels.map((level) => h("li", h("code", level))),
      ),
  },
  { label: "Pools", cell: ({ nodePools }) => nodePools.join(", ") || none() },
];

function gpus({ status: { gpus: total, allocatedGpus: value } }) {
  const label = `${number(value)} of ${number(total)}`;
  return h(".gauge", bar([{ value, tone: "allocated", label }], Math.max(total, value)), h("span", label));
}
