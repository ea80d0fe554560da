// The client of the REST API. A path is below /api/v1 unless it begins with /api/.

/** @typedef {{ query?: object, body?: object, signal?: AbortSignal }} Options */

/** A page runs one load at a time, so one that never ended would freeze it. */
const MAX_GET_MS = 60_000;

class ApiError extends Error {
  /** `status` is 0 if the server was not reached. @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Fires "signed-out" when the session turns out to have ended. */
export const connection = new EventTarget();
let renewedAt = 0;

/**
 * Runs an action that ends the session and opens another. Requests that are refused meanwhile sign nobody out.
 * @param {() => Promise<void>} action
 */
export function renewSession(action) {
  renewedAt = Infinity;
  return action().finally(() => (renewedAt = performance.now()));
}

/** Empty values are left out of `query`, and an array repeats its name. @param {string} path @param {object} query */
export function withQuery(path, query = {}) {
  const text = new URLSearchParams();
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) if (value || value === 0) text.append(name, String(value));
  }
  return text.size ? `${path}?${text}` : path;
}

/** @param {Error} error @returns {never} */
function unreachable(error) {
  throw error.name === "AbortError" ? error : new ApiError(0, "Muster cannot be reached");
}

/** @param {string} method @param {string} path @param {Options} options */
async function send(method, path, { query, body, signal }) {
  const sentAt = performance.now();
  const response = await fetch(withQuery(path.startsWith("/api/") ? path : `/api/v1/${path}`, query), {
    method,
    signal,
    body: body === undefined ? undefined : JSON.stringify(body),
    // The cookie counts only with this header, which no other origin can send.
    headers: { "X-Muster-Console": "1", "Content-Type": "application/json" },
  }).catch(unreachable);
  if (response.ok) return response;
  const { message } = await response.json().catch(() => ({}));
  if (response.status === 401 && sentAt > renewedAt) connection.dispatchEvent(new Event("signed-out"));
  if (message) throw new ApiError(response.status, message);
  throw new ApiError(response.status >= 502 ? 0 : response.status, `The server answered ${response.status}`);
}

/** @param {string} method @param {string} path @param {Options} options */
async function call(method, path, options) {
  const text = await (await send(method, path, options)).text().catch(unreachable);
  return text ? JSON.parse(text) : null;
}

/** @param {string} path @param {object} [query] */
const getJson = (path, query) => call("GET", path, { query, signal: AbortSignal.timeout(MAX_GET_MS) });

/** @type {<const P extends Api.Path<"GET">>(path: P, query?: Api.Query<"GET", P>) => Promise<Api.Get<P>>} */
export const get = getJson;
/** @type {Api.Send<"POST">} */
export const post = (path, body = {}, query) => call("POST", path, { body, query });
/** @type {Api.Send<"PUT">} */
export const put = (path, body, query) => call("PUT", path, { body, query });
/** @type {Api.Send<"PATCH">} */
export const patch = (path, body, query) => call("PATCH", path, { body, query });
/** @type {<const P extends Api.Path<"DELETE">>(path: P, query?: Api.Query<"DELETE", P>) => Promise<unknown>} */
export const remove = (path, query) => call("DELETE", path, { query });
/** @type {<M extends "POST" | "PATCH">(method: M, path: Api.Path<M>, body: object) => Promise<Api.DryRun>} */
export const dryRun = (method, path, body) => call(method, path, { body, query: { dryRun: true } });

/**
 * Every page of a list whose rows are in `field`.
 * @template {Api.Path<"GET">} const P
 * @template {keyof Api.Get<P>} F
 * @param {P} path
 * @param {F} field
 * @param {Api.Query<"GET", P>} [query]
 */
export async function getAll(path, field, query) {
  const rows = [];
  for (let offset = 0; offset !== null;) {
    const page = await getJson(path, { .../** @type {object} */ (query), offset, limit: 500 });
    rows.push(...page[field]);
    offset = page.next ?? null;
  }
  return /** @type {Api.Get<P>[F]} */ (rows);
}

/**
 * A response's lines as they arrive, a batch at a time.
 * @template {Api.Path<"GET">} const P @param {P} path @param {Api.Query<"GET", P>} query @param {AbortSignal} signal
 */
export async function* streamLines(path, query, signal) {
  const { body } = await send("GET", path, { query, signal });
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
    const whole = (rest + chunk.value).split("\n");
    rest = whole.pop() ?? "";
    yield whole;
  }
}

/** @template {Api.Path<"GET">} P @param {P} path @param {Api.Query<"GET", P>} query @param {string} filename */
export async function download(path, query, filename) {
  const href = URL.createObjectURL(await (await send("GET", path, { query })).blob().catch(unreachable));
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
