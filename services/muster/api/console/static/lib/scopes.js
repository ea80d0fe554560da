// Scopes, where an access rule, a policy or an asset applies: the tenant, the cluster, a department or a project.

import { getAll } from "./api.js";
import { capitalise } from "./format.js";
import { idOf, me, TENANT } from "./session.js";

/** The scopes that the caller can see, widest first. */
export async function loadScopes() {
  const [departments, projects] = await Promise.all([
    getAll("org-unit/departments", "departments", { sortBy: "name" }),
    getAll("org-unit/projects", "projects", { sortBy: "name" }),
  ]);
  /** @type {(type: string, id: string, name: string, ids: ScopeIds) => Scope} */
  const scope = (type, id, name, ids) => ({ value: `${type}:${id}`, type, label: scopeLabel(type, name), ids });
  return [
    scope("tenant", "", "", TENANT),
    scope("cluster", me.clusterId, "", {}),
    ...departments.map(({ id, name }) => scope("department", id, name, { departmentId: id })),
    ...projects.map((project) => scope("project", project.id, project.name, projectIds(project))),
  ];
}

/** @param {Api.Project} project */
export const projectIds = ({ id, parentId }) => ({ projectId: id, departmentId: parentId });

/** Such as "Project vision". @param {string} type @param {string} name */
export const scopeLabel = (type, name) =>
  ["tenant", "cluster"].includes(type) ? `The whole ${type}` : `${capitalise(type)} ${name}`;

/** The same inside a sentence, such as "project vision". @param {{ scope: string, scopeName: string }} meta */
export const scopeText = ({ scope, scopeName }) => (scopeName ? `${scope} ${scopeName}` : `the ${scope}`);

/** "project:12" is `{ scopeType: "project", scopeId: "12" }`. @param {string} value */
export function splitScope(value) {
  const [scopeType, scopeId = ""] = value.split(":");
  return { scopeType, scopeId };
}

/** The scope's `value` for an asset or a policy. @param {ScopeIds & { scope: string }} meta */
export const scopeOfMeta = (meta) =>
  `${meta.scope}:${meta.scope === "cluster" ? me.clusterId : (idOf(meta, meta.scope) ?? "")}`;

/** The reverse: "project:12" is `{ scope: "project", projectId: "12" }`. @param {string} value */
export function metaOfScope(value) {
  const { scopeType, scopeId } = splitScope(value);
  return { scope: scopeType, ...(scopeId && { [`${scopeType}Id`]: scopeId }) };
}

/** @param {Scope[]} scopes @param {string} [value] */
export const findScope = (scopes, value) => scopes.find((scope) => scope.value === value);
