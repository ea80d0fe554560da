// The policies page: the list of policies, and the settings that apply in a chosen scope.

import { get, remove } from "../../../lib/api.js";
import { loadAssets } from "../../../lib/assets.js";
import { keyOrFirst } from "../../../lib/collections.js";
import { h } from "../../../lib/dom.js";
import { capitalise } from "../../../lib/format.js";
import { policyPath, settingText, TYPES } from "../../../lib/policies.js";
import { getQuery, setQuery } from "../../../lib/routes.js";
import { findScope, loadScopes, metaOfScope, scopeLabel, scopeOfMeta, scopeText } from "../../../lib/scopes.js";
import { may } from "../../../lib/session.js";
import { actionButton, confirmButton, primaryButton } from "../../../ui/actions.js";
import { ago, badge, button, card, emptyState, heading, muted, notice } from "../../../ui/components.js";
import { buttonGroup, choicesByLabel, dropdown } from "../../../ui/filters.js";
import { table, tableCard } from "../../../ui/table.js";
import { editPolicy } from "./editor.js";

/** @import { Key } from "./editor.js" */

/** @param {Fields} status */
const problemOf = (status) => status?.validation?.errorMessage;

/** @param {Page} page */
export default function policies(page) {
  /** @type {[Scope[], Assets] | undefined} */
  let cached;

  async function load() {
    const [scopes, { sources, volumes }] = (cached ??= await Promise.all([loadScopes(), loadAssets()]));
    const { policies: rows } = await get("/api/v2/policy");
    const readable = scopes.filter(({ ids }) => may("read", "policies", ids));
    const wanted = [getQuery().scope, ...rows.map(({ meta }) => scopeOfMeta(meta))];
    const scope = wanted.map((value) => findScope(readable, value)).find(Boolean) ?? readable[0];
    const type = keyOrFirst(TYPES, getQuery().type);
    const shown = scope && (await get(policyPath(type), metaOfScope(scope.value)));
    /** @param {Api.PolicyEntry} row */
    const rank = ({ meta }) => scopes.findIndex(({ value }) => value === scopeOfMeta(meta));
    rows.sort((a, b) => rank(a) - rank(b));
    return { rows, readable, scope, type, shown, mountable: [...sources, ...volumes] };
  }

  /** @param {Loaded<typeof load>} data */
  function view({ rows, readable, scope, type, shown, mountable }) {
    const editable = readable.filter(({ ids }) => may("update", "policies", ids));
    /** @param {Key} key */
    async function edit(key) {
      const saved = await editPolicy(key, editable, rows, mountable);
      if (saved && !page.signal.aborted) setQuery(saved);
    }
    const create = editable.length > 0 && primaryButton("New policy", () => edit({ scope: scope?.value, type }));
    const empty = emptyState("No policies yet", "A policy gives workloads defaults, and limits what they may ask for.");
    return [
      heading("Policies", "Defaults and limits for workloads. Each binds its scope and all below it.", create),
      tableCard(rows, [
        { label: "Scope", cell: ({ meta }) => scopeLabel(meta.scope, meta.scopeName) },
        { label: "Type", cell: (row) => TYPES[row.type].label },
        { label: "Status", kind: "wide", cell: statusCell },
        { label: "Changed", cell: ({ meta }) => [ago(meta.updatedAt), muted(` by ${meta.updatedBy}`)] },
        { kind: "actions", cell: (row) => buttons(row, findScope(readable, scopeOfMeta(row.meta)), edit) },
      ], { key: (row) => row.meta.id, empty }),
      scope && card([
        "What applies",
        dropdown("scope", "In scope", readable.map(({ value, label }) => [value, label]), { chosen: scope.value }),
        buttonGroup("type", "To type", choicesByLabel(TYPES), { chosen: type }),
      ], effectiveSettings(shown, type, mountable)),
    ];
  }

  return { title: "Policies", load, view };
}

/** @param {Api.PolicyEntry} row */
const statusCell = ({ status }) =>
  problemOf(status) ? [badge("Needs correcting", "bad"), " ", problemOf(status)] : badge("In force", "good");

/** @param {Api.PolicyEntry} row @param {Scope | undefined} scope @param {(key: Key) => Promise<void>} edit */
function buttons({ meta, type }, scope, edit) {
  if (!scope) return null;
  const key = { scope: scope.value, type };
  const consequence = "What is submitted afterwards is no longer held to it. Workloads that exist stay as they are.";
  const destroy = () => remove(policyPath(type), metaOfScope(scope.value));
  const target = `the ${type} policy of ${scopeText(meta)}`;
  return [
    button("View", () => (setQuery(key), document.querySelector("main")?.querySelector("select")?.focus())),
    may("update", "policies", scope.ids) && actionButton("Edit", target, () => edit({ ...key, existing: true })),
    may("delete", "policies", scope.ids) &&
    confirmButton("Delete", target, consequence, destroy, "Deleted the policy."),
  ];
}

/** @param {Api.Policy} policy @param {WorkloadType} type @param {Asset[]} mountable */
function effectiveSettings({ origins, warnings, effective: { status }, effectiveUpdatedAt }, type, mountable) {
  const fallsBack = type === "distributed" && !effectiveUpdatedAt;
  const empty = emptyState(
    "No policy sets anything here",
    fallsBack && "A project with no policy for distributed training holds it to the one for training.",
  );
  return [
    problemOf(status) && notice("bad", `Every such workload is refused here: ${problemOf(status)}`),
    warnings.map((warning) => notice("warn", warning)),
    table(origins, [
      { label: "Field", cell: ({ field }) => h("code", field) },
      { label: "Setting", kind: "wide", cell: (origin) => capitalise(settingText(origin, mountable)) },
      { label: "Set by", cell: ({ scope, scopeName }) => scopeLabel(scope, scopeName) },
    ], { key: ({ field, setting }) => `${field} ${setting}`, empty }),
  ];
}
