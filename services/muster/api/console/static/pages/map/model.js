// The cluster map's data: nodes grouped into zones and racks, and what a selection highlights.

import { getQuery, setQuery } from "../../lib/routes.js";
import { searchText } from "../../ui/filters.js";

/** @typedef {ReturnType<typeof buildModel> & { id?: string, workload?: Api.Workload, error?: string }} Model */
/** @typedef {ReturnType<typeof buildModel>["pools"][0]} Pool */
/** @typedef {ReturnType<typeof buildNode>} MapNode */
/** @typedef {MapNode["gpus"][0]} Gpu */
/** @typedef {Gpu["parts"][0]} Part */
/** @typedef {Api.ClusterMap["workloads"][0] & { gpus: number }} Workload */
/**
 * @typedef {object} Context What every part of the map is drawn from.
 * @property {Model} model
 * @property {MapNode[]} nodes Those of the pools that are shown.
 * @property {ReturnType<typeof selectionOf>} selection
 * @property {import("./colours.js").Colours} colours
 */

const RACK_NODES = 16;
const NO_SELECTION = { workload: "", node: "", project: "", show: "", search: "" };
const compareNames = new Intl.Collator("en", { numeric: true }).compare;

/** @param {Api.ClusterMap} response */
export function buildModel(response) {
  const workloads = response.workloads.map((each) => ({ ...each, gpus: 0 }));
  const pools = response.pools
    .filter(({ nodes }) => nodes.length)
    .map((pool) => {
      const nodes = pool.nodes
        .map((node) => buildNode(node, pool.name, workloads))
        .sort((a, b) => compareNames(a.name, b.name));
      for (const node of nodes) for (const part of node.parts) part.workload.gpus += part.portion;
      return { ...pool, nodes, zones: zonesOf(nodes, pool.levels) };
    });
  return { ...response, pools, workloads };
}

/**
 * The API names a workload by its index in `workloads`.
 * @param {Api.ClusterMap["pools"][0]["nodes"][0]} node @param {string} pool @param {Workload[]} workloads
 */
function buildNode(node, pool, workloads) {
  const gpus = node.gpus.map((gpu) => ({
    ...gpu,
    parts: gpu.parts.map((part) => ({ ...part, workload: workloads[part.workload] })),
  }));
  const reservation = node.reservation && { ...node.reservation, workload: workloads[node.reservation.workload] };
  return { ...node, pool, gpus, reservation, parts: gpus.flatMap(({ parts }) => parts) };
}

/**
 * The narrowest of several levels is drawn as racks, and those above it as zones. A large rack is drawn in pieces.
 * @param {MapNode[]} nodes @param {string[]} levels
 */
function zonesOf(nodes, levels) {
  const depth = Math.max(levels.length - 1, 1);
  /** @param {MapNode[]} members @param {number} from @param {number} [to] */
  const groups = (members, from, to) =>
    [...Map.groupBy(members, ({ place }) => place.slice(from, to).filter(Boolean).join(" / "))].sort(([a], [b]) =>
      compareNames(a, b)
    );
  /** @param {[string, MapNode[]]} rack */
  const pieces = ([name, members]) => {
    const size = name ? RACK_NODES : RACK_NODES / 4;
    return Array.from({ length: Math.ceil(members.length / size) }, (_, index) => ({
      key: `${name} ${index}`,
      name,
      nodes: members.slice(index * size, (index + 1) * size),
    }));
  };
  return groups(nodes, 0, depth).map(([name, members]) => ({ name, racks: groups(members, depth).flatMap(pieces) }));
}

/** @param {Workload} workload */
export const nameOf = ({ name }) => name || "Another team's workload";
/** @param {MapNode | Gpu} device */
const isFaulty = ({ problem }) => Boolean(problem);
/** @param {MapNode} node */
export const hasProblem = (node) => isFaulty(node) || node.gpus.some(isFaulty);

/** Replaces the selection, which is kept in the address. @param {object} query */
export const select = (query) => setQuery({ ...NO_SELECTION, ...query });

/**
 * @typedef {object} Matchers
 * @property {(workload: Workload) => boolean} [hasWorkload] @property {(part: Part) => boolean} [hasPart]
 * @property {(node: MapNode) => boolean} [hasNode] @property {(gpu: Gpu) => boolean} [hasGpu]
 */

/**
 * `kind` says what is selected, if anything, and the `has…` functions what it matches. `hasWholeNode` is true of a node
 * that matches or is reserved for a workload that does, and `highlighted` has the nodes of which anything matches.
 * @param {Model} model @param {MapNode[]} nodes
 */
export function selectionOf(model, nodes) {
  const { workload, node, project, show } = getQuery();
  /** @param {string} kind @param {string} value @param {Matchers} matchers */
  function selection(kind, value, { hasWorkload = () => false, hasNode = () => false, hasGpu = () => false, ...rest }) {
    const hasPart = rest.hasPart ?? ((part) => hasWorkload(part.workload));
    /** @param {MapNode} each */
    const hasWholeNode = (each) => hasNode(each) || Boolean(each.reservation && hasWorkload(each.reservation.workload));
    const highlighted = new Set(
      kind ? nodes.filter((each) => hasWholeNode(each) || each.parts.some(hasPart) || each.gpus.some(hasGpu)) : [],
    );
    return { kind, value, hasWorkload, hasPart, hasGpu, hasNode, hasWholeNode, highlighted };
  }
  const text = searchText().trim();
  if (text) {
    return selection("search", text, {
      hasWorkload: ({ name, projectName }) => name.includes(text) || projectName.includes(text),
      hasNode: ({ name, place }) => [name, ...place].some((each) => each.toLowerCase().includes(text)),
    });
  }
  if (workload) {
    // One without GPUs has no part of any, so its nodes are highlighted.
    const hosts = new Set(
      model.workload?.id === workload && !model.workload.allocatedResources.gpu ? model.workload.nodes : [],
    );
    return selection("workload", workload, {
      hasWorkload: (each) => each.id === workload,
      hasNode: ({ name }) => hosts.has(name),
    });
  }
  if (node) return selection("node", node, { hasNode: ({ name }) => name === node });
  if (project) return selection("project", project, { hasWorkload: ({ projectName }) => projectName === project });
  if (show === "idle") return selection("idle", "", { hasPart: ({ activity }) => activity === "idle" });
  if (show === "trouble") return selection("trouble", "", { hasNode: isFaulty, hasGpu: isFaulty });
  return selection("", "", {});
}
