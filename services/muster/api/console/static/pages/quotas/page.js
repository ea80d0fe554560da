// The quotas page: each pool's departments and projects, with their quota, fair share and usage.

import { get } from "../../lib/api.js";
import { keyOrFirst, keysOf, sum } from "../../lib/collections.js";
import { h } from "../../lib/dom.js";
import { number, numberOrUnlimited } from "../../lib/format.js";
import { getQuery } from "../../lib/routes.js";
import { may } from "../../lib/session.js";
import { actionButton } from "../../ui/actions.js";
import { bar, card, emptyState, heading, legend, muted, notice } from "../../ui/components.js";
import { buttonGroup, choicesByLabel, poolFilter, searchBox, searchText } from "../../ui/filters.js";
import { table } from "../../ui/table.js";
import { addToPool, createUnit, editQuota, RESOURCES } from "./dialogs.js";

/** @import { Resource } from "./dialogs.js" */
/** @typedef {{ unit: Api.QuotaUnit, parentIds: ScopeIds, nested: boolean }} Row */

const LEGEND = [
  { tone: "allocated", label: "Within quota" },
  { tone: "borrowed", label: "Borrowed" },
  { tone: "demand", label: "Pending" },
];
const OVERCOMMITTED =
  "More is promised here than exists, or some quotas are unlimited, so others are guaranteed only in part.";

export default () => ({ title: "Quotas", load: () => get("org-unit/quotas"), view });

/** @param {Api.Get<"org-unit/quotas">} tree */
function view({ pools, problem }) {
  const { pool: chosen } = getQuery();
  const resource = keyOrFirst(RESOURCES, getQuery().resource);
  const shown = pools.filter(({ name }) => !chosen || name === chosen).sort((a, b) => b.offered.gpu - a.offered.gpu);
  const allRows = pools.flatMap(({ units }) => flatten(units, ""));
  const departments = allRows.filter(({ unit }) => unit.type === "department");
  const parents = { department: [{}], project: [{}, ...departments.map(({ unit }) => ({ departmentId: unit.id }))] };
  const createButtons = keysOf(parents)
    .filter((type) => parents[type].some((ids) => may("create", type, ids)))
    .map((type) => actionButton(`New ${type}`, "", () => createUnit(type, pools)));
  const editable = allRows.filter((row) => row.unit.type === "project" && mayEdit(row));
  const projects = [...new Map(editable.map(({ unit }) => [unit.id, unit])).values()];
  const subtitle = "A quota is guaranteed. What is idle is lent out, and taken back when its owner needs it.";

  return [
    heading("Quotas", subtitle, createButtons),
    problem && notice("warn", problem),
    h(
      ".toolbar",
      searchBox("Find a project"),
      poolFilter(pools),
      buttonGroup("resource", "Resource", choicesByLabel(RESOURCES), { chosen: resource }),
      legend(LEGEND, h("span", h("b.mark.quota"), "Quota"), h("span", h("b.mark.share"), "Fair share")),
    ),
    shown.length ? shown.map((pool) => poolCard(pool, resource, projects)) : emptyState("There is no such pool"),
  ];
}

/** @param {Api.QuotaPool} pool @param {Resource} resource @param {Api.QuotaUnit[]} projects */
function poolCard(pool, resource, projects) {
  const { scale, label } = RESOURCES[resource];
  const units = flatten(pool.units, "").map(({ unit }) => unit);
  const present = new Set(units.filter(({ type }) => type === "project").map(({ id }) => id));
  const absent = projects.filter(({ id }) => !present.has(id));
  const used = sum(pool.units, (unit) => unit[resource].allocated);
  const overcommitted = units.some((unit) => isPartlyGuaranteed(unit[resource])) && notice("warn", OVERCOMMITTED);
  return card([
    `Pool ${pool.name}`,
    muted(`${label}: ${number(used / scale)} of ${number(pool.offered[resource] / scale)} in use`),
    absent.length > 0 && actionButton("Add a project", `to ${pool.name}`, () => addToPool(absent, pool)),
  ], [overcommitted, quotaTable(pool, resource)]);
}

