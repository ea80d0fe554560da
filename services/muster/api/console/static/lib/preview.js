// A debounced request that previews a form as it is typed. Only the latest response counts.

const PAUSE_MS = 350;

/** @template T */
export class Preview {
  waiting = false;
  /** @type {T | null} */
  result = null;
  /** @type {Failure | null} */
  error = null;
  #timer = 0;

  /** `request` gives null while there is nothing to preview. @param {() => Promise<T> | null} request */
  constructor(request) {
    this.request = request;
  }

  /** Whether `error` says nothing about the form: the server was not reached, was busy or failed. */
  get isUnavailable() {
    const status = this.error?.status ?? NaN;
    return status === 0 || status === 429 || status >= 500;
  }

  /** Whether the form may be saved. A server that cannot preview does not stand in the way. */
  get allowsSaving() {
    return !this.waiting && (Boolean(this.result) || this.isUnavailable);
  }

  /** Sends the request once the typing pauses, and then calls `done`. @param {() => void} done */
  ask(done) {
    clearTimeout(this.#timer);
    this.waiting = true;
    const timer = (this.#timer = setTimeout(async () => {
      const outcome = await Promise.resolve()
        .then(this.request)
        .then((result) => ({ result, error: null }), (error) => ({ result: null, error }));
      if (timer !== this.#timer) return;
      Object.assign(this, outcome, { waiting: false });
      done();
    }, PAUSE_MS));
  }
}
