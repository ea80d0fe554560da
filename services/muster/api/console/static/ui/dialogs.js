// Modal dialogs and toasts.

import { h, render } from "../lib/dom.js";
import { capitalise } from "../lib/format.js";
import { button, notice } from "./components.js";

/**
 * A form in a dialog. It resolves with what `submit` returns, or true; and with undefined if it is cancelled.
 *
 * `view(redraw)` gives its content, and is called again after each input. If `submit` fails, the dialog stays and says
 * why. Without `submit` there is only a button to close it. What was submitted cannot be called back, so its outcome,
 * which may hold a secret that is shown only once, is passed on even if the dialog is closed meanwhile.
 * @template [T=void]
 * @param {object} options
 * @param {string} options.title
 * @param {(redraw: () => void) => Child} options.view
 * @param {() => T | Promise<T>} [options.submit]
 * @param {string} [options.verb] @param {boolean} [options.danger] @param {boolean} [options.wide]
 * @param {() => boolean} [options.ready] @param {(redraw: () => void) => void} [options.oninput]
 * @returns {Promise<(T extends void | null ? true : T) | undefined>}
 */
export function dialog({ title, view, submit, verb = "Save", danger, wide, ready = () => true, oninput }) {
  // A button that fetches something first is pressed twice by a double click.
  if ([...document.querySelectorAll("dialog[open]")].some((each) => each.ariaLabel === title)) {
    return Promise.resolve(undefined);
  }
  const element =
    /** @type {HTMLDialogElement} */ (h("dialog", { class: wide && "wide", "aria-label": title, oncancel }));
  let [busy, edited, warned, error] = [false, false, false, ""];
  /** @type {ReturnType<typeof dialog<T>> | undefined} */
  let outcome;

  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    if (!busy && submit && ready()) outcome = /** @type {typeof outcome} */ (save());
  }

  async function save() {
    [busy, error, warned] = [true, "", false];
    redraw();
    try {
      const result = (await submit?.()) ?? true;
      element.close();
      return result;
    } catch (failure) {
      [busy, error] = [false, capitalise(failure.message)];
      if (element.open) redraw();
      else toast(error, "bad");
    }
  }

  function onedit() {
    [edited, warned] = [true, false];
    oninput?.(redraw);
    redraw();
  }

  /** @param {Event} event */
  function oncancel(event) {
    if (!edited || warned || busy) return;
    event.preventDefault();
    warned = true;
    redraw();
  }

  function redraw() {
    const buttons = [
      button(submit ? "Cancel" : "Close", () => element.close()),
      submit && h("button", { key: "submit", class: danger ? "danger" : "primary", disabled: busy || !ready() }, verb),
    ];
    render(
      element,
      h(
        "form",
        { onsubmit, oninput: onedit },
        h("h2", title),
        h(".content", view(redraw)),
        error && notice("bad", error),
        warned && h(".notice.warn", { role: "alert" }, "Press Escape again to discard your changes."),
        h("footer", buttons),
      ),
    );
  }

  document.body.append(element);
  redraw();
  element.showModal();
  return new Promise((resolve) => (element.onclose = () => (element.remove(), resolve(outcome))));
}

/** @template T @param {string} title @param {string} text @param {string} verb @param {() => Promise<T>} submit */
export const confirm = (title, text, verb, submit) =>
  dialog({ title, view: () => h("p", text), verb, danger: true, submit });

/** @param {string} text */
export function toast(text, tone = "good") {
  const element = h(".toast", { class: tone }, text);
  document.getElementById("toasts")?.append(element);
  setTimeout(() => element.remove(), tone === "bad" ? 10_000 : 4000);
}

/** Runs an action, and says in a toast why it failed, if it does. @param {() => Promise<unknown>} action */
export const runAction = (action) => action().catch((error) => toast(capitalise(error.message), "bad"));
