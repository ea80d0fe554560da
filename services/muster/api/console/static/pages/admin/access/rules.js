// Access rules: a subject is a role in a scope.

import { get, post, remove } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { may, permissionsOf } from "../../../lib/session.js";
import { dialog, toast } from "../../../ui/dialogs.js";
import { field } from "../../../ui/fields.js";
import { ago, card, empty, picker, searchBox } from "../../../ui/parts.js";
import { loadScopes, scopeField, scopeLabel, splitScope } from "../../../ui/scopes.js";
import { PAGE_ROWS, pager, table } from "../../../ui/table.js";
import { command, drastic, twoLines } from "../controls.js";

const SUBJECTS = { user: "User", group: "Group", app: "Application" };
const SUBJECT_HINTS = {
  user: "An e-mail address. The user need not have signed in yet.",
  group: "A group of your single sign-on provider.",
  app: "Its client id.",
};

const loadTerms = () => Promise.all([get("authorization/roles"), loadScopes()]);

/** Nobody gives or takes a role without holding all of its rights there. */
const mayAssign = (action, role, place) =>
  may(action, "access_rules", place) &&
  permissionsOf(role).every(({ resourceType, actions }) => actions.every((each) => may(each, resourceType, place)));

export function rulesTab(page) {
  let terms = null;

  async function load() {
    const { search, role: roleId, offset, sortBy = "subjectId", sortOrder } = page.query;
    const found = await get("authorization/access-rules", {
      search,
      roleId,
      offset,
      sortBy,
      sortOrder,
      limit: PAGE_ROWS,
    });
    const [roles, scopes] = (terms ??= await loadTerms());
    return { ...found, roles, scopes };
  }

  const tools = ({ roles }) => [
    searchBox(page, "Search rules"),
    picker("Role", [["", "Any role"], ...roles.map(({ id, name }) => [id, name])], page.query.role, (role) =>
      page.setQuery({ role, offset: "" }),
    ),
    may("create", "access_rules") && command(page, "Grant a role", null, () => grant().then(() => (terms = null))),
  ];

  function view({ accessRules: rules, totalRecords: total, roles, scopes }) {
    function revoke({ id, subjectId, roleId, roleName, scopeType, scopeId, scopeName }) {
      const { place } = scopes.find(({ value }) => value === `${scopeType}:${scopeId}`) ?? scopes[0];
      const consequence = `${subjectId} will no longer be ${roleName} in ${scopeLabel(scopeType, scopeName).toLowerCase()}, from their next request.`;
      return (
        mayAssign(
          "delete",
          roles.find((role) => role.id === roleId),
          place,
        ) &&
        drastic(
          page,
          "Revoke",
          `the role of ${subjectId}`,
          consequence,
          () => remove(`authorization/access-rules/${id}`),
          "Revoked the role.",
        )
      );
    }
    const columns = [
      { label: "Subject", sortBy: "subjectId", cell: (rule) => twoLines(rule.subjectId, SUBJECTS[rule.subjectType]) },
      { label: "Role", sortBy: "roleName", cell: (rule) => rule.roleName },
      { label: "Scope", sortBy: "scopeName", cell: (rule) => scopeLabel(rule.scopeType, rule.scopeName) },
      { label: "Granted", sortBy: "createdAt", cell: (rule) => twoLines(ago(rule.createdAt), `by ${rule.createdBy}`) },
      { kind: "actions", cell: revoke },
    ];
    const more = Number(page.query.offset ?? 0) + rules.length < total;
    return card(
      "",
      table(columns, rules, { page, none: empty("No rule matches") }),
      pager(page, rules.length, more, total),
    );
  }

  return {
    label: "Access rules",
    about: "A rule says that a subject is a role in a scope, and in all that lies within it.",
    load,
    tools,
    view,
  };
}

export async function grant(subjectType = "user", subjectId = "") {
  const [[roles, visible], users, apps] = await Promise.all([loadTerms(), get("users"), get("apps")]);
  const known = {
    user: users.map(({ username }) => username),
    group: users.flatMap(({ groups }) => groups),
    app: apps.map(({ clientId }) => clientId),
  };
  const scopes = visible.filter(({ place }) => may("create", "access_rules", place));
  // It starts with the least that can be given, so that haste gives nothing more.
  const values = { subjectType, subjectId, roleId: String(roles.at(-1).id), scope: scopes.at(-1)?.value };

  function view() {
    const scope = scopes.find(({ value }) => value === values.scope);
    const allowed = roles.filter((role) => mayAssign("create", role, scope?.place));
    const role = allowed.find(({ id }) => String(id) === values.roleId) ?? allowed.at(-1);
    values.roleId = String(role?.id);
    return [
      field(values, "subjectType", "Kind of subject", { type: "select", options: Object.entries(SUBJECTS) }),
      field(values, "subjectId", "Subject", {
        required: true,
        autofocus: true,
        maxlength: 256,
        list: "subjects",
        hint: SUBJECT_HINTS[values.subjectType],
      }),
      h(
        "datalist",
        { id: "subjects" },
        [...new Set(known[values.subjectType])].map((name) => h("option", name)),
      ),
      field(values, "roleId", "Role", {
        type: "select",
        options: allowed.map(({ id, name }) => [id, name]),
        hint: role?.description,
      }),
      scopeField(values, scopes),
    ];
  }

  async function submit() {
    const subject = { subjectType: values.subjectType, subjectId: values.subjectId.trim() };
    const rule = await post("authorization/access-rules", {
      ...subject,
      roleId: Number(values.roleId),
      ...splitScope(values.scope),
    });
    toast(`${rule.subjectId} is now ${rule.roleName} in ${scopeLabel(rule.scopeType, rule.scopeName).toLowerCase()}.`);
  }

  return dialog({ title: "Grant a role", verb: "Grant", view, submit });
}
