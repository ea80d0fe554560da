// Subscriptions: which events, about what, to which channels.

import { get, post, put, remove } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { sentence } from "../../../lib/format.js";
import { may, me } from "../../../lib/session.js";
import { dialog, toast } from "../../../ui/dialogs.js";
import { field } from "../../../ui/fields.js";
import { badge, card, empty } from "../../../ui/parts.js";
import { loadScopes, scopeField, scopeLabel, splitScope } from "../../../ui/scopes.js";
import { table } from "../../../ui/table.js";
import { owns } from "./channels.js";
import { command, drastic } from "../controls.js";

const USUAL = [{ category: "workload", types: ["running", "preempted", "idle", "completed", "failed"] }];

const nameOf = (category) => (category === "gpu" ? "GPU" : sentence(category));
const about = ({ scopeType, scopeName, createdBy }) =>
  scopeType !== "mine"
    ? scopeLabel(scopeType, scopeName)
    : createdBy === me.name
      ? "My workloads"
      : "Their own workloads";

export function subscriptionsTab(page) {
  const usable = (channels) => channels.filter((channel) => channel.shared || owns(channel));

  function view([subscriptions, channels]) {
    function change(row) {
      const of = `the subscription to ${row.channels.join(", ")}`;
      return [
        row.createdBy === me.name && command(page, "Edit", of, () => edit(usable(channels), row)),
        drastic(
          page,
          "Delete",
          of,
          "What it has queued is still sent.",
          () => remove(`subscriptions/${row.id}`),
          "Deleted the subscription.",
        ),
      ];
    }
    const columns = [
      { label: "About", cell: about },
      {
        label: "Events",
        kind: "wide",
        cell: ({ events }) =>
          events.map(({ category, types }) => `${nameOf(category)} ${types.join(", ")}`).join(" · "),
      },
      { label: "Channels", cell: (row) => row.channels.join(", ") },
      { label: "Owner", cell: (row) => row.createdBy },
      {
        label: "Status",
        cell: ({ active }) => (active ? badge("Active", "good") : badge("Silent: no role there", "warn")),
      },
      { kind: "actions", cell: change },
    ];
    const advice = usable(channels).length
      ? "Hear when workloads start, are preempted, idle or end."
      : "First you need a channel of your own, or a shared one.";
    return card("", table(columns, subscriptions, { none: empty("No subscriptions yet", advice) }));
  }

  return {
    label: "Subscriptions",
    about: "A subscription sends the events of your workloads, or of a scope that you can see.",
    load: () => Promise.all([get("subscriptions"), get("notification-channels")]),
    tools: ([, channels]) =>
      usable(channels).length > 0 && command(page, "New subscription", null, () => edit(usable(channels))),
    view,
  };
}

async function edit(channels, old) {
  const [types, visible] = await Promise.all([get("notification-types"), loadScopes()]);
  const scopes = [
    { value: "mine:", label: "My workloads" },
    ...visible.filter(({ type, place }) => type !== "tenant" && may("read", "workloads", place)),
  ];
  const values = {
    scope: old ? `${old.scopeType}:${old.scopeType === "cluster" ? me.clusterId : old.scopeId}` : "mine:",
  };
  const ticked = (names) => Object.fromEntries(names.map((name) => [name, true]));
  const events = ticked(
    (old?.events ?? USUAL).flatMap(({ category, types: names }) => names.map((type) => `${category}.${type}`)),
  );
  const targets = ticked(
    (old?.channels ?? (channels.length === 1 ? [channels[0].name] : [])).map((name) => `to.${name}`),
  );

  const possible = () => types.filter(({ scopeTypes }) => scopeTypes.includes(splitScope(values.scope).scopeType));
  const body = () => ({
    ...splitScope(values.scope),
    events: possible()
      .filter(({ category, type }) => events[`${category}.${type}`])
      .map(({ category, type }) => ({ category, types: [type] })),
    channels: channels.map(({ name }) => name).filter((name) => targets[`to.${name}`]),
  });
  const group = (legend, boxes) => h("fieldset.checks", { key: legend }, h("legend", legend), boxes);

  return dialog({
    title: old ? "Subscription" : "New subscription",
    verb: old ? "Save" : "Subscribe",
    wide: true,
    ready: () => body().events.length > 0 && body().channels.length > 0,
    view: () => [
      scopeField(values, scopes, { label: "About" }),
      group(
        "Events",
        possible().map(({ category, type }) =>
          field(events, `${category}.${type}`, `${nameOf(category)} ${type}`, { type: "checkbox" }),
        ),
      ),
      group(
        "Channels",
        channels.map(({ name }) => field(targets, `to.${name}`, name, { type: "checkbox" })),
      ),
    ],
    async submit() {
      await (old ? put(`subscriptions/${old.id}`, body()) : post("subscriptions", body()));
      toast("Saved the subscription.");
    },
  });
}
