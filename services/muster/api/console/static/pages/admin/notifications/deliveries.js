// The log of one channel's deliveries.

import { get, post } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { count, duration, number, sentence } from "../../../lib/format.js";
import { may } from "../../../lib/session.js";
import { toast } from "../../../ui/dialogs.js";
import { ago, badge, card, empty, picker } from "../../../ui/parts.js";
import { PAGE_ROWS, pager, table } from "../../../ui/table.js";
import { manages } from "./channels.js";
import { command, none } from "../controls.js";

const TONES = { waiting: "warn", delivered: "good", failed: "bad" };

export function deliveriesTab(page) {
  async function load() {
    const { channel: wanted, state, offset } = page.query;
    const channels = (await get("notification-channels")).filter(manages);
    const channel = channels.find(({ name }) => name === wanted) ?? channels[0];
    const query = { filterBy: state && `state==${state}`, offset, limit: PAGE_ROWS };
    return {
      channels,
      channel,
      ...(channel && (await get(`notification-channels/${channel.name}/deliveries`, query))),
    };
  }

  const mayResend = may("update", "notification-channels");
  const resend = ({ name }, ids) =>
    post(`notification-channels/${name}/resend`, { ids }).then((queued) =>
      toast(`Queued ${count(queued.count, "event")} again.`),
    );

  const tools = ({ channels, channel }) =>
    channel && [
      picker(
        "Channel",
        channels.map(({ name }) => [name, name]),
        channel.name,
        (name) => page.setQuery({ channel: name, offset: "" }),
      ),
      picker(
        "State",
        [["", "Any state"], ...Object.keys(TONES).map((state) => [state, sentence(state)])],
        page.query.state,
        (state) => page.setQuery({ state, offset: "" }),
      ),
      mayResend &&
        channel.failed > 0 &&
        command(page, `Resend ${number(channel.failed)} failed`, null, () => resend(channel)),
    ];

  function view({ channel, deliveries, next }) {
    if (!channel)
      return card("", empty("You have no channel", "A channel's log is for its owner and for administrators."));
    const columns = [
      { label: "Queued", cell: (row) => ago(row.createdAt) },
      { label: "State", cell: (row) => badge(sentence(row.state), TONES[row.state]) },
      {
        label: "Event",
        kind: "wide",
        cell: (row) => [
          row.headline,
          row.state !== "delivered" && row.lastError && h("small.remark", sentence(row.lastError)),
        ],
      },
      { label: "Recipient", cell: (row) => row.recipient || none(channel.host) },
      { label: "Attempts", kind: "number", cell: attempts },
      {
        kind: "actions",
        cell: (row) =>
          mayResend &&
          row.state !== "waiting" &&
          command(page, "Resend", `delivery ${row.id}`, () => resend(channel, [row.id])),
      },
    ];
    const nothing = page.query.state
      ? empty("No delivery matches")
      : empty("Nothing has been sent yet", "Test messages are not logged.");
    return card("", table(columns, deliveries, { none: nothing }), pager(page, deliveries.length, next !== null));
  }

  return { label: "Deliveries", about: "What was sent to a channel, what waits, and what failed.", load, tools, view };
}

function attempts({ attempts: made, nextAttemptAt }) {
  const seconds = (new Date(nextAttemptAt) - Date.now()) / 1000;
  return [number(made), seconds >= 1 && none(`, next in ${duration(seconds)}`)];
}
