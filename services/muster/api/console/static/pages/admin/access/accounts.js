// The Users and Applications tabs.

import { get, patch, post } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { getQuery } from "../../../lib/routes.js";
import { may, TENANT } from "../../../lib/session.js";
import { actionButton, confirmButton, deleteButton, primaryButton } from "../../../ui/actions.js";
import { ago, badge, emptyState, muted, twoLines } from "../../../ui/components.js";
import { confirm, dialog, toast } from "../../../ui/dialogs.js";
import { field, nameField } from "../../../ui/fields.js";
import { searchBox, searchText } from "../../../ui/filters.js";
import { PAGE_ROWS, tableCard } from "../../../ui/table.js";
import { defineTab, showSecrets } from "../controls.js";
import { grantRole } from "./rules.js";

/** Its secret is a setting, so it can only be disabled. */
const BUILT_IN_APP = "muster-admin";

/** @param {string} name */
const rulesLink = (name) =>
  h("a", { href: `/admin/access?search=${encodeURIComponent(name)}`, title: "Show its access rules" }, name);
/** @param {string} type @param {string} name */
const grantTo = (type, name) =>
  may("create", "access_rules") && actionButton("Grant a role", `to ${name}`, () => grantRole(type, name));
/** @param {Api.User | Api.App} account */
const lastSignIn = ({ lastLogin }) => (lastLogin ? ago(lastLogin) : muted("Never"));
/** @param {Api.User | Api.App} account */
const created = ({ createdAt, createdBy }) => twoLines(ago(createdAt), createdBy && `by ${createdBy}`);

export const usersTab = defineTab({
  label: "Users",
  description: "People who sign in. They can do nothing until a rule gives them a role.",
  load() {
    const { search, offset, sortBy, sortOrder } = getQuery();
    const users = get("users", { search, offset, sortBy, sortOrder, limit: PAGE_ROWS });
    return Promise.all([users, get("users/count", { search })]);
  },
  toolbar: () => [searchBox("Search users"), may("create", "users", TENANT) && primaryButton("New user", createUser)],
  view([users, { count: total }]) {
    const empty = searchText()
      ? emptyState("No user matches")
      : emptyState("No users yet", "Those who use single sign-on appear when they first sign in.");
    return tableCard(users, [
      { label: "Name", sortBy: "username", cell: (user) => twoLines(rulesLink(user.username), user.groups.join(", ")) },
      { label: "Signs in with", sortBy: "type", cell: (user) => (user.isLocal ? "Password" : "Single sign-on") },
      { label: "Last sign-in", sortBy: "lastLogin", cell: lastSignIn },
      { label: "Created", sortBy: "creationTime", cell: created },
      { kind: "actions", cell: userButtons },
    ], { empty, total });
  },
});

/** @param {Api.Response<"POST", "users">} [user] */
function showPassword(user) {
  const advice = "They must choose another when they sign in.";
  return user && showSecrets(`Password of ${user.username}`, advice, { "Temporary password": user.tempPassword });
}

function createUser() {
  const values = { email: "" };
  const hint = "Users of single sign-on appear by themselves.";
  const view = () => field(values, "email", "E-mail address", { type: "email", required: true, maxlength: 254, hint });
  return dialog({ title: "New user", verb: "Create", view, submit: () => post("users", values) }).then(showPassword);
}

/** @param {Api.User} user */
function userButtons({ id, username: name, isLocal }) {
  const resetWarning = "They are signed out, and get a temporary password.";
  const deleteWarning = "Their access rules, channels and subscriptions go too. Their workloads stay.";
  const reset = () =>
    confirm(`Reset the password of ${name}?`, resetWarning, "Reset", () => post(`users/${id}/password`));
  const signOut = () => post(`users/${id}/logout`);
  return [
    grantTo("user", name),
    may("update", "users", TENANT) && [
      isLocal && actionButton("Reset password", `of ${name}`, () => reset().then(showPassword)),
      confirmButton("Sign out", name, "All of their sessions end at once.", signOut, `Signed out ${name}.`),
    ],
    may("delete", "users", TENANT) && deleteButton(name, deleteWarning, `users/${id}`),
  ];
}

export const appsTab = defineTab({
  label: "Applications",
  description: "Accounts for scripts and pipelines, which sign in with a secret.",
  load: () => get("apps"),
  toolbar: () => [
    searchBox("Search applications"),
    may("create", "apps", TENANT) && primaryButton("New application", createApp),
  ],
  view: (apps) =>
    tableCard(apps.filter(({ name }) => name.includes(searchText())), [
      { label: "Client id", cell: (app) => rulesLink(app.clientId) },
      { label: "Status", cell: (app) => (app.enabled ? badge("Enabled", "good") : badge("Disabled")) },
      { label: "Last sign-in", cell: lastSignIn },
      { label: "Created", cell: created },
      { kind: "actions", cell: appButtons },
    ], { empty: emptyState("No application matches") }),
});

/** @param {Api.Response<"POST", "apps">} [app] */
function showSecret(app) {
  const advice = "Muster keeps only its hash.";
  return app && showSecrets(`Secret of ${app.name}`, advice, { "Client id": app.clientId, Secret: app.secret });
}

async function createApp() {
  const values = { name: "" };
  const hint = "Also its client id. Lower-case letters, digits, dashes and underscores.";
  const view = () => nameField(values, { pattern: "[a-z][\\-_a-z0-9]*[a-z0-9]", hint });
  const app = await dialog({ title: "New application", verb: "Create", view, submit: () => post("apps", values) });
  await showSecret(app);
}

/** @param {Api.App} app */
function appButtons({ id, name, enabled }) {
  const rotateWarning = "The old secret and its tokens stop working at once.";
  const disableWarning = "Its tokens stop working, and it gets no more until it is enabled.";
  const deleteWarning = "Its tokens, access rules, channels and subscriptions go too.";
  const rotate = () =>
    confirm(`Rotate the secret of ${name}?`, rotateWarning, "Rotate", () => post(`apps/${id}/secret`));
  const toggle = () => patch(`apps/${id}`, { enabled: !enabled });
  return [
    grantTo("app", name),
    may("update", "apps", TENANT) && [
      name !== BUILT_IN_APP && actionButton("Rotate secret", `of ${name}`, () => rotate().then(showSecret)),
      enabled
        ? confirmButton("Disable", name, disableWarning, toggle, `Disabled ${name}.`)
        : actionButton("Enable", name, () => toggle().then(() => toast(`Enabled ${name}.`))),
    ],
    may("delete", "apps", TENANT) && name !== BUILT_IN_APP && deleteButton(name, deleteWarning, `apps/${id}`),
  ];
}
