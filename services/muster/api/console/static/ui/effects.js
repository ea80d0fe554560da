// Who else a dry run says would start or be evicted.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { badge, workloadLink } from "./parts.js";

const MOST = 12;

export function effects({ evicts, starts }) {
  const line = (workload, verdict) =>
    h(
      "li",
      verdict,
      workloadLink(workload, { apart: true }),
      h("span.muted", [workload.projectName, count(workload.gpus, "GPU")].filter(Boolean).join(" · ")),
    );
  const some = (workloads, verdict) => [
    workloads.slice(0, MOST).map((workload) => line(workload, verdict(workload))),
    workloads.length > MOST && h("li.muted", `and ${workloads.length - MOST} more`),
  ];
  return h(
    "ul.effects",
    some(evicts, ({ moved }) => (moved ? badge("Would move", "warn") : badge("Would be evicted", "bad"))),
    some(starts, () => badge("Would start", "good")),
  );
}
