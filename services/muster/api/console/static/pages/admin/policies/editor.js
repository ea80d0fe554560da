// Writing a policy as YAML. The API checks it as it is typed.

import { get, put } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { count, sentence } from "../../../lib/format.js";
import { Preview } from "../../../lib/preview.js";
import { dialog, toast } from "../../../ui/dialogs.js";
import { field } from "../../../ui/fields.js";
import { notice } from "../../../ui/parts.js";
import { scopeField } from "../../../ui/scopes.js";
import { metaOfScope, reaches, scopeOfMeta } from "../../../lib/assets.js";
import { policyPath, TYPES } from "../../../ui/policy-words.js";

const EXAMPLE = "defaults:\n  compute:\n    cpuCoreLimit: 8\nrules:\n  compute:\n    gpuDevicesRequest: {max: 8}";
const BY_ROLE = EXAMPLE.replace(/^ /gm, "   ").replace(/^\w+:/gm, "$&\n  worker:");

/** Resolves with the scope and the type that were saved. */
export async function editPolicy({ scopes, rows, mountable, scope, type, existing = false }) {
  const values = { scope, type, text: existing ? (await get(policyPath(type), metaOfScope(scope))).text : "" };
  const check = new Preview();
  const send = (validateOnly) =>
    put(policyPath(values.type), { meta: metaOfScope(values.scope), text: values.text }, { validateOnly });
  const isTaken = () =>
    !existing && rows.some((row) => row.type === values.type && scopeOfMeta(row.meta) === values.scope);
  const chosen = () => scopes.find(({ value }) => value === values.scope);

  function verdict() {
    const { result, error, waiting } = check;
    if (isTaken())
      return notice(
        "warn",
        "That scope has a policy for this type already. Edit that one, or choose another scope or type.",
      );
    if (waiting) return h("p.muted", "Checking…");
    if (check.isUnanswered) return notice("warn", `It could not be checked: ${error.message}`);
    if (error)
      return notice(
        "bad",
        error.message.replace(/^text: (.*)/s, (_, rest) => sentence(rest)),
      );
    if (!result) return h("p.muted", "It is checked as you type. Comments are not kept.");
    return [
      notice("good", `It is valid. ${count(result.origins.length, "setting")} would apply there.`),
      result.warnings.map((warning) => notice("warn", sentence(warning))),
    ];
  }

  function imposable() {
    const usable = mountable.filter((asset) => reaches(asset, chosen().place));
    const line = ({ meta }) => h("div", h("code", meta.id), " ", meta.name);
    return usable.length > 0 && h("details", h("summary", "Ids for imposedAssets"), usable.map(line));
  }

  return dialog({
    title: existing ? `${TYPES[type].label} policy: ${chosen().label}` : "New policy",
    wide: true,
    oninput: (redraw) => check.ask(async () => (values.text.trim() && !isTaken() ? send(true) : null), redraw),
    ready: () => !isTaken() && check.allows,
    view: () => [
      !existing &&
        h(
          ".fields",
          scopeField(values, scopes),
          field(values, "type", "Type", {
            type: "select",
            options: Object.entries(TYPES).map(([name, { label }]) => [name, label]),
          }),
        ),
      h(
        ".policy-text",
        field(values, "text", "Policy, as YAML", {
          type: "textarea",
          rows: 15,
          autofocus: existing,
          placeholder: values.type === "distributed" ? BY_ROLE : EXAMPLE,
        }),
      ),
      h(".policy-check", { "aria-live": "polite" }, verdict()),
      imposable(),
    ],
    async submit() {
      await send(false);
      toast("Saved the policy. It binds what is submitted from now on.");
      return { scope: values.scope, type: values.type };
    },
  });
}
