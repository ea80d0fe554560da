// The dialog that edits a policy as YAML. The API checks it as it is typed.

import { get, put } from "../../../lib/api.js";
import { isUsableIn } from "../../../lib/assets.js";
import { h } from "../../../lib/dom.js";
import { capitalise, count } from "../../../lib/format.js";
import { policyPath, TYPES } from "../../../lib/policies.js";
import { Preview } from "../../../lib/preview.js";
import { findScope, metaOfScope, scopeOfMeta } from "../../../lib/scopes.js";
import { notice } from "../../../ui/components.js";
import { dialog, toast } from "../../../ui/dialogs.js";
import { scopeField, selectField, textArea } from "../../../ui/fields.js";
import { choicesByLabel } from "../../../ui/filters.js";

/** @typedef {{ scope: string, type: WorkloadType, existing?: boolean }} Key */

const TAKEN = "That scope has a policy for this type already. Edit that one, or choose another scope or type.";
const EXAMPLE = "defaults:\n  compute:\n    cpuCoreLimit: 8\nrules:\n  compute:\n    gpuDevicesRequest: {max: 8}";
const BY_ROLE = EXAMPLE.replace(/^ /gm, "   ").replace(/^\w+:/gm, "$&\n  worker:");

/**
 * Resolves with the scope and the type that were saved.
 * @param {Key} key @param {Scope[]} scopes @param {Api.PolicyEntry[]} rows @param {Asset[]} mountable
 */
export async function editPolicy({ scope, type, existing = false }, scopes, rows, mountable) {
  const values = { scope, type, text: existing ? (await get(policyPath(type), metaOfScope(scope))).text : "" };
  /** @param {boolean} validateOnly */
  const send = (validateOnly) =>
    put(policyPath(values.type), { meta: metaOfScope(values.scope), text: values.text }, { validateOnly });
  const isTaken = () =>
    !existing && rows.some((row) => row.type === values.type && scopeOfMeta(row.meta) === values.scope);
  const check = new Preview(() => (values.text.trim() && !isTaken() ? send(true) : null));
  const chosen = () => findScope(scopes, values.scope) ?? scopes[0];
  const example = () => (values.type === "distributed" ? BY_ROLE : EXAMPLE);

  function checkResult() {
    const { result, error, waiting } = check;
    if (isTaken()) return notice("warn", TAKEN);
    if (waiting) return h("p.muted", "Checking…");
    if (error && check.isUnavailable) return notice("warn", `It could not be checked: ${error.message}`);
    if (error) return notice("bad", error.message.replace(/^text: (.*)/s, (_, rest) => capitalise(rest)));
    if (!result) return h("p.muted", "It is checked as you type. Comments are not kept.");
    return [
      notice("good", `It is valid. ${count(result.origins.length, "setting")} would apply there.`),
      result.warnings.map((warning) => notice("warn", capitalise(warning))),
    ];
  }

  function assetIds() {
    const usable = mountable.filter((asset) => isUsableIn(asset, chosen().ids));
    /** @param {Asset} asset */
    const line = ({ meta }) => h("div", h("code", meta.id), " ", meta.name);
    return usable.length > 0 && h("details", h("summary", "Ids for imposedAssets"), usable.map(line));
  }

  return dialog({
    title: existing ? `${TYPES[type].label} policy: ${chosen().label}` : "New policy",
    wide: true,
    oninput: (redraw) => check.ask(redraw),
    ready: () => !isTaken() && check.allowsSaving,
    view: () => [
      !existing && h(".fields", scopeField(values, scopes), selectField(values, "type", "Type", choicesByLabel(TYPES))),
      textArea(values, "text", "Policy, as YAML", {
        class: "yaml",
        rows: 15,
        autofocus: existing,
        placeholder: example(),
      }),
      h(".policy-check", { "aria-live": "polite" }, checkResult()),
      assetIds(),
    ],
    async submit() {
      await send(false);
      toast("Saved the policy. It binds what is submitted from now on.");
      return { scope: values.scope, type: values.type };
    },
  });
}
