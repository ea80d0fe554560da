// The dialogs that create, edit and share data volumes, whose routes are not those of other assets.

import { patch, post } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { scopeLabel, scopeOfMeta, splitScope } from "../../../lib/scopes.js";
import { may } from "../../../lib/session.js";
import { dialog, toast } from "../../../ui/dialogs.js";
import { checkbox, field, scopeField, ticked } from "../../../ui/fields.js";
import { assetNameField, descriptionField } from "./editor.js";

/** @param {Asset} volume @returns {Api.Get<"datavolumes/id">["sharedScopes"]} */
const sharedScopesOf = (volume) => volume.spec.sharedScopes;

/** @param {Asset} volume */
export function volumeSummary(volume) {
  const names = sharedScopesOf(volume).map(({ scopeName }) => scopeName);
  return `claim ${volume.spec.originPvcName}, shared with ${names.join(", ") || "nobody"}`;
}

/** Without `volume`, a new one in one of `projects`. @param {Scope[]} projects @param {Asset} [volume] */
export function editVolume(projects, volume) {
  const values = { name: "", description: volume?.meta.description ?? "", originPvcName: "", scope: "" };
  const origin = () => [
    assetNameField(values),
    h(
      ".fields",
      scopeField(values, projects, "Project"),
      field(values, "originPvcName", "Claim", { required: true, hint: "A bound CSI or NFS claim of that project." }),
    ),
  ];
  return dialog({
    title: volume ? `Edit ${volume.meta.name}` : "New data volume",
    verb: volume ? "Save" : "Create",
    view: () => [!volume && origin(), descriptionField(values)],
    async submit() {
      const { scope, ...body } = values;
      if (volume) await patch(`datavolumes/${volume.meta.id}`, { description: body.description });
      else await post("datavolumes", { ...body, projectId: splitScope(scope).scopeId });
      toast(volume ? `Saved ${volume.meta.name}.` : `Created ${body.name}. Share it to let other projects read it.`);
    },
  });
}

/** @param {Scope[]} scopes @param {Asset} volume */
export function shareVolume(scopes, volume) {
  const shared = new Map(
    sharedScopesOf(volume).map(({ scopeType, scopeId, scopeName }) => [
      `${scopeType}:${scopeId}`,
      scopeLabel(scopeType, scopeName),
    ]),
  );
  const offered = scopes.filter(({ type, value, ids }) =>
    type !== "tenant" && value !== scopeOfMeta(volume.meta) && may("update", "datavolumes", ids)
  );
  const labels = new Map([...offered.map(({ value, label }) => /** @type {const} */ ([value, label])), ...shared]);
  const checked = ticked([...shared.keys()]);
  /** @param {boolean} to */
  const changed = (to) =>
    [...labels.keys()].filter((value) => Boolean(checked[value]) === to && shared.has(value) !== to).map(splitScope);
  const advice = labels.size
    ? "Projects in these scopes may mount it, read-only. Unsharing never deletes its data."
    : "Sharing takes the right in the other scope too, and you have it in none.";
  const boxes = () => [...labels].map(([value, label]) => checkbox(checked, value, label));
  return dialog({
    title: `Share ${volume.meta.name}`,
    view: () => [h("p.muted", advice), h(".checkboxes", boxes())],
    async submit() {
      await patch(`datavolumes/${volume.meta.id}/shared-scopes`, { add: changed(true), remove: changed(false) });
      toast(`Saved where ${volume.meta.name} is shared.`);
    },
  });
}
