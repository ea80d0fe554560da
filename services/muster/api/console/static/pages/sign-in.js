// The sign-in page, for a password, an application's secret, single sign-on, or a link from `muster console`.

import { get, post, renewSession, withQuery } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { capitalise } from "../lib/format.js";
import { loadSession, me } from "../lib/session.js";
import { button, notice } from "../ui/components.js";
import { dialog, toast } from "../ui/dialogs.js";
import { field, passwordField } from "../ui/fields.js";

const PENDING_SSO = "muster-sign-on";

/** Resolves once someone is signed in. @param {Element} root */
export async function signIn(root) {
  let failure = await redeemCode().catch((error) => error);
  await loadSession().catch((error) => (failure ??= error.status === 401 ? null : error));
  if (!me) await askForCredentials(root, failure);
  while (me.mustChangePassword) if (!(await changePassword())) await post("me/logout").finally(() => location.reload());
}

/** It ends every session of the user, so this one is opened again. */
export function changePassword() {
  const values = { currentPassword: "", newPassword: "" };
  const hint = "At least 12 characters.";
  return dialog({
    title: me.mustChangePassword ? "Choose your own password" : "Change your password",
    view: () => [
      passwordField(values, "currentPassword", "Current password"),
      passwordField(values, "newPassword", "New password", { minlength: 12, autocomplete: "new-password", hint }),
    ],
    async submit() {
      await renewSession(async () => {
        await post("me/password", values);
        await post("session", { grantType: "password", username: me.name, password: values.newPassword });
      });
      await loadSession();
      toast("Changed your password.");
    },
  });
}

/** The code in the address, if there is one. A link has it in the fragment, which no server logs. */
async function redeemCode() {
  const code = new URLSearchParams(location.hash.slice(1)).get("link");
  if (code) {
    history.replaceState(null, "", location.pathname + location.search);
    await post("session/link", { code });
  }
  const reply = new URLSearchParams(location.search);
  const pending = JSON.parse(sessionStorage.getItem(PENDING_SSO) ?? "null");
  if (pending && reply.get("state") === pending.state) {
    sessionStorage.removeItem(PENDING_SSO);
    history.replaceState(null, "", pending.address);
    const error = reply.get("error");
    if (error !== null) throw new Error(error);
    await post("session", { grantType: "exchange_token", code: reply.get("code"), codeVerifier: pending.verifier });
  }
}

/** @param {Uint8Array} bytes */
const base64Url = (bytes) =>
  btoa(String.fromCharCode(...bytes)).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

async function beginSingleSignOn() {
  const [state, verifier] = [0, 1].map(() => base64Url(crypto.getRandomValues(new Uint8Array(32))));
  if (!crypto.subtle) throw new Error("single sign-on needs the console to be served over HTTPS");
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier));
  const codeChallenge = base64Url(new Uint8Array(digest));
  const address = location.pathname + location.search;
  sessionStorage.setItem(PENDING_SSO, JSON.stringify({ state, verifier, address }));
  location.assign(withQuery("/api/v1/sso/login", { codeChallenge, state, redirectUri: `${location.origin}/` }));
}

/** @param {Element} root @param {Error | null} [failure] */
async function askForCredentials(root, failure) {
  const { sso } = await get("sso").catch(() => ({ sso: false }));
  const { promise, resolve } = Promise.withResolvers();
  const values = { name: "", secret: "" };
  let busy = false;

  /** @param {() => Promise<void>} action */
  async function run(action) {
    [busy, failure] = [true, null];
    redraw();
    await action().catch((error) => (failure = error));
    busy = false;
    return me ? resolve(me) : redraw();
  }

  async function open() {
    const [name, secret] = [values.name.trim(), values.secret];
    const asUser = { grantType: "password", username: name, password: secret };
    const asApp = { grantType: "client_credentials", clientID: name, clientSecret: secret };
    await post("session", name.includes("@") ? asUser : asApp);
    await loadSession();
  }

  function redraw() {
    const form = h(
      "form.card",
      { onsubmit: (event) => (event.preventDefault(), run(open)) },
      h("h1.brand", h("img", { src: "/console/icon.svg", alt: "" }), "Sign in to Muster"),
      sso && button("Continue with single sign-on", () => run(beginSingleSignOn), { class: "primary" }),
      field(values, "name", "E-mail or client id", { required: true, autofocus: true, autocomplete: "username" }),
      passwordField(values, "secret", "Password or secret"),
      failure && notice("bad", capitalise(failure.message)),
      h("button", { key: "open", class: !sso && "primary", disabled: busy }, "Sign in"),
      h("p.muted", "Signed in at a terminal? ", h("code", "muster console"), " prints a link."),
    );
    render(root, h("main.sign-in", form));
  }

  document.title = "Sign in · Muster";
  redraw();
  return promise;
}
