// A workload's page: why it is pending, its timeline, pods, usage and logs.

import { get } from "../../lib/api.js";
import { keyOrFirst } from "../../lib/collections.js";
import { h } from "../../lib/dom.js";
import {
  capitalise,
  count,
  dateTime,
  duration,
  IDLE_SECONDS,
  joinText,
  number,
  secondsSince,
} from "../../lib/format.js";
import { loadMetrics } from "../../lib/metrics.js";
import { getQuery, setQuery } from "../../lib/routes.js";
import { timeChart } from "../../ui/charts.js";
import {
  ago,
  badge,
  button,
  card,
  definitionList,
  emptyState,
  heading,
  notice,
  phaseBadge,
} from "../../ui/components.js";
import { buttonGroup } from "../../ui/filters.js";
import { table } from "../../ui/table.js";
import { actions } from "./actions.js";
import { Logs } from "./logs.js";

const TABS = { "": "Summary", pods: "Pods", logs: "Logs", events: "Kubernetes events" };
const MAX_PODS = 200;
const MAX_STEPS = 100;

/** @param {string} tab */
const showTab = (tab, pod = "") => setQuery({ tab, pod, container: "" });

/** @param {Page} page */
export default function workloadPage(page) {
  const path = /** @type {const} */ (`workloads/${page.params.id}`);
  const logs = new Logs(page);

  async function load() {
    const tab = keyOrFirst(TABS, getQuery().tab);
    const [workload, pods, history] = await Promise.all([
      get(path),
      get(`${path}/pods`, { limit: MAX_PODS, includeDeleted: true, sortBy: "createdAt", sortOrder: "desc" }),
      get(`${path}/history`, { limit: MAX_STEPS, sortOrder: "desc", withoutEvents: tab !== "events" }),
    ]);
    return { tab, workload, pods, history, usage: tab === "" ? await loadUsage(workload) : null };
  }

  /** @param {Api.Workload} workload */
  function loadUsage({ startedAt, completedAt, deletedAt }) {
    if (!startedAt) return null;
    const [start, end] = [Date.parse(startedAt) - 10_000, new Date(completedAt ?? deletedAt ?? Date.now()).getTime()];
    const numberOfSamples = Math.max(2, Math.min(60, Math.floor((end - start) / 10_000)));
    const metricType = ["GPU_ALLOCATION", "GPU_UTILIZATION", "GPU_MEMORY_UTILIZATION"];
    return loadMetrics("workloads", page.params.id, { metricType, start, end, numberOfSamples }).catch((error) =>
      String(error.message)
    );
  }

  /** @param {Loaded<typeof load>} data */
  function view({ tab, workload, pods, history, usage }) {
    if (tab !== "logs") logs.stop();
    const content = {
      "": () => [card("", summary(workload)), h(".workload-columns", timeline(history), usageCard(usage))],
      pods: () => podsCard(pods),
      events: () => eventsCard(history),
      logs: () => logs.view(pods.pods),
    };
    return [
      h("a.back", { href: "/workloads" }, "← Workloads"),
      heading(
        [workload.name, phaseBadge(workload.phase, workload.deletedAt)],
        `${workload.type} in ${workload.projectName || workload.namespace}`,
        actions(workload, page),
      ),
      statusNotice(workload),
      buttonGroup("tab", "Section", Object.entries(TABS), { chosen: tab, choose: showTab }),
      content[tab](),
    ];
  }

  return { title: (/** @type {Loaded<typeof load>} */ data) => data.workload.name, load, view };
}

/** Why it is pending, idle or failed, which is shown before anything else. @param {Api.Workload} workload */
function statusNotice(workload) {
  const { explanation, phase, phaseMessage, position, lastEviction, idleSeconds } = workload;
  if (workload.deletedAt) return null;
  if (idleSeconds >= IDLE_SECONDS) {
    return notice("warn", `Its GPUs have been idle for ${duration(idleSeconds)}. Suspend it to let others use them.`);
  }
  const evicted = lastEviction &&
    phase === "Pending" &&
    h("p", badge("Preempted", "bad"), " ", lastEviction.message, ", ", ago(lastEviction.at));
  if (!explanation) {
    return (phaseMessage || evicted) && notice(phase === "Failed" ? "bad" : "", evicted, capitalise(phaseMessage));
  }
  const { remedy, startEstimateMs } = explanation;
  const [first, ...others] = phaseMessage
    .split(/\. (?:Position \d+ in its queue|To start it|Estimated start)/)[0]
    .split("; ");
  return h(
    "section.notice.warn.why",
    h("h2", phase === "Pending" ? "Why it waits" : "Why some of it waits"),
    h("p.reason", first),
    others.length > 0 && h("ul", others.map((text) => h("li", capitalise(text)))),
    evicted,
    definitionList({
      Position: position && `${position} in queue ${workload.queue}`,
      Pool: workload.nodePool,
      "Waiting for": phase === "Pending" && duration(secondsSince(workload.phaseUpdatedAt)),
      "Estimated start": startEstimateMs && `by ${dateTime(startEstimateMs)}`,
    }),
    remedy && h("p", h("strong", "To start it: "), remedy),
  );
}

