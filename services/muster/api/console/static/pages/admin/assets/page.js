// Assets: the parts of a submission that are written once.

import { remove } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { may } from "../../../lib/session.js";
import { attempt, confirm, toast } from "../../../ui/dialogs.js";
import { ago, badge, card, empty, heading, searchBox, segments } from "../../../ui/parts.js";
import { loadScopes, scopeLabel } from "../../../ui/scopes.js";
import { PAGE_ROWS, pager, table } from "../../../ui/table.js";
import { GROUPS, listAssets, loadAssets, scopeOfMeta } from "../../../lib/assets.js";
import { editAsset } from "./editor.js";
import { KINDS, pathOf } from "./kinds.js";
import { editVolume, shareVolume } from "./volumes.js";

const PURPOSES = {
  environments: "An image with its command and variables.",
  compute: "A size: GPUs, CPUs and memory.",
  credentials: "A key or a password that workloads use, and that is never shown again.",
  sources: "A volume, a bucket or a repository to mount.",
  volumes: "A project's claim, offered to other projects read-only.",
  templates: "An environment, a size and data sources, ready to submit.",
};

const isBuiltIn = ({ meta }) => Date.parse(meta.createdAt) === 0;

export default function assets(page) {
  const tabs = Object.keys(GROUPS).filter((name) => may("read", GROUPS[name].right));
  let scopes = null;

  async function load() {
    const group = tabs.includes(page.query.tab) ? page.query.tab : (tabs[0] ?? "environments");
    scopes ??= await loadScopes();
    return { group, rows: await listAssets(GROUPS[group]) };
  }

  const homes = (group) =>
    scopes.filter(
      ({ type, place }) => may("create", GROUPS[group].right, place) && (group !== "volumes" || type === "project"),
    );
  const change = (open) => attempt(async () => (await open()) && page.refresh());
  const edit = (group, asset) =>
    change(async () =>
      group === "volumes" ? editVolume(homes(group), asset) : editAsset(group, homes(group), await loadAssets(), asset),
    );

  function buttons(group, asset) {
    const { meta } = asset;
    // `meta` is not enough: a data volume's lacks its department, and the tenant's reads as the cluster's.
    const place = scopes.find(({ value }) => value === scopeOfMeta(meta))?.place ?? meta;
    const allows = (action) => !isBuiltIn(asset) && may(action, GROUPS[group].right, place);
    const button = (label, onclick) =>
      h("button", { key: label, "aria-label": `${label} ${meta.name}`, onclick }, label);
    const consequence =
      group === "volumes"
        ? "Other projects lose it. Its claim and its data stay."
        : "This cannot be undone. It is refused while a policy, another asset or a workload uses it.";
    const destroy = () =>
      confirm(`Delete ${meta.name}?`, consequence, "Delete", () =>
        remove(pathOf(asset)).then(() => toast(`Deleted ${meta.name}.`), inUse),
      );
    return [
      allows("update") && group === "volumes" && button("Share", () => change(() => shareVolume(scopes, asset))),
      allows("update") && button("Edit", () => edit(group, asset)),
      allows("delete") && button("Delete", () => change(destroy)),
    ];
  }

  function view({ group, rows }) {
    const { label, noun, mixed } = GROUPS[group];
    const [search, offset] = [page.query.search?.toLowerCase() ?? "", Number(page.query.offset) || 0];
    const found = rows.filter(({ meta }) =>
      `${meta.name} ${meta.scopeName} ${meta.description ?? ""}`.toLowerCase().includes(search),
    );
    const shown = found.slice(offset, offset + PAGE_ROWS);
    const columns = [
      {
        label: "Name",
        cell: ({ meta }) =>
          h(
            ".asset-name",
            h("strong", { title: meta.name }, meta.name),
            mixed && h("small.muted", KINDS[meta.kind].label),
          ),
      },
      { label: "Scope", cell: ({ meta }) => scopeLabel(meta.scope, meta.scopeName) },
      {
        label: "Description",
        kind: "wide",
        cell: ({ meta, spec }) =>
          h(".asset-about", h("span", meta.description), h("code", KINDS[meta.kind].gist(spec))),
      },
      { label: "Changed", cell: (asset) => (isBuiltIn(asset) ? badge("Built in") : ago(asset.meta.updatedAt)) },
      { kind: "actions", cell: (asset) => buttons(group, asset) },
    ];
    const none = rows.length ? empty(`No ${noun} matches`) : empty(`No ${noun}s yet`, PURPOSES[group]);
    return [
      heading(
        "Assets",
        "The parts of a submission that are written once. Each reaches every project in its scope.",
        homes(group).length > 0 && h("button.primary", { onclick: () => edit(group) }, `New ${noun}`),
      ),
      h(
        ".toolbar",
        segments("Kind of asset", Object.fromEntries(tabs.map((name) => [name, GROUPS[name].label])), group, (tab) =>
          page.setQuery({ tab, offset: "", search: "" }),
        ),
        searchBox(page, `Search ${label.toLowerCase()}`),
      ),
      card(
        "",
        table(columns, shown, { key: ({ meta }) => meta.id, none }),
        pager(page, shown.length, offset + PAGE_ROWS < found.length, found.length),
      ),
    ];
  }

  return { title: "Assets", load, view };
}

/** The refusal begins with the asset's name, which must not be given a capital. */
function inUse(error) {
  throw new Error(error.message.replace(/^\S+ is used by/, "It is still used by"));
}
