// Fields that keep their values in a page's address, and the days that they choose.

import { field } from "../../ui/fields.js";

/** `shown` has the values, with their defaults. Options are as for `field`. */
export function queryField(page, shown, name, label, options) {
  const onchange = ({ target }) => target.validity.valid && page.setQuery({ [name]: target.value, offset: "" });
  return field({ ...shown }, name, label, { ...options, onchange });
}

/** `from` and `to`, both of which belong to the period. A year that is half typed is below `min`, and so is not asked for. */
export const dayFields = (page, shown) =>
  Object.entries({ from: "From", to: "To" }).map(([name, label]) =>
    queryField(page, shown, name, label, { type: "date", min: "1980-01-01", max: "2999-12-31" }),
  );

/** addDays("2026-02-28", 1) is "2026-03-01". What is no day gives undefined. */
export const addDays = (day, days) => new Date(Date.parse(day) + days * 86_400_000).toJSON()?.slice(0, 10);
