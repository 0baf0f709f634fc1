// Keeping the page current: its stream of changes, each view, and the word on whether the monitor is at work.

import { get, Refusal, refusalWith } from "./api.js";
import { byId, fill, h, refill } from "./dom.js";
import { notice, withCode } from "./parts/pieces.js";
import { restorePlace } from "./place.js";
import { duration } from "./words.js";

// A burst of changes redraws a view no more often than this.
const CALM_MS = 1500;
const HEALTH_MS = 5000;
const CONNECTION = { live: "Live", paused: "Paused", offline: "Reconnecting" };

/** Each hears of a change, or of null when anything may have changed. @type {Set<(change: Change | null) => void>} */
const listeners = new Set();
const connection = byId("connection");
const stream = new ChangeStream(location.href, tell, (state) => {
  connection.className = state;
  connection.title = state === "paused" ? "Resume live updates" : "Pause live updates";
  fill(connection, CONNECTION[state]);
  if (state === "live") tell(null);
});

export function goLive() {
  connection.addEventListener("click", () => {
    stream.isWanted = !stream.isWanted;
  });
  stream.isWanted = true;
  setInterval(() => stream.isWanted && !document.hidden && tell(null), ChangeStream.UNANNOUNCED_MS);
  watchHealth();
}

/**
 * Runs a view's `draw` now, after each change that `matters`, and after a failure, until the view is left.
 * Gives a function that draws again at once.
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<unknown>} draw
 * @param {(change: Change) => boolean} matters
 */
export function keepFresh(signal, draw, matters = () => true) {
  let drawing = new AbortController();
  let [timer, isResting, isDue] = [0, false, false];

  async function redraw() {
    drawing.abort();
    drawing = new AbortController();
    clearTimeout(timer);
    [isResting, isDue] = [false, false];
    const own = AbortSignal.any([signal, drawing.signal]);
    /** @type {Error | null} */
    const failure = await draw(own)
      .then(() => null)
      .catch((error) => error);
    if (own.aborted) return;
    // Asking again cannot mend a filter that was mistyped in the address.
    const isMistyped = failure instanceof Refusal && failure.status === 400;
    refill(byId("trouble"), failure && trouble(failure, isMistyped));
    if (!failure) restorePlace();
    timer = setTimeout(() => {
      isResting = true;
      if (isDue || (failure && !isMistyped)) redraw();
    }, CALM_MS);
  }

  /** @param {Change | null} change */
  function hear(change) {
    isDue ||= !change || matters(change);
    if (isDue && isResting) redraw();
  }

  listeners.add(hear);
  signal.addEventListener("abort", () => {
    listeners.delete(hear);
    clearTimeout(timer);
    refill(byId("trouble"));
  });
  redraw();
  return redraw;
}

/** @param {Change | null} change */
function tell(change) {
  for (const hear of listeners) hear(change);
}

/** @param {Error} failure @param {boolean} isMistyped */
function trouble(failure, isMistyped) {
  const outlook = isMistyped
    ? "Check the filters in this page's address."
    : "What is shown may be out of date. The page keeps trying.";
  return notice("bad", "This could not be loaded", h("p", withCode(failure.message), " ", outlook));
}

async function watchHealth() {
  if (!document.hidden) {
    // A gateway that does not answer at all is reported by the view that needs it.
    const answer = await get("/healthz")
      .catch(refusalWith(503))
      .catch(() => null);
    /** @type {Partial<Answer<"/healthz">> & { detail?: string }} */
    const { detail, now, currentAt, warnings = [] } = answer instanceof Refusal ? answer.problem : (answer ?? {});
    const age = now && currentAt && duration(Date.parse(now) - Date.parse(currentAt));
    const staleness = age && ` What you see was last known to be current ${age} ago.`;
    refill(
      byId("health"),
      detail && notice("warn", "Monitoring is disrupted", h("p", withCode(detail), staleness)),
      warnings.map((warning) => notice("warn", "Warning", h("p", withCode(warning)))),
    );
  }
  setTimeout(watchHealth, HEALTH_MS);
}
