// The submit form's fields, each with its policy's limits.

import { assetChoices } from "../../lib/assets.js";
import { h } from "../../lib/dom.js";
import { capitalise } from "../../lib/format.js";
import { settingsText } from "../../lib/policies.js";
import { scopeText } from "../../lib/scopes.js";
import { computeText, isBlank } from "../../lib/specs.js";
import { checkbox, checkboxGroup, field, selectField, variablesField } from "../../ui/fields.js";
import { choicesByName } from "../../ui/filters.js";
import { GPU_MEMORY, GPUS, PORTION, SIZES } from "./draft.js";

/** @import { Draft } from "./draft.js" */

const PREEMPTIBLE = ["very-low", "low", "train", "medium-low", "medium", "medium-high"];
const PRIORITIES = [
  ...PREEMPTIBLE.map((name) => [name, `${name} (may borrow, and be preempted)`]),
  ...["build", "high", "very-high"].map((name) => [name, `${name} (within quota, never preempted)`]),
];
const FRAMEWORKS = ["PyTorch", "MPI", "TF", "XGBoost", "JAX"];

/** The fields that are hidden until the form is expanded. @param {string} name */
export const isAdvanced = (name) => /^(compute\.cpu|priorityClass|nodePools|environmentVariables)/.test(name);
/** Whether a policy's setting is shown with its field. @param {Draft} draft @param {Api.PolicyOrigin} origin */
export const isInForm = (draft, { field: path }) => [...draft.paths, "nodePools"].includes(path);

/** @param {Draft} draft @param {string} path @param {string} label @param {FieldOptions} options */
function specField(draft, path, label, { hint, placeholder, options, ...more } = {}) {
  const [origins, inherited] = [draft.origins.filter((origin) => origin.field === path), draft.inherited(path)];
  const locked = draft.isLocked(path);
  const limits = origins.length > 0 && `${capitalise(settingsText(origins))}.`;
  const common = { hint: limits || hint, error: draft.errorOf(path), disabled: locked };
  const values = locked ? {} : draft.values;
  /** @type {{ value: string, displayed?: string }[] | undefined} */
  const rule = draft.rule(path, "options");
  const allowed = rule?.map(({ value, displayed }) => [value, displayed ?? value]);
  // A select would turn a number into text, so a number's options are only named in its hint.
  const choices = more.type === "number" ? null : (allowed ?? options);
  if (choices) {
    const own = values[path] && !choices.some((choice) => [choice].flat()[0] === values[path]) ? [values[path]] : [];
    const unset = isBlank(inherited) ? (placeholder ?? "Default") : `${inherited} (default)`;
    return selectField(values, path, label, [["", unset], ...choices, ...own], common);
  }
  const range = more.type === "number" && { min: draft.rule(path, "min") ?? 0, max: draft.rule(path, "max") };
  return field(values, path, label, { ...more, ...common, ...range, placeholder: inherited ?? placeholder });
}

/** @param {Draft} draft */
export function imageFields(draft) {
  const { templates, environments } = draft.assets;
  /** @param {string} label @param {Asset[]} assets */
  const grouped = (label, assets) => assetChoices(assets).map(([id, name]) => [id, `${label}: ${name}`]);
  const options = [["", "An image"], ...grouped("Template", templates), ...grouped("Environment", environments)];
  const hint = (draft.template ?? draft.environment)?.meta.description;
  const start = !draft.original && selectField(draft.values, "start", "Start from", options, { hint });
  const placeholder = draft.rule("image", "options") ? "Choose one" : "registry/image:tag";
  const command = specField(draft, "command", "Command", { placeholder: "The image's own" });
  return [
    h(".fields", start, specField(draft, "image", "Image", { placeholder })),
    h(".fields", command, specField(draft, "args", "Arguments")),
  ];
}

/** @param {Draft} draft */
export function sizeFields(draft) {
  const { values, type, compute } = draft;
  const asTemplate = compute && values.size === "whole" && isBlank(values[GPUS]);
  const ways = [
    ["whole", asTemplate ? "As the template" : "Whole GPUs"],
    ["portion", "A fraction of a GPU"],
    ["memory", "GPU memory"],
  ];
  const options = [...ways, ...assetChoices(draft.assets.compute).map(([id, name]) => [id, `Compute: ${name}`])];
  const hint = (asTemplate || !SIZES[values.size]) && computeText(compute?.spec);
  const number = { type: "number" };
  return h(
    ".fields",
    selectField(values, "size", "Size", options, { hint }),
    SIZES[values.size] &&
      specField(draft, GPUS, "GPUs", {
        ...number,
        placeholder: asTemplate ? "As the template" : values.size === "whole" ? 0 : 1,
        hint: type === "distributed" && "For each worker.",
      }),
    values.size === "portion" && specField(draft, PORTION, "Fraction of each", { ...number, hint: "Between 0 and 1." }),
    values.size === "memory" && specField(draft, GPU_MEMORY, "Memory of each", { hint: "Such as 10G." }),
    type === "distributed" && [
      specField(draft, "numWorkers", "Workers", number),
      specField(draft, "distributedFramework", "Framework", { options: FRAMEWORKS, placeholder: "PyTorch (default)" }),
    ],
    type === "inference" &&
      specField(draft, "servingPort.container", "Serving port", { ...number, hint: "Where the container listens." }),
  );
}

/** @param {Draft} draft @param {Api.Pool[]} pools */
export function advancedFields(draft, pools) {
  const { sources, volumes, credentials } = draft.assets;
  const error = draft.errorOf("environmentVariables");
  return [
    h(
      ".fields",
      specField(draft, "compute.cpuCoreRequest", "CPUs", { type: "number" }),
      specField(draft, "compute.cpuCoreLimit", "CPU limit", { type: "number" }),
      specField(draft, "compute.cpuMemoryRequest", "Memory", { hint: "Such as 16G." }),
      specField(draft, "compute.cpuMemoryLimit", "Memory limit"),
    ),
    h(
      ".fields",
      specField(draft, "priorityClass", "Priority", { options: PRIORITIES }),
      specField(draft, "nodePools", "Pool", { options: choicesByName(pools), placeholder: "The project's" }),
    ),
    variablesField(draft.values, "environmentVariables", "Environment variables", { error }),
    checkboxes(draft, "Data sources", [...sources, ...volumes]),
    checkboxes(draft, "Credentials", credentials.filter(({ meta }) => meta.kind !== "password")),
  ];
}

/** @param {Draft} draft @param {string} label @param {Asset[]} assets */
function checkboxes(draft, label, assets) {
  const boxes = assetChoices(assets).map(([id, name], index) => {
    const imposed = draft.origins.find(({ setting, value }) => setting === "imposed" && value === id);
    const brought = draft.template?.spec.assets?.datasources.some((/** @type {Fields} */ source) => source.id === id);
    const fixed = imposed ? `Imposed by ${scopeText(imposed)}.` : brought && "From the template.";
    if (fixed) return checkbox({ [id]: true }, id, name, { disabled: true, hint: fixed });
    return checkbox(draft.checked, id, name, { hint: assets[index].meta.description });
  });
  return checkboxGroup(label, boxes.length ? boxes : h("p.muted", "The project has none."));
}
