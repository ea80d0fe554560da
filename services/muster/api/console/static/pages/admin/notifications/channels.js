// Channels: where messages go.

import { get, post, remove } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { number, sentence } from "../../../lib/format.js";
import { may, me } from "../../../lib/session.js";
import { dialog } from "../../../ui/dialogs.js";
import { badge, card, empty, notice } from "../../../ui/parts.js";
import { table } from "../../../ui/table.js";
import { editChannel, formOf, FORMS } from "./channel-dialog.js";
import { command, drastic, none, twoLines } from "../controls.js";

export const administers = () => may("update", "cluster", {});
export const owns = (channel) => !channel.shared && channel.createdBy === me.name;
export const manages = (channel) => administers() || owns(channel);

export function channelsTab(page) {
  const change = (channel) =>
    manages(channel) && [
      may("update", "notification-channels") && [
        command(page, "Test", channel.name, () => test(channel)),
        command(page, "Edit", channel.name, () => editChannel(channel)),
      ],
      may("delete", "notification-channels") &&
        drastic(
          page,
          "Delete",
          channel.name,
          "Its log goes too, and so do subscriptions that have no other channel.",
          () => remove(`notification-channels/${channel.name}`),
          `Deleted ${channel.name}.`,
        ),
    ];
  const columns = [
    { label: "Name", cell: (channel) => twoLines(channel.name, FORMS[formOf(channel)].label) },
    { label: "Goes to", kind: "wide", cell: destination },
    { label: "Owner", cell: (channel) => (channel.shared ? badge("Shared", "info") : channel.createdBy) },
    { label: "Waiting", kind: "number", cell: (channel) => backlog(channel, "waiting") },
    { label: "Failed", kind: "number", cell: (channel) => backlog(channel, "failed") },
    { kind: "actions", cell: change },
  ];
  const mayCreate = may("create", "notification-channels");
  const advice = mayCreate
    ? "Make one for Slack, a webhook or e-mail, and then subscribe to it."
    : "An administrator can share one with everyone.";
  return {
    label: "Channels",
    about: "A channel says where messages go, and a subscription says which.",
    load: () => get("notification-channels"),
    tools: () => mayCreate && command(page, "New channel", null, () => editChannel(null, administers())),
    view: (channels) =>
      card("", table(columns, channels, { key: ({ name }) => name, none: empty("No channels yet", advice) })),
  };
}

function destination({ host, config: { recipients, directNotifications } }) {
  const named = [...(recipients ?? []), directNotifications && "each subscriber"].filter(Boolean).join(", ");
  return named ? [named, none(` through ${host}`)] : host;
}

function backlog(channel, state) {
  if (!channel[state]) return none("0");
  const href = `/admin/notifications?tab=deliveries&channel=${channel.name}&state=${state}`;
  return manages(channel) ? h("a", { href }, number(channel[state])) : number(channel[state]);
}

function test({ name }) {
  let [sent, outcomes] = [null, null];
  const line = ({ recipient, delivered, error }) =>
    notice(
      delivered ? "good" : "bad",
      h("strong", delivered ? "Delivered" : "Not delivered", recipient && ` to ${recipient}`),
      error && h("p", sentence(error)),
    );
  function view(redraw) {
    sent ??= post(`notification-channels/${name}/test`)
      .catch((error) => ({ outcomes: [{ error: error.message }] }))
      .then((trial) => ((outcomes = trial.outcomes), redraw()));
    return h(".stack", { "aria-live": "polite" }, outcomes?.map(line) ?? h("p.muted", "Sending a test message…"));
  }
  return dialog({ title: `Test of ${name}`, view });
}
