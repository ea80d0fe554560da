// Loads assets of every kind in one shape, `{ meta, spec }`.

import { get, getAll } from "./api.js";
import { keysOf } from "./collections.js";
import { idOf, may } from "./session.js";

export const GROUPS = {
  environments: { label: "Environments", noun: "environment", resource: "environments" },
  compute: { label: "Compute", noun: "compute resource", resource: "compute-resources" },
  credentials: { label: "Credentials", noun: "credential", resource: "credentials" },
  sources: { label: "Data sources", noun: "data source", resource: "pvc-assets" },
  volumes: { label: "Data volumes", noun: "data volume", resource: "datavolumes" },
  templates: { label: "Templates", noun: "template", resource: "templates" },
};
const PATHS = /** @type {const} */ ({
  environments: "environment",
  compute: "compute",
  credentials: "credentials",
  sources: "datasource",
  templates: "workload-template",
});

/** @param {AssetGroup} group */
export const hasSeveralKinds = (group) => ["credentials", "sources"].includes(group);

/** @param {AssetGroup} group @param {ScopeIds} [ids] @returns {Promise<Asset[]>} */
export async function listAssets(group, ids) {
  if (!may("read", GROUPS[group].resource)) return [];
  if (group === "volumes") {
    const volumes = await getAll("datavolumes", "datavolumes", { usableInProjectId: ids?.projectId });
    return volumes.map(({ originPvcName, sharedScopes, ...meta }) => ({
      meta: { ...meta, kind: "data-volume", scope: "project", scopeName: meta.projectName },
      spec: { originPvcName, sharedScopes },
    }));
  }
  const { entries } = await get(`asset/${PATHS[group]}`);
  // A list of several kinds has each spec under the name of its kind.
  return hasSeveralKinds(group) ? entries.map(({ meta, spec }) => ({ meta, spec: Object.values(spec)[0] })) : entries;
}

/** Whether an asset may be used throughout a scope. @param {Asset} asset @param {ScopeIds} ids */
export function isUsableIn({ meta, spec }, ids) {
  /** @param {{ scopeType: string, scopeId: unknown }} scope */
  const covers = ({ scopeType, scopeId }) =>
    !["project", "department"].includes(scopeType) || String(scopeId) === idOf(ids, scopeType);
  return covers({ scopeType: meta.scope, scopeId: idOf(meta, meta.scope) }) || Boolean(spec.sharedScopes?.some(covers));
}

/** By group. With a project's ids, only those that it may use. @param {ScopeIds} [ids] */
export async function loadAssets(ids) {
  const groups = keysOf(GROUPS).map(async (group) => [
    group,
    (await listAssets(group, ids)).filter((asset) => !ids || isUsableIn(asset, ids)),
  ]);
  return /** @type {Assets} */ (Object.fromEntries(await Promise.all(groups)));
}

/** Each asset's id and name. Those with the same name are told apart by their scopes. @param {Asset[]} assets */
export function assetChoices(assets) {
  const byName = Map.groupBy(assets, ({ meta }) => meta.name);
  return assets.map(({ meta: { id, name, scope, scopeName } }) => [
    id,
    byName.get(name)?.length === 1 ? name : `${name} (${scopeName || scope})`,
  ]);
}
