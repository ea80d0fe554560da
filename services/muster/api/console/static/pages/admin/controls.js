// What the pages of administration have in common: tabs, buttons that change something, and secrets shown once.

import { h } from "../../lib/dom.js";
import { go } from "../../lib/routes.js";
import { attempt, confirm, dialog, toast } from "../../ui/dialogs.js";
import { heading, notice, segments } from "../../ui/parts.js";

/** The content of a page whose query's `tab` picks one of `tabs`, each `{ label, about, load, view, tools }`. */
export function tabbed(page, title, tabs) {
  async function load() {
    const tab = Object.hasOwn(tabs, page.query.tab) ? page.query.tab : Object.keys(tabs)[0];
    return { tab, data: await tabs[tab].load() };
  }

  function view({ tab, data }) {
    const labels = Object.fromEntries(Object.entries(tabs).map(([key, { label }]) => [key, label]));
    const choose = (key) => go(`${location.pathname}?tab=${key}`);
    return [
      heading(title, tabs[tab].about),
      h(".toolbar.tabbed", segments(title, labels, tab, choose), h(".actions", { key: tab }, tabs[tab].tools?.(data))),
      tabs[tab].view(data),
    ];
  }

  return { title, load, view };
}

/** A button that runs `action` and loads the page again. In a row, `of` names the row; without it, it is the main one. */
export function command(page, label, of, action) {
  const onclick = () => attempt(action).then(() => page.refresh());
  return h("button", { key: label, class: !of && "primary", "aria-label": of && `${label} ${of}`, onclick }, label);
}

/** The same, once the user has read the `consequence` and agreed. */
export function drastic(page, label, of, consequence, action, done) {
  return command(
    page,
    label,
    of,
    async () => (await confirm(`${label} ${of}?`, consequence, label, action)) && toast(done),
  );
}

/** `values` maps labels to texts that the server will not tell again. */
export function showOnce(title, advice, values) {
  let copied = null;
  const line = ([label, value], redraw) => {
    const copy = () => navigator.clipboard.writeText(value).then(() => ((copied = label), redraw()));
    return h(
      ".secret",
      h(
        "label.field",
        h("span.label", label),
        h("input", { readonly: true, value, onfocus: ({ target }) => target.select() }),
      ),
      // There is no clipboard over plain HTTP.
      navigator.clipboard &&
        h(
          "button",
          { type: "button", "aria-label": `Copy the ${label.toLowerCase()}`, onclick: copy },
          copied === label ? "Copied" : "Copy",
        ),
    );
  };
  return dialog({
    title,
    view: (redraw) => [
      Object.entries(values).map((pair) => line(pair, redraw)),
      notice("warn", `It is shown only now. ${advice}`),
    ],
  });
}

export const twoLines = (first, second) => h(".two-lines", h("span", first), second && h("small.muted", second));
export const none = (text = "None") => h("span.muted", text);
/** The words of a text, between commas or white space. */
export const words = (text) => text.split(/[\s,]+/).filter(Boolean);
