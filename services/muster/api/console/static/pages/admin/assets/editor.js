// The dialog that creates and edits an asset. Fields of its spec that the form does not show stay as they are.

import { post, put } from "../../../lib/api.js";
import { assetChoices, GROUPS, isUsableIn } from "../../../lib/assets.js";
import { h } from "../../../lib/dom.js";
import { findScope, metaOfScope, scopeOfMeta } from "../../../lib/scopes.js";
import { parseVariables, setAt, valueAt, variablesText } from "../../../lib/specs.js";
import { button } from "../../../ui/components.js";
import { dialog, toast } from "../../../ui/dialogs.js";
import {
  checkbox,
  checkboxGroup,
  field,
  nameField,
  scopeField,
  selectField,
  textArea,
  ticked,
  variablesField,
} from "../../../ui/fields.js";
import { choicesByLabel } from "../../../ui/filters.js";
import { KINDS } from "./kinds.js";

/** @import { Field } from "./kinds.js" */

/** @typedef {(group: AssetGroup) => Asset[]} Usable The assets that the one being edited may name. */

const CREDENTIALS_NOTE =
  "Values are never shown again, but whoever may submit to a project in scope can read them from a pod.";

/** @param {{ name: string }} values */
export const assetNameField = (values) =>
  nameField(values, { pattern: "[a-z0-9]([\\-.a-z0-9]*[a-z0-9])?", hint: "Lower case, with no spaces." });
/** @param {{ description: string }} values */
export const descriptionField = (values) => field(values, "description", "Description", { maxlength: 250 });

/**
 * Without `asset`, a new one in one of `scopes`. `assets` are those that it could name.
 * @param {AssetGroup} group @param {Scope[]} scopes @param {Assets} assets @param {Asset} [asset]
 */
export function editAsset(group, scopes, assets, asset) {
  const kinds = Object.entries(KINDS).filter(([, kind]) => kind.group === group);
  const { name = "", description, kind = kinds[0][0] } = asset?.meta ?? {};
  const hidesValues = Boolean(asset) && group === "credentials";
  const scope = asset ? scopeOfMeta(asset.meta) : "";
  const meta = { name, description: description ?? "", kind, scope, replace: !hidesValues };
  const before = asset && !hidesValues ? writable(asset.spec) : null;
  const valuesOfKind = Object.fromEntries(kinds.map(([each, { fields }]) => [each, valuesOf(fields, before)]));
  /** @type {Usable} */
  const usable = (of) =>
    assets[of].filter((each) => isUsableIn(each, asset?.meta ?? findScope(scopes, meta.scope)?.ids ?? {}));
  const replaceHint = `It has ${asset?.spec.keys?.join(", ")}. All are replaced together.`;
  /** @param {() => void} redraw */
  const inputs = (redraw) =>
    KINDS[meta.kind].fields.map((each) => input(valuesOfKind[meta.kind], each, usable, redraw));

  return dialog({
    title: asset ? `Edit ${name}` : `New ${GROUPS[group].noun}`,
    verb: asset ? "Save" : "Create",
    wide: true,
    view: (redraw) => [
      h(
        ".fields",
        assetNameField(meta),
        !asset && scopeField(meta, scopes),
        !asset && kinds.length > 1 && selectField(meta, "kind", "Kind", choicesByLabel(Object.fromEntries(kinds))),
      ),
      descriptionField(meta),
      hidesValues && checkbox(meta, "replace", "Replace its values", { hint: replaceHint }),
      meta.replace && h(".fields", { key: meta.kind }, inputs(redraw)),
      group === "credentials" && h("p.muted", CREDENTIALS_NOTE),
    ],
    async submit() {
      const { path, fields } = KINDS[meta.kind];
      const spec = meta.replace ? specOf(fields, valuesOfKind[meta.kind], before, usable) : undefined;
      const naming = { name: meta.name, description: meta.description };
      // An unchanged spec is not sent: a host path is allowed on the authority of whoever last saved the spec.
      const changed = !before ||
        JSON.stringify(valuesOfKind[kind]) !== JSON.stringify(valuesOf(KINDS[kind].fields, before));
      if (asset) await put(`${path}/${asset.meta.id}`, { meta: naming, spec: changed ? spec : undefined });
      else await post(path, { meta: { ...naming, ...metaOfScope(meta.scope) }, spec });
      toast(`${asset ? "Saved" : "Created"} ${meta.name}.`);
    },
  });
}

