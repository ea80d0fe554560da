// The map's answer arranged for drawing, and what a selection lights up in it.

const RACK_NODES = 16;
const inOrder = new Intl.Collator("en", { numeric: true }).compare;

/** Parts and reservations get their workloads in place of indexes, workloads their sums, and pools their `zones`. */
export function arrange(found) {
  const workloads = found.workloads.map((each) => ({ ...each, gpus: 0 }));
  const pools = found.pools.filter(({ nodes }) => nodes.length);
  for (const pool of pools) {
    for (const node of pool.nodes) {
      node.pool = pool.name;
      node.parts = node.gpus.flatMap(({ parts }) => parts);
      if (node.reservation) node.reservation.workload = workloads[node.reservation.workload];
      for (const part of node.parts) {
        part.workload = workloads[part.workload];
        part.workload.gpus += part.portion;
      }
    }
    pool.zones = zonesOf(pool);
  }
  return { ...found, pools, workloads };
}

/** The narrowest of several levels is drawn as racks, and those above it as zones. A large rack is drawn in pieces. */
function zonesOf({ nodes, levels }) {
  const depth = Math.max(levels.length - 1, 1);
  const groups = (members, from, to) =>
    [...Map.groupBy(members, ({ place }) => place.slice(from, to).filter(Boolean).join(" / "))].sort(([a], [b]) =>
      inOrder(a, b),
    );
  const pieces = ([name, members]) => {
    const size = name ? RACK_NODES : RACK_NODES / 4;
    const piece = (_, index) => ({
      key: `${name} ${index}`,
      name,
      nodes: members.slice(index * size, (index + 1) * size),
    });
    return Array.from({ length: Math.ceil(members.length / size) }, piece);
  };
  nodes.sort((a, b) => inOrder(a.name, b.name));
  return groups(nodes, 0, depth).map(([name, members]) => ({ name, racks: groups(members, depth).flatMap(pieces) }));
}

export const nameOf = ({ name }) => name || "Another team's workload";
export const isTroubled = (node) => Boolean(node.problem) || node.gpus.some(({ problem }) => problem);

/**
 * `kind` says what is selected, if anything. The `has…` functions say what is lit in its own right, `keeps` whether a
 * node is so or is reserved for what is, and `lit` has the nodes of which anything is.
 */
export function selectionOf(model, nodes, { workload, node, project, show, search }) {
  const selection = (
    kind,
    value,
    { hasWorkload = () => false, hasNode = () => false, hasGpu = () => false, ...rest },
  ) => {
    const hasPart = rest.hasPart ?? ((part) => hasWorkload(part.workload));
    const whole = (each) => hasNode(each) || Boolean(each.reservation && hasWorkload(each.reservation.workload));
    const touches = (each) => whole(each) || each.parts.some(hasPart) || each.gpus.some(hasGpu);
    const lit = new Set(kind ? nodes.filter(touches) : []);
    return { kind, value, key: kind && `${kind} ${value}`, hasWorkload, hasPart, hasGpu, hasNode, keeps: whole, lit };
  };
  const text = search?.trim().toLowerCase();
  if (text) {
    const hasWorkload = ({ name, projectName }) => name.includes(text) || projectName.includes(text);
    return selection("search", text, {
      hasWorkload,
      hasNode: ({ name, place }) => [name, ...place].some((each) => each.toLowerCase().includes(text)),
    });
  }
  if (workload) {
    // One without GPUs has no part of any, so its nodes are lit.
    const { id, nodes: own, allocatedResources } = model.workload || {};
    const hosts = new Set(id === workload && !allocatedResources?.gpu ? own : []);
    return selection("workload", workload, {
      hasWorkload: (each) => each.id === workload,
      hasNode: ({ name }) => hosts.has(name),
    });
  }
  if (node) return selection("node", node, { hasNode: ({ name }) => name === node });
  if (project) return selection("project", project, { hasWorkload: ({ projectName }) => projectName === project });
  if (show === "idle") return selection("idle", "", { hasPart: ({ activity }) => activity === "idle" });
  if (show === "trouble")
    return selection("trouble", "", {
      hasNode: (each) => Boolean(each.problem),
      hasGpu: (gpu) => Boolean(gpu.problem),
    });
  return selection("", "", {});
}
