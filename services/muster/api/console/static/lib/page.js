// The life of a page: load, show, keep fresh, and stop when the address changes.
//
// A page's module exports a function that takes a `Page` and returns
//   { title, load: async () => data, view: (data) => nodes, still }
// Its own state lives in that function's variables. Unless it is `still`, it is loaded again when an event arrives, and
// every few seconds for the figures that have no events. What is worth sharing goes in `page.query`.

import { withQuery } from "./api.js";
import { go } from "./routes.js";

const POLL_MS = 5000;
const SHORTEST_PAUSE_MS = 500;

export class Page {
  data = undefined;
  /** Why the last load failed. `data` is then what was loaded before, if anything. */
  error = null;
  content = null;
  #closed = new AbortController();
  #timer = null;
  #loading = null;
  #again = false;
  #restedAt = 0;

  constructor(params, redraw) {
    this.params = params;
    /** Show a change of the page's own state. */
    this.redraw = () => this.signal.aborted || redraw();
  }

  /** Aborted when the page is left. */
  get signal() {
    return this.#closed.signal;
  }

  get query() {
    return Object.fromEntries(new URLSearchParams(location.search));
  }

  /** Change some of the query, and load again. A dialog or a timer may call it after the page has been left. */
  setQuery(changes) {
    if (this.signal.aborted) return;
    go(withQuery(location.pathname, { ...this.query, ...changes }), { replace: true });
  }

  async open(module) {
    try {
      this.content = (await import(`../pages/${module}.js`)).default(this);
    } catch (error) {
      this.error = error;
      return this.redraw();
    }
    return this.refresh();
  }

  close() {
    this.#closed.abort();
    clearTimeout(this.#timer);
  }

  /** Load again. One load runs at a time, so that answers cannot overtake each other. */
  refresh() {
    this.#again = true;
    this.#loading ??= this.#load().finally(() => (this.#loading = null));
    return this.#loading;
  }

  /** Something has happened. A busy cluster gets a pause of thrice the time that a load takes. */
  nudge() {
    if (this.#loading) this.#loading.then(() => this.nudge());
    else if (!this.content?.still) this.#refreshIn(this.#restedAt - performance.now());
  }

  async #load() {
    clearTimeout(this.#timer);
    const began = performance.now();
    while (this.#again && this.content && !this.signal.aborted) {
      this.#again = false;
      try {
        [this.data, this.error] = [(await this.content.load?.()) ?? null, null];
      } catch (error) {
        this.error = error;
      }
      this.redraw();
    }
    const pause = Math.max(SHORTEST_PAUSE_MS, 3 * (performance.now() - began));
    this.#restedAt = performance.now() + pause;
    if (this.error || !this.content?.still) this.#refreshIn(Math.max(POLL_MS, pause));
  }

  #refreshIn(ms) {
    clearTimeout(this.#timer);
    if (this.signal.aborted) return;
    this.#timer = setTimeout(() => (document.hidden ? this.#refreshIn(POLL_MS) : this.refresh()), ms);
  }
}
