// Buttons that change something, and then load the page again.

import { remove } from "../lib/api.js";
import { refreshPage } from "../lib/routes.js";
import { button } from "./components.js";
import { confirm, runAction, toast } from "./dialogs.js";

/** @typedef {() => Promise<unknown>} Action */

/** @param {Action} action */
const runAndRefresh = (action) => () => runAction(action).then(refreshPage);

/** @param {string} label @param {Action} action */
export const primaryButton = (label, action) => button(label, runAndRefresh(action), { class: "primary" });

/** Screen readers add `target` to the label. @param {string} label @param {string} target @param {Action} action */
export const actionButton = (label, target, action) =>
  button(label, runAndRefresh(action), { "aria-label": target ? `${label} ${target}` : null });

/**
 * Runs `action` once the user has read the `consequence` and agreed, and then says `done` in a toast.
 * @param {string} label @param {string} target @param {string} consequence @param {Action} action @param {string} done
 */
export function confirmButton(label, target, consequence, action, done) {
  const ask = () => confirm(`${label} ${target}?`, consequence, label, action);
  return actionButton(label, target, async () => (await ask()) && toast(done));
}

/** @param {string} target @param {string} consequence @param {Api.Path<"DELETE">} path */
export const deleteButton = (target, consequence, path) =>
  confirmButton("Delete", target, consequence, () => remove(path), `Deleted ${target}.`);
