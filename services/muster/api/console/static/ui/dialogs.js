// Dialogs, and the short messages that say how an action went.

import { h, render } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { notice } from "./parts.js";

/**
 * A form in a dialog. It resolves with what `submit` returns, or true; and with undefined if it is cancelled.
 *
 * `view(redraw)` gives its content, and is called again after each input. If `submit` fails, the dialog stays and says
 * why. Without `submit` there is only a button to close it. What was submitted cannot be called back, so its outcome,
 * which may hold a secret that is shown only once, is passed on even if the dialog is closed meanwhile.
 */
export async function dialog({
  title,
  view,
  submit,
  verb = "Save",
  danger = false,
  wide = false,
  ready = () => true,
  oninput,
}) {
  // A button that fetches something first is pressed twice by a double click.
  if ([...document.querySelectorAll("dialog[open]")].some((each) => each.ariaLabel === title)) return undefined;
  const element = h("dialog", { class: wide && "wide", "aria-label": title, oncancel });
  let [busy, error, outcome] = [false, null, undefined];
  let [edited, warned] = [false, false];

  function onsubmit(event) {
    event.preventDefault();
    if (!busy && submit && ready()) outcome = save();
  }

  async function save() {
    [busy, error, warned] = [true, null, false];
    redraw();
    try {
      const result = (await submit()) ?? true;
      element.close();
      return result;
    } catch (failure) {
      [busy, error] = [false, failure];
      if (element.open) redraw();
      else toast(sentence(failure.message), "bad");
    }
  }

  function onedit() {
    [edited, warned] = [true, false];
    oninput?.(redraw);
    redraw();
  }

  function oncancel(event) {
    if (!edited || warned || busy) return;
    event.preventDefault();
    warned = true;
    redraw();
  }

  function redraw() {
    const buttons = [
      h("button", { key: "cancel", type: "button", onclick: () => element.close() }, submit ? "Cancel" : "Close"),
      submit && h("button", { key: "submit", class: danger ? "danger" : "primary", disabled: busy || !ready() }, verb),
    ];
    render(
      element,
      h(
        "form",
        { onsubmit, oninput: onedit },
        h("h2", title),
        h(".content", view(redraw)),
        error && notice("bad", sentence(error.message)),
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

export const confirm = (title, text, verb, submit) =>
  dialog({ title, view: () => h("p", text), verb, danger: true, submit });

export function toast(text, tone = "good") {
  const element = h(".toast", { class: tone }, text);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), tone === "bad" ? 10_000 : 4000);
}

/** Do something, and say `done` or why it failed. */
export async function attempt(action, done) {
  try {
    await action();
    if (done) toast(done);
  } catch (error) {
    toast(sentence(error.message), "bad");
  }
}
