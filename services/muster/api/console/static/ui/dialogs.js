// Dialogs, and the short messages that say how an action went.

import { h, render } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { notice } from "./parts.js";

/**
 * A form in a dialog. It resolves with what `submit` returns, or true; and with undefined if it is cancelled.
 *
 * `view(redraw)` gives its content, and is called again after each input. If `submit` fails, the dialog stays and says
 * why. Without `submit` there is only a button to close it.
 */
export function dialog({
  title,
  view,
  submit,
  verb = "Save",
  danger = false,
  wide = false,
  ready = () => true,
  oninput,
}) {
  const element = h("dialog", { class: wide && "wide", "aria-label": title });
  let [busy, error, result] = [false, null, undefined];

  async function onsubmit(event) {
    event.preventDefault();
    if (busy || !submit || !ready()) return;
    [busy, error] = [true, null];
    redraw();
    try {
      result = (await submit()) ?? true;
      element.close();
    } catch (failure) {
      [busy, error] = [false, failure];
      redraw();
    }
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
        { onsubmit, oninput: () => (oninput?.(redraw), redraw()) },
        h("h2", title),
        h(".content", view(redraw)),
        error && notice("bad", sentence(error.message)),
        h("footer", buttons),
      ),
    );
  }

  document.body.append(element);
  redraw();
  element.showModal();
  return new Promise((resolve) => (element.onclose = () => (element.remove(), resolve(result))));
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
