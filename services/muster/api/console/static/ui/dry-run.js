// Lists the other workloads that a dry run says would start or be evicted.

import { h } from "../lib/dom.js";
import { count, joinText } from "../lib/format.js";
import { badge, muted, workloadLink } from "./components.js";

const MAX_SHOWN = 12;

/** @param {Api.DryRun} dryRun */
export const affectedWorkloads = ({ evicts, starts }) =>
  h(
    "ul.affected",
    items(evicts, ({ moved }) => (moved ? badge("Would move", "warn") : badge("Would be evicted", "bad"))),
    items(starts, () => badge("Would start", "good")),
  );

/** @param {Api.DryRun["starts"]} workloads @param {(workload: Api.DryRun["starts"][0]) => Child} badgeOf */
function items(workloads, badgeOf) {
  const shown = workloads.slice(0, MAX_SHOWN).map((each) => {
    const about = joinText([each.projectName, count(each.gpus, "GPU")]);
    return h("li", badgeOf(each), workloadLink(each, { newTab: true }), muted(about));
  });
  return [shown, workloads.length > MAX_SHOWN && h("li.muted", `and ${workloads.length - MAX_SHOWN} more`)];
}
