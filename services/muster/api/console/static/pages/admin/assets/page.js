// The assets page: environments, compute resources, credentials, data sources, data volumes and templates.

import { remove } from "../../../lib/api.js";
import { GROUPS, hasSeveralKinds, listAssets, loadAssets } from "../../../lib/assets.js";
import { keysOf } from "../../../lib/collections.js";
import { h } from "../../../lib/dom.js";
import { getQuery, setQuery } from "../../../lib/routes.js";
import { findScope, loadScopes, scopeLabel, scopeOfMeta } from "../../../lib/scopes.js";
import { may } from "../../../lib/session.js";
import { actionButton, confirmButton, primaryButton } from "../../../ui/actions.js";
import { ago, badge, emptyState, heading } from "../../../ui/components.js";
import { buttonGroup, searchBox, searchText } from "../../../ui/filters.js";
import { pageOf, tableCard } from "../../../ui/table.js";
import { editAsset } from "./editor.js";
import { KINDS, pathOf } from "./kinds.js";
import { editVolume, shareVolume, volumeSummary } from "./volumes.js";

const DESCRIPTIONS = {
  environments: "An image with its command and variables.",
  compute: "A size: GPUs, CPUs and memory.",
  credentials: "A key or a password that workloads use, and that is never shown again.",
  sources: "A volume, a bucket or a repository to mount.",
  volumes: "A project's claim, offered to other projects read-only.",
  templates: "An environment, a size and data sources, ready to submit.",
};

/** @param {Asset} asset */
const isBuiltIn = ({ meta }) => Date.parse(meta.createdAt) === 0;

export default function assets() {
  const tabs = keysOf(GROUPS).filter((name) => may("read", GROUPS[name].resource));
  /** @type {Scope[]} */
  let scopes;

  async function load() {
    const group = tabs.find((name) => name === getQuery().tab) ?? tabs[0] ?? "environments";
    scopes ??= await loadScopes();
    return { group, rows: await listAssets(group) };
  }

  /** @param {AssetGroup} group */
  const creatableScopes = (group) =>
    scopes.filter(({ type, ids }) =>
      may("create", GROUPS[group].resource, ids) && (group !== "volumes" || type === "project")
    );
  /** @param {AssetGroup} group @param {Asset} [asset] */
  const edit = async (group, asset) =>
    group === "volumes"
      ? editVolume(creatableScopes(group), asset)
      : editAsset(group, creatableScopes(group), await loadAssets(), asset);

  /** @param {AssetGroup} group @param {Asset} asset */
  function buttons(group, asset) {
    const { meta } = asset;
    // `meta` is not enough: a data volume's lacks its department, and the tenant's reads as the cluster's.
    const ids = findScope(scopes, scopeOfMeta(meta))?.ids ?? meta;
    /** @param {string} action */
    const allows = (action) => !isBuiltIn(asset) && may(action, GROUPS[group].resource, ids);

    const consequence = group === "volumes"
      ? "Other projects lose it. Its claim and its data stay."
      : "This cannot be undone. It is refused while a policy, another asset or a workload uses it.";
    const destroy = () => remove(pathOf(asset)).catch(inUse);
    return [
      allows("update") && group === "volumes" && actionButton("Share", meta.name, () => shareVolume(scopes, asset)),
      allows("update") && actionButton("Edit", meta.name, () => edit(group, asset)),
      allows("delete") && confirmButton("Delete", meta.name, consequence, destroy, `Deleted ${meta.name}.`),
    ];
  }

  /** @param {Loaded<typeof load>} data */
  function view({ group, rows }) {
    const { label, noun } = GROUPS[group];
    const found = rows.filter(({ meta }) =>
      `${meta.name} ${meta.scopeName} ${meta.description ?? ""}`.toLowerCase().includes(searchText())
    );
    const choices = tabs.map((name) => [name, GROUPS[name].label]);
    const empty = rows.length ? emptyState(`No ${noun} matches`) : emptyState(`No ${noun}s yet`, DESCRIPTIONS[group]);
    return [
      heading(
        "Assets",
        "The parts of a submission that are written once. Each reaches every project in its scope.",
        creatableScopes(group).length > 0 && primaryButton(`New ${noun}`, () => edit(group)),
      ),
      h(
        ".toolbar",
        buttonGroup("tab", "Kind of asset", choices, { chosen: group, choose: (tab) => setQuery({ tab, search: "" }) }),
        searchBox(`Search ${label.toLowerCase()}`),
      ),
      tableCard(pageOf(found), [
        { label: "Name", cell: (asset) => nameCell(group, asset) },
        { label: "Scope", cell: ({ meta }) => scopeLabel(meta.scope, meta.scopeName) },
        { label: "Description", kind: "wide", cell: descriptionCell },
        { label: "Changed", cell: (asset) => (isBuiltIn(asset) ? badge("Built in") : ago(asset.meta.updatedAt)) },
        { kind: "actions", cell: (asset) => buttons(group, asset) },
      ], { key: ({ meta }) => meta.id, empty, total: found.length }),
    ];
  }

  return { title: "Assets", load, view };
}

/** @param {AssetGroup} group @param {Asset} asset */
const nameCell = (group, { meta: { name, kind } }) =>
  h(".asset-name", h("strong", { title: name }, name), hasSeveralKinds(group) && h("small.muted", KINDS[kind].label));

/** @param {Asset} asset */
function descriptionCell({ meta, spec }) {
  const summary = meta.kind === "data-volume" ? volumeSummary({ meta, spec }) : KINDS[meta.kind].summary(spec);
  return h(".asset-about", h("span", meta.description), h("code", summary));
}

/** The refusal begins with the asset's name, which must not be given a capital. @param {Error} error */
function inUse(error) {
  throw new Error(error.message.replace(/^\S+ is used by/, "It is still used by"));
}
