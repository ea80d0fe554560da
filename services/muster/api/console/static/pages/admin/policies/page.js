// Policies: which there are, and what they come to in any scope.

import { get, remove } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { sentence } from "../../../lib/format.js";
import { may } from "../../../lib/session.js";
import { attempt, confirm, toast } from "../../../ui/dialogs.js";
import { ago, badge, card, empty, heading, notice, picker, segments } from "../../../ui/parts.js";
import { loadScopes, scopeLabel } from "../../../ui/scopes.js";
import { table } from "../../../ui/table.js";
import { loadAssets, metaOfScope, scopeOfMeta } from "../../../lib/assets.js";
import { policyPath, scopeText, settingText, TYPES } from "../../../ui/policy-words.js";
import { editPolicy } from "./editor.js";

const problemOf = (status) => status?.validation?.errorMessage;

export default function policies(page) {
  let known = null;

  async function load() {
    const [scopes, { sources, volumes }] = (known ??= await Promise.all([loadScopes(), loadAssets()]));
    const { policies: rows } = await get("/api/v2/policy");
    const readable = scopes.filter(({ place }) => may("read", "policies", place));
    const scope =
      [page.query.scope, ...rows.map(({ meta }) => scopeOfMeta(meta))]
        .map((value) => readable.find((each) => each.value === value))
        .find(Boolean) ?? readable[0];
    const type = Object.hasOwn(TYPES, page.query.type) ? page.query.type : "training";
    const shown = scope && (await get(policyPath(type), metaOfScope(scope.value)));
    const rank = ({ meta }) => scopes.findIndex(({ value }) => value === scopeOfMeta(meta));
    return {
      rows: rows.sort((a, b) => rank(a) - rank(b)),
      readable,
      scope,
      type,
      shown,
      mountable: [...sources, ...volumes],
    };
  }

  function view({ rows, readable, scope, type, shown, mountable }) {
    const editable = readable.filter(({ place }) => may("update", "policies", place));
    const edit = (options) =>
      attempt(async () => {
        const saved = await editPolicy({ scopes: editable, rows, mountable, ...options });
        if (saved) page.setQuery(saved);
      });
    const create = () =>
      editable.length > 0 && h("button.primary", { onclick: () => edit({ scope: scope?.value, type }) }, "New policy");
    const none = empty("No policies yet", "A policy gives workloads defaults, and limits what they may ask for.");
    return [
      heading("Policies", "Defaults and limits for workloads. Each binds its scope and all below it.", create()),
      card("", table(columns(readable, edit), rows, { key: (row) => row.meta.id, none })),
      scope &&
        card(
          [
            "What applies",
            picker(
              "In scope",
              readable.map(({ value, label }) => [value, label]),
              scope.value,
              (value) => page.setQuery({ scope: value }),
            ),
            segments(
              "To type",
              Object.fromEntries(Object.entries(TYPES).map(([name, { label }]) => [name, label])),
              type,
              (value) => page.setQuery({ type: value }),
            ),
          ],
          effective(shown, type, mountable),
        ),
    ];
  }

  function columns(readable, edit) {
    const placeOf = ({ meta }) => readable.find(({ value }) => value === scopeOfMeta(meta))?.place;
    const allows = (action, row) => placeOf(row) && may(action, "policies", placeOf(row));
    const keyOf = ({ meta, type }) => ({ scope: scopeOfMeta(meta), type });
    const show = (row) => (page.setQuery(keyOf(row)), document.querySelector("main select").focus());
    const destroy = ({ meta, type }) =>
      confirm(
        `Delete the ${type} policy of ${scopeText(meta)}?`,
        "What is submitted afterwards is no longer held to it. Workloads that exist stay as they are.",
        "Delete",
        async () => {
          await remove(policyPath(type), metaOfScope(scopeOfMeta(meta)));
          toast("Deleted the policy.");
          page.refresh();
        },
      );
    const buttons = (row) => [
      placeOf(row) && h("button", { key: "view", onclick: () => show(row) }, "View"),
      allows("update", row) &&
        h("button", { key: "edit", onclick: () => edit({ ...keyOf(row), existing: true }) }, "Edit"),
      allows("delete", row) && h("button", { key: "delete", onclick: () => destroy(row) }, "Delete"),
    ];
    return [
      { label: "Scope", cell: ({ meta }) => scopeLabel(meta.scope, meta.scopeName) },
      { label: "Type", cell: ({ type }) => TYPES[type].label },
      {
        label: "Status",
        kind: "wide",
        cell: ({ status }) =>
          problemOf(status) ? [badge("Needs correcting", "bad"), " ", problemOf(status)] : badge("In force", "good"),
      },
      { label: "Changed", cell: ({ meta }) => [ago(meta.updatedAt), h("span.muted", ` by ${meta.updatedBy}`)] },
      { kind: "actions", cell: buttons },
    ];
  }

  return { title: "Policies", load, view };
}

function effective({ origins, warnings, effective: { status }, effectiveUpdatedAt }, type, mountable) {
  const columns = [
    { label: "Field", cell: ({ field }) => h("code", field) },
    { label: "Setting", kind: "wide", cell: (origin) => sentence(settingText(origin, mountable)) },
    { label: "Set by", cell: ({ scope, scopeName }) => scopeLabel(scope, scopeName) },
  ];
  const fallsBack = type === "distributed" && !effectiveUpdatedAt;
  const none = empty(
    "No policy sets anything here",
    fallsBack && "A project with no policy for distributed training holds it to the one for training.",
  );
  return [
    problemOf(status) && notice("bad", `Every such workload is refused here: ${problemOf(status)}`),
    warnings.map((warning) => notice("warn", warning)),
    table(columns, origins, { key: ({ field, setting }) => `${field} ${setting}`, none }),
  ];
}
