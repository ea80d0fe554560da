// The cluster map's two colour schemes: by project and by utilisation.

import { sum } from "../../lib/collections.js";

/** @import { Model, Part } from "./model.js" */

/**
 * @typedef {object} Colours
 * @property {(part: Part) => string} of
 * @property {{ label: string, colour: string, gpus?: number, query?: object }[]} legend
 */

const SERIES = 8;
const STEPS = [25, 50, 75, 100];

/** @param {string} name */
const tone = (name) => `var(--${name})`;

/**
 * The largest projects get a colour each. They are assigned by name, so that colours stay put as sizes change.
 * @param {Model} model @returns {Colours}
 */
export function byProject({ workloads }) {
  const projects = [...Map.groupBy(workloads, ({ projectName }) => projectName)]
    .map(([label, own]) => ({ label, gpus: sum(own, ({ gpus }) => gpus), query: { project: label } }));
  const largest = projects.filter(({ label }) => label).sort((a, b) => b.gpus - a.gpus).slice(0, SERIES);
  const keys = largest.toSorted((a, b) => (a.label < b.label ? -1 : 1))
    .map((project, index) => ({ ...project, colour: tone(`series-${index + 1}`) }));
  const colours = new Map(keys.map(({ label, colour }) => [label, colour]));
  const rest = sum(projects, ({ label, gpus }) => (colours.has(label) ? 0 : gpus));
  return {
    of: ({ workload }) => colours.get(workload.projectName) ?? tone("offline"),
    legend: rest ? [...keys, { label: "Others", colour: tone("offline"), gpus: rest }] : keys,
  };
}

/** @returns {Colours} */
export function byUtilisation() {
  /** @param {number} step */
  const shade = (step) => `color-mix(in srgb, var(--busy) ${step}%, var(--surface))`;
  /** @type {Record<string, string>} */
  const fixed = { idle: tone("idle"), unmeasured: tone("allocated") };
  return {
    of: ({ activity, percent }) => fixed[activity] ?? shade(STEPS.find((step) => (percent ?? 0) <= step) ?? 100),
    legend: [
      ...STEPS.toReversed().map((step) => ({ label: `Busy, ${step - 25} to ${step}%`, colour: shade(step) })),
      { label: "Idle", colour: fixed.idle, query: { show: "idle" } },
      { label: "Not measured", colour: fixed.unmeasured },
    ],
  };
}
