// Making and changing an asset. Fields of its spec that the form does not show stay as they are.

import { post, put } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { dialog, toast } from "../../../ui/dialogs.js";
import { field } from "../../../ui/fields.js";
import { scopeField } from "../../../ui/scopes.js";
import { assetOptions, GROUPS, metaOfScope, reaches, scopeOfMeta } from "../../../lib/assets.js";
import { setAt, valueAt, variablesIn, variablesText } from "../../../lib/specs.js";
import { KINDS, pathOf } from "./kinds.js";

export const nameField = (values) =>
  field(values, "name", "Name", {
    required: true,
    maxlength: 63,
    pattern: "[a-z0-9]([\\-.a-z0-9]*[a-z0-9])?",
    hint: "Lower case, with no spaces.",
  });
export const descriptionField = (values) => field(values, "description", "Description", { maxlength: 250 });

/** Without `asset`, a new one in one of `scopes`. `assets` are those that it could name. */
export function editAsset(group, scopes, assets, asset) {
  const kinds = Object.entries(KINDS).filter(([, kind]) => kind.group === group);
  const { name = "", description, kind = kinds[0][0] } = asset?.meta ?? {};
  const hidesValues = Boolean(asset) && group === "credentials";
  const meta = {
    name,
    description: description ?? "",
    kind,
    scope: asset && scopeOfMeta(asset.meta),
    replace: !hidesValues,
  };
  const before = asset && !hidesValues ? writable(asset.spec) : null;
  const valuesOfKind = Object.fromEntries(kinds.map(([each, { fields }]) => [each, valuesOf(fields, before)]));
  const usable = (of) =>
    assets[of].filter((each) => reaches(each, asset?.meta ?? scopes.find(({ value }) => value === meta.scope).place));

  return dialog({
    title: asset ? `Edit ${name}` : `New ${GROUPS[group].noun}`,
    verb: asset ? "Save" : "Create",
    wide: true,
    view: (redraw) => [
      h(
        ".fields",
        nameField(meta),
        !asset && [
          scopeField(meta, scopes),
          kinds.length > 1 &&
            field(meta, "kind", "Kind", { type: "select", options: kinds.map(([each, { label }]) => [each, label]) }),
        ],
      ),
      descriptionField(meta),
      hidesValues &&
        field(meta, "replace", "Replace its values", {
          type: "checkbox",
          hint: `It has ${asset.spec.keys?.join(", ")}. All are replaced together.`,
        }),
      meta.replace &&
        h(
          ".fields",
          { key: meta.kind },
          KINDS[meta.kind].fields.map((each) => input(valuesOfKind[meta.kind], each, usable, redraw)),
        ),
      group === "credentials" &&
        h(
          "p.muted",
          "Values are never shown again, but whoever may submit to a project in scope can read them from a pod.",
        ),
    ],
    async submit() {
      const spec = meta.replace ? specOf(KINDS[meta.kind].fields, valuesOfKind[meta.kind], before, usable) : undefined;
      const naming = { name: meta.name, description: meta.description };
      // An unchanged spec is not sent: a host path stands on the word of whoever saved its spec last.
      const changed =
        !before || JSON.stringify(valuesOfKind[kind]) !== JSON.stringify(valuesOf(KINDS[kind].fields, before));
      if (asset) await put(pathOf(asset), { meta: naming, spec: changed ? spec : undefined });
      else await post(`asset/${KINDS[meta.kind].path}`, { meta: { ...naming, ...metaOfScope(meta.scope) }, spec });
      toast(`${asset ? "Saved" : "Created"} ${meta.name}.`);
    },
  });
}

/** A template is read with the names of its assets, and written with their ids alone. */
function writable(spec) {
  if (!spec.assets) return spec;
  const { environment, compute, datasources } = spec.assets;
  return {
    ...spec,
    assets: {
      environment: environment.id,
      compute: compute?.id,
      datasources: datasources.map(({ id, overrides }) => ({ id, overrides })),
    },
  };
}

function valuesOf(fields, spec) {
  const shown = (value, type) => {
    if (type === "variables") return variablesText(value);
    if (type === "sources") return Object.fromEntries((value ?? []).map(({ id }) => [id, true]));
    return type === "pairs" ? [{ key: "", value: "" }] : value;
  };
  const held = (path, initial) => (spec ? valueAt(spec, path) : initial);
  return Object.fromEntries(
    fields.map(([path, , { type, initial, unset } = {}]) => [path, shown(held(path, initial) ?? unset, type)]),
  );
}

function specOf(fields, values, before, usable) {
  const spec = structuredClone(before ?? {});
  for (const [path, , { type, of } = {}] of fields) {
    const [value, old] = [values[path], valueAt(spec, path)];
    const isUsable = (group, id) => before || usable(group).some(({ meta }) => meta.id === id);
    const ticked = () =>
      Object.keys(value).filter((id) => value[id] && (isUsable("sources", id) || isUsable("volumes", id)));
    if (type === "variables") setAt(spec, path, variablesIn(value, old));
    else if (type === "sources")
      setAt(
        spec,
        path,
        ticked().map((id) => old?.find((each) => each.id === id) ?? { id }),
      );
    else setAt(spec, path, of && !isUsable(of, value) ? null : value);
  }
  // The API keeps the fields of a claim that are left out, so one that was emptied is sent empty.
  if (before?.claimInfo) spec.claimInfo ??= {};
  // Where only one way to ask for part of a GPU is filled in, it says the type by itself.
  if (!(spec.gpuPortionRequest && spec.gpuMemoryRequest) && !spec.migProfile) delete spec.gpuRequestType;
  return spec;
}

function input(values, [path, label, { of, kind, initial, unset, ...options } = {}], usable, redraw) {
  if (options.type === "pairs") return pairs(values[path], redraw);
  if (options.type === "variables")
    return field(values, path, label, {
      type: "textarea",
      rows: 3,
      wide: true,
      placeholder: "NAME=value, one on each line",
    });
  if (options.type === "sources") {
    const ticks = assetOptions([...usable("sources"), ...usable("volumes")]).map(([id, name]) =>
      field(values[path], id, name, { type: "checkbox" }),
    );
    return ticks.length > 0 && h(".field.wide", h("fieldset.ticks", h("legend", label), ticks));
  }
  if (!of) return field(values, path, label, options);
  const choices = assetOptions(usable(of).filter(({ meta }) => !kind || meta.kind === kind));
  return field(values, path, label, {
    ...options,
    type: "select",
    options: [["", options.required ? "Choose one" : "None"], ...choices],
  });
}

/** A value is a text area, since keys and certificates have several lines. */
function pairs(rows, redraw) {
  const button = (label, change) => h("button", { type: "button", onclick: () => (change(), redraw()) }, label);
  const line = (row, index) =>
    h(
      ".secret-pair",
      field(row, "key", "Key", { required: true, placeholder: "WANDB_API_KEY" }),
      field(row, "value", "Value", { type: "textarea", rows: 1, required: true, autocomplete: "off" }),
      rows.length > 1 && button("Remove", () => rows.splice(index, 1)),
    );
  return h(
    ".field.wide",
    rows.map(line),
    h(
      ".actions",
      button("Add a key", () => rows.push({ key: "", value: "" })),
    ),
  );
}
