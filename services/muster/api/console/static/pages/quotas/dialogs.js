// The dialogs that edit a quota, with a preview of who would start or be evicted, and create departments and projects.

import { dryRun, getAll, patch, post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { capitalise, count, number } from "../../lib/format.js";
import { Preview } from "../../lib/preview.js";
import { may } from "../../lib/session.js";
import { notice } from "../../ui/components.js";
import { dialog, toast } from "../../ui/dialogs.js";
import { affectedWorkloads } from "../../ui/dry-run.js";
import { field, nameField, numberField, selectField } from "../../ui/fields.js";
import { choicesById, choicesByName } from "../../ui/filters.js";

/** @typedef {keyof typeof RESOURCES} Resource */

const SUM = "Sum of its projects";

/** `scale` is how many of the API's units make one that is shown. */
export const RESOURCES = {
  gpu: { label: "GPUs", scale: 1 },
  cpu: { label: "CPUs", scale: 1000 },
  memory: { label: "Memory in GB", scale: 1000 },
};

/**
 * Only what is changed is sent, so the rest is neither rounded nor put back over what another has saved meanwhile.
 * @param {Api.QuotaUnit} unit @param {Api.QuotaPool} pool @param {Resource} resource
 */
export function editQuota(unit, pool, resource, { joins = false } = {}) {
  const { label, scale } = RESOURCES[resource];
  const summed = unit.sumOfProjects;
  // Where an empty field means something else, an unlimited quota is written as -1.
  const emptyQuota = unit.type === "department" ? SUM : resource === "gpu" ? undefined : "Unlimited";
  /** @param {number} value @param {number | null} unlimited */
  const shown = (value, unlimited) => (value < 0 ? unlimited : value / scale);
  const values = {
    deserved: summed.includes(resource) ? null : shown(unit[resource].quota, emptyQuota === "Unlimited" ? null : -1),
    limit: shown(unit[resource].limit, null),
    overQuotaWeight: summed.includes("overQuotaWeight") ? null : unit.overQuotaWeight,
  };
  const sumsWeight = unit.type === "department" && unit.name === "default";
  /** @type {Fields} */
  const before = joins ? {} : { ...values };
  const path = /** @type {const} */ (`org-unit/${unit.type}s/${unit.id}/resources`);
  const preview = new Preview(() => dryRun("PATCH", path, body()));

  function body() {
    /** @type {Fields} */
    const changes = resource === "memory" ? { units: "MB" } : {};
    const sumOfProjects = [];
    for (const [name, value] of Object.entries(values)) {
      if (value === before[name]) continue;
      if (name === "overQuotaWeight") {
        if (value === null && sumsWeight) sumOfProjects.push(name);
        else changes[name] = value;
      } else if (name === "deserved" && value === null && emptyQuota !== "Unlimited") {
        if (emptyQuota === SUM) sumOfProjects.push(resource);
      } else changes[name] = value === null || value === -1 ? -1 : value * scale;
    }
    return [{ nodePool: { name: pool.name }, [resource]: changes, sumOfProjects }];
  }

  function previewText() {
    const { result, error, waiting } = preview;
    if (waiting) return h("p.muted", "Asking the scheduler…");
    if (error && preview.isUnavailable) return notice("warn", `No preview: ${error.message}`);
    if (error) return notice("bad", capitalise(error.message));
    if (!result) return h("p.muted", "Change a figure to see who would start and who would be evicted.");
    if (result.starts.length || result.evicts.length) return affectedWorkloads(result);
    return notice("", "Nothing would start, and nothing would be evicted.");
  }

  return dialog({
    title: `Quota of ${unit.name} in pool ${pool.name}`,
    wide: true,
    oninput: (redraw) => preview.ask(redraw),
    ready: () => preview.allowsSaving,
    view: () => [
      h(
        ".fields",
        numberField(values, "deserved", `Quota (${label})`, {
          min: -1,
          placeholder: emptyQuota,
          required: !emptyQuota,
          autofocus: true,
          hint: `Guaranteed. The pool has ${number(pool.offered[resource] / scale)}; -1 is unlimited.`,
        }),
        numberField(values, "limit", "Limit", { placeholder: "Unlimited", hint: "The most, with what it borrows." }),
        resource === "gpu" && numberField(values, "overQuotaWeight", "Weight", {
          placeholder: sumsWeight ? SUM : undefined,
          required: !sumsWeight,
          hint: "Its part of what is idle.",
        }),
      ),
      h(".preview", { "aria-live": "polite" }, h("h3", "If you save"), previewText()),
    ],
    async submit() {
      await patch(path, body());
      const evicted = preview.result?.evicts.length;
      toast(`Saved the quota of ${unit.name}.${evicted ? ` ${count(evicted, "workload")} will be evicted.` : ""}`);
    },
  });
}

/**
 * Gives one of `projects`, which have no place in the pool yet, a quota there.
 * @param {Api.QuotaUnit[]} projects @param {Api.QuotaPool} pool
 */
export async function addToPool(projects, pool) {
  const values = { id: projects[0].id };

  const project = await dialog({
    title: `Add a project to pool ${pool.name}`,
    verb: "Next",
    view: () => selectField(values, "id", "Project", choicesById(projects)),
    submit: () => projects.find(({ id }) => id === values.id) ?? projects[0],
  });
  if (project) {
    await editQuota({ ...project, gpu: { ...project.gpu, quota: 0, limit: -1 } }, pool, "gpu", { joins: true });
  }
}

/** @param {Api.QuotaUnit["type"]} type @param {Api.QuotaPool[]} pools */
export async function createUnit(type, pools) {
  const visible = type === "project" ? await getAll("org-unit/departments", "departments") : [];
  const departments = visible.filter(({ id }) => may("create", "project", { departmentId: id }));
  const deserved = type === "project" ? 0 : null;
  const values = { name: "", description: "", parentId: departments[0]?.id, pool: pools[0]?.name, deserved };
  return dialog({
    title: `New ${type}`,
    verb: "Create",
    view: () => [
      nameField(values),
      field(values, "description", "Description", { maxlength: 1024 }),
      departments.length > 0 && selectField(values, "parentId", "Department", choicesById(departments)),
      h(
        ".fields",
        selectField(values, "pool", "Pool", choicesByName(pools)),
        numberField(values, "deserved", "Quota (GPUs)", type === "project" ? { required: true } : { placeholder: SUM }),
      ),
    ],
    async submit() {
      const { pool, deserved, ...rest } = values;
      await post(`org-unit/${type}s`, { ...rest, resources: [{ nodePool: { name: pool }, gpu: { deserved } }] });
      toast(`Created ${type} ${values.name}.`);
    },
  });
}
