// The console's entry point: signs in, and then shows the page that the address names.

import { connection } from "./lib/api.js";
import { render } from "./lib/dom.js";
import { followEvents } from "./lib/events.js";
import { joinText } from "./lib/format.js";
import { Page } from "./lib/page.js";
import { match, navigate } from "./lib/routes.js";
import { loadSession, me } from "./lib/session.js";
import { signIn } from "./pages/sign-in.js";
import { layout } from "./ui/layout.js";

const ACCESS_RULES_POLL_MS = 15_000;

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
/** @type {Page} */
let page;
let path = "";
let connected = true;

function redraw() {
  render(root, layout(page, connected));
  const { title } = page.content ?? {};
  document.title = joinText([typeof title === "function" ? page.data && title(page.data) : title, "Muster"]);
}

function showPage() {
  if (location.pathname === path) return page.refresh();
  const first = !page;
  const found = match(path = location.pathname);
  page?.close();
  page = new Page(found?.params ?? {}, redraw);
  redraw();
  scrollTo(0, 0);
  if (!first) document.getElementById("main")?.focus({ preventScroll: true });
  return page.open(found?.route.module ?? "not-found");
}

/** @param {MouseEvent} event */
function followLink(event) {
  const link = /** @type {HTMLElement} */ (event.target).closest("a[href^='/']");
  const opensElsewhere = link?.hasAttribute("target") || event.metaKey || event.ctrlKey || event.shiftKey;
  if (!link || opensElsewhere || event.defaultPrevented) return;
  event.preventDefault();
  navigate(link.getAttribute("href") ?? "/");
}

/** @param {KeyboardEvent} event */
function focusSearch(event) {
  const search = document.querySelector("main input[type=search]");
  const isTyping = /** @type {HTMLElement} */ (event.target).closest("input, textarea, select, dialog");
  if (event.key !== "/" || !(search instanceof HTMLElement) || isTyping) return;
  event.preventDefault();
  search.focus();
}

/** @param {boolean} isUp */
function onConnection(isUp) {
  if (isUp === connected) return;
  connected = isUp;
  page.refresh();
}

/** Roles are given and taken while the console is open. */
async function pollAccessRules() {
  const before = JSON.stringify(me.accessRules);
  await loadSession().catch(() => {}); // The page's own load says what is wrong.
  if (JSON.stringify(me.accessRules) !== before) page.refresh();
}

// A link that is pasted into an open tab changes only the fragment.
addEventListener("hashchange", () => location.hash.startsWith("#link=") && location.reload());
await signIn(root);
connection.addEventListener("signed-out", () => location.reload(), { once: true });
addEventListener("popstate", showPage);
document.addEventListener("click", followLink);
document.addEventListener("keydown", focusSearch);
document.addEventListener("visibilitychange", () => document.hidden || page.refreshSoon());
showPage();
followEvents(() => page.refreshSoon(), onConnection);
setInterval(() => document.hidden || pollAccessRules(), ACCESS_RULES_POLL_MS);
