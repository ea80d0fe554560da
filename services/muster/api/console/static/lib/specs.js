// Reading and writing the parts of a spec that a form shows, while the rest of it stays as it is.

export const isBlank = (value) => value === null || value === undefined || value === "";

/** valueAt(spec, "compute.cpuCoreLimit") */
export const valueAt = (spec, path) => path.split(".").reduce((inner, key) => inner?.[key], spec);

/** A blank value removes the field, and with it any section that is left empty. */
export function setAt(spec, path, value) {
  const [key, ...rest] = path.split(".");
  if (rest.length) setAt((spec[key] ??= {}), rest.join("."), value);
  else spec[key] = value;
  if (rest.length ? !Object.keys(spec[key]).length : isBlank(value)) delete spec[key];
}

const fitsOnALine = ({ name, value, ...more }) =>
  typeof value === "string" && !/[\r\n]/.test(value) && !Object.keys(more).length;

/** Environment variables, as lines of NAME=value. Those that come from a secret, say, are not among them. */
export const variablesText = (variables = []) =>
  variables
    .filter(fitsOnALine)
    .map(({ name, value }) => `${name}=${value}`)
    .join("\n");

/** The variables of a text, and those of `before` that a text cannot show. */
export function variablesIn(text, before = []) {
  const typed = text.split(/\r?\n/).flatMap((line, index) => {
    if (/^\s*(#|$)/.test(line)) return [];
    const [, name, value] = /^\s*(?:export\s+)?([^=\s]+)=(.*)$/s.exec(line) ?? [];
    if (!name) throw new Error(`spec.environmentVariables: line ${index + 1} is not NAME=value`);
    return { name, value };
  });
  const variables = [
    ...before.filter((each) => !fitsOnALine(each) && !typed.some(({ name }) => name === each.name)),
    ...typed,
  ];
  return variables.length ? variables : null;
}

/** Which of a form's `names` an error of the API is about, and what it says of it. */
export function blame(error, names) {
  const [, path, problem] = /^(?:spec\.|meta\.)?([^\s:]+): (.*)$/s.exec(error?.message ?? "") ?? [];
  const name = names.find((each) => path === each || path?.startsWith(`${each}[`));
  return name ? { name, problem: path === name ? problem : `${path}: ${problem}` } : {};
}

/** Such as "0.5 GPU · 4 CPUs · 16G". */
export function computeText({
  gpuDevicesRequest: devices,
  gpuPortionRequest,
  gpuMemoryRequest,
  migProfile,
  cpuCoreRequest,
  cpuMemoryRequest,
} = {}) {
  const part = (gpuPortionRequest < 1 && gpuPortionRequest) || gpuMemoryRequest || migProfile;
  const whole = devices ?? gpuPortionRequest;
  const gpus = part
    ? `${devices > 1 ? `${devices} × ` : ""}${part} of a GPU`
    : whole
      ? `${whole} GPU${whole > 1 ? "s" : ""}`
      : "No GPU";
  return [
    gpus,
    cpuCoreRequest && `${cpuCoreRequest} CPU${cpuCoreRequest > 1 ? "s" : ""}`,
    cpuMemoryRequest && `${cpuMemoryRequest} of memory`,
  ]
    .filter(Boolean)
    .join(" · ");
}
