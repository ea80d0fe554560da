// The controls that filter a page, and their lists of choices. Each keeps its value in the address's query.

import { h } from "../lib/dom.js";
import { getQuery, navigate, setQuery } from "../lib/routes.js";
import { button, emptyState } from "./components.js";

/** @param {Record<string, { label?: string }>} table */
export const choicesByLabel = (table) => Object.entries(table).map(([key, { label = key }]) => [key, label]);
/** @param {{ id: string | number, name: string }[]} items */
export const choicesById = (items) => items.map(({ id, name }) => [id, name]);
/** @param {{ name: string }[]} items */
export const choicesByName = (items) => items.map(({ name }) => name);
/** @param {Choice} choice */
const valueAndLabel = (choice) => (typeof choice === "string" ? [choice, choice] : choice.map(String));
/** @param {Choice[]} choices */
export const optionElements = (choices) =>
  choices.map(valueAndLabel).map(([value, text]) => h("option", { value }, text));

/**
 * `name` is its name in the query. By default that holds what is `chosen`, and `choose` sets it.
 * @callback Filter
 * @param {string} name @param {string} label @param {Choice[]} choices
 * @param {{ chosen?: string, choose?: (value: string) => void }} [options] @returns {Element}
 */

/** @param {string} name */
const setterOf = (name) => (/** @type {string} */ value) => setQuery({ [name]: value });

/** One of a few choices, as buttons side by side. @type {Filter} */
export function buttonGroup(name, label, choices, { chosen = getQuery()[name] ?? "", choose = setterOf(name) } = {}) {
  const buttons = choices.map(valueAndLabel).map(([value, text]) =>
    button(text, () => choose(value), { "aria-pressed": value === chosen })
  );
  return h(".button-group", { key: label, role: "group", "aria-label": label }, buttons);
}

/** @type {Filter} */
export function dropdown(name, label, choices, { chosen = getQuery()[name] ?? "", choose = setterOf(name) } = {}) {
  // An address may name what is gone, and a filter that is in force must show.
  const isMissing = chosen && !choices.some((choice) => valueAndLabel(choice)[0] === chosen);
  /** @type {Props} */
  const props = { key: label, "aria-label": label, value: chosen, onchange: ({ target }) => choose(target.value) };
  return h("select", props, optionElements(isMissing ? [...choices, chosen] : choices));
}

/** Its first choice is, say, "Any role". @param {string} name @param {string} label @param {Choice[]} choices */
export const optionalFilter = (name, label, choices) =>
  dropdown(name, label, [["", `Any ${label.toLowerCase()}`], ...choices]);
/** @param {{ name: string }[]} pools */
export const poolFilter = (pools) => dropdown("pool", "Pool", [["", "All pools"], ...choicesByName(pools)]);

let searchTimer = 0;

/** Keeps `search` in the query. The key `/` focuses it. @param {string} label */
export function searchBox(label) {
  /** @type {Handler} */
  const oninput = ({ target }) => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(() => target.isConnected && setQuery({ search: target.value }), 250);
  };
  const focused = document.activeElement;
  const value = focused instanceof HTMLInputElement && focused.type === "search" ? focused.value : getQuery().search;
  return h("input", { type: "search", "aria-label": label, placeholder: label, maxlength: 256, value, oninput });
}

/** What is in the search box, in lower case. */
export const searchText = () => getQuery().search?.toLowerCase() ?? "";

/** The query as the API's `filterBy`. @param {Record<string, string>} fields The API's field for each name. */
export const filtersOf = (fields) =>
  Object.entries(fields).flatMap(([name, field]) => (getQuery()[name] ? `${field}==${getQuery()[name]}` : []));

/** The empty state of a filtered list. It is falsy while no filter is set. @param {string} noun */
export const noMatches = (noun) =>
  location.search &&
  emptyState(`No ${noun} matches`, null, button("Clear the filters", () => navigate(location.pathname)));
