// The REST API, as the signed-in browser. A path is below /api/v1 unless it begins with /api/.

/** A page runs one load at a time, so one that never ended would freeze it. */
const LONGEST_GET_MS = 60_000;

export class ApiError extends Error {
  /** `status` is 0 if the server was not reached. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Fires "signed-out" when the session turns out to have ended. */
export const connection = new EventTarget();
let renewedAt = 0;

/** Run what ends the session and opens another. Requests that are refused meanwhile do not sign anyone out. */
export function renewSession(action) {
  renewedAt = Infinity;
  return action().finally(() => (renewedAt = performance.now()));
}

/** Empty values are left out of `query`, and an array repeats its name. */
export function withQuery(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const text = new URLSearchParams(pairs.filter(([, value]) => ![undefined, null, "", false].includes(value)));
  return text.size ? `${path}?${text}` : path;
}

function unreached(error) {
  throw error.name === "AbortError" ? error : new ApiError(0, "Muster cannot be reached");
}

async function send(method, path, { query, body, signal }) {
  const sentAt = performance.now();
  const response = await fetch(withQuery(path.startsWith("/api/") ? path : `/api/v1/${path}`, query), {
    method,
    signal,
    body: body === undefined ? undefined : JSON.stringify(body),
    // The cookie counts only with this header, which no other origin can send.
    headers: { "X-Muster-Console": "1", "Content-Type": "application/json" },
  }).catch(unreached);
  if (response.ok) return response;
  const { message } = await response.json().catch(() => ({}));
  if (response.status === 401 && sentAt > renewedAt) connection.dispatchEvent(new Event("signed-out"));
  if (message) throw new ApiError(response.status, message);
  throw new ApiError(response.status >= 502 ? 0 : response.status, `The server answered ${response.status}`);
}

async function call(method, path, options) {
  const text = await (await send(method, path, options)).text().catch(unreached);
  return text ? JSON.parse(text) : null;
}

export const get = (path, query) => call("GET", path, { query, signal: AbortSignal.timeout(LONGEST_GET_MS) });
export const post = (path, body = {}, query) => call("POST", path, { body, query });
export const put = (path, body, query) => call("PUT", path, { body, query });
export const patch = (path, body, query) => call("PATCH", path, { body, query });
export const remove = (path, query) => call("DELETE", path, { query });

/** Every page of a list whose rows are in `field`. */
export async function all(path, field, query = {}) {
  const rows = [];
  for (let offset = 0; offset !== null;) {
    const page = await get(path, { ...query, offset, limit: 500 });
    rows.push(...page[field]);
    offset = page.next ?? null;
  }
  return rows;
}

/** An answer's lines as they arrive, a batch at a time. */
export async function* lines(path, query, signal) {
  const reader = (await send("GET", path, { query, signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
    const whole = (rest + chunk.value).split("\n");
    rest = whole.pop();
    yield whole;
  }
}

export async function download(path, query, filename) {
  const href = URL.createObjectURL(await (await send("GET", path, { query })).blob().catch(unreached));
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
