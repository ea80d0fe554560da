// Who is signed in, and what they may do. This only decides which buttons to show: the API checks every request.

import { get } from "./api.js";

/** The place of users and applications, which a rule on the cluster does not reach. */
export const TENANT = {};

export let me = null;
let rightsOfRole = new Map();

export async function loadSession() {
  const caller = await get("me");
  if (!rightsOfRole.size && caller.accessRules.length && !caller.mustChangePassword) {
    const rights = ({ resourceType, actions }) => actions.map((action) => `${action} ${resourceType}`);
    const roles = await get("authorization/roles");
    rightsOfRole = new Map(roles.map((role) => [role.id, new Set(permissionsOf(role).flatMap(rights))]));
  }
  me = caller;
}

export const permissionsOf = (role) => [...role.permissions, ...role.musterPermissions];

/** may("update", "project", { projectId, departmentId }). With `{}`, across the cluster. Without a place, anywhere. */
export function may(action, kind, place) {
  const covers = ({ scopeType, scopeId }) =>
    !place ||
    scopeType === "tenant" ||
    (scopeType === "cluster" ? place !== TENANT : String(place[`${scopeType}Id`]) === scopeId);
  return me.accessRules.some((rule) => rightsOfRole.get(rule.roleId)?.has(`${action} ${kind}`) && covers(rule));
}

export const maySubmit = () => ["trainings", "workspaces", "inferences"].some((kind) => may("create", kind));
