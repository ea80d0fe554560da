// Follows the API's events for as long as the tab is shown, and resumes where it left off.

import { lines } from "./api.js";
import { may } from "./session.js";

const RETRY_MS = 2000;

/** `onEvent` is called when something has happened, and `onLink(up)` when the stream opens or breaks. */
export async function followEvents(onEvent, onLink) {
  let after = "";
  for (;;) {
    // A browser keeps six connections to a host at most, so hidden tabs must not hold one each.
    const hidden = new AbortController();
    document.addEventListener("visibilitychange", () => hidden.abort(), { once: true, signal: hidden.signal });
    try {
      const wanted = !document.hidden && may("read", "workloads");
      if (!wanted) after = "";
      for await (const batch of wanted ? lines("events", { follow: true, after }, hidden.signal) : []) {
        onLink(!batch.some((line) => line.startsWith(":")));
        after = batch.findLast((line) => line.startsWith("id: "))?.slice(4) ?? after;
        if (batch.some((line) => line.startsWith("data: "))) onEvent();
      }
    } catch (error) {
      if (error.name !== "AbortError") onLink(false);
    }
    hidden.abort();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
