// The list of workloads. The server filters, sorts and pages, so it costs the same however many there are.

import { all, download, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, IDLE_SECONDS, number } from "../lib/format.js";
import { go } from "../lib/routes.js";
import { maySubmit, me } from "../lib/session.js";
import { attempt } from "../ui/dialogs.js";
import { ago, badge, card, empty, heading, phase, picker, searchBox, segments, workloadLink } from "../ui/parts.js";
import { PAGE_ROWS, pager, table } from "../ui/table.js";

const PHASES = ["Pending", "Initializing", "Running", "Degraded", "Stopped", "Completed", "Failed"];
const FILTERS = {
  phase: "phase",
  project: "projectName",
  department: "departmentName",
  pool: "nodepool",
  user: "submittedBy",
};

export default function workloads(page) {
  let choices = null;

  function query() {
    const { search, deleted, sortBy = "createdAt", sortOrder = "desc" } = page.query;
    const filterBy = Object.entries(FILTERS).flatMap(([key, name]) =>
      page.query[key] ? `${name}==${page.query[key]}` : [],
    );
    return [
      { filterBy, search, deleted },
      { sortBy, sortOrder },
    ];
  }

  async function load() {
    const [filters, order] = query();
    const names = (path, field) =>
      all(path, field).then(
        (rows) => rows.map(({ name }) => name).sort(),
        () => [],
      );
    choices ??= Promise.all([names("org-unit/projects", "projects"), names("node-pools", "nodepools")]);
    const [list, { count: total }, [projects, pools]] = await Promise.all([
      get("workloads", { ...filters, ...order, offset: page.query.offset, limit: PAGE_ROWS }),
      get("workloads/count", filters),
      choices,
    ]);
    return { ...list, total, projects, pools };
  }

  function view({ workloads: rows, next, total, projects, pools }) {
    const { user, deleted, department } = page.query;
    const narrow = (changes) => page.setQuery({ ...changes, offset: "" });
    const filter = (key, label, names) =>
      picker(
        label,
        [["", `Any ${label.toLowerCase()}`], ...names.map((name) => [name, name])],
        page.query[key],
        (value) => narrow({ [key]: value }),
      );
    const submit = () => maySubmit() && h("a.button.primary", { href: "/submit" }, "Submit");
    const save = () => attempt(() => download("workloads/file", query()[0], "workloads.csv"));
    const none = location.search
      ? empty("No workload matches", null, h("button", { onclick: () => go("/workloads") }, "Clear the filters"))
      : empty("No workloads yet", "What is submitted here, by the CLI or by kubectl shows up at once.", submit());
    return [
      heading("Workloads", count(total, "workload"), h("button", { onclick: save }, "Export CSV"), submit()),
      h(
        ".toolbar",
        searchBox(page, "Search workloads"),
        filter("phase", "Status", PHASES),
        filter("project", "Project", projects),
        filter("pool", "Pool", pools),
        department && filter("department", "Department", [department]),
        segments("Whose", { "": "Everyone's", [me.name]: "Mine" }, user ?? "", (value) => narrow({ user: value })),
        segments("When", { "": "Current", true: "Deleted" }, deleted ?? "", (value) => narrow({ deleted: value })),
      ),
      card("", table(COLUMNS, rows, { none, page }), pager(page, rows.length, next !== null, total)),
    ];
  }

  return { title: "Workloads", load, view };
}

const COLUMNS = [
  { label: "Name", sortBy: "name", kind: "name", cell: (row) => [workloadLink(row), h("small.muted", row.type)] },
  { label: "Status", sortBy: "phase", cell: (row) => (row.deletedAt ? badge("Deleted") : phase(row.phase)) },
  { label: "Project", sortBy: "projectName", cell: (row) => row.projectName || h("span.muted", row.namespace) },
  { label: "GPUs", sortBy: "allocatedGPU", kind: "number", cell: gpus },
  { label: "Pods", kind: "number", cell: (row) => `${row.runningPods} / ${row.requestedPods.number}` },
  { label: "Details", kind: "wide", cell: details },
  {
    label: "Submitted",
    sortBy: "createdAt",
    kind: "name",
    cell: (row) => [ago(row.createdAt), h("small.muted", row.submittedBy)],
  },
];

function gpus({
  allocatedResources: { gpu: held },
  workloadRequestedResources: {
    gpu: { request },
  },
}) {
  return request > held ? [number(held), h("span.muted", ` of ${number(request)}`)] : number(held);
}

function details({ phaseMessage, idleSeconds, nodes, nodePool, lastEviction, phase: name, kind }) {
  const marks = [
    idleSeconds >= IDLE_SECONDS && badge(`Idle ${duration(idleSeconds)}`, "warn"),
    lastEviction && name === "Pending" && badge("Preempted", "bad"),
  ];
  const where = nodes.length > 1 ? `${count(nodes.length, "node")} in pool ${nodePool}` : nodes[0];
  return h(
    "span.clipped.details",
    { title: phaseMessage },
    marks,
    h("span.muted", phaseMessage || where || (kind === "CronJob" && name === "Pending" && "Between runs")),
  );
}
