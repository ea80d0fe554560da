// The page that submits a workload. The API checks every draft in a dry run, so the form repeats none of its checks.

import { dryRun, get, getAll, post } from "../../lib/api.js";
import { loadAssets } from "../../lib/assets.js";
import { keysOf } from "../../lib/collections.js";
import { h } from "../../lib/dom.js";
import { policyPath, TYPES } from "../../lib/policies.js";
import { Preview } from "../../lib/preview.js";
import { getQuery, navigate, setQuery } from "../../lib/routes.js";
import { projectIds } from "../../lib/scopes.js";
import { may } from "../../lib/session.js";
import { fieldError } from "../../lib/specs.js";
import { button, card, emptyState, heading, muted, notice, workloadLink } from "../../ui/components.js";
import { toast } from "../../ui/dialogs.js";
import { field, selectField } from "../../ui/fields.js";
import { buttonGroup, choicesByName } from "../../ui/filters.js";
import { Draft } from "./draft.js";
import { advancedFields, imageFields, isAdvanced, sizeFields } from "./form.js";
import { policyCard, previewCard } from "./preview.js";

const LAST_PROJECT = "muster-project";
const PREVIEW_AGAIN_MS = 15_000;
const ADVANCED = "CPU, memory, priority, pool, variables and data";
const DESCRIPTIONS = {
  training: "Runs until it is done.",
  workspace: "A notebook or an editor that stays up.",
  distributed: "Several workers that start together.",
  inference: "Serves a model.",
};

/** @param {Api.Project} project */
const typesIn = (project) => keysOf(TYPES).filter((type) => may("create", TYPES[type].resource, projectIds(project)));

