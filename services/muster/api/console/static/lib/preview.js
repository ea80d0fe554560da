// A question that is asked again as someone types, of which only the latest answer counts.

const PAUSE_MS = 350;

export class Preview {
  waiting = false;
  result = null;
  error = null;
  #timer = null;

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
