// Submitting a workload. The API judges every draft in a dry run, so the form repeats none of its checks.

import { all, get, post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { sentence } from "../../lib/format.js";
import { Preview } from "../../lib/preview.js";
import { go } from "../../lib/routes.js";
import { may } from "../../lib/session.js";
import { toast } from "../../ui/dialogs.js";
import { field } from "../../ui/fields.js";
import { card, empty, heading, notice, segments, workloadLink } from "../../ui/parts.js";
import { loadAssets } from "../../lib/assets.js";
import { policyPath, TYPES } from "../../ui/policy-words.js";
import { blame } from "../../lib/specs.js";
import { Draft } from "./draft.js";
import { foldedFields, isFolded, sizeFields, whatFields } from "./form.js";
import { policyCard, previewCard } from "./preview.js";

const LAST_PROJECT = "muster-project";
const ASK_AGAIN_MS = 15_000;
const PURPOSES = {
  training: "Runs until it is done.",
  workspace: "A notebook or an editor that stays up.",
  distributed: "Several workers that start together.",
  inference: "Serves a model.",
};

const placeOf = (project) => ({ projectId: project.id, departmentId: project.parentId });
const typesIn = (project) => Object.keys(TYPES).filter((type) => may("create", TYPES[type].right, placeOf(project)));

export default function submit(page) {
  let [draft, copied, choices] = [null, null, null];
  let [unfolded, busy, failure] = [false, false, null];
  const preview = new Preview();
  const timer = setInterval(() => document.hidden || busy || !preview.allows || ask(), ASK_AGAIN_MS);
  page.signal.addEventListener("abort", () => clearInterval(timer));

  async function load() {
    const { copy, start = "", ...wanted } = page.query;
    choices ??= await Promise.all([
      all("org-unit/projects", "projects"),
      may("read", "nodepools") ? all("node-pools", "nodepools") : [],
    ]);
    const [next, source] = draft && copy === copied?.id ? [draft, copied] : await begin(copy, start);
    const projects = choices[0]
      .filter((each) => typesIn(each).some((type) => !source || type === source.type))
      .sort((a, b) => a.name.localeCompare(b.name));
    const names = [wanted.project, next.project?.name, source?.projectName, localStorage.getItem(LAST_PROJECT)];
    const project = names.map((name) => projects.find((each) => each.name === name)).find(Boolean) ?? projects[0];
    if (!project) return { projects };
    const types = source ? [source.type] : typesIn(project);
    const type = types.includes(wanted.type) ? wanted.type : types[0];
    const [assets, origins] = await Promise.all([loadAssets(placeOf(project)), originsFor(project, type)]);
    // Only now, since the page may be drawn at any moment, and cannot draw a draft that has no project.
    [draft, copied] = [next, source];
    draft.enter({ project, type, assets, origins });
    draft.values.project = page.query.project === wanted.project ? project.name : page.query.project;
    ask();
    return { projects, types, pools: choices[1] };
  }

  const path = () => `workloads/${TYPES[draft.type].path}`;
  const blamed = () => blame(failure ?? preview.error, ["name", "nodePools", "environmentVariables", ...draft.paths]);

  function ask() {
    async function question() {
      const request = draft.request();
      if (page.signal.aborted || !(request.spec.image ?? draft.inherited("image"))) return null;
      return post(path(), request.name ? request : { ...request, name: "preview", useGivenNameAsPrefix: true }, {
        dryRun: true,
      });
    }
    preview.ask(question, showOutcome);
  }

  function showOutcome() {
    unfolded ||= isFolded(blamed().name ?? "");
    page.redraw();
  }

  function oninput({ target }) {
    failure = null;
    draft.suggest();
    if (["project", "start"].includes(target.name)) page.setQuery({ [target.name]: target.value });
    else ask();
    page.redraw();
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    [busy, failure] = [true, null];
    page.redraw();
    try {
      // What is no number reads as empty, and would take its default.
      const garbled = [...event.target.elements].find(({ validity }) => validity.badInput);
      if (garbled) throw new Error(`${garbled.name}: it is not a number`);
      // A project or a type may have been chosen a moment ago.
      if (draft.values.project !== draft.project.name || (page.query.type ?? draft.type) !== draft.type)
        await page.refresh();
      if (page.error) throw page.error;
      if (!draft.values.name.trim()) throw new Error("name: give it a name");
      const { name, workloadId } = await post(path(), draft.request());
      localStorage.setItem(LAST_PROJECT, draft.project.name);
      toast(`Submitted ${name}.`);
      if (!page.signal.aborted) go(`/workloads/${workloadId}`);
    } catch (error) {
      [busy, failure] = [false, error];
      showOutcome();
      document.querySelector("main [aria-invalid]")?.focus();
    }
  }

  function view({ projects, types, pools }) {
    if (!projects.length)
      return empty("There is no project that you may submit this to", "Ask an administrator for a role in one.");
    const fault = blamed();
    const typeLabels = Object.fromEntries(types.map((type) => [type, TYPES[type].label]));
    const fold = () => ((unfolded = !unfolded), page.redraw());
    const form = card(
      "",
      h(
        ".kind",
        segments("Type", typeLabels, draft.type, (type) => ((failure = null), page.setQuery({ type }))),
        h("span.muted", PURPOSES[draft.type]),
      ),
      h(
        ".fields",
        field(draft.values, "project", "Project", {
          type: "select",
          options: projects.map(({ name }) => [name, name]),
        }),
        field(draft.values, "name", "Name", {
          maxlength: 63,
          hint: "Lower-case letters, digits and dashes.",
          error: fault.name === "name" && sentence(fault.problem),
        }),
      ),
      whatFields(draft, fault),
      sizeFields(draft, fault),
      h(
        "button.fold",
        { type: "button", "aria-expanded": unfolded, onclick: fold },
        "CPU, memory, priority, pool, variables and data",
      ),
      unfolded && h(".stack", foldedFields(draft, fault, pools)),
      copied && draft.kept.length > 0 && h("p.muted", `Kept as they were: ${draft.kept.join(", ")}.`),
      failure && !fault.name && notice("bad", failure.message),
      h("footer", h("button.primary", { disabled: busy }, "Submit")),
    );
    return [
      heading("Submit a workload", copied && ["A copy of ", workloadLink(copied, { apart: true })]),
      h(
        ".submit",
        h("form", { novalidate: true, oninput, onsubmit }, form),
        h("aside.stack", previewCard(preview), policyCard(draft)),
      ),
    ];
  }

  return { title: "Submit", load, view, still: true };
}

/** A draft, and the workload that it is a copy of, if any. */
async function begin(id, start) {
  const draft = new Draft();
  draft.values.start = id ? "" : start;
  if (!id) return [draft, null];
  const workload = await get(`workloads/${encodeURIComponent(id)}`);
  const type = workload.type.toLowerCase();
  const original = TYPES[type] && (await get(`workloads/${TYPES[type].path}/${workload.id}`));
  if (!original?.spec.image)
    throw new Error(`${workload.name} was not submitted through Muster's API, so it has no spec to copy`);
  draft.copy(original);
  return [draft, { ...workload, id, type }];
}

/** What binds the workers. A project with no policy for distributed training holds it to the one for training. */
async function originsFor(project, type) {
  if (!may("read", "policies", placeOf(project))) return [];
  const { origins, effectiveUpdatedAt } = await get(policyPath(type), { scope: "project", projectId: project.id });
  if (type === "distributed" && !effectiveUpdatedAt) return originsFor(project, "training");
  return origins
    .filter(({ field: path }) => !path.startsWith("master."))
    .map((origin) => ({ ...origin, field: origin.field.replace(/^worker\./, "") }));
}
