// The buttons on a workload's page: connect, suspend, resume, copy and delete.

import { get, post, remove } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { capitalise } from "../../lib/format.js";
import { navigate } from "../../lib/routes.js";
import { may } from "../../lib/session.js";
import { actionButton } from "../../ui/actions.js";
import { button } from "../../ui/components.js";
import { confirm, dialog, toast } from "../../ui/dialogs.js";

/** @type {Record<string, "trainings" | "workspaces" | "inferences">} */
const RESOURCES = { Train: "trainings", Build: "workspaces", Deploy: "inferences" };

/** @param {Api.Workload} workload @param {Page} page */
export function actions(workload, page) {
  const { id, name, phase, deletedAt } = workload;
  const resource = RESOURCES[workload.category];
  // The route of its type needs only the permission for that type, which is all that some roles have.
  const path = /** @type {const} */ (`workloads/${workload.type === "Distributed" ? "distributed" : resource}/${id}`);
  const isActive = !deletedAt && !["Completed", "Failed", "Deleting"].includes(phase);
  const isRunning = isActive && ["Running", "Degraded"].includes(phase);

  const consequence = "Its pods are stopped and its GPUs freed. What they have not saved is lost.";
  const suspend = () => post(`${path}/suspend`).then(() => toast(`Suspending ${name}.`));
  const resume = () => post(`${path}/resume`).then(() => toast(`Resuming ${name}.`));
  const suspendOrResume = phase === "Stopped"
    ? actionButton("Resume", "", resume)
    : actionButton("Suspend", "", () => confirm(`Suspend ${name}?`, consequence, "Suspend", suspend));
  const destroy = () =>
    confirm(`Delete ${name}?`, "Its pods and their logs are removed. Its history stays.", "Delete", async () => {
      await remove(path);
      toast(`Deleting ${name}.`);
      if (!page.signal.aborted) navigate("/workloads");
    });
  const mayCopy = workload.source === "Control-plane" && may("create", resource);

  return [
    isRunning && may("create", "workload-access", workload) && actionButton("Connect", "", () => connect(workload)),
    isActive && may("update", resource, workload) && suspendOrResume,
    mayCopy && h("a.button", { href: `/submit?copy=${id}` }, "Copy"),
    !deletedAt && may("delete", resource, workload) && button("Delete", destroy),
  ];
}

/** @param {Api.Workload} workload */
async function connect({ id, name, projectName }) {
  const { urls, conflict } = await get(`workloads/${id}/urls`)
    .then(({ urls }) => ({ urls, conflict: "" }))
    .catch((error) => {
      if (error.status !== 409) throw error;
      return { urls: [], conflict: String(error.message) };
    });
  // Where tools have no URL, the API gives the reason, the command, and the addresses that it opens.
  const [why, forward, ...addresses] = conflict.split("\n");
  /** @param {string} href */
  const local = (href) => h("p", { key: href }, h("a", { href, target: "_blank", rel: "noreferrer" }, href));
  const target = `${name}${projectName && ` -p ${projectName}`}`;
  /** @param {typeof urls[0]} url */
  const open = ({ link, toolName, name: port }) =>
    h("a.button.primary", { href: link, target: "_blank", rel: "noreferrer" }, `Open ${toolName || port}`);
  return dialog({
    title: `Connect to ${name}`,
    view: () => [
      urls.length > 0 && [h(".actions", urls.map(open)), h("p.muted", "Each link works once, within a minute.")],
      why && h("p", `${capitalise(why)}.`),
      forward && [h("pre.commands", forward), addresses.filter((each) => each.startsWith("http://")).map(local)],
      h("h3", "From a terminal"),
      h("pre.commands", `muster bash ${target}${forward ? "" : `\nmuster port-forward ${target} --port 8888`}`),
    ],
  });
}
