// Data volumes, whose routes are not those of other assets: making one, describing it, and sharing it.

import { patch, post } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { may } from "../../../lib/session.js";
import { dialog, toast } from "../../../ui/dialogs.js";
import { field } from "../../../ui/fields.js";
import { scopeField, scopeLabel, splitScope } from "../../../ui/scopes.js";
import { scopeOfMeta } from "../../../lib/assets.js";
import { descriptionField, nameField } from "./editor.js";
import { pathOf } from "./kinds.js";

/** Without `volume`, a new one in one of `projects`. */
export function editVolume(projects, volume) {
  const values = { name: "", description: volume?.meta.description ?? "", originPvcName: "" };
  const origin = () => [
    nameField(values),
    h(
      ".fields",
      scopeField(values, projects, { label: "Project" }),
      field(values, "originPvcName", "Claim", { required: true, hint: "A bound CSI or NFS claim of that project." }),
    ),
  ];
  return dialog({
    title: volume ? `Edit ${volume.meta.name}` : "New data volume",
    verb: volume ? "Save" : "Create",
    view: () => [!volume && origin(), descriptionField(values)],
    async submit() {
      const { scope, ...body } = values;
      if (volume) await patch(pathOf(volume), { description: body.description });
      else await post("datavolumes", { ...body, projectId: splitScope(scope).scopeId });
      toast(volume ? `Saved ${volume.meta.name}.` : `Created ${body.name}. Share it to let other projects read it.`);
    },
  });
}

export function shareVolume(scopes, volume) {
  const shared = new Map(
    volume.spec.sharedScopes.map(({ scopeType, scopeId, scopeName }) => [
      `${scopeType}:${scopeId}`,
      scopeLabel(scopeType, scopeName),
    ]),
  );
  const offered = scopes.filter(
    ({ type, value, place }) =>
      type !== "tenant" && value !== scopeOfMeta(volume.meta) && may("update", "datavolumes", place),
  );
  const labels = new Map([...offered.map(({ value, label }) => [value, label]), ...shared]);
  const ticked = Object.fromEntries([...shared.keys()].map((value) => [value, true]));
  const changed = (to) =>
    [...labels.keys()].filter((value) => Boolean(ticked[value]) === to && shared.has(value) !== to).map(splitScope);
  return dialog({
    title: `Share ${volume.meta.name}`,
    view: () => [
      h(
        "p.muted",
        labels.size
          ? "Projects in these scopes may mount it, read-only. Unsharing never deletes its data."
          : "Sharing takes the right in the other scope too, and you have it in none.",
      ),
      h(
        ".ticks",
        [...labels].map(([value, label]) => field(ticked, value, label, { type: "checkbox" })),
      ),
    ],
    async submit() {
      await patch(`${pathOf(volume)}/shared-scopes`, { add: changed(true), remove: changed(false) });
      toast(`Saved where ${volume.meta.name} is shared.`);
    },
  });
}
