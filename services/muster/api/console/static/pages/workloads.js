// The list of workloads. The server filters, sorts and pages, so it costs the same however many there are.

import { download, get, getAll } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, IDLE_SECONDS, number } from "../lib/format.js";
import { getQuery } from "../lib/routes.js";
import { maySubmit, me } from "../lib/session.js";
import { ago, badge, button, emptyState, heading, muted, phaseBadge, workloadLink } from "../ui/components.js";
import { runAction } from "../ui/dialogs.js";
import { buttonGroup, choicesByName, filtersOf, noMatches, optionalFilter, searchBox } from "../ui/filters.js";
import { PAGE_ROWS, tableCard } from "../ui/table.js";

const PHASES = ["Pending", "Initializing", "Running", "Degraded", "Stopped", "Completed", "Failed"];
const FILTERS = {
  phase: "phase",
  project: "projectName",
  department: "departmentName",
  pool: "nodepool",
  user: "submittedBy",
};

const filters = () => ({ filterBy: filtersOf(FILTERS), search: getQuery().search, deleted: getQuery().deleted });

export default function workloads() {
  /** @type {Promise<string[][]> | undefined} */
  let choices;

  async function load() {
    const { offset, sortBy = "createdAt", sortOrder = "desc" } = getQuery();
    const lists = () => [getAll("org-unit/projects", "projects"), getAll("node-pools", "nodepools")];
    choices ??= Promise.all(lists().map((list) => list.then((rows) => choicesByName(rows).sort(), () => [])));
    const [list, { count: total }, [projects, pools]] = await Promise.all([
      get("workloads", { ...filters(), sortBy, sortOrder, offset, limit: PAGE_ROWS }),
      get("workloads/count", filters()),
      choices,
    ]);
    return { ...list, total, projects, pools };
  }

  /** @param {Loaded<typeof load>} data */
  function view({ workloads: rows, next, total, projects, pools }) {
    const { department } = getQuery();
    const submit = () => maySubmit() && h("a.button.primary", { href: "/submit" }, "Submit");
    const save = () => runAction(() => download("workloads/file", filters(), "workloads.csv"));
    const empty = noMatches("workload") ||
      emptyState("No workloads yet", "What is submitted here, by the CLI or by kubectl shows up at once.", submit());
    return [
      heading("Workloads", count(total, "workload"), button("Export CSV", save), submit()),
      h(
        ".toolbar",
        searchBox("Search workloads"),
        optionalFilter("phase", "Status", PHASES),
        optionalFilter("project", "Project", projects),
        optionalFilter("pool", "Pool", pools),
        department && optionalFilter("department", "Department", [department]),
        buttonGroup("user", "Whose", [["", "Everyone's"], [me.name, "Mine"]]),
        buttonGroup("deleted", "When", [["", "Current"], ["true", "Deleted"]]),
      ),
      tableCard(rows, COLUMNS, { empty, total, hasMore: next !== null }),
    ];
  }

  return { title: "Workloads", load, view };
}

/** @param {Api.Workload} workload */
const submitted = ({ createdAt, submittedBy }) => [ago(createdAt), h("small.muted", submittedBy)];

/** @type {Column<Api.Workload>[]} */
const COLUMNS = [
  { label: "Name", sortBy: "name", kind: "name", cell: (row) => [workloadLink(row), h("small.muted", row.type)] },
  { label: "Status", sortBy: "phase", cell: (row) => phaseBadge(row.phase, row.deletedAt) },
  { label: "Project", sortBy: "projectName", cell: (row) => row.projectName || muted(row.namespace) },
  { label: "GPUs", sortBy: "allocatedGPU", kind: "number", cell: gpus },
  { label: "Pods", kind: "number", cell: (row) => `${row.runningPods} / ${row.requestedPods.number}` },
  { label: "Details", kind: "wide", cell: details },
  { label: "Submitted", sortBy: "createdAt", kind: "name", cell: submitted },
];

/** @param {Api.Workload} workload */
function gpus({ allocatedResources, workloadRequestedResources }) {
  const [held, request] = [allocatedResources.gpu, workloadRequestedResources.gpu.request];
  return request > held ? [number(held), muted(` of ${number(request)}`)] : number(held);
}

/** @param {Api.Workload} workload */
function details({ phaseMessage, idleSeconds, nodes, nodePool, lastEviction, phase, kind }) {
  const badges = [
    idleSeconds >= IDLE_SECONDS && badge(`Idle ${duration(idleSeconds)}`, "warn"),
    lastEviction && phase === "Pending" && badge("Preempted", "bad"),
  ];
  const where = nodes.length > 1 ? `${count(nodes.length, "node")} in pool ${nodePool}` : nodes[0];
  const text = phaseMessage || where || (kind === "CronJob" && phase === "Pending" && "Between runs");
  return h("span.clipped.details", { title: phaseMessage }, badges, muted(text));
}
