// The open page: loads its data, keeps that fresh, and stops when the address changes.
//
// A page's module exports a function that takes a `Page` and returns its `Content`. Its own state lives in that
// function's variables, and what is worth sharing in the address's query. Unless `autoRefresh` is false, it is loaded
// again when an event arrives, and every few seconds for the figures that have no events.

/**
 * @typedef {object} Content
 * @property {string | ((data: unknown) => string)} title
 * @property {() => Promise<unknown>} [load]
 * @property {(data: unknown) => Child} view
 * @property {boolean} [autoRefresh]
 */

const POLL_MS = 5000;
const MIN_PAUSE_MS = 500;

export class Page {
  /** @type {unknown} */
  data = undefined;
  /** Why the last load failed. `data` is then what was loaded before, if anything. @type {Failure | null} */
  error = null;
  /** @type {Content | null} */
  content = null;
  #closed = new AbortController();
  #timer = 0;
  /** @type {Promise<unknown> | null} */
  #loading = null;
  #again = false;
  #pausedUntil = 0;

  /** @param {Record<string, string>} params @param {() => void} redraw */
  constructor(params, redraw) {
    this.params = params;
    /** Show a change of the page's own state. */
    this.redraw = () => this.signal.aborted || redraw();
  }

  /** Aborted when the page is left. */
  get signal() {
    return this.#closed.signal;
  }

  /** @param {string} module */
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

  /** Load again. One load runs at a time, so that answers cannot overtake each other. @returns {Promise<unknown>} */
  refresh() {
    this.#again = true;
    this.#loading ??= this.#load().finally(() => (this.#loading = null));
    return this.#loading;
  }

  /** Load again, after a pause of three times as long as the last load took, which spares a busy cluster. */
  refreshSoon() {
    if (this.#loading) this.#loading.then(() => this.refreshSoon());
    else if (this.content?.autoRefresh !== false) this.#refreshIn(this.#pausedUntil - performance.now());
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
    const pause = Math.max(MIN_PAUSE_MS, 3 * (performance.now() - began));
    this.#pausedUntil = performance.now() + pause;
    if (this.error || this.content?.autoRefresh !== false) this.#refreshIn(Math.max(POLL_MS, pause));
  }

  /** @param {number} ms */
  #refreshIn(ms) {
    clearTimeout(this.#timer);
    if (this.signal.aborted) return;
    this.#timer = setTimeout(() => (document.hidden ? this.#refreshIn(POLL_MS) : this.refresh()), ms);
  }
}
