// Form fields. Each reads and writes one entry of a plain object.

import { h } from "../lib/dom.js";
import { optionElements } from "./filters.js";

/**
 * field(values, "gpus", "GPUs", { type: "number", hint, error, min: 0 })
 *
 * A number is stored as one, or as null while its field is empty. The form's own `oninput` runs afterwards.
 * @param {Fields} values @param {string} name @param {string} label @param {FieldOptions} options
 */
export function field(values, name, label, { type = "text", hint, error, options = [], wide, ...attributes } = {}) {
  /** @type {Handler} */
  const oninput = ({ target }) => {
    if (type === "checkbox") values[name] = target.checked;
    else values[name] = type === "number" ? (target.value === "" ? null : target.valueAsNumber) : target.value;
  };
  const props = { name, oninput, "aria-label": label, "aria-invalid": error ? true : null, ...attributes };
  // What is being typed stays as it is: "0.0" on the way to 0.05 must not turn into "0".
  const focused = /** @type {HTMLInputElement | null} */ (document.activeElement);
  const typing = type === "number" && focused?.name === name && focused.valueAsNumber === values[name];
  const value = typing ? focused.value : values[name];

  function input() {
    if (type === "select") return h("select", { ...props, value }, optionElements(options));
    if (type === "textarea") return h("textarea", { spellcheck: "false", ...props, value });
    if (type === "checkbox") return h("input", { ...props, type, checked: Boolean(value) });
    const step = type === "number" ? "any" : null;
    return h("input", { autocomplete: "off", spellcheck: "false", step, ...props, type, value });
  }

  const note = error ? h("span.hint.bad", error) : hint && h("span.hint", hint);
  const classes = [type === "checkbox" && "check", wide && "wide"];
  return h("label.field", { key: name, class: classes }, h("span.label", label), input(), note);
}

/** @type {(values: Fields, name: string, label: string, options: Choice[], more?: FieldOptions) => Element} */
export const selectField = (values, name, label, options, more) =>
  field(values, name, label, { ...more, type: "select", options });

/** @type {(preset: FieldOptions) => typeof field} */
const fieldWith = (preset) => (values, name, label, options) => field(values, name, label, { ...preset, ...options });
export const checkbox = fieldWith({ type: "checkbox" });
export const numberField = fieldWith({ type: "number", min: 0 });
export const passwordField = fieldWith({ type: "password", required: true, autocomplete: "current-password" });
export const textArea = fieldWith({ type: "textarea" });
export const variablesField = fieldWith({ type: "textarea", rows: 3, placeholder: "NAME=value, one on each line" });

/** @param {string} label @param {Child} boxes */
export const checkboxGroup = (label, boxes, { compact = false } = {}) =>
  h("fieldset.checkboxes", { key: label, class: compact && "compact" }, h("legend", label), boxes);
/** The values for checkboxes of which `names` are ticked. @param {string[]} names */
export const ticked = (names) => Object.fromEntries(names.map((name) => [name, true]));

/** The name of a Kubernetes object. @param {{ name: string }} values @param {FieldOptions} [options] */
export function nameField(values, options) {
  const [pattern, hint] = ["[a-z0-9]([\\-a-z0-9]*[a-z0-9])?", "Lower-case letters, digits and dashes."];
  return field(values, "name", "Name", { required: true, maxlength: 63, pattern, hint, ...options });
}

/**
 * `values.scope` becomes the first of `scopes` if it is none of them.
 * @param {{ scope?: string }} values @param {{ value: string, label: string }[]} scopes
 */
export function scopeField(values, scopes, label = "Scope") {
  if (!scopes.some(({ value }) => value === values.scope)) values.scope = scopes[0]?.value;
  return selectField(values, "scope", label, scopes.map((each) => [each.value, each.label]), { required: true });
}
