// The reports page: consumption over a period, grouped as chosen.

import { download, get } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { capitalise, dateTime } from "../../../lib/format.js";
import { getQuery, setQuery } from "../../../lib/routes.js";
import { button, card, emptyState, heading, muted, notice } from "../../../ui/components.js";
import { runAction } from "../../../ui/dialogs.js";
import { selectField } from "../../../ui/fields.js";
import { addDays, dayFields, queryField } from "../query-fields.js";
import { GROUPINGS, reportChart, reportTable } from "./results.js";

const PATH = "org-unit/reports/consumption";
const ZONES = ["UTC", ...Intl.supportedValuesOf("timeZone")];

export default () => ({ title: "Reports", load, view, autoRefresh: false });

/** The address, with its defaults. */
function chosen() {
  const localZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const { timezone = localZone, by = "project", thenBy = "", price = "" } = getQuery();
  const periods = periodsIn(timezone);
  const { from = periods["This month"].from, to = periods["This month"].to } = getQuery();
  const period = Object.keys(periods).find((name) => periods[name].from === from && periods[name].to === to) ?? "";
  return { timezone, by, thenBy: thenBy === by ? "" : thenBy, price, from, to, period, periods };
}

function query() {
  const { timezone, by, thenBy, price, from, to } = chosen();
  // Only a comma before a space separates prices, so that 2,5 is refused rather than read as 2 and 5.
  const prices = price.split(/,\s+/).filter(Boolean).map((entry) => (entry.includes("=") ? entry : `*=${entry}`));
  return { timezone, start: from, end: addDays(to, 1) ?? to, groupBy: [by, thenBy], price: prices };
}

// A choice that is refused must leave the fields on the page, so that it can be corrected.
const load = () =>
  get(PATH, query()).catch((error) => (error.status === 400 ? String(error.message) : Promise.reject(error)));

function choices() {
  const shown = chosen();
  /** @param {string} name @param {string} label @param {Choice[]} options */
  const select = (name, label, options) => queryField(shown, name, label, { type: "select", options });
  /** @type {Handler} */
  const onchange = ({ target }) => setQuery({ ...shown.periods[target.value] });
  const options = [...Object.keys(shown.periods), ...(shown.period ? [] : [["", "Other"]])];
  return h(
    ".choices",
    selectField({ ...shown }, "period", "Period", options, { onchange }),
    dayFields(shown),
    select("timezone", "Time zone", [...new Set([shown.timezone, ...ZONES])]),
    select("by", "Group by", Object.entries(GROUPINGS)),
    select("thenBy", "Then by", [["", "Nothing"], ...Object.entries(GROUPINGS).filter(([key]) => key !== shown.by)]),
    queryField(shown, "price", "Price of a GPU-hour", {
      placeholder: "2.5, NVIDIA-H100=4",
      title: "One price, or MODEL=PRICE for each model, with commas",
    }),
  );
}

/** @param {Api.Report | string} report */
function results(report) {
  if (typeof report === "string") return notice("bad", capitalise(report));
  const late = new Date(report.recordedSince) > new Date(report.start) &&
    `The record begins on ${dateTime(report.recordedSince)}.`;
  if (!report.rows.length) return card("", emptyState("Nothing was used in this period", late));
  const changes = report.pricePeriods.slice(1).map(({ start }) => dateTime(start));
  return [
    card(["GPU-hours", late && muted(late)], reportChart(report)),
    card("", reportTable(report)),
    changes.length > 0 &&
    h("p.muted", `Prices changed on ${changes.join("; ")}. Each GPU-hour costs the price of its time.`),
  ];
}

/** @param {Api.Report | string} report */
function view(report) {
  const { from, to } = chosen();
  const save = () => runAction(() => download(PATH, { ...query(), format: "csv" }, `consumption-${from}-${to}.csv`));
  return [
    heading(
      "Reports",
      "What was allocated, how much of it was over quota or idle, and what it cost.",
      button("Download CSV", save, { disabled: typeof report === "string" || !report.rows.length }),
    ),
    choices(),
    results(report),
  ];
}

/** @param {string} zone @returns {Record<string, { from?: string, to: string }>} */
function periodsIn(zone) {
  const today = todayIn(zone);
  /** @param {string} to */
  const monthOf = (to) => ({ from: `${to.slice(0, 7)}-01`, to });
  /** @param {number} days */
  const last = (days) => ({ from: addDays(today, 1 - days), to: today });
  return {
    "This month": monthOf(today),
    "Last month": monthOf(addDays(monthOf(today).from, -1) ?? today),
    Today: last(1),
    "Last 7 days": last(7),
    "Last 30 days": last(30),
  };
}

/** Swedish writes dates as ISO 8601 does. An unknown zone is left for the server to refuse. @param {string} timeZone */
function todayIn(timeZone) {
  try {
    return new Date().toLocaleDateString("sv", { timeZone });
  } catch {
    return new Date().toLocaleDateString("sv");
  }
}
