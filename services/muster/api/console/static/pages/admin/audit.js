// The audit log. The server searches, sorts and pages it.

import { download, get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { moment, number, sentence } from "../../lib/format.js";
import { go } from "../../lib/routes.js";
import { attempt, dialog } from "../../ui/dialogs.js";
import { badge, card, empty, facts, heading, notice, searchBox } from "../../ui/parts.js";
import { PAGE_ROWS, pager, table } from "../../ui/table.js";
import { none } from "./controls.js";
import { addDays, dayFields, queryField } from "./query-fields.js";
import { kindsOf } from "./access/roles.js";

const OPERATIONS = [
  "create",
  "update",
  "delete",
  "suspend",
  "resume",
  "connect",
  "exec",
  "port-forward",
  "sign-in",
  "sign-out",
  "reset-password",
];
const FILTERS = { action: "operation", kind: "entity_type", result: "result" };
/** The server counts no further, and puts no more in a file. */
const [MOST_COUNTED, MOST_IN_A_FILE] = [100_000, 40_000];

export default function audit(page) {
  let kinds = null;

  function filters() {
    const { search, from, to } = page.query;
    const filterBy = Object.entries(FILTERS).flatMap(([key, name]) =>
      page.query[key] ? `${name}==${page.query[key]}` : [],
    );
    const midnight = (day) => day && new Date(`${day}T00:00`).toJSON();
    return { search, filterBy, start: midnight(from), end: midnight(addDays(to, 1)) };
  }

  async function load() {
    const { offset, sortBy, sortOrder } = page.query;
    kinds ??= kindsOf(await get("authorization/roles")).set("sessions", "Sessions");
    return get("audit/log", { ...filters(), offset, sortBy, sortOrder, numberOfSamples: PAGE_ROWS });
  }

  function view({ audit_logs: entries, total, next }) {
    const select = (name, label, pairs) =>
      queryField(page, page.query, name, label, { type: "select", options: [["", "Any"], ...pairs] });
    const save = (type) =>
      h(
        "button",
        {
          key: type,
          onclick: () => attempt(() => download("audit/log/file", { ...filters(), fileType: type }, `audit.${type}`)),
        },
        `Download ${type.toUpperCase()}`,
      );
    const size = `${number(total)}${total < MOST_COUNTED ? "" : " or more"} ${total === 1 ? "entry" : "entries"}`;
    const columns = [
      {
        label: "Time",
        sortBy: "timestamp",
        cell: (entry) => h("time", { datetime: entry.timestamp }, moment(entry.timestamp)),
      },
      {
        label: "Who",
        sortBy: "subject",
        cell: (entry) => h(".two-lines", h("span", entry.subject || none("Unknown"))),
      },
      { label: "Action", sortBy: "operation", cell: (entry) => sentence(entry.metadata.operation) },
      { label: "Kind", sortBy: "entity_type", cell: (entry) => kinds.get(entry.entity_type) ?? entry.entity_type },
      { label: "Object", kind: "wide", cell: object },
      { label: "Result", sortBy: "result", cell: result },
      {
        kind: "actions",
        cell: (entry) =>
          h("button", { "aria-label": `Details of entry ${entry.id}`, onclick: () => details(entry) }, "Details"),
      },
    ];
    const nothing = location.search
      ? empty("No entry matches", null, h("button", { onclick: () => go("/admin/audit") }, "Clear the filters"))
      : empty("Nothing has been recorded yet");
    return [
      heading(
        "Audit log",
        `Sign-ins and every change that was tried: ${size}.${total > MOST_IN_A_FILE ? ` A download has the newest ${number(MOST_IN_A_FILE)}.` : ""}`,
        save("csv"),
        save("json"),
      ),
      h(
        ".choices",
        searchBox(page, "Search who, object or path"),
        select(
          "action",
          "Action",
          OPERATIONS.map((name) => [name, sentence(name)]),
        ),
        select(
          "kind",
          "Kind",
          [...kinds].sort(([, a], [, b]) => a.localeCompare(b)),
        ),
        select(
          "result",
          "Result",
          ["Succeeded", "Failed"].map((name) => [name, name]),
        ),
        dayFields(page, page.query),
      ),
      card(
        "",
        table(columns, entries, { page, none: nothing }),
        pager(page, entries.length, next !== null, total < MOST_COUNTED && total),
      ),
    ];
  }

  return { title: "Audit log", load, view };
}

const object = ({ entity_name: name, url, metadata: { message } }) => [
  h("span.clipped", name || none(url)),
  message && h("small.remark.clipped", sentence(message)),
];
const result = (entry) =>
  entry.http_status_code === null ? badge("Unknown") : badge(entry.result, entry.result === "Failed" ? "bad" : "good");

function details(entry) {
  const view = () => [
    facts({
      Time: moment(entry.timestamp),
      [entry.subject_type === "App" ? "Application" : "User"]: entry.subject,
      "From address": entry.source_ip,
      Result: [result(entry), " ", entry.http_status_code],
      Object: entry.entity_name,
      "Its id": entry.entity_id,
    }),
    h("pre.commands", `${entry.http_method} ${entry.url}`),
    entry.metadata.message && notice("", sentence(entry.metadata.message)),
  ];
  return dialog({ title: `Entry ${entry.id}`, wide: true, view });
}
