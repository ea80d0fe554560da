// A workload's output, followed for as long as its tab is shown.

import { lines } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { sentence } from "../../lib/format.js";
import { card, notice, picker } from "../../ui/parts.js";

const TAIL_LINES = 1000;
const MOST_CHARACTERS = 500_000;
const ESCAPES = /\x1b\[[0-9;?]*[A-Za-z]/g;
/** What a progress bar has written over. */
const OVERWRITTEN = /^.*\r(?=.)/gm;

export class Logs {
  #stopper = null;
  #source = null;
  #text = "";
  #remark = null;

  constructor(page, path) {
    [this.page, this.path] = [page, path];
    // A browser keeps six connections to a host at most, so hidden tabs must not hold one each.
    const onchange = () => (document.hidden ? this.stop() : page.redraw());
    document.addEventListener("visibilitychange", onchange, { signal: page.signal });
  }

  stop() {
    this.#stopper?.abort();
    this.#source = null;
  }

  view(pods) {
    const { pod = "", container = "" } = this.page.query;
    if (!document.hidden && this.#source !== `${pod}/${container}`) this.#follow(pod, container);
    const present = pods.filter(({ deletedAt }) => !deletedAt);
    const containers = (present.find(({ name }) => name === pod) ?? present[0])?.containers ?? [];
    const choices = (first, items) => [["", first], ...items.map(({ name }) => [name, name])];
    return card(
      [
        "Logs",
        present.length > 1 &&
          picker("Pod", choices("The leader", present), pod, (name) =>
            this.page.setQuery({ pod: name, container: "" }),
          ),
        containers.length > 1 &&
          picker("Container", choices("The first container", containers), container, (name) =>
            this.page.setQuery({ container: name }),
          ),
      ],
      this.#remark &&
        notice(
          this.#remark.tone,
          sentence(this.#remark.text),
          this.#remark.tone && [" ", h("button", { onclick: () => (this.stop(), this.page.redraw()) }, "Try again")],
        ),
      h("pre.log", { tabindex: 0, "aria-label": "Output", draw: (element) => this.#draw(element) }),
    );
  }

  /** It keeps to the end, unless the reader has scrolled away from it. */
  #draw(element) {
    if (element.textContent === this.#text) return;
    const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 20;
    const shown = element.textContent;
    if (this.#text.startsWith(shown)) element.append(this.#text.slice(shown.length));
    else element.textContent = this.#text;
    if (atEnd) element.scrollTop = element.scrollHeight;
  }

  async #follow(pod, container) {
    this.stop();
    [this.#stopper, this.#source, this.#text, this.#remark] = [new AbortController(), `${pod}/${container}`, "", null];
    const signal = AbortSignal.any([this.#stopper.signal, this.page.signal]);
    const decoder = new TextDecoder();
    let ended = false;
    try {
      for await (const batch of lines(
        `${this.path}/logs`,
        { follow: true, tail: TAIL_LINES, pod, container },
        signal,
      )) {
        for (const event of batch.map((line) => JSON.parse(line))) ended = this.#take(event, decoder);
        this.page.redraw();
      }
      if (!ended) throw new Error("the log was cut off");
    } catch (error) {
      if (signal.aborted) return;
      this.#remark = { tone: "warn", text: error.message };
      this.page.redraw();
    }
  }

  #take({ type, text = "", data }, decoder) {
    if (type === "error") throw new Error(text);
    if (type === "log") {
      const bytes = data && Uint8Array.from(atob(data), (sign) => sign.charCodeAt(0));
      const output = bytes ? decoder.decode(bytes, { stream: true }) : text;
      const lastLine = this.#text.lastIndexOf("\n") + 1;
      const end = (this.#text.slice(lastLine) + output).replace(ESCAPES, "").replace(OVERWRITTEN, "");
      const all = this.#text.slice(0, lastLine) + end;
      [this.#text, this.#remark] = [all.length > MOST_CHARACTERS ? all.slice(-MOST_CHARACTERS / 2) : all, null];
    } else if (text) {
      this.#remark = { tone: "", text };
    }
    return type === "end";
  }
}
