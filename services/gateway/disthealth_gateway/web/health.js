// Above every view: whether the monitor is doing its work, and if not, how old its answers are.

import { get } from "./api.js";
import { h, refill } from "./dom.js";
import { notice } from "./parts/pieces.js";
import { duration } from "./words.js";

const EVERY_MS = 5000;

export async function watchHealth(element) {
  for (;;) {
    if (!document.hidden) {
      // A gateway that does not answer at all is reported by the view that needs it.
      const health = await get("healthz").catch((error) => (error.status === 503 ? error.problem : {}));
      refill(element, disruption(health), health.warnings?.map((warning) => notice("warn", "Warning", h("p", warning))));
    }
    await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
  }
}

function disruption({ detail, now, currentAt }) {
  const age = currentAt && ` What you see was last known to be current ${duration(new Date(now) - new Date(currentAt))} ago.`;
  return detail && notice("warn", "Monitoring is disrupted", h("p", detail, age));
}