/** @param {Api.Workload} workload */
function summary(workload) {
  const { gpu, gpuMemory, cpu, cpuMemory } = workload.workloadRequestedResources;
  const { id, nodes } = workload;
  const where = nodes.length > 1 ? count(nodes.length, "node") : nodes[0];
  return definitionList({
    GPUs: `${number(workload.allocatedResources.gpu)} of ${number(gpu.request)}`,
    "GPU memory": gpuMemory?.request,
    Pods: `${workload.runningPods} of ${workload.requestedPods.number} running`,
    CPUs: cpu.request > 0 && number(cpu.request),
    Memory: parseFloat(cpuMemory.request) > 0 && cpuMemory.request,
    "Runs on": where && h("a", { href: `/map?workload=${id}` }, where),
    Pool: workload.nodePool,
    Priority: workload.priority !== null &&
      `${workload.priorityClassName} ${workload.priority}, ${workload.preemptible ? "" : "not "}preemptible`.trim(),
    "Time running": workload.startedAt && duration(workload.totalRunningTimeSeconds),
    Submitted: ago(workload.createdAt),
    By: workload.submittedBy,
    Department: workload.departmentName,
    Image: workload.images.join(", "),
  });
}

/** @param {Api.Get<"workloads/id/history">} history */
function eventsCard({ records, next }) {
  const events = table(records.flatMap(({ spec }) => spec.event ?? []), [
    { label: "When", cell: (event) => ago(event.createdAt) },
    { label: "Reason", cell: (event) => badge(event.reason, event.type === "Warning" ? "warn" : "") },
    { label: "Object", cell: (event) => event.involvedObject.name },
    { label: "Message", kind: "wide", cell: (event) => [event.message, event.count > 1 && ` (${event.count} times)`] },
  ], { empty: emptyState("There are no events") });
  return card("", events, next !== null && h("p.muted", "The latest are shown."));
}

/** @param {Api.Get<"workloads/id/history">} history */
function timeline({ records, next }) {
  const steps = records.map(({ meta, spec: { event, phaseUpdate } }) => {
    const what = event && (event.reason === "Evicted" ? badge("Preempted", "bad") : badge(event.reason));
    const text = phaseUpdate?.phaseMessage ?? event?.message;
    const label = phaseUpdate ? phaseBadge(phaseUpdate.phase) : what;
    return h("li", ago(meta.creationTimestamp), h("div", label, h("p.muted.clipped", { title: text }, text)));
  });
  return card(
    "Timeline",
    records.length
      ? h("ol.timeline", { tabindex: 0, "aria-label": "Newest first" }, steps)
      : emptyState("Nothing has been recorded yet"),
    next !== null && h("p.muted", `The latest ${MAX_STEPS} are shown.`),
  );
}

/** @param {Record<string, Point[]> | string | null} usage */
function usageCard(usage) {
  if (!usage) return card("Use", emptyState("It has not run yet"));
  if (typeof usage === "string") return card("Use", notice("warn", capitalise(usage)));
  const busy = [
    { label: "GPU utilisation", tone: "busy", points: usage.GPU_UTILIZATION },
    { label: "GPU memory used", tone: "borrowed", points: usage.GPU_MEMORY_UTILIZATION, dashed: true },
  ];
  return card(
    "Use",
    timeChart("Utilisation over time", busy, { percent: true }),
    timeChart("GPUs over time", [{ label: "GPUs allocated", tone: "allocated", points: usage.GPU_ALLOCATION }]),
  );
}

/** @param {Api.Get<"workloads/id/pods">} list */
function podsCard({ pods, next }) {
  /** @param {typeof pods[0]} pod */
  const ending = ({ exitCode, reason, message }) =>
    joinText([exitCode !== null && `Exit code ${exitCode}`, reason, message]);
  const list = table(pods, [
    { label: "Pod", cell: (pod) => pod.name },
    { label: "Status", cell: (pod) => phaseBadge(pod.k8sPhase, pod.deletedAt) },
    { label: "Node", cell: (pod) => pod.nodeName ?? "–" },
    { label: "GPUs", kind: "number", cell: (pod) => number(pod.requestedResources.gpu.request) },
    { label: "Started", cell: (pod) => ago(pod.startedAt) },
    { label: "How it ended", kind: "wide", cell: ending },
    {
      kind: "actions",
      cell: (pod) => !pod.deletedAt && pod.nodeName && button("Logs", () => showTab("logs", pod.name)),
    },
  ], { empty: emptyState("It has no pods") });
  return card("", list, next !== null && h("p.muted", `The newest ${MAX_PODS} are shown.`));
}
