// Tables and their paging. The sort order and the offset are kept in the address.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { getQuery, setQuery } from "../lib/routes.js";
import { button, card, muted } from "./components.js";

export const PAGE_ROWS = 50;

/** @template Row @typedef {{ key?: (row: Row) => string, empty?: Child }} Options `empty` stands in for no rows. */
/** @typedef {{ total?: number | false, hasMore?: boolean }} Paging How many rows there are, or whether more follow. */

/** The index of the first row that a paged table shows. */
const firstRow = () => Number(getQuery().offset) || 0;
/** The rows to show of a list that the server does not page. @template Row @param {Row[]} rows */
export const pageOf = (rows) => rows.slice(firstRow(), firstRow() + PAGE_ROWS);
/** @param {Fields} row */
const idOrName = (row) => String(row.id ?? row.name);

/** @template {object} Row @param {Row[]} rows @param {(Column<Row> | Falsy)[]} columns @param {Options<Row>} options */
export function table(rows, columns, { key = idOrName, empty } = {}) {
  if (!rows.length && empty) return empty;
  const shown = columns.filter((column) => !!column);
  const body = rows.map((row) =>
    h("tr", { key: key(row) }, shown.map(({ cell, kind }) => h("td", { class: kind }, cell(row))))
  );
  return h(".table", h("table", h("thead", h("tr", shown.map(header))), h("tbody", body)));
}

/**
 * A table in a card of its own. With `total` or `hasMore`, it is paged.
 * @template {object} Row @param {Row[]} rows @param {Column<Row>[]} columns @param {Options<Row> & Paging} options
 */
export const tableCard = (rows, columns, options = {}) =>
  card("", table(rows, columns, options), ("total" in options || "hasMore" in options) && pager(rows.length, options));

/** @param {Column<never>} column */
function header({ label, kind, sortBy }) {
  if (!sortBy) return h("th", { scope: "col", class: kind }, label || h("span.visually-hidden", "Actions"));
  const order = getQuery().sortBy === sortBy ? getQuery().sortOrder : null;
  const onclick = () => setQuery({ sortBy, sortOrder: order === "asc" ? "desc" : "asc" });
  const props = { scope: "col", class: kind, "aria-sort": order && `${order}ending` };
  return h("th", props, h("button.sort", { onclick }, label));
}

/** @param {number} shown @param {Paging} paging */
export function pager(shown, { total, hasMore = firstRow() + shown < Number(total) }) {
  const offset = firstRow();
  /** @param {number} to */
  const moveTo = (to) => (setQuery({ offset: Math.max(to, 0) || "" }), scrollTo(0, 0));
  if (!offset && !hasMore) return null;
  return h(
    ".pager",
    shown > 0 && muted(`${number(offset + 1)} to ${number(offset + shown)}`, total ? ` of ${number(total)}` : ""),
    button("Previous", () => moveTo(offset - PAGE_ROWS), { disabled: offset <= 0 }),
    button("Next", () => moveTo(offset + PAGE_ROWS), { disabled: !hasMore }),
  );
}
