// What the overview and the map both show of GPUs: a bar of their states, its legend, and two notes.

import { h } from "../../lib/dom.js";
import { number } from "../../lib/format.js";
import { bar, emptyState } from "../../ui/components.js";

/** @typedef {Api.Occupancy["gpus"]} GpuCounts */

/**
 * Each count's name, tone and label, and whether a legend has it even while there are none.
 * @type {[keyof GpuCounts, string, string, boolean?][]}
 */
const STATES = [
  ["busy", "busy", "Busy", true],
  ["idle", "idle", "Idle", true],
  ["unmeasured", "allocated", "Allocated, not measured"],
  ["broken", "broken", "Broken", true],
  ["unavailable", "offline", "Unavailable"],
  ["free", "free", "Free", true],
];

/** @param {GpuCounts} gpus */
export const statesIn = (gpus) =>
  STATES.filter(([name, , , always]) => always || gpus[name]).map(([, tone, label]) => ({ tone, label }));

/** @param {GpuCounts} gpus */
export const gpuBar = (gpus) =>
  bar(STATES.map(([name, tone]) => ({ value: gpus[name], tone, label: `${number(gpus[name])} ${name}` })), gpus.total);

export const noNodes = () =>
  emptyState("There are no nodes yet", "Nodes show up here as soon as they join the cluster.");

const SIMULATED = "Some or all of these nodes, their GPUs and their use are simulated";
export const simulatedBadge = () => h("span.badge.info", { title: SIMULATED }, "Simulated GPUs");
