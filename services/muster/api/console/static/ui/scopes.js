// Where a rule, a policy or an asset applies: the tenant, the cluster, a department or a project.

import { all } from "../lib/api.js";
import { sentence } from "../lib/format.js";
import { me, TENANT } from "../lib/session.js";
import { field } from "./fields.js";

/**
 * The scopes that the caller can see, widest first, as `{ value, type, id, name, label, place }`.
 *
 * A value is "tenant:", "cluster:ID", "department:3" or "project:12", and `place` is for `may`.
 */
export async function loadScopes() {
  const [departments, projects] = await Promise.all(
    ["departments", "projects"].map((kind) => all(`org-unit/${kind}`, kind, { sortBy: "name" })),
  );
  const scope = (type, id, name, place) => ({
    value: `${type}:${id}`,
    type,
    id,
    name,
    label: scopeLabel(type, name),
    place,
  });
  return [
    scope("tenant", "", "", TENANT),
    scope("cluster", me.clusterId, "", {}),
    ...departments.map(({ id, name }) => scope("department", id, name, { departmentId: id })),
    ...projects.map(({ id, name, parentId }) => scope("project", id, name, { projectId: id, departmentId: parentId })),
  ];
}

export const scopeLabel = (type, name) =>
  ["tenant", "cluster"].includes(type) ? `The whole ${type}` : `${sentence(type)} ${name}`;

/** "project:12" is `{ scopeType: "project", scopeId: "12" }`. */
export function splitScope(value) {
  const [scopeType, scopeId = ""] = value.split(":");
  return { scopeType, scopeId };
}

/** Keeps `values.scope`, which becomes the first of `scopes` if it is none of them. Other options are as for `field`. */
export function scopeField(values, scopes, { label = "Scope", ...options } = {}) {
  if (!scopes.some(({ value }) => value === values.scope)) values.scope = scopes[0]?.value;
  return field(values, "scope", label, {
    type: "select",
    required: true,
    options: scopes.map((each) => [each.value, each.label]),
    ...options,
  });
}
