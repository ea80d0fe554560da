// Form fields that keep their values in the page's query, such as a range of days.

import { setQuery } from "../../lib/routes.js";
import { field } from "../../ui/fields.js";

/**
 * `shown` has the values, with their defaults. Options are as for `field`.
 * @param {Fields} shown @param {string} name @param {string} label @param {FieldOptions} options
 */
export function queryField(shown, name, label, options) {
  /** @type {Handler} */
  const onchange = ({ target }) => target.validity.valid && setQuery({ [name]: target.value });
  return field({ ...shown }, name, label, { ...options, onchange });
}

/** `from` and `to`, both inclusive. A half-typed year is below `min`, and so is not requested. @param {Fields} shown */
export const dayFields = (shown) =>
  Object.entries({ from: "From", to: "To" }).map(([name, label]) =>
    queryField(shown, name, label, { type: "date", min: "1980-01-01", max: "2999-12-31" })
  );

/**
 * addDays("2026-02-28", 1) is "2026-03-01". What is no day gives undefined.
 * @param {string} day @param {number} days @returns {string | undefined}
 */
export const addDays = (day, days) => new Date(Date.parse(day) + days * 86_400_000).toJSON()?.slice(0, 10);
