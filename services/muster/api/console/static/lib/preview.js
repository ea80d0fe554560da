// A question that is asked again as someone types, of which only the latest answer counts.

const PAUSE_MS = 350;

export class Preview {
  waiting = false;
  result = null;
  error = null;
  #timer = null;

  /** Whether `error` is no verdict on the question: the server was not reached, was busy or failed. */
  get isUnanswered() {
    const status = this.error?.status;
    return status === 0 || status === 429 || status >= 500;
  }

  /** Whether what was asked about may be saved. A server that cannot preview does not stand in the way. */
  get allows() {
    return !this.waiting && (Boolean(this.result) || this.isUnanswered);
  }

  /** Ask once the typing pauses, and then call `done`. */
  ask(question, done) {
    clearTimeout(this.#timer);
    this.waiting = true;
    const timer = (this.#timer = setTimeout(async () => {
      const outcome = await question().then(
        (result) => ({ result, error: null }),
        (error) => ({ result: null, error }),
      );
      if (timer !== this.#timer) return;
      Object.assign(this, outcome, { waiting: false });
      done();
    }, PAUSE_MS));
  }
}
