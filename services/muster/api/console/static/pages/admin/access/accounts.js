// Users and applications.

import { get, patch, post, remove } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { may, TENANT } from "../../../lib/session.js";
import { confirm, dialog, toast } from "../../../ui/dialogs.js";
import { field } from "../../../ui/fields.js";
import { ago, badge, card, empty, searchBox } from "../../../ui/parts.js";
import { PAGE_ROWS, pager, table } from "../../../ui/table.js";
import { grant } from "./rules.js";
import { command, drastic, none, showOnce, twoLines } from "../controls.js";

/** Its secret is a setting, so it can only be disabled. */
const BUILT_IN_APP = "muster-admin";

const rulesLink = (name) =>
  h("a", { href: `/admin/access?search=${encodeURIComponent(name)}`, title: "Show its access rules" }, name);
const grantTo = (page, type, name) =>
  may("create", "access_rules") && command(page, "Grant a role", `to ${name}`, () => grant(type, name));
const TIMES = [
  { label: "Last sign-in", sortBy: "lastLogin", cell: ({ lastLogin }) => (lastLogin ? ago(lastLogin) : none("Never")) },
  {
    label: "Created",
    sortBy: "creationTime",
    cell: ({ createdAt, createdBy }) => twoLines(ago(createdAt), createdBy && `by ${createdBy}`),
  },
];

export function usersTab(page) {
  function load() {
    const { search, offset, sortBy, sortOrder } = page.query;
    return Promise.all([
      get("users", { search, offset, sortBy, sortOrder, limit: PAGE_ROWS }),
      get("users/count", { search }),
    ]);
  }

  const showPassword = (user) =>
    user &&
    showOnce(`Password of ${user.username}`, "They must choose another when they sign in.", {
      "Temporary password": user.tempPassword,
    });

  function create() {
    const values = { email: "" };
    const view = () =>
      field(values, "email", "E-mail address", {
        type: "email",
        required: true,
        maxlength: 254,
        hint: "Users of single sign-on appear by themselves.",
      });
    return dialog({ title: "New user", verb: "Create", view, submit: () => post("users", values) }).then(showPassword);
  }

  function change({ id, username: name, isLocal }) {
    const reset = () =>
      confirm(`Reset the password of ${name}?`, "They are signed out, and get a temporary password.", "Reset", () =>
        post(`users/${id}/password`),
      );
    return [
      grantTo(page, "user", name),
      may("update", "users", TENANT) && [
        isLocal && command(page, "Reset password", `of ${name}`, () => reset().then(showPassword)),
        drastic(
          page,
          "Sign out",
          name,
          "All of their sessions end at once.",
          () => post(`users/${id}/logout`),
          `Signed out ${name}.`,
        ),
      ],
      may("delete", "users", TENANT) &&
        drastic(
          page,
          "Delete",
          name,
          "Their access rules, channels and subscriptions go too. Their workloads stay.",
          () => remove(`users/${id}`),
          `Deleted ${name}.`,
        ),
    ];
  }

  function view([users, { count }]) {
    const columns = [
      { label: "Name", sortBy: "username", cell: (user) => twoLines(rulesLink(user.username), user.groups.join(", ")) },
      { label: "Signs in with", sortBy: "type", cell: (user) => (user.isLocal ? "Password" : "Single sign-on") },
      ...TIMES,
      { kind: "actions", cell: change },
    ];
    const nobody = page.query.search
      ? empty("No user matches")
      : empty("No users yet", "Those who use single sign-on appear when they first sign in.");
    return card(
      "",
      table(columns, users, { page, none: nobody }),
      pager(page, users.length, Number(page.query.offset ?? 0) + users.length < count, count),
    );
  }

  const tools = () => [
    searchBox(page, "Search users"),
    may("create", "users", TENANT) && command(page, "New user", null, create),
  ];
  return {
    label: "Users",
    about: "People who sign in. They can do nothing until a rule gives them a role.",
    load,
    tools,
    view,
  };
}

export function appsTab(page) {
  const showSecret = (app) =>
    app &&
    showOnce(`Secret of ${app.name}`, "Muster keeps only its hash.", { "Client id": app.clientId, Secret: app.secret });

  function create() {
    const values = { name: "" };
    const hint = "Also its client id. Lower-case letters, digits, dashes and underscores.";
    const view = () =>
      field(values, "name", "Name", { required: true, maxlength: 63, pattern: "[a-z][\\-_a-z0-9]*[a-z0-9]", hint });
    return dialog({ title: "New application", verb: "Create", view, submit: () => post("apps", values) }).then(
      showSecret,
    );
  }

  function change({ id, name, enabled }) {
    const rotate = () =>
      confirm(`Rotate the secret of ${name}?`, "The old secret and its tokens stop working at once.", "Rotate", () =>
        post(`apps/${id}/secret`),
      );
    const toggle = () => patch(`apps/${id}`, { enabled: !enabled });
    return [
      grantTo(page, "app", name),
      may("update", "apps", TENANT) && [
        name !== BUILT_IN_APP && command(page, "Rotate secret", `of ${name}`, () => rotate().then(showSecret)),
        enabled
          ? drastic(
              page,
              "Disable",
              name,
              "Its tokens stop working, and it gets no more until it is enabled.",
              toggle,
              `Disabled ${name}.`,
            )
          : command(page, "Enable", name, () => toggle().then(() => toast(`Enabled ${name}.`))),
      ],
      may("delete", "apps", TENANT) &&
        name !== BUILT_IN_APP &&
        drastic(
          page,
          "Delete",
          name,
          "Its tokens, access rules, channels and subscriptions go too.",
          () => remove(`apps/${id}`),
          `Deleted ${name}.`,
        ),
    ];
  }

  function view(apps) {
    const columns = [
      { label: "Client id", cell: (app) => rulesLink(app.clientId) },
      { label: "Status", cell: (app) => (app.enabled ? badge("Enabled", "good") : badge("Disabled")) },
      ...TIMES,
      { kind: "actions", cell: change },
    ];
    const search = page.query.search?.toLowerCase() ?? "";
    return card(
      "",
      table(
        columns,
        apps.filter(({ name }) => name.includes(search)),
        { none: empty("No application matches") },
      ),
    );
  }

  const tools = () => [
    searchBox(page, "Search applications"),
    may("create", "apps", TENANT) && command(page, "New application", null, create),
  ];
  return {
    label: "Applications",
    about: "Accounts for scripts and pipelines, which sign in with a secret.",
    load: () => get("apps"),
    tools,
    view,
  };
}
