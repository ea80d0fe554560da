// The small components that pages are built from.

import { h } from "../lib/dom.js";
import { dateTime, duration, number, secondsSince } from "../lib/format.js";

/** @type {Record<string, string>} */
const PHASE_TONES = {
  Running: "good",
  Pending: "warn",
  Degraded: "warn",
  Failed: "bad",
  Initializing: "info",
  Creating: "info",
};

/** @param {Child} title @param {Child} subtitle @param {Child[]} actions */
export const heading = (title, subtitle, ...actions) =>
  h("header.heading", h(".titles", h("h1", title), subtitle && h("p.muted", subtitle)), h(".actions", actions));

/** @param {string | [string, ...Child[]]} title A text, and any controls beside it. @param {Child[]} content */
export function card(title, ...content) {
  const [text, ...controls] = typeof title === "string" ? [title] : title;
  return h("section.card", { key: text }, text && h("header", h("h2", text), h(".actions", controls)), content);
}

/** A button that submits no form. @param {string} label @param {Handler} onclick @param {Props} [props] */
export const button = (label, onclick, props) => h("button", { key: label, type: "button", onclick, ...props }, label);

/** A tone is "good", "warn", "bad", "info" or "". @param {string} text */
export const badge = (text, tone = "") => h("span.badge", { class: tone }, text);
/** Of a workload or a pod. @param {string} phase @param {string | null} [deletedAt] */
export const phaseBadge = (phase, deletedAt) => (deletedAt ? badge("Deleted") : badge(phase, PHASE_TONES[phase]));
/** @param {Child[]} content */
export const muted = (...content) => h("span.muted", content);
/** @param {Child} first @param {Child} [second] */
export const twoLines = (first, second) => h(".two-lines", h("span", first), second && h("small.muted", second));
/** @param {number} value */
export const numberOrMutedZero = (value) => (value ? number(value) : muted("0"));
/** @param {string} tone @param {Child[]} content */
export const notice = (tone, ...content) =>
  h(".notice", { class: tone, role: tone === "bad" ? "alert" : null }, content);
/** @param {string} title @param {Child} [text] @param {Child[]} actions */
export const emptyState = (title, text, ...actions) =>
  h(".empty", h("strong", title), text && h("p.muted", text), actions);
export const loading = () =>
  h(".loading", { role: "status", "aria-label": "Loading" }, h("span"), h("span"), h("span"));
/** @param {string | null} time */
export const ago = (time) =>
  time ? h("time", { datetime: time, title: dateTime(time) }, `${duration(secondsSince(time))} ago`) : "–";

/** Beside a form it opens a `newTab`, so that what was typed stays. @param {{ id: string, name: string }} workload */
export const workloadLink = ({ id, name }, { newTab = false } = {}) =>
  id ? h("a", { href: `/workloads/${id}`, target: newTab && "_blank" }, name) : muted("Another team's");

/** Labels and their values. One without a value is left out. @param {Record<string, Child>} pairs */
export function definitionList(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value || value === 0);
  return h("dl.definitions", known.map(([label, value]) => h("div", { key: label }, h("dt", label), h("dd", value))));
}

/**
 * A horizontal bar on a scale up to `max`. A tone here is any colour of css/theme.css.
 * @param {{ value: number, tone: string, label: string }[]} parts @param {number} max @param {Child[]} marks
 */
export function bar(parts, max, ...marks) {
  const spans = parts.map(({ value, tone, label }) => {
    const style = { width: `${(100 * value) / (max || 1)}%`, background: `var(--${tone})` };
    return h("span.part", { key: tone, title: label, style });
  });
  return h(".bar", { role: "img", "aria-label": parts.map(({ label }) => label).join(", ") }, spans, marks);
}

/** @param {string} tone */
export const swatch = (tone) => h("i", { style: { background: `var(--${tone})` } });
/** @param {{ tone: string, label: string }[]} entries @param {Child[]} more */
export const legend = (entries, ...more) =>
  h(".legend", entries.map(({ tone, label }) => h("span", swatch(tone), label)), more);
