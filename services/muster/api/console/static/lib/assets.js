// The assets that the caller can see, all in one shape: `{ meta, spec }`.

import { all, get } from "./api.js";
import { may, me } from "./session.js";
import { splitScope } from "../ui/scopes.js";

export const GROUPS = {
  environments: { label: "Environments", noun: "environment", path: "environment", right: "environments" },
  compute: { label: "Compute", noun: "compute resource", path: "compute", right: "compute-resources" },
  credentials: { label: "Credentials", noun: "credential", path: "credentials", right: "credentials", mixed: true },
  sources: { label: "Data sources", noun: "data source", path: "datasource", right: "pvc-assets", mixed: true },
  volumes: { label: "Data volumes", noun: "data volume", right: "datavolumes" },
  templates: { label: "Templates", noun: "template", path: "workload-template", right: "templates" },
};

export async function listAssets({ path, right, mixed }, projectId) {
  if (!may("read", right)) return [];
  if (!path) return (await all("datavolumes", "datavolumes", { usableInProjectId: projectId })).map(asAsset);
  const { entries } = await get(`asset/${path}`);
  // A list of several kinds has each spec under the name of its kind.
  return mixed ? entries.map(({ meta, spec }) => ({ meta, spec: Object.values(spec)[0] })) : entries;
}

function asAsset({ originPvcName, sharedScopes, ...meta }) {
  return {
    meta: { ...meta, kind: "data-volume", scope: "project", scopeName: meta.projectName },
    spec: { originPvcName, sharedScopes },
  };
}

/** Whether an asset may be used throughout a place, which is `{ projectId, departmentId }` with either left out. */
export function reaches({ meta, spec }, place) {
  const covers = (type, id) => !["project", "department"].includes(type) || String(id) === String(place[`${type}Id`]);
  return (
    covers(meta.scope, meta[`${meta.scope}Id`]) ||
    Boolean(spec.sharedScopes?.some(({ scopeType, scopeId }) => covers(scopeType, scopeId)))
  );
}

/** By group. With the place of a project, only those that it may use. */
export async function loadAssets(place) {
  const usable = (asset) => !place || reaches(asset, place);
  const load = async ([name, group]) => [name, (await listAssets(group, place?.projectId)).filter(usable)];
  return Object.fromEntries(await Promise.all(Object.entries(GROUPS).map(load)));
}

/** A select's options. Namesakes are told apart by their scopes. */
export function assetOptions(assets) {
  const named = Map.groupBy(assets, ({ meta }) => meta.name);
  return assets.map(({ meta }) => [
    meta.id,
    named.get(meta.name).length > 1 ? `${meta.name} (${meta.scopeName || meta.scope})` : meta.name,
  ]);
}

/** The scope of an asset or a policy, as ui/scopes.js writes it. */
export const scopeOfMeta = (meta) =>
  `${meta.scope}:${{ tenant: "", cluster: me.clusterId }[meta.scope] ?? meta[`${meta.scope}Id`]}`;

/** The reverse: "project:12" is `{ scope: "project", projectId: "12" }`. */
export function metaOfScope(value) {
  const { scopeType, scopeId } = splitScope(value);
  return { scope: scopeType, ...(scopeId && { [`${scopeType}Id`]: scopeId }) };
}
