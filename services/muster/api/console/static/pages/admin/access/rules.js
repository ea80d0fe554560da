// The Access rules tab, and the dialog that grants a subject a role in a scope.

import { get, post, remove } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { getQuery } from "../../../lib/routes.js";
import { findScope, loadScopes, scopeLabel, splitScope } from "../../../lib/scopes.js";
import { may, permissionsOf } from "../../../lib/session.js";
import { confirmButton, primaryButton } from "../../../ui/actions.js";
import { ago, emptyState, twoLines } from "../../../ui/components.js";
import { dialog, toast } from "../../../ui/dialogs.js";
import { field, scopeField, selectField } from "../../../ui/fields.js";
import { choicesById, optionalFilter, searchBox } from "../../../ui/filters.js";
import { PAGE_ROWS, tableCard } from "../../../ui/table.js";
import { defineTab } from "../controls.js";

const SUBJECTS = { user: "User", group: "Group", app: "Application" };
/** @type {Record<string, string>} */
const SUBJECT_HINTS = {
  user: "An e-mail address. The user need not have signed in yet.",
  group: "A group of your single sign-on provider.",
  app: "Its client id.",
};

const loadRolesAndScopes = () => Promise.all([get("authorization/roles"), loadScopes()]);

/**
 * Nobody gives or takes a role without holding all of its permissions there.
 * @param {string} action @param {Api.Role} role @param {ScopeIds} [ids]
 */
const mayAssign = (action, role, ids) =>
  may(action, "access_rules", ids) &&
  permissionsOf(role).every(({ resourceType, actions }) => actions.every((each) => may(each, resourceType, ids)));

/** Such as "Viewer in project vision". @param {Api.AccessRule} rule */
const roleText = ({ roleName, scopeType, scopeName }) =>
  `${roleName} in ${scopeLabel(scopeType, scopeName).toLowerCase()}`;

export function rulesTab() {
  /** @type {Loaded<typeof loadRolesAndScopes> | null} */
  let rolesAndScopes = null;
  const grant = () => grantRole().then(() => (rolesAndScopes = null));
  return defineTab({
    label: "Access rules",
    description: "A rule says that a subject is a role in a scope, and in all that lies within it.",
    async load() {
      const { search, role: roleId, offset, sortBy = "subjectId", sortOrder } = getQuery();
      const limit = PAGE_ROWS;
      const found = await get("authorization/access-rules", { search, roleId, offset, sortBy, sortOrder, limit });
      const [roles, scopes] = (rolesAndScopes ??= await loadRolesAndScopes());
      return { ...found, roles, scopes };
    },
    toolbar: ({ roles }) => [
      searchBox("Search rules"),
      optionalFilter("role", "Role", choicesById(roles)),
      may("create", "access_rules") && primaryButton("Grant a role", grant),
    ],
    view: ({ accessRules, totalRecords, roles, scopes }) =>
      tableCard(accessRules, [
        { label: "Subject", sortBy: "subjectId", cell: (row) => twoLines(row.subjectId, SUBJECTS[row.subjectType]) },
        { label: "Role", sortBy: "roleName", cell: (row) => row.roleName },
        { label: "Scope", sortBy: "scopeName", cell: (row) => scopeLabel(row.scopeType, row.scopeName) },
        { label: "Granted", sortBy: "createdAt", cell: (row) => twoLines(ago(row.createdAt), `by ${row.createdBy}`) },
        { kind: "actions", cell: (row) => revokeButton(row, roles, scopes) },
      ], { empty: emptyState("No rule matches"), total: totalRecords }),
  });
}

/** @param {Api.AccessRule} rule @param {Api.Role[]} roles @param {Scope[]} scopes */
function revokeButton(rule, roles, scopes) {
  const { ids } = findScope(scopes, `${rule.scopeType}:${rule.scopeId}`) ?? scopes[0];
  const role = roles.find(({ id }) => id === rule.roleId);
  if (!role || !mayAssign("delete", role, ids)) return null;
  const consequence = `${rule.subjectId} will no longer be ${roleText(rule)}, from their next request.`;
  const revoke = () => remove(`authorization/access-rules/${rule.id}`);
  return confirmButton("Revoke", `the role of ${rule.subjectId}`, consequence, revoke, "Revoked the role.");
}

export async function grantRole(subjectType = "user", subjectId = "") {
  const [[roles, visible], users, apps] = await Promise.all([loadRolesAndScopes(), get("users"), get("apps")]);
  /** @type {Record<string, string[]>} */
  const known = {
    user: users.map(({ username }) => username),
    group: users.flatMap(({ groups }) => groups),
    app: apps.map(({ clientId }) => clientId),
  };
  const scopes = visible.filter(({ ids }) => may("create", "access_rules", ids));
  // It starts with the least that can be given, so that haste gives nothing more.
  const values = { subjectType, subjectId, roleId: String(roles.at(-1)?.id), scope: scopes.at(-1)?.value ?? "" };

  function view() {
    const allowed = roles.filter((role) => mayAssign("create", role, findScope(scopes, values.scope)?.ids));
    const role = allowed.find(({ id }) => String(id) === values.roleId) ?? allowed.at(-1);
    values.roleId = String(role?.id);
    return [
      selectField(values, "subjectType", "Kind of subject", Object.entries(SUBJECTS)),
      field(values, "subjectId", "Subject", {
        required: true,
        autofocus: true,
        maxlength: 256,
        list: "subjects",
        hint: SUBJECT_HINTS[values.subjectType],
      }),
      h("datalist", { id: "subjects" }, [...new Set(known[values.subjectType])].map((name) => h("option", name))),
      selectField(values, "roleId", "Role", choicesById(allowed), { hint: role?.description }),
      scopeField(values, scopes),
    ];
  }

  async function submit() {
    const subject = { subjectType: values.subjectType, subjectId: values.subjectId.trim() };
    const body = { ...subject, roleId: Number(values.roleId), ...splitScope(values.scope) };
    const rule = await post("authorization/access-rules", body);
    toast(`${rule.subjectId} is now ${roleText(rule)}.`);
  }

  return dialog({ title: "Grant a role", verb: "Grant", view, submit });
}
