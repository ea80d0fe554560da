// The Deliveries tab, which shows one channel's log.

import { get, post } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { capitalise, count, duration, number } from "../../../lib/format.js";
import { getQuery } from "../../../lib/routes.js";
import { may } from "../../../lib/session.js";
import { actionButton, primaryButton } from "../../../ui/actions.js";
import { ago, badge, card, emptyState, muted } from "../../../ui/components.js";
import { toast } from "../../../ui/dialogs.js";
import { choicesByName, dropdown, optionalFilter } from "../../../ui/filters.js";
import { PAGE_ROWS, tableCard } from "../../../ui/table.js";
import { defineTab } from "../controls.js";
import { mayManage } from "./channels.js";

/** @typedef {Api.Get<"notification-channels/name/deliveries">["deliveries"][0]} Delivery */

const TONES = { waiting: "warn", delivered: "good", failed: "bad" };

const mayResend = () => may("update", "notification-channels");

/** Without `ids`, all that failed. @param {Api.Channel} channel @param {number[]} [ids] */
async function resend({ name }, ids) {
  const queued = await post(`notification-channels/${name}/resend`, { ids });
  toast(`Queued ${count(queued.count, "event")} again.`);
}

export const deliveriesTab = defineTab({
  label: "Deliveries",
  description: "What was sent to a channel, what waits, and what failed.",
  async load() {
    const { channel: wanted, state, offset } = getQuery();
    const channels = (await get("notification-channels")).filter(mayManage);
    const channel = channels.find(({ name }) => name === wanted) ?? channels[0];
    const query = { filterBy: state && `state==${state}`, offset, limit: PAGE_ROWS };
    const log = channel && (await get(`notification-channels/${channel.name}/deliveries`, query));
    return { channels, channel, ...log };
  },
  toolbar: ({ channels, channel }) =>
    channel && [
      dropdown("channel", "Channel", choicesByName(channels), { chosen: channel.name }),
      optionalFilter("state", "State", Object.keys(TONES).map((state) => [state, capitalise(state)])),
      mayResend() && channel.failed > 0 &&
      primaryButton(`Resend ${number(channel.failed)} failed`, () => resend(channel)),
    ],
  view({ channel, deliveries, next }) {
    if (!channel) {
      return card("", emptyState("You have no channel", "A channel's log is for its owner and for administrators."));
    }
    /** @param {Delivery} delivery */
    const resendButton = ({ id, state }) =>
      mayResend() && state !== "waiting" && actionButton("Resend", `delivery ${id}`, () => resend(channel, [id]));
    const empty = getQuery().state
      ? emptyState("No delivery matches")
      : emptyState("Nothing has been sent yet", "Test messages are not logged.");
    return tableCard(deliveries, [
      { label: "Queued", cell: (row) => ago(row.createdAt) },
      { label: "State", cell: (row) => badge(capitalise(row.state), TONES[row.state]) },
      { label: "Event", kind: "wide", cell: (row) => [row.headline, errorOf(row)] },
      { label: "Recipient", cell: (row) => row.recipient || muted(channel.host) },
      { label: "Attempts", kind: "number", cell: attempts },
      { kind: "actions", cell: resendButton },
    ], { empty, hasMore: next !== null });
  },
});

/** @param {Delivery} row */
const errorOf = (row) => row.state !== "delivered" && row.lastError && h("small.detail", capitalise(row.lastError));

/** @param {Delivery} delivery */
function attempts({ attempts: made, nextAttemptAt }) {
  const seconds = nextAttemptAt ? (Date.parse(nextAttemptAt) - Date.now()) / 1000 : 0;
  return [number(made), seconds >= 1 && muted(`, next in ${duration(seconds)}`)];
}
