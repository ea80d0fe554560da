// The fields of forms. Each reads and writes one entry of a plain object.

import { h } from "../lib/dom.js";

/**
 * field(values, "gpus", "GPUs", { type: "number", hint, error, min: 0 })
 *
 * `type` is an input's type, "textarea" or "select" (with `options`, a list of `[value, label]`). Other options are the
 * input's attributes. A number is stored as one, or as null while empty. The form's own `oninput` is told afterwards.
 */
export function field(values, name, label, { type = "text", hint, error, options, wide, ...attributes } = {}) {
  const oninput = ({ target }) => {
    if (type === "checkbox") values[name] = target.checked;
    else values[name] = type === "number" ? (target.value === "" ? null : target.valueAsNumber) : target.value;
  };
  const props = { name, oninput, "aria-label": label, "aria-invalid": error ? true : null, ...attributes };
  // What is being typed stays as it is: "0.0" on the way to 0.05 must not turn into "0".
  const focused = document.activeElement;
  const typing = type === "number" && focused?.name === name && focused.valueAsNumber === values[name];
  const value = typing ? focused.value : values[name];
  const input =
    {
      select: () =>
        h(
          "select",
          { ...props, value },
          options.map(([each, text]) => h("option", { value: each }, text)),
        ),
      textarea: () => h("textarea", { spellcheck: "false", ...props, value }),
      checkbox: () => h("input", { ...props, type, checked: Boolean(value) }),
    }[type]?.() ??
    h("input", {
      autocomplete: "off",
      spellcheck: "false",
      step: type === "number" ? "any" : null,
      ...props,
      type,
      value,
    });
  return h(
    "label.field",
    { key: name, class: [type === "checkbox" && "check", wide && "wide"].filter(Boolean).join(" ") },
    h("span.label", label),
    input,
    error ? h("span.hint.bad", error) : hint && h("span.hint", hint),
  );
}
