// The Logs tab of a workload, which follows its output while the tab is visible.

import { streamLines } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { capitalise } from "../../lib/format.js";
import { getQuery, setQuery } from "../../lib/routes.js";
import { button, card, notice } from "../../ui/components.js";
import { choicesByName, dropdown } from "../../ui/filters.js";

const TAIL_LINES = 1000;
const MAX_CHARACTERS = 500_000;
// deno-lint-ignore no-control-regex
const ESCAPES = /\x1b\[[0-9;?]*[A-Za-z]/g;
/** What a progress bar has written over. */
const OVERWRITTEN = /^.*\r(?=.)/gm;

export class Logs {
  /** @type {AbortController | null} */
  #controller = null;
  #source = "";
  #text = "";
  /** @type {{ tone: string, text: string } | null} */
  #notice = null;

  /** @param {Page} page */
  constructor(page) {
    this.page = page;
    // A browser keeps six connections to a host at most, so hidden tabs must not hold one each.
    const onchange = () => (document.hidden ? this.stop() : page.redraw());
    document.addEventListener("visibilitychange", onchange, { signal: page.signal });
  }

  stop() {
    this.#controller?.abort();
    this.#source = "";
  }

  /** @param {Api.Get<"workloads/id/pods">["pods"]} pods */
  view(pods) {
    const { pod = "", container = "" } = getQuery();
    if (!document.hidden && this.#source !== `${pod}/${container}`) this.#follow(pod, container);
    const present = pods.filter(({ deletedAt }) => !deletedAt);
    const containers = choicesByName((present.find(({ name }) => name === pod) ?? present[0])?.containers ?? []);
    /** @param {string} name */
    const choose = (name) => setQuery({ pod: name, container: "" });
    const podFilter = dropdown("pod", "Pod", [["", "The leader"], ...choicesByName(present)], { choose });
    const containerFilter = dropdown("container", "Container", [["", "The first container"], ...containers]);
    const retry = button("Try again", () => (this.stop(), this.page.redraw()));
    return card(
      ["Logs", present.length > 1 && podFilter, containers.length > 1 && containerFilter],
      this.#notice && notice(this.#notice.tone, capitalise(this.#notice.text), this.#notice.tone && [" ", retry]),
      h("pre.log", { tabindex: 0, "aria-label": "Output", draw: (element) => this.#draw(element) }),
    );
  }

  /** It keeps to the end, unless the reader has scrolled away from it. @param {Element} element */
  #draw(element) {
    if (element.textContent === this.#text) return;
    const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 20;
    const shown = element.textContent;
    if (this.#text.startsWith(shown)) element.append(this.#text.slice(shown.length));
    else element.textContent = this.#text;
    if (atEnd) element.scrollTop = element.scrollHeight;
  }

  /** @param {string} pod @param {string} container */
  async #follow(pod, container) {
    this.stop();
    this.#controller = new AbortController();
    [this.#source, this.#text, this.#notice] = [`${pod}/${container}`, "", null];
    const signal = AbortSignal.any([this.#controller.signal, this.page.signal]);
    const decoder = new TextDecoder();
    /** @type {Api.Query<"GET", "workloads/id/logs">} */
    const query = { follow: true, tail: TAIL_LINES, pod, container };
    let ended = false;
    try {
      for await (const batch of streamLines(`workloads/${this.page.params.id}/logs`, query, signal)) {
        for (const event of batch.map((line) => JSON.parse(line))) ended = this.#handleEvent(event, decoder);
        this.page.redraw();
      }
      if (!ended) throw new Error("the log was cut off");
    } catch (error) {
      if (signal.aborted) return;
      this.#notice = { tone: "warn", text: error.message };
      this.page.redraw();
    }
  }

  /** @param {{ type: string, text?: string, data?: string }} event @param {TextDecoder} decoder */
  #handleEvent({ type, text = "", data }, decoder) {
    if (type === "error") throw new Error(text);
    if (type === "log") {
      const bytes = data && Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
      const output = bytes ? decoder.decode(bytes, { stream: true }) : text;
      const lastLine = this.#text.lastIndexOf("\n") + 1;
      const end = (this.#text.slice(lastLine) + output).replace(ESCAPES, "").replace(OVERWRITTEN, "");
      const all = this.#text.slice(0, lastLine) + end;
      [this.#text, this.#notice] = [all.length > MAX_CHARACTERS ? all.slice(-MAX_CHARACTERS / 2) : all, null];
    } else if (text) {
      this.#notice = { tone: "", text };
    }
    return type === "end";
  }
}
