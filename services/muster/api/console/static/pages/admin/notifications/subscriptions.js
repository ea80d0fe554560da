// The Subscriptions tab, and the dialog that chooses which events go to which channels.

import { get, post, put } from "../../../lib/api.js";
import { capitalise } from "../../../lib/format.js";
import { loadScopes, scopeLabel, splitScope } from "../../../lib/scopes.js";
import { may, me } from "../../../lib/session.js";
import { actionButton, deleteButton, primaryButton } from "../../../ui/actions.js";
import { badge, emptyState } from "../../../ui/components.js";
import { dialog, toast } from "../../../ui/dialogs.js";
import { checkbox, checkboxGroup, scopeField, ticked } from "../../../ui/fields.js";
import { tableCard } from "../../../ui/table.js";
import { defineTab } from "../controls.js";
import { owns } from "./channels.js";

const DEFAULT_EVENTS = [{ category: "workload", types: ["running", "preempted", "idle", "completed", "failed"] }];

/** @param {string} category */
const categoryName = (category) => (category === "gpu" ? "GPU" : capitalise(category));
/** @param {Api.Subscription} subscription */
const eventsCell = ({ events }) =>
  events.map(({ category, types }) => `${categoryName(category)} ${types.join(", ")}`).join(" · ");

/** @param {Api.Subscription} subscription */
function scopeCell({ scopeType, scopeName, createdBy }) {
  if (scopeType !== "mine") return scopeLabel(scopeType, scopeName);
  return createdBy === me.name ? "My workloads" : "Their own workloads";
}

export const subscriptionsTab = defineTab({
  label: "Subscriptions",
  description: "A subscription sends the events of your workloads, or of a scope that you can see.",
  async load() {
    const [subscriptions, channels] = await Promise.all([get("subscriptions"), get("notification-channels")]);
    return { subscriptions, usable: channels.filter((channel) => channel.shared || owns(channel)) };
  },
  toolbar: ({ usable }) => usable.length > 0 && primaryButton("New subscription", () => edit(usable)),
  view({ subscriptions, usable }) {
    const advice = usable.length
      ? "Hear when workloads start, are preempted, idle or end."
      : "First you need a channel of your own, or a shared one.";
    return tableCard(subscriptions, [
      { label: "About", cell: scopeCell },
      { label: "Events", kind: "wide", cell: eventsCell },
      { label: "Channels", cell: (row) => row.channels.join(", ") },
      { label: "Owner", cell: (row) => row.createdBy },
      { label: "Status", cell: (row) => row.active ? badge("Active", "good") : badge("Silent: no role there", "warn") },
      { kind: "actions", cell: (row) => buttons(row, usable) },
    ], { empty: emptyState("No subscriptions yet", advice) });
  },
});

/** @param {Api.Subscription} row @param {Api.Channel[]} channels */
function buttons(row, channels) {
  const target = `the subscription to ${row.channels.join(", ")}`;
  return [
    row.createdBy === me.name && actionButton("Edit", target, () => edit(channels, row)),
    deleteButton(target, "What it has queued is still sent.", `subscriptions/${row.id}`),
  ];
}

/** @param {Api.Channel[]} channels @param {Api.Subscription} [old] */
async function edit(channels, old) {
  const [types, visible] = await Promise.all([get("notification-types"), loadScopes()]);
  const scopes = [
    { value: "mine:", label: "My workloads" },
    ...visible.filter(({ type, ids }) => type !== "tenant" && may("read", "workloads", ids)),
  ];
  const values = {
    scope: old ? `${old.scopeType}:${old.scopeType === "cluster" ? me.clusterId : old.scopeId}` : "mine:",
  };
  const events = ticked(
    (old?.events ?? DEFAULT_EVENTS).flatMap(({ category, types: names }) => names.map((type) => `${category}.${type}`)),
  );
  const recipients = old?.channels ?? (channels.length === 1 ? [channels[0].name] : []);
  const targets = ticked(recipients.map((name) => `to.${name}`));

  const possible = () =>
    types.filter(({ scopeTypes }) => scopeTypes.some((type) => type === splitScope(values.scope).scopeType));
  const body = () => ({
    ...splitScope(values.scope),
    events: possible()
      .filter(({ category, type }) => events[`${category}.${type}`])
      .map(({ category, type }) => ({ category, types: [type] })),
    channels: channels.map(({ name }) => name).filter((name) => targets[`to.${name}`]),
  });
  /** @param {typeof types[0]} event */
  const eventBox = ({ category, type }) => checkbox(events, `${category}.${type}`, `${categoryName(category)} ${type}`);

  return dialog({
    title: old ? "Subscription" : "New subscription",
    verb: old ? "Save" : "Subscribe",
    wide: true,
    ready: () => body().events.length > 0 && body().channels.length > 0,
    view: () => [
      scopeField(values, scopes, "About"),
      checkboxGroup("Events", possible().map(eventBox), { compact: true }),
      checkboxGroup("Channels", channels.map(({ name }) => checkbox(targets, `to.${name}`, name)), { compact: true }),
    ],
    async submit() {
      await (old ? put(`subscriptions/${old.id}`, body()) : post("subscriptions", body()));
      toast("Saved the subscription.");
    },
  });
}
