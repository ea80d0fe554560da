// The Channels tab, which lists where notifications are sent.

import { get, post } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { capitalise, joinText, number } from "../../../lib/format.js";
import { may, me } from "../../../lib/session.js";
import { actionButton, deleteButton, primaryButton } from "../../../ui/actions.js";
import { badge, emptyState, muted, notice, twoLines } from "../../../ui/components.js";
import { dialog } from "../../../ui/dialogs.js";
import { tableCard } from "../../../ui/table.js";
import { defineTab } from "../controls.js";
import { editChannel, formOf, FORMS } from "./channel-dialog.js";

const isAdministrator = () => may("update", "cluster", {});
/** @param {Api.Channel} channel */
export const owns = (channel) => !channel.shared && channel.createdBy === me.name;
/** @param {Api.Channel} channel */
export const mayManage = (channel) => isAdministrator() || owns(channel);

export const channelsTab = defineTab({
  label: "Channels",
  description: "A channel says where messages go, and a subscription says which.",
  load: () => get("notification-channels"),
  toolbar: () =>
    may("create", "notification-channels") &&
    primaryButton("New channel", () => editChannel(undefined, isAdministrator())),
  view(channels) {
    const advice = may("create", "notification-channels")
      ? "Make one for Slack, a webhook or e-mail, and then subscribe to it."
      : "An administrator can share one with everyone.";
    return tableCard(channels, [
      { label: "Name", cell: (channel) => twoLines(channel.name, FORMS[formOf(channel)].label) },
      { label: "Goes to", kind: "wide", cell: destination },
      { label: "Owner", cell: (channel) => (channel.shared ? badge("Shared", "info") : channel.createdBy) },
      { label: "Waiting", kind: "number", cell: (channel) => backlog(channel, "waiting") },
      { label: "Failed", kind: "number", cell: (channel) => backlog(channel, "failed") },
      { kind: "actions", cell: (channel) => mayManage(channel) && buttons(channel) },
    ], { empty: emptyState("No channels yet", advice) });
  },
});

/** @param {Api.Channel} channel */
function buttons(channel) {
  const { name } = channel;
  const consequence = "Its log goes too, and so do subscriptions that have no other channel.";
  return [
    may("update", "notification-channels") && actionButton("Test", name, () => test(channel)),
    may("update", "notification-channels") && actionButton("Edit", name, () => editChannel(channel)),
    may("delete", "notification-channels") && deleteButton(name, consequence, `notification-channels/${name}`),
  ];
}

/** @param {Api.Channel} channel */
function destination({ host, config: { recipients, directNotifications } }) {
  const named = joinText([...(recipients ?? []), directNotifications && "each subscriber"], ", ");
  return named ? [named, muted(` through ${host}`)] : host;
}

/** @param {Api.Channel} channel @param {"waiting" | "failed"} state */
function backlog(channel, state) {
  if (!channel[state]) return muted("0");
  const href = `/admin/notifications?tab=deliveries&channel=${channel.name}&state=${state}`;
  return mayManage(channel) ? h("a", { href }, number(channel[state])) : number(channel[state]);
}

/** @param {Api.Channel} channel */
function test({ name }) {
  /** @type {Promise<void> | undefined} */
  let sent;
  /** @type {Partial<Api.Response<"POST", "notification-channels/name/test">["outcomes"][0]>[] | undefined} */
  let outcomes;
  /** @param {NonNullable<typeof outcomes>[0]} outcome */
  const line = ({ recipient, delivered, error }) =>
    notice(
      delivered ? "good" : "bad",
      h("strong", delivered ? "Delivered" : "Not delivered", recipient && ` to ${recipient}`),
      error && h("p", capitalise(error)),
    );
  /** @param {() => void} redraw */
  function view(redraw) {
    sent ??= post(`notification-channels/${name}/test`)
      .catch((error) => ({ outcomes: [{ error: error.message }] }))
      .then((trial) => ((outcomes = trial.outcomes), redraw()));
    return h(".stack", { "aria-live": "polite" }, outcomes?.map(line) ?? h("p.muted", "Sending a test message…"));
  }
  return dialog({ title: `Test of ${name}`, view });
}
