// What can be done to a workload.

import { get, post, remove } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { go } from "../../lib/routes.js";
import { may } from "../../lib/session.js";
import { attempt, confirm, dialog, toast } from "../../ui/dialogs.js";

const KINDS = { Train: "trainings", Build: "workspaces", Deploy: "inferences" };

export function actions(workload, page) {
  const { id, name, phase, deletedAt } = workload;
  const kind = KINDS[workload.category];
  // The route of its purpose needs only the right for that purpose, which is all that some roles have.
  const path = `workloads/${workload.type === "Distributed" ? "distributed" : kind}/${id}`;
  const button = (label, onclick) => h("button", { key: label, onclick }, label);
  const done = (text) => (toast(text), page.refresh());
  const live = !deletedAt && !["Completed", "Failed", "Deleting"].includes(phase);

  const suspend = () =>
    confirm(
      `Suspend ${name}?`,
      "Its pods are stopped and its GPUs freed. What they have not saved is lost.",
      "Suspend",
      () => post(`${path}/suspend`).then(() => done(`Suspending ${name}.`)),
    );
  const resume = () => attempt(() => post(`${path}/resume`).then(() => done(`Resuming ${name}.`)));
  const destroy = () =>
    confirm(`Delete ${name}?`, "Its pods and their logs are removed. Its history stays.", "Delete", async () => {
      await remove(path);
      toast(`Deleting ${name}.`);
      if (!page.signal.aborted) go("/workloads");
    });

  return [
    ["Running", "Degraded"].includes(phase) &&
      live &&
      may("create", "workload-access", workload) &&
      button("Connect", () => attempt(() => connect(workload))),
    live &&
      may("update", kind, workload) &&
      (phase === "Stopped" ? button("Resume", resume) : button("Suspend", suspend)),
    workload.source === "Control-plane" && may("create", kind) && h("a.button", { href: `/submit?copy=${id}` }, "Copy"),
    !deletedAt && may("delete", kind, workload) && button("Delete", destroy),
  ];
}

async function connect({ id, name, projectName }) {
  const { urls = [], refusal = "" } = await get(`workloads/${id}/urls`).catch((error) => {
    if (error.status !== 409) throw error;
    return { refusal: error.message };
  });
  // Where tools have no URL, the API gives the reason, the command, and the addresses that it opens.
  const [why, forward, ...addresses] = refusal.split("\n");
  const local = (href) => h("p", { key: href }, h("a", { href, target: "_blank", rel: "noreferrer" }, href));
  const target = `${name}${projectName && ` -p ${projectName}`}`;
  const open = ({ link, toolName, name: port }) =>
    h("a.button.primary", { href: link, target: "_blank", rel: "noreferrer" }, `Open ${toolName || port}`);
  return dialog({
    title: `Connect to ${name}`,
    view: () => [
      urls.length > 0 && [h(".actions", urls.map(open)), h("p.muted", "Each link works once, within a minute.")],
      why && h("p", `${why[0].toUpperCase()}${why.slice(1)}.`),
      forward && [h("pre.commands", forward), addresses.filter((each) => each.startsWith("http://")).map(local)],
      h("h3", "From a terminal"),
      h("pre.commands", `muster bash ${target}${forward ? "" : `\nmuster port-forward ${target} --port 8888`}`),
    ],
  });
}
