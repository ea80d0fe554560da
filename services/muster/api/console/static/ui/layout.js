// The layout around every page: the sidebar, the connection's status, and loading and error states.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capitalise } from "../lib/format.js";
import { ROUTES } from "../lib/routes.js";
import { may, maySubmit, me } from "../lib/session.js";
import { changePassword } from "../pages/sign-in.js";
import { button, emptyState, loading, notice } from "./components.js";
import { runAction } from "./dialogs.js";
import { icon } from "./icons.js";

/** @type {Record<string, string>} */
const FAILURES = { 0: "Disconnected", 403: "You may not see this", 404: "Not found" };

/** @param {Page} page @param {boolean} connected */
export function layout(page, connected) {
  const routes = ROUTES.filter(({ needs, submits }) => (needs ? may("read", needs) : submits && maySubmit()));
  const { admin = [], daily = [] } = Object.groupBy(
    routes,
    ({ path }) => path.startsWith("/admin") ? "admin" : "daily",
  );
  const status = page.error?.status === 0 ? "Disconnected" : connected ? "Live" : "Updates are delayed";
  return h(
    ".shell",
    h("button.skip", { onclick: () => document.getElementById("main")?.focus() }, "Skip to the page"),
    h(
      "nav.sidebar",
      { "aria-label": "Pages" },
      h("a.brand", { href: "/" }, h("img", { src: "/console/icon.svg", alt: "" }), "Muster"),
      daily.map(link),
      admin.length > 0 && h(".group", "Administration"),
      admin.map(link),
      h(".link-status", { class: status === "Live" ? "up" : "down", role: "status" }, status),
      h(
        ".account",
        h("span.name", { title: me.name }, me.name),
        iconButton("theme", "Switch between light and dark", toggleTheme),
        me.type === "user" && me.isLocal && iconButton("key", "Change password", changePassword),
        iconButton("leave", "Sign out", () => runAction(() => post("me/logout").then(() => location.assign("/")))),
      ),
    ),
    h("main", { id: "main", tabindex: -1, key: location.pathname }, body(page)),
  );
}

function toggleTheme() {
  const { dataset } = document.documentElement;
  dataset.theme = dataset.theme === "dark" ? "light" : "dark";
  localStorage.setItem("muster-theme", dataset.theme);
}

/** @param {typeof ROUTES[0]} route */
function link({ path, label, icon: name = "" }) {
  const current = location.pathname === path || location.pathname.startsWith(`${path}/`);
  const props = { key: path, href: path, title: label, "aria-current": current ? "page" : null };
  return h("a.nav-link", props, icon(name), h("span", label));
}

/** @param {string} name @param {string} label @param {() => void} onclick */
function iconButton(name, label, onclick) {
  return h("button.icon-button", { key: name, title: label, "aria-label": label, onclick }, icon(name));
}

/** @param {Page} page */
function body(page) {
  const { data, error, content } = page;
  if (!me.accessRules.length) {
    return emptyState("You have no role yet", `Ask an administrator to give ${me.name} a role in a project.`);
  }
  if (data === undefined) {
    if (!error) return loading();
    const again = button("Try again", () => (content ? page.refresh() : location.reload()));
    return emptyState(FAILURES[String(error.status)] ?? "This page cannot be loaded", capitalise(error.message), again);
  }
  const warning = error &&
    notice("bad", `${capitalise(error.message)}. What you see may be out of date. Trying again…`);
  return [warning, h(".page", content?.view(data))];
}