/** A template is read with the names of its assets, and written with their ids alone. @param {Fields} spec */
function writable(spec) {
  if (!spec.assets) return spec;
  const { environment, compute } = spec.assets;
  const datasources = spec.assets.datasources.map((/** @type {Fields} */ { id, overrides }) => ({ id, overrides }));
  return { ...spec, assets: { environment: environment.id, compute: compute?.id, datasources } };
}

/** @param {Field[]} fields @param {Fields | null} spec */
function valuesOf(fields, spec) {
  return Object.fromEntries(fields.map(([path, , { type, initial, unset } = {}]) => {
    const value = (spec ? valueAt(spec, path) : initial) ?? unset;
    if (type === "variables") return [path, variablesText(value)];
    if (type === "sources") return [path, ticked((value ?? []).map((/** @type {Fields} */ { id }) => id))];
    return [path, type === "pairs" ? [{ key: "", value: "" }] : value];
  }));
}

/** @param {Field[]} fields @param {Fields} values @param {Fields | null} before @param {Usable} usable */
function specOf(fields, values, before, usable) {
  const spec = structuredClone(before ?? {});
  for (const [path, , { type, of } = {}] of fields) {
    const [value, old] = [values[path], valueAt(spec, path)];
    /** @param {AssetGroup} group @param {string} id */
    const isUsable = (group, id) => before || usable(group).some(({ meta }) => meta.id === id);
    const checked = () =>
      Object.keys(value).filter((id) => value[id] && (isUsable("sources", id) || isUsable("volumes", id)));
    if (type === "variables") setAt(spec, path, parseVariables(value, old));
    else if (type === "sources") {
      setAt(spec, path, checked().map((id) => old?.find((/** @type {Fields} */ each) => each.id === id) ?? { id }));
    } else setAt(spec, path, of && !isUsable(of, value) ? null : value);
  }
  // The API keeps the fields of a claim that are left out, so one that was emptied is sent empty.
  if (before?.claimInfo) spec.claimInfo ??= {};
  // Where only one way to ask for part of a GPU is filled in, it says the type by itself.
  if (!(spec.gpuPortionRequest && spec.gpuMemoryRequest) && !spec.migProfile) delete spec.gpuRequestType;
  return spec;
}

/** @param {Fields} values @param {Field} field @param {Usable} usable @param {() => void} redraw */
function input(values, [path, label, { of, kind, initial: _initial, unset: _unset, ...options } = {}], usable, redraw) {
  if (options.type === "pairs") return pairs(values[path], redraw);
  if (options.type === "variables") return variablesField(values, path, label, { wide: true });
  if (options.type === "sources") {
    const choices = assetChoices([...usable("sources"), ...usable("volumes")]);
    const boxes = choices.map(([id, name]) => checkbox(values[path], id, name));
    return boxes.length > 0 && h(".field.wide", checkboxGroup(label, boxes));
  }
  if (!of) return field(values, path, label, options);
  const choices = assetChoices(usable(of).filter(({ meta }) => !kind || meta.kind === kind));
  return selectField(values, path, label, [["", options.required ? "Choose one" : "None"], ...choices], options);
}

/**
 * A value is a text area, since keys and certificates have several lines.
 * @param {{ key: string, value: string }[]} rows @param {() => void} redraw
 */
function pairs(rows, redraw) {
  const lines = rows.map((row, index) =>
    h(
      ".secret-pair",
      field(row, "key", "Key", { required: true, placeholder: "WANDB_API_KEY" }),
      textArea(row, "value", "Value", { rows: 1, required: true, autocomplete: "off" }),
      rows.length > 1 && button("Remove", () => (rows.splice(index, 1), redraw())),
    )
  );
  const add = () => (rows.push({ key: "", value: "" }), redraw());
  return h(".field.wide", lines, h(".actions", button("Add a key", add)));
}
