// The types of workload that policies are for, and a policy's settings in words. An origin is one setting of one field.

export const TYPES = {
  training: { label: "Training", path: "trainings", right: "trainings" },
  workspace: { label: "Workspace", path: "workspaces", right: "workspaces" },
  distributed: { label: "Distributed", path: "distributed", right: "trainings" },
  inference: { label: "Inference", path: "inferences", right: "inferences" },
};

export const policyPath = (type) => `/api/v2/policy/${TYPES[type].path}`;

/** Of an origin, or of the `meta` of a policy or an asset. */
export const scopeText = ({ scope, scopeName }) => (scopeName ? `${scope} ${scopeName}` : `the ${scope}`);

function plain(value) {
  if (Array.isArray(value)) return value.map(plain).join(", ");
  if (value?.constructor !== Object) return String(value);
  return Object.entries(value)
    .map(([key, each]) => `${key}: ${plain(each)}`)
    .join(", ");
}

const SETTINGS = {
  default: (value) => `default ${plain(value)}`,
  defaultFrom: ({ factor, field }) => `default ${factor} × ${field}`,
  required: (value) => (value ? "required" : "optional"),
  canEdit: (value) => (value ? "may be changed" : "locked"),
  canAdd: (value) => (value ? "may be added to" : "none may be added"),
  locked: (value) => (value === true ? "locked" : `locked: ${plain(value)}`),
  min: (value) => `at least ${value}`,
  max: (value) => `at most ${value}`,
  step: (value) => `in steps of ${value}`,
  options: (value) => `one of ${value.map((option) => option.displayed ?? option.value).join(", ")}`,
  imposed: (id, assets) => `always mounts ${assets.find(({ meta }) => meta.id === id)?.meta.name ?? id}`,
};

/** `assets` gives imposed ones their names. */
export const settingText = ({ setting, value }, assets = []) =>
  SETTINGS[setting]?.(value, assets) ?? `${setting} ${plain(value)}`;

/** Such as "at least 1, at most 8 (department research)". */
export function settingsText(origins, assets) {
  const ofScope = ([scope, some]) => `${some.map((origin) => settingText(origin, assets)).join(", ")} (${scope})`;
  return [...Map.groupBy(origins, scopeText)].map(ofScope).join("; ");
}
