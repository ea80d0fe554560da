// The cards beside the submit form: the dry run's result, and the policy's other settings.

import { h } from "../../lib/dom.js";
import { capitalise, count } from "../../lib/format.js";
import { settingsText } from "../../lib/policies.js";
import { card, notice } from "../../ui/components.js";
import { affectedWorkloads } from "../../ui/dry-run.js";
import { isInForm } from "./form.js";

/** @import { Preview } from "../../lib/preview.js" */
/** @import { Draft } from "./draft.js" */

const NAMED_NODES = 4;
const ADVICE = "Choose an image, a template or an environment to see whether it would start.";

/** @param {Preview<Api.DryRun>} preview */
export function previewCard({ result, error, waiting, isUnavailable }) {
  function outcome() {
    if (error && isUnavailable) return verdict("warn", "No preview", error.message);
    if (error) return verdict("bad", "It would be refused", error.message);
    return result ? outcomeOf(result) : h("p.muted", waiting ? "Asking the scheduler…" : ADVICE);
  }
  const props = { class: waiting && "stale", "aria-live": "polite", "aria-busy": waiting };
  return card("If you submit now", h(".preview", props, outcome()));
}

/** @param {string} tone @param {string} title @param {string} text */
const verdict = (tone, title, text) => notice(tone, h("strong", title), h("p", text));

/** @param {Api.DryRun} result */
function outcomeOf(result) {
  const { wouldStart, pods, startingPods, nodePool, nodes, borrowedGpus, message, evicts, starts } = result;
  if (!wouldStart) return verdict("warn", "It would wait", capitalise(message));
  const more = nodes.length > NAMED_NODES ? ` and ${nodes.length - NAMED_NODES} more` : "";
  const which = startingPods < pods ? `${startingPods} of its ${pods} pods` : count(pods, "pod");
  const where = `in pool ${nodePool}, on ${nodes.slice(0, NAMED_NODES).join(", ")}${more}`;
  const borrowed = `${count(borrowedGpus, "GPU")} beyond the project's quota`;
  return [
    verdict("good", "It would start now", `${which} ${where}.`),
    message && h("p", capitalise(message)),
    borrowedGpus > 0
      ? notice("warn", `It would borrow ${borrowed}, so it may be preempted when others need them.`)
      : h("p.muted", "It would borrow no GPUs."),
    evicts.length + starts.length > 0 ? affectedWorkloads(result) : h("p.muted", "Nothing would be evicted."),
  ];
}

/** @param {Draft} draft */
export function policyCard(draft) {
  const others = Map.groupBy(draft.origins.filter((origin) => !isInForm(draft, origin)), ({ field }) => field);
  const mountable = [...draft.assets.sources, ...draft.assets.volumes];
  /** @param {[string, Api.PolicyOrigin[]]} setting */
  const line = ([path, origins]) =>
    h("div", { key: path }, h("dt", h("code", path)), h("dd.muted", capitalise(settingsText(origins, mountable))));
  return others.size > 0 && card("The policy also says", h("dl.policy-settings", [...others].map(line)));
}
