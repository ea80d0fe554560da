// The submit form's state: what was typed, what empty fields inherit, and the request that results.

import { isBlank, parseVariables, setAt, valueAt, variablesText } from "../../lib/specs.js";

export const GPUS = "compute.gpuDevicesRequest";
export const PORTION = "compute.gpuPortionRequest";
export const GPU_MEMORY = "compute.gpuMemoryRequest";
const GPU_PATHS = [GPUS, PORTION, GPU_MEMORY];
/**
 * The ways to ask for GPUs, and the fields of each. Any other `size` is the id of a compute resource.
 * @type {Record<string, string[]>}
 */
export const SIZES = { whole: [GPUS], portion: [GPUS, PORTION], memory: [GPUS, GPU_MEMORY] };

const CPU = ["cpuCoreRequest", "cpuCoreLimit", "cpuMemoryRequest", "cpuMemoryLimit"].map((name) => `compute.${name}`);
const COMMON = ["image", "command", "args", "priorityClass", ...CPU];
/** @type {Record<string, string[]>} */
const OF_TYPE = { distributed: ["numWorkers", "distributedFramework"], inference: ["servingPort.container"] };
/** @param {string} name */
const isGpuField = (name) => /^(gpu|mig)/.test(name);

/** @typedef {{ name: string, spec: Fields, masterSpec?: unknown, masterSpecSameAsWorker?: unknown }} Submission */
/**
 * @typedef {object} Target Where a draft is submitted.
 * @property {Api.Project} project @property {WorkloadType} type
 * @property {Assets} assets Those that the project may use.
 * @property {Api.PolicyOrigin[]} origins The settings of the project's policy for the type.
 */

export class Draft {
  /** What the form's fields hold. Those of the spec go by their paths in it. @type {Fields} */
  values = { name: "", start: "", size: "whole", nodePools: "", environmentVariables: "" };
  /** Whether each data source and credential is ticked, by id. @type {Record<string, boolean>} */
  checked = {};
  /** The submission that this is a copy of. @type {Submission | null} */
  original = null;
  /** The field that the API refused, and why. @type {{ name?: string, problem?: string }} */
  invalid = {};
  #copiedSize = "";
  /** @type {Fields} */
  #suggested = {};

  /** @param {Target} target */
  constructor({ project, type, assets, origins }) {
    this.project = project;
    this.type = type;
    this.assets = assets;
    this.origins = origins;
  }

  /** @param {Submission} original */
  copy(original) {
    const { spec } = (this.original = original);
    const { gpuRequestType, gpuPortionRequest, gpuMemoryRequest } = spec.compute ?? {};
    for (const path of [...COMMON, ...Object.values(OF_TYPE).flat(), ...GPU_PATHS]) {
      this.values[path] = valueAt(spec, path);
    }
    Object.assign(this.values, {
      name: `${original.name.replace(/-copy$/, "").slice(0, 45)}-copy`,
      size: gpuMemoryRequest && gpuRequestType !== "portion" ? "memory" : gpuPortionRequest < 1 ? "portion" : "whole",
      nodePools: spec.nodePools?.join(", ") ?? "",
      environmentVariables: variablesText(spec.environmentVariables),
    });
    this.#copiedSize = this.values.size;
  }

  /** @param {Target} target */
  setTarget(target) {
    Object.assign(this, target);
    if (!this.template && !this.#asset("environments", this.values.start)) this.values.start = "";
    if (!SIZES[this.values.size] && !this.#asset("compute", this.values.size)) this.values.size = "whole";
    this.fillSuggestions();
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

  /** @param {string} path @param {string} setting */
  rule(path, setting) {
    return this.origins.find((origin) => origin.field === path && origin.setting === setting)?.value;
  }

  /** @param {string} path */
  isLocked(path) {
    return this.rule(path, "canEdit") === false;
  }

  /** @param {string} path */
  errorOf(path) {
    return this.invalid.name === path && this.invalid.problem;
  }

  /** What a field comes to if it is left empty. @param {string} path */
  inherited(path) {
    const layers = [this.template?.spec.specificEnv, { compute: this.compute?.spec }, this.environment?.spec];
    return layers.map((layer) => valueAt(layer, path)).find((value) => !isBlank(value)) ?? this.rule(path, "default");
  }

  /** Fills in what most people want, where nobody has typed and nothing is inherited. */
  fillSuggestions() {
    /** @param {string} path */
    const decided = (path) => this.isLocked(path) || this.rule(path, "options") || !isBlank(this.inherited(path));
    const sized = this.compute || GPU_PATHS.some(decided);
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
  get hiddenPaths() {
    const { spec = {}, masterSpec } = this.original ?? {};
    const shown = [...this.paths, ...GPU_PATHS, "compute.gpuRequestType", "nodePools", "environmentVariables"];
    /** @param {string} name */
    const inner = (name) =>
      ["compute", "servingPort"].includes(name) ? Object.keys(spec[name]).map((each) => `${name}.${each}`) : name;
    const hidden = Object.keys(spec).flatMap(inner).filter((path) => !shown.includes(path));
    return masterSpec ? [...hidden, "masterSpec"] : hidden;
  }

  request() {
    const { values, original, template } = this;
    /** @param {AssetGroup[]} groups */
    const chosen = (...groups) =>
      groups.flatMap((group) => this.assets[group]).map(({ meta }) => meta.id).filter((id) => this.checked[id]);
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
    // The GPU fields mean something only together, so a copy's limits and MIG profile go when its size changes.
    if (values.size !== this.#copiedSize) {
      for (const name of Object.keys(spec.compute ?? {}).filter(isGpuField)) setAt(spec, `compute.${name}`, null);
    }
    /** @param {string} path */
    const typed = (path) =>
      this.isLocked(path) ? null : typeof values[path] === "string" ? values[path].trim() : values[path];
    for (const path of this.paths) setAt(spec, path, typed(path));
    const part = SIZES[values.size]?.[1];
    if (part && isBlank(typed(part) || this.inherited(part))) {
      throw new Error(`spec.${part}: say how much of each GPU it needs`);
    }
    for (const path of part ? SIZES[values.size] : []) {
      setAt(spec, path, isBlank(typed(path)) ? this.inherited(path) : typed(path));
    }
    setAt(spec, "nodePools", typed("nodePools") ? typed("nodePools").split(", ") : null);
    setAt(spec, "environmentVariables", parseVariables(values.environmentVariables, spec.environmentVariables));
    return spec;
  }

  /** @param {AssetGroup} group @param {string} [id] */
  #asset(group, id) {
    return this.assets[group].find(({ meta }) => meta.id === id);
  }
}
