// The notifications page: channels, subscriptions and deliveries.

import { tabbedPage } from "../controls.js";
import { channelsTab } from "./channels.js";
import { deliveriesTab } from "./deliveries.js";
import { subscriptionsTab } from "./subscriptions.js";

export default () =>
  tabbedPage("Notifications", { channels: channelsTab, subscriptions: subscriptionsTab, deliveries: deliveriesTab });
