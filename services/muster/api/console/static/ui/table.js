// Tables, with their order and page kept in the address.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";

export const PAGE_ROWS = 50;

/**
 * A column is `{ label, cell: (row) => content, kind, sortBy }`, and a kind is "number", "wide" or "actions".
 * With `page`, a column that has `sortBy` sets `sortBy` and `sortOrder` in its query.
 */
export function table(columns, rows, { key = (row) => row.id, none, page } = {}) {
  if (!rows.length && none) return none;
  const shown = columns.filter(Boolean);
  const line = (row) =>
    h(
      "tr",
      { key: key(row) },
      shown.map(({ cell, kind }) => h("td", { class: kind }, cell(row))),
    );
  return h(
    ".table",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          shown.map((column) => head(column, page)),
        ),
      ),
      h("tbody", rows.map(line)),
    ),
  );
}

function head({ label, kind, sortBy }, page) {
  if (!sortBy || !page) return h("th", { scope: "col", class: kind }, label || h("span.unseen", "Actions"));
  const order = page.query.sortBy === sortBy ? page.query.sortOrder : null;
  const onclick = () => page.setQuery({ sortBy, sortOrder: order === "asc" ? "desc" : "asc", offset: "" });
  return h(
    "th",
    { scope: "col", class: kind, "aria-sort": order && `${order}ending` },
    h("button.sort", { onclick }, label),
  );
}

/** Keeps `offset` in the page's query. `total` may be unknown. */
export function pager(page, shown, hasMore, total) {
  const offset = Number(page.query.offset ?? 0);
  const turnTo = (to) => (page.setQuery({ offset: Math.max(to, 0) || "" }), scrollTo(0, 0));
  const move = (label, to, possible) =>
    h("button", { key: label, disabled: !possible, onclick: () => turnTo(to) }, label);
  if (!offset && !hasMore) return null;
  return h(
    ".pager",
    shown > 0 &&
      h("span.muted", `${number(offset + 1)} to ${number(offset + shown)}`, total ? ` of ${number(total)}` : ""),
    move("Previous", offset - PAGE_ROWS, offset > 0),
    move("Next", offset + PAGE_ROWS, hasMore),
  );
}