/** @param {Page} page */
export default function submit(page) {
  /** Undefined until the first load that finds a project. @type {Draft} */
  let draft;
  /** @type {Loaded<typeof loadCopy> | undefined} */
  let copied;
  /** @type {[Api.Project[], Api.Pool[]] | undefined} */
  let choices;
  /** @type {Error | null} */
  let failure = null;
  let [expanded, busy] = [false, false];
  const preview = new Preview(sendDryRun);
  const requestPreview = () => preview.ask(showOutcome);
  const previewAgain = () => document.hidden || busy || !preview.allowsSaving || requestPreview();
  const timer = setInterval(previewAgain, PREVIEW_AGAIN_MS);
  page.signal.addEventListener("abort", () => clearInterval(timer));

  async function load() {
    const { copy, start = "", ...wanted } = getQuery();
    choices ??= await Promise.all([
      getAll("org-unit/projects", "projects"),
      may("read", "nodepools") ? getAll("node-pools", "nodepools") : [],
    ]);
    const isSameDraft = draft && copy === copied?.id;
    const source = isSameDraft ? copied : copy ? await loadCopy(copy) : undefined;
    const projects = choices[0]
      .filter((each) => typesIn(each).some((type) => !source || type === source.type))
      .sort((a, b) => a.name.localeCompare(b.name));
    const lastUsed = localStorage.getItem(LAST_PROJECT);
    const names = [wanted.project, isSameDraft && draft.project.name, source?.projectName, lastUsed];
    const project = names.map((name) => projects.find((each) => each.name === name)).find(Boolean) ?? projects[0];
    if (!project) return { projects, types: [], pools: [] };
    const types = source ? [source.type] : typesIn(project);
    const type = types.find((each) => each === wanted.type) ?? types[0];
    const [assets, origins] = await Promise.all([loadAssets(projectIds(project)), originsFor(project, type)]);
    const target = { project, type, assets, origins };
    if (!isSameDraft) {
      [draft, copied] = [new Draft(target), source];
      if (source) draft.copy(source.submission);
      else draft.values.start = start;
    }
    draft.setTarget(target);
    draft.values.project = getQuery().project === wanted.project ? project.name : getQuery().project;
    requestPreview();
    return { projects, types, pools: choices[1] };
  }

  const path = () => /** @type {const} */ (`workloads/${TYPES[draft.type].path}`);
  const invalidField = () =>
    fieldError(failure ?? preview.error, ["name", "nodePools", "environmentVariables", ...draft.paths]);

  function sendDryRun() {
    const request = draft.request();
    if (page.signal.aborted || !(request.spec.image ?? draft.inherited("image"))) return null;
    return dryRun("POST", path(), request.name ? request : { ...request, name: "preview", useGivenNameAsPrefix: true });
  }

  function showOutcome() {
    expanded ||= isAdvanced(invalidField().name ?? "");
    page.redraw();
  }

  /** @param {{ target: HTMLInputElement }} event */
  function oninput({ target }) {
    failure = null;
    draft.fillSuggestions();
    if (["project", "start"].includes(target.name)) setQuery({ [target.name]: target.value });
    else requestPreview();
    page.redraw();
  }

  /** @param {Event & { target: HTMLFormElement }} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    [busy, failure] = [true, null];
    page.redraw();
    try {
      // What is no number reads as empty, and would take its default.
      const notANumber = [...event.target.querySelectorAll("input")].find(({ validity }) => validity.badInput);
      if (notANumber) throw new Error(`${notANumber.name}: it is not a number`);
      // A project or a type may have been chosen a moment ago.
      if (draft.values.project !== draft.project.name || (getQuery().type ?? draft.type) !== draft.type) {
        await page.refresh();
      }
      if (page.error) throw page.error;
      if (!draft.values.name.trim()) throw new Error("name: give it a name");
      const { name, workloadId } = await post(path(), draft.request());
      localStorage.setItem(LAST_PROJECT, draft.project.name);
      toast(`Submitted ${name}.`);
      if (!page.signal.aborted) navigate(`/workloads/${workloadId}`);
    } catch (error) {
      [busy, failure] = [false, error];
      showOutcome();
      /** @type {HTMLElement | null} */ (document.querySelector("main [aria-invalid]"))?.focus();
    }
  }

  /** @param {Loaded<typeof load>} data */
  function view({ projects, types, pools }) {
    if (!projects.length) {
      return emptyState("There is no project that you may submit this to", "Ask an administrator for a role in one.");
    }
    draft.invalid = invalidField();
    const typeLabels = types.map((type) => [type, TYPES[type].label]);
    const toggle = () => ((expanded = !expanded), page.redraw());
    /** @param {string} type */
    const choose = (type) => ((failure = null), setQuery({ type }));
    const typeButtons = buttonGroup("type", "Type", typeLabels, { chosen: draft.type, choose });
    const form = card(
      "",
      h(".kind", typeButtons, muted(DESCRIPTIONS[draft.type])),
      h(
        ".fields",
        selectField(draft.values, "project", "Project", choicesByName(projects)),
        field(draft.values, "name", "Name", {
          maxlength: 63,
          hint: "Lower-case letters, digits and dashes.",
          error: draft.errorOf("name"),
        }),
      ),
      imageFields(draft),
      sizeFields(draft),
      button(ADVANCED, toggle, { class: "expander", "aria-expanded": expanded }),
      expanded && h(".stack", advancedFields(draft, pools)),
      copied && draft.hiddenPaths.length > 0 && h("p.muted", `Kept as they were: ${draft.hiddenPaths.join(", ")}.`),
      failure && !draft.invalid.name && notice("bad", failure.message),
      h("footer", h("button.primary", { disabled: busy }, "Submit")),
    );
    const aside = h("aside.stack", previewCard(preview), policyCard(draft));
    return [
      heading("Submit a workload", copied && ["A copy of ", workloadLink(copied, { newTab: true })]),
      h(".submit", h("form", { novalidate: true, oninput, onsubmit }, form), aside),
    ];
  }

  return { title: "Submit", load, view, autoRefresh: false };
}

/** The workload that `?copy=` names, with what was submitted. @param {string} id */
async function loadCopy(id) {
  const workload = await get(`workloads/${encodeURIComponent(id)}`);
  const type = keysOf(TYPES).find((each) => each === workload.type.toLowerCase());
  const submission = type && (await get(`workloads/${TYPES[type].path}/${workload.id}`));
  if (!type || !submission?.spec.image) {
    throw new Error(`${workload.name} was not submitted through Muster's API, so it has no spec to copy`);
  }
  return { ...workload, id, type, submission };
}

/**
 * The policy's settings for the workers. Without a policy for distributed training, the one for training applies.
 * @param {Api.Project} project @param {WorkloadType} type @returns {Promise<Api.PolicyOrigin[]>}
 */
async function originsFor(project, type) {
  if (!may("read", "policies", projectIds(project))) return [];
  const { origins, effectiveUpdatedAt } = await get(policyPath(type), { scope: "project", projectId: project.id });
  if (type === "distributed" && !effectiveUpdatedAt) return originsFor(project, "training");
  return origins
    .filter(({ field: path }) => !path.startsWith("master."))
    .map((origin) => ({ ...origin, field: origin.field.replace(/^worker\./, "") }));
}
