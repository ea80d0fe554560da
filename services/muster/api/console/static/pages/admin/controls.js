// The controls that the administration pages share: tabs, and the dialog that shows a secret once.

import { keyOrFirst } from "../../lib/collections.js";
import { h } from "../../lib/dom.js";
import { getQuery, navigate } from "../../lib/routes.js";
import { button, heading, notice } from "../../ui/components.js";
import { dialog } from "../../ui/dialogs.js";
import { field } from "../../ui/fields.js";
import { buttonGroup, choicesByLabel } from "../../ui/filters.js";

/** Lets the type check infer a tab's data from its `load`. @type {<Data>(tab: Tab<Data>) => Tab<Data>} */
export const defineTab = (tab) => tab;

/** The content of a page with `tab` in its query. @param {string} title @param {Record<string, Tab<unknown>>} tabs */
export function tabbedPage(title, tabs) {
  async function load() {
    const tab = keyOrFirst(tabs, getQuery().tab);
    return { tab, data: await tabs[tab].load() };
  }

  /** @param {Loaded<typeof load>} data */
  function view({ tab, data }) {
    const buttons = buttonGroup("tab", title, choicesByLabel(tabs), {
      chosen: tab,
      choose: (to) => navigate(`?tab=${to}`),
    });
    return [
      heading(title, tabs[tab].description),
      h(".toolbar.tabbed", buttons, h(".actions", { key: tab }, tabs[tab].toolbar?.(data))),
      tabs[tab].view(data),
    ];
  }

  return { title, load, view };
}

/**
 * `values` maps labels to texts that the server will not tell again.
 * @param {string} title @param {string} advice @param {Record<string, string>} values
 */
export function showSecrets(title, advice, values) {
  let copied = "";
  /** @param {() => void} redraw */
  const view = (redraw) => [
    Object.entries(values).map(([label, value]) => {
      const copy = () => navigator.clipboard.writeText(value).then(() => ((copied = label), redraw()));
      const props = { key: "copy", "aria-label": `Copy the ${label.toLowerCase()}` };
      return h(
        ".secret",
        field({ value }, "value", label, { readonly: true, onfocus: ({ target }) => target.select() }),
        // There is no clipboard over plain HTTP.
        navigator.clipboard && button(copied === label ? "Copied" : "Copy", copy, props),
      );
    }),
    notice("warn", `It is shown only now. ${advice}`),
  ];
  return dialog({ title, view });
}

/** The words of a text, between commas or white space. @param {string} text */
export const splitList = (text) => text.split(/[\s,]+/).filter(Boolean);
