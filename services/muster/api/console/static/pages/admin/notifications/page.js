// Which events are sent where, and how that went.

import { channelsTab } from "./channels.js";
import { tabbed } from "../controls.js";
import { deliveriesTab } from "./deliveries.js";
import { subscriptionsTab } from "./subscriptions.js";

export default (page) =>
  tabbed(page, "Notifications", {
    channels: channelsTab(page),
    subscriptions: subscriptionsTab(page),
    deliveries: deliveriesTab(page),
  });
