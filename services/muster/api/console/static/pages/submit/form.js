// The fields of a submission, each with what the policy says of it.

import { h } from "../../lib/dom.js";
import { sentence } from "../../lib/format.js";
import { field } from "../../ui/fields.js";
import { assetOptions } from "../../lib/assets.js";
import { scopeText, settingsText } from "../../ui/policy-words.js";
import { computeText, isBlank } from "../../lib/specs.js";
import { GPU_MEMORY, GPUS, PORTION, SIZES } from "./draft.js";

const PRIORITIES = [
  ...["very-low", "low", "train", "medium-low", "medium", "medium-high"].map((name) => [
    name,
    `${name} (may borrow, and be preempted)`,
  ]),
  ...["build", "high", "very-high"].map((name) => [name, `${name} (within quota, never preempted)`]),
];
const FRAMEWORKS = ["PyTorch", "MPI", "TF", "XGBoost", "JAX"].map((name) => [name, name]);

/** The fields that are folded away. */
export const isFolded = (name) => /^(compute\.cpu|priorityClass|nodePools|environmentVariables)/.test(name);
/** Whether the form says what an origin says. */
export const isInForm = (draft, { field: path }) => [...draft.paths, "nodePools"].includes(path);

/** `blamed` is the field that the API refused, and why. */
function specField(draft, blamed, path, label, { hint, placeholder, options, ...more } = {}) {
  const [origins, inherited] = [draft.origins.filter((origin) => origin.field === path), draft.inherited(path)];
  const locked = draft.isLocked(path);
  const common = {
    hint: origins.length ? `${sentence(settingsText(origins))}.` : hint,
    error: blamed.name === path && sentence(blamed.problem),
    disabled: locked,
  };
  const values = locked ? {} : draft.values;
  const allowed = draft.rule(path, "options")?.map(({ value, displayed }) => [value, displayed ?? value]);
  // A select would turn a number into text, so a number's options are only named in its hint.
  const choices = more.type === "number" ? null : (allowed ?? options);
  if (choices) {
    const own =
      values[path] && !choices.some(([value]) => value === values[path]) ? [[values[path], values[path]]] : [];
    const unset = isBlank(inherited) ? (placeholder ?? "Default") : `${inherited} (default)`;
    return field(values, path, label, { ...common, type: "select", options: [["", unset], ...choices, ...own] });
  }
  const range = more.type === "number" && { min: draft.rule(path, "min") ?? 0, max: draft.rule(path, "max") };
  return field(values, path, label, { ...more, ...common, ...range, placeholder: inherited ?? placeholder });
}

export function whatFields(draft, blamed) {
  const { templates, environments } = draft.assets;
  const grouped = (label, assets) => assetOptions(assets).map(([id, name]) => [id, `${label}: ${name}`]);
  const options = [["", "An image"], ...grouped("Template", templates), ...grouped("Environment", environments)];
  const spec = specField.bind(null, draft, blamed);
  return [
    h(
      ".fields",
      !draft.original &&
        field(draft.values, "start", "Start from", {
          type: "select",
          options,
          hint: (draft.template ?? draft.environment)?.meta.description,
        }),
      spec("image", "Image", { placeholder: draft.rule("image", "options") ? "Choose one" : "registry/image:tag" }),
    ),
    h(".fields", spec("command", "Command", { placeholder: "The image's own" }), spec("args", "Arguments")),
  ];
}

export function sizeFields(draft, blamed) {
  const { values, type, compute } = draft;
  const asTemplate = compute && values.size === "whole" && isBlank(values[GPUS]);
  const ways = [
    ["whole", asTemplate ? "As the template" : "Whole GPUs"],
    ["portion", "A fraction of a GPU"],
    ["memory", "GPU memory"],
  ];
  const options = [...ways, ...assetOptions(draft.assets.compute).map(([id, name]) => [id, `Compute: ${name}`])];
  const hint = (asTemplate || !SIZES[values.size]) && computeText(compute.spec);
  const spec = specField.bind(null, draft, blamed);
  const number = { type: "number" };
  return h(
    ".fields",
    field(values, "size", "Size", { type: "select", options, hint }),
    SIZES[values.size] &&
      spec(GPUS, "GPUs", {
        ...number,
        placeholder: asTemplate ? "As the template" : values.size === "whole" ? 0 : 1,
        hint: type === "distributed" && "For each worker.",
      }),
    values.size === "portion" && spec(PORTION, "Fraction of each", { ...number, hint: "Between 0 and 1." }),
    values.size === "memory" && spec(GPU_MEMORY, "Memory of each", { hint: "Such as 10G." }),
    type === "distributed" && [
      spec("numWorkers", "Workers", number),
      spec("distributedFramework", "Framework", { options: FRAMEWORKS, placeholder: "PyTorch (default)" }),
    ],
    type === "inference" &&
      spec("servingPort.container", "Serving port", { ...number, hint: "Where the container listens." }),
  );
}

export function foldedFields(draft, blamed, pools) {
  const spec = specField.bind(null, draft, blamed);
  const { sources, volumes, credentials } = draft.assets;
  return [
    h(
      ".fields",
      spec("compute.cpuCoreRequest", "CPUs", { type: "number" }),
      spec("compute.cpuCoreLimit", "CPU limit", { type: "number" }),
      spec("compute.cpuMemoryRequest", "Memory", { hint: "Such as 16G." }),
      spec("compute.cpuMemoryLimit", "Memory limit"),
    ),
    h(
      ".fields",
      spec("priorityClass", "Priority", { options: PRIORITIES }),
      spec("nodePools", "Pool", { options: pools.map(({ name }) => [name, name]), placeholder: "The project's" }),
    ),
    field(draft.values, "environmentVariables", "Environment variables", {
      type: "textarea",
      rows: 3,
      placeholder: "NAME=value, one on each line",
      error: blamed.name === "environmentVariables" && sentence(blamed.problem),
    }),
    ticks(draft, "Data sources", [...sources, ...volumes]),
    ticks(
      draft,
      "Credentials",
      credentials.filter(({ meta }) => meta.kind !== "password"),
    ),
  ];
}

function ticks(draft, label, assets) {
  function tick([id, name], index) {
    const imposed = draft.origins.find(({ setting, value }) => setting === "imposed" && value === id);
    const brought = draft.template?.spec.assets?.datasources.some((source) => source.id === id);
    const fixed = imposed ? `Imposed by ${scopeText(imposed)}.` : brought && "From the template.";
    return field(fixed ? { [id]: true } : draft.ticked, id, name, {
      type: "checkbox",
      disabled: Boolean(fixed),
      hint: fixed || assets[index].meta.description,
    });
  }
  return h(
    "fieldset.ticks",
    { key: label },
    h("legend", label),
    assets.length ? assetOptions(assets).map(tick) : h("p.muted", "The project has none."),
  );
}
