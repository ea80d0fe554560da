// A submission while it is being written: what was typed, what it would otherwise inherit, and the request it comes to.

import { isBlank, setAt, valueAt, variablesIn, variablesText } from "../../lib/specs.js";

export const [GPUS, PORTION, GPU_MEMORY] = ["gpuDevicesRequest", "gpuPortionRequest", "gpuMemoryRequest"].map(
  (name) => `compute.${name}`,
);
/** The ways to ask for GPUs, and the fields of each. Any other `size` is the id of a compute resource. */
export const SIZES = { whole: [GPUS], portion: [GPUS, PORTION], memory: [GPUS, GPU_MEMORY] };

const COMMON = [
  "image",
  "command",
  "args",
  "priorityClass",
  ...["cpuCoreRequest", "cpuCoreLimit", "cpuMemoryRequest", "cpuMemoryLimit"].map((name) => `compute.${name}`),
];
const OF_TYPE = { distributed: ["numWorkers", "distributedFramework"], inference: ["servingPort.container"] };
const isOfGpus = (name) => /^(gpu|mig)/.test(name);

export class Draft {
  /** What the form's fields hold. Those of the spec go by their paths in it. */
  values = { name: "", start: "", size: "whole", nodePools: "", environmentVariables: "" };
  /** Whether each data source and credential is ticked, by id. */
  ticked = {};
  /** The submission that this is a copy of. */
  original = null;
  #copiedSize = null;
  #suggested = {};

  copy(original) {
    const { spec } = (this.original = original);
    const { gpuRequestType, gpuPortionRequest, gpuMemoryRequest } = spec.compute ?? {};
    for (const path of [...COMMON, ...Object.values(OF_TYPE).flat(), GPUS, PORTION, GPU_MEMORY])
      this.values[path] = valueAt(spec, path);
    Object.assign(this.values, {
      name: `${original.name.replace(/-copy$/, "").slice(0, 45)}-copy`,
      size: gpuMemoryRequest && gpuRequestType !== "portion" ? "memory" : gpuPortionRequest < 1 ? "portion" : "whole",
      nodePools: spec.nodePools?.join(", ") ?? "",
      environmentVariables: variablesText(spec.environmentVariables),
    });
    this.#copiedSize = this.values.size;
  }

  /** Where it is submitted: the assets that the project may use, and the origins of its policy for the type. */
  enter({ project, type, assets, origins }) {
    Object.assign(this, { project, type, assets, origins });
    if (!this.template && !this.#asset("environments", this.values.start)) this.values.start = "";
    if (!SIZES[this.values.size] && !this.#asset("compute", this.values.size)) this.values.size = "whole";
    this.suggest();
  }

  get template() {
    return this.#asset("templates", this.values.start);
  }

  get environment() {
    return this.#asset("environments", this.template?.spec.assets?.environment.id ?? this.values.start);
  }

  get compute() {
    return this.#asset("compute", SIZES[this.values.size] ? this.template?.spec.assets?.compute?.id : this.values.size);
  }

  /** The fields of the spec that the form shows, each as one plain value. */
  get paths() {
    return [...COMMON, ...(OF_TYPE[this.type] ?? []), ...(SIZES[this.values.size] ?? [])];
  }

  rule(path, setting) {
    return this.origins.find((origin) => origin.field === path && origin.setting === setting)?.value;
  }

  isLocked(path) {
    return this.rule(path, "canEdit") === false;
  }

  /** What a field comes to if it is left empty. */
  inherited(path) {
    const layers = [this.template?.spec.specificEnv, { compute: this.compute?.spec }, this.environment?.spec];
    return layers.map((layer) => valueAt(layer, path)).find((value) => !isBlank(value)) ?? this.rule(path, "default");
  }

  /** Fills in what most people want, where nobody has typed and nothing is inherited. */
  suggest() {
    const decided = (path) => this.isLocked(path) || this.rule(path, "options") || !isBlank(this.inherited(path));
    const sized = this.compute || [GPUS, PORTION, GPU_MEMORY].some(decided);
    const wanted = {
      [GPUS]: sized ? null : 1,
      [PORTION]: decided(PORTION) ? null : 0.5,
      numWorkers: decided("numWorkers") ? null : 2,
    };
    for (const [path, value] of Object.entries(this.original ? {} : wanted)) {
      if (this.values[path] === this.#suggested[path]) this.values[path] = this.#suggested[path] = value;
    }
  }

  /** The fields of the original that are submitted again without being shown. */
  get kept() {
    const { spec, masterSpec } = this.original;
    const shown = [
      ...this.paths,
      GPUS,
      PORTION,
      GPU_MEMORY,
      "compute.gpuRequestType",
      "nodePools",
      "environmentVariables",
    ];
    const inner = (name) =>
      ["compute", "servingPort"].includes(name) ? Object.keys(spec[name]).map((each) => `${name}.${each}`) : name;
    return [
      ...Object.keys(spec)
        .flatMap(inner)
        .filter((path) => !shown.includes(path)),
      ...(masterSpec ? ["masterSpec"] : []),
    ];
  }

  request() {
    const { values, original, template } = this;
    const chosen = (...groups) =>
      groups
        .flatMap((group) => this.assets[group])
        .map(({ meta }) => meta.id)
        .filter((id) => this.ticked[id]);
    return {
      name: values.name.trim(),
      projectId: this.project.id,
      templateId: template?.meta.id,
      assets: {
        environment: template ? undefined : this.environment?.meta.id,
        compute: SIZES[values.size] ? undefined : values.size,
        datasources: chosen("sources", "volumes"),
        credentials: chosen("credentials"),
      },
      spec: this.#spec(),
      masterSpec: original?.masterSpec ?? undefined,
      masterSpecSameAsWorker: original?.masterSpecSameAsWorker ?? undefined,
    };
  }

  #spec() {
    const { values } = this;
    const spec = structuredClone(this.original?.spec ?? {});
    // The GPU fields mean something only together, so a copy's limits and MIG profile go when it is asked for another way.
    if (values.size !== this.#copiedSize)
      Object.keys(spec.compute ?? {})
        .filter(isOfGpus)
        .forEach((name) => setAt(spec, `compute.${name}`, null));
    const typed = (path) =>
      this.isLocked(path) ? null : typeof values[path] === "string" ? values[path].trim() : values[path];
    for (const path of this.paths) setAt(spec, path, typed(path));
    const part = SIZES[values.size]?.[1];
    if (part && isBlank(typed(part) || this.inherited(part)))
      throw new Error(`spec.${part}: say how much of each GPU it needs`);
    for (const path of part ? SIZES[values.size] : [])
      setAt(spec, path, isBlank(typed(path)) ? this.inherited(path) : typed(path));
    setAt(spec, "nodePools", typed("nodePools") ? typed("nodePools").split(", ") : null);
    setAt(spec, "environmentVariables", variablesIn(values.environmentVariables, spec.environmentVariables));
    return spec;
  }

  #asset(group, id) {
    return this.assets[group].find(({ meta }) => meta.id === id);
  }
}
