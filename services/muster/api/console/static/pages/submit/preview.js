// What stands beside the form: what a submission would do, and what else its policy holds it to.

import { h } from "../../lib/dom.js";
import { count, sentence } from "../../lib/format.js";
import { effects } from "../../ui/effects.js";
import { card, notice } from "../../ui/parts.js";
import { settingsText } from "../../ui/policy-words.js";
import { isInForm } from "./form.js";

const NAMED_NODES = 4;

export function previewCard({ result, error, waiting, isUnanswered }) {
  const idle = h(
    "p.muted",
    waiting ? "Asking the scheduler…" : "Choose an image, a template or an environment to see whether it would start.",
  );
  const outcome = error ? refusal(error, isUnanswered) : result ? verdict(result) : idle;
  return card(
    "If you submit now",
    h(".preview", { class: waiting && "stale", "aria-live": "polite", "aria-busy": waiting }, outcome),
  );
}

function refusal({ message }, unknown) {
  return notice(unknown ? "warn" : "bad", h("strong", unknown ? "No preview" : "It would be refused"), h("p", message));
}

function verdict({ wouldStart, pods, startingPods, nodePool, nodes, borrowedGpus, message, evicts, starts }) {
  if (!wouldStart) return notice("warn", h("strong", "It would wait"), h("p", sentence(message)));
  const more = nodes.length > NAMED_NODES ? ` and ${nodes.length - NAMED_NODES} more` : "";
  const which = startingPods < pods ? `${startingPods} of its ${pods} pods` : count(pods, "pod");
  return [
    notice(
      "good",
      h("strong", "It would start now"),
      h("p", `${which} in pool ${nodePool}, on ${nodes.slice(0, NAMED_NODES).join(", ")}${more}.`),
    ),
    message && h("p", sentence(message)),
    borrowedGpus > 0
      ? notice(
          "warn",
          `It would borrow ${count(borrowedGpus, "GPU")} beyond the project's quota, so it may be preempted when others need them.`,
        )
      : h("p.muted", "It would borrow no GPUs."),
    evicts.length + starts.length > 0 ? effects({ evicts, starts }) : h("p.muted", "Nothing would be evicted."),
  ];
}

export function policyCard(draft) {
  const others = Map.groupBy(
    draft.origins.filter((origin) => !isInForm(draft, origin)),
    ({ field }) => field,
  );
  const mountable = [...draft.assets.sources, ...draft.assets.volumes];
  const line = ([path, origins]) =>
    h("div", { key: path }, h("dt", h("code", path)), h("dd.muted", sentence(settingsText(origins, mountable))));
  return others.size > 0 && card("The policy also says", h("dl.also", [...others].map(line)));
}
