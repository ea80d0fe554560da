// The audit log page. The server searches, sorts and pages it.

import { download, get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { capitalise, dateTime, number } from "../../lib/format.js";
import { getQuery } from "../../lib/routes.js";
import { actionButton } from "../../ui/actions.js";
import { badge, button, definitionList, emptyState, heading, muted, notice, twoLines } from "../../ui/components.js";
import { dialog, runAction } from "../../ui/dialogs.js";
import { filtersOf, noMatches, searchBox } from "../../ui/filters.js";
import { PAGE_ROWS, tableCard } from "../../ui/table.js";
import { resourceTitles } from "./access/roles.js";
import { addDays, dayFields, queryField } from "./query-fields.js";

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
const [MAX_COUNTED, MAX_IN_A_FILE] = [100_000, 40_000];

export default function audit() {
  /** @type {Map<string, string>} */
  let kinds;

  function filters() {
    const { search, from = "", to = "" } = getQuery();
    /** @param {string} [day] */
    const midnight = (day) => day && new Date(`${day}T00:00`).toJSON();
    return { search, filterBy: filtersOf(FILTERS), start: midnight(from), end: midnight(addDays(to, 1)) };
  }

  async function load() {
    const { offset, sortBy, sortOrder } = getQuery();
    kinds ??= resourceTitles(await get("authorization/roles")).set("sessions", "Sessions");
    return get("audit/log", { ...filters(), offset, sortBy, sortOrder, numberOfSamples: PAGE_ROWS });
  }

  /** @param {Loaded<typeof load>} data */
  function view({ audit_logs: entries, total, next }) {
    const size = `${number(total)}${total < MAX_COUNTED ? "" : " or more"} ${total === 1 ? "entry" : "entries"}`;
    const limit = total > MAX_IN_A_FILE ? ` A download has the newest ${number(MAX_IN_A_FILE)}.` : "";
    const downloads = ["csv", "json"].map((fileType) => {
      const save = () => download("audit/log/file", { ...filters(), fileType }, `audit.${fileType}`);
      return button(`Download ${fileType.toUpperCase()}`, () => runAction(save));
    });
    const empty = noMatches("entry") || emptyState("Nothing has been recorded yet");
    return [
      heading("Audit log", `Sign-ins and every change that was tried: ${size}.${limit}`, downloads),
      h(
        ".choices",
        searchBox("Search who, object or path"),
        select("action", "Action", OPERATIONS.map((name) => [name, capitalise(name)])),
        select("kind", "Kind", [...kinds].sort(([, a], [, b]) => a.localeCompare(b))),
        select("result", "Result", ["Succeeded", "Failed"]),
        dayFields(getQuery()),
      ),
      tableCard(entries, [
        { label: "Time", sortBy: "timestamp", cell: ({ timestamp: at }) => h("time", { datetime: at }, dateTime(at)) },
        { label: "Who", sortBy: "subject", cell: (entry) => twoLines(entry.subject || muted("Unknown")) },
        { label: "Action", sortBy: "operation", cell: (entry) => capitalise(entry.metadata.operation) },
        { label: "Kind", sortBy: "entity_type", cell: (entry) => kinds.get(entry.entity_type) ?? entry.entity_type },
        { label: "Object", kind: "wide", cell: objectCell },
        { label: "Result", sortBy: "result", cell: result },
        { kind: "actions", cell: (entry) => actionButton("Details", `of entry ${entry.id}`, () => showDetails(entry)) },
      ], { empty, hasMore: next !== null, total: total < MAX_COUNTED && total }),
    ];
  }

  return { title: "Audit log", load, view };
}

/** @param {string} name @param {string} label @param {Choice[]} choices */
const select = (name, label, choices) =>
  queryField(getQuery(), name, label, { type: "select", options: [["", "Any"], ...choices] });
/** @param {Api.AuditEntry} entry */
const objectCell = ({ entity_name: name, url, metadata: { message } }) => [
  h("span.clipped", name || muted(url)),
  message && h("small.detail.clipped", capitalise(message)),
];
/** @param {Api.AuditEntry} entry */
const result = (entry) =>
  entry.http_status_code === null ? badge("Unknown") : badge(entry.result, entry.result === "Failed" ? "bad" : "good");

/** @param {Api.AuditEntry} entry */
function showDetails(entry) {
  const view = () => [
    definitionList({
      Time: dateTime(entry.timestamp),
      [entry.subject_type === "App" ? "Application" : "User"]: entry.subject,
      "From address": entry.source_ip,
      Result: [result(entry), " ", entry.http_status_code],
      Object: entry.entity_name,
      "Its id": entry.entity_id,
    }),
    h("pre.commands", `${entry.http_method} ${entry.url}`),
    entry.metadata.message && notice("", capitalise(entry.metadata.message)),
  ];
  return dialog({ title: `Entry ${entry.id}`, wide: true, view });
}