/** @param {Api.QuotaPool} pool @param {Resource} resource */
function quotaTable(pool, resource) {
  const { scale } = RESOURCES[resource];
  const rows = flatten(pool.units, searchText());
  const amounts = rows.flatMap(({ unit }) => [unit[resource].quota, unit[resource].allocated]);
  const max = Math.max(pool.offered[resource], ...amounts);
  /** @type {(label: string, name: "allocated" | "fairShare" | "borrowed" | "limit") => Column<Row>} */
  const figure = (label, name) => ({
    label,
    kind: "number",
    cell: (row) => amountCell(row.unit[resource][name], scale),
  });
  /** @param {Row} row */
  const editButton = ({ unit }) =>
    actionButton("Edit", `${unit.name} in ${pool.name}`, () => editQuota(unit, pool, resource));
  const empty = emptyState(searchText() ? "No project here matches" : "No project has a place in this pool");
  return table(rows, [
    { label: "Department and project", cell: nameCell },
    { label: "Use", kind: "wide", cell: ({ unit }) => usageBar(unit[resource], max, scale) },
    figure("In use", "allocated"),
    { label: "Quota", kind: "number", cell: ({ unit }) => quotaCell(unit, resource, scale) },
    figure("Fair share", "fairShare"),
    figure("Borrowed", "borrowed"),
    figure("Limit", "limit"),
    { label: "Pending", kind: "number", cell: pendingCell },
    { kind: "actions", cell: (row) => mayEdit(row) && editButton(row) },
  ], { key: ({ unit }) => unit.id, empty });
}

/** Nobody raises their own quota, so it takes the permission one level up. @param {Row} row */
const mayEdit = ({ unit, parentIds }) => may("update", unit.type, parentIds);

/** @param {Api.QuotaUnit[]} units @param {string} search @param {Api.QuotaUnit} [department] @returns {Row[]} */
function flatten(units, search, department) {
  return units.flatMap((unit) => {
    const matches = unit.name.includes(search);
    const children = flatten(unit.children, matches ? "" : search, unit);
    const row = { unit, parentIds: { departmentId: department?.id }, nested: Boolean(department) };
    const unused = unit.type === "department" && unit.name === "default" && !unit.children.length;
    return (matches && !unused) || children.length ? [row, ...children] : [];
  });
}

/** @param {Row} row */
function nameCell({ unit, nested }) {
  const href = `/workloads?${unit.type}=${encodeURIComponent(unit.name)}`;
  const description = unit.description && h("small.muted", { title: unit.description }, unit.description);
  return h(".unit-name", { class: nested ? "nested" : unit.type }, h("a", { href }, unit.name), description);
}

/** @param {number} amount @param {number} scale */
const amountCell = (amount, scale) => (amount ? numberOrUnlimited(amount / scale) : muted("0"));

/** @param {Api.QuotaUnit["gpu"]} figures */
const isPartlyGuaranteed = ({ quota, guaranteed }) => guaranteed !== null && guaranteed >= 0 && guaranteed < quota;

/** @param {Api.QuotaUnit} unit @param {Resource} resource @param {number} scale */
function quotaCell(unit, resource, scale) {
  const { quota, guaranteed } = unit[resource];
  return h(
    ".quota-cell",
    amountCell(quota, scale),
    unit.sumOfProjects.includes(resource) && h("small.muted", "sum of projects"),
    isPartlyGuaranteed(unit[resource]) && h("small.short", `${number(Number(guaranteed) / scale)} guaranteed`),
  );
}

/** @param {Row} row */
function pendingCell({ unit }) {
  const href = `/workloads?phase=Pending&${unit.type}=${encodeURIComponent(unit.name)}`;
  return unit.pendingWorkloads ? h("a", { href }, number(unit.pendingWorkloads)) : muted("0");
}

/** @param {Api.QuotaUnit["gpu"]} figures @param {number} max @param {number} scale */
function usageBar({ quota, fairShare, allocated, borrowed, demand }, max, scale) {
  /** @param {number} value @param {string} tone @param {string} label */
  const part = (value, tone, label) => ({ value, tone, label: `${number(value / scale)} ${label}` });
  /** @param {string} kind @param {number} value @param {string} label */
  function mark(kind, value, label) {
    const props = { key: kind, title: `${label} ${number(value / scale)}`, style: { left: `${(100 * value) / max}%` } };
    return value > 0 && value <= max && h(`b.mark.${kind}`, props);
  }
  const pending = Math.max(demand - allocated, 0);
  const parts = [
    part(allocated - borrowed, "allocated", "within quota"),
    part(borrowed, "borrowed", "borrowed"),
    { ...part(pending, "demand", "pending"), value: Math.min(pending, Math.max(max - allocated, 0)) },
  ];
  return bar(parts, max, mark("quota", quota, "Quota"), mark("share", fairShare, "Fair share"));
}
