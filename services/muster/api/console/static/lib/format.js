// Figures and times as text.

const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];

/** A workload is called idle only after this long. */
export const IDLE_SECONDS = 60;

export const number = (value) => (value === null || value === undefined ? "–" : NUMBER.format(value));
/** The API writes unlimited as -1. */
export const amount = (value) => (value < 0 ? "∞" : number(value));
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const moment = (time) => (time ? MOMENT.format(new Date(time)) : "");
export const secondsSince = (time) => Math.max(0, (Date.now() - new Date(time)) / 1000);
export const sentence = (text) => text.slice(0, 1).toUpperCase() + text.slice(1);

/** Its two largest units, such as 3h 5m. */
export function duration(seconds) {
  const first = UNITS.findIndex(([, size]) => seconds >= size);
  if (first < 0) return "0s";
  const [[unit, size], [smaller, step] = []] = UNITS.slice(first);
  const rest = step ? Math.floor((seconds % size) / step) : 0;
  return `${Math.floor(seconds / size)}${unit}${rest ? ` ${rest}${smaller}` : ""}`;
}
