// The page's one stream of changes, and keeping a view up to date with it.

import { h, refill } from "./dom.js";
import { notice } from "./parts/pieces.js";
import { restorePlace } from "./place.js";

const RECONNECT_MS = 2000;
// The gateway sends a heartbeat every five seconds.
const SILENT_MS = 12_000;
// A burst of changes redraws a view no more often than this.
const CALM_MS = 1500;
// Probes that change nothing, and new registrations, are not announced.
const UNANNOUNCED_MS = 10_000;

const news = new EventTarget();
// It stays in sight however far the page is scrolled.
const trouble = document.querySelector("#trouble");
let stream = null;
let timer = null;
let isPaused = false;
let showState = () => {};

export function goLive(onState) {
  showState = onState;
  // A browser opens six connections to a host for all its tabs, so a hidden tab gives its own back.
  document.addEventListener("visibilitychange", connect);
  connect();
}

export function togglePause() {
  isPaused = !isPaused;
  connect();
}

/**
 * Runs a view's `draw(signal)` now, after each change that `matters`, and after a failure, until the view is left.
 * Gives a function that draws again at once.
 */
export function keepFresh(signal, draw, matters = () => true) {
  let [drawing, next, isResting, isDue] = [null, null, false, false];

  async function redraw() {
    drawing?.abort();
    clearTimeout(next);
    const own = AbortSignal.any([signal, (drawing = new AbortController()).signal]);
    [isResting, isDue] = [false, false];
    const failure = await draw(own).then(() => null, (error) => error);
    if (own.aborted) return;
    // Asking again cannot mend a filter that was mistyped in the address.
    const mayPass = failure && failure.status !== 400;
    const outlook = mayPass ? "What is shown may be out of date. The page keeps trying." : "Check the filters in this page's address.";
    refill(trouble, failure && notice("bad", "This could not be loaded", h("p", `${failure.message} ${outlook}`)));
    if (!failure) restorePlace();
    next = setTimeout(() => (mayPass || isDue ? redraw() : (isResting = true)), CALM_MS);
  }

  const soon = () => (isResting ? redraw() : (isDue = true));
  news.addEventListener("change", ({ detail }) => (!detail || matters(detail)) && soon(), { signal });
  const polling = setInterval(() => isPaused || document.hidden || soon(), UNANNOUNCED_MS);
  signal.addEventListener("abort", () => {
    clearInterval(polling);
    clearTimeout(next);
    refill(trouble);
  });
  redraw();
  return redraw;
}

function connect() {
  stream?.close();
  clearTimeout(timer);
  if (isPaused || document.hidden) return showState("paused");
  stream = new EventSource("api/changes/stream?heartbeat=true");
  const tell = (detail) => news.dispatchEvent(new CustomEvent("change", { detail }));
  stream.addEventListener("open", () => {
    showState("live");
    tell(null); // anything may have changed meanwhile
  });
  stream.addEventListener("message", (event) => tell(JSON.parse(event.data)));
  stream.addEventListener("heartbeat", expectMore);
  // EventSource gives up for good on a 503, so reconnecting is done here.
  stream.addEventListener("error", reconnect);
  expectMore();
}

function expectMore() {
  clearTimeout(timer);
  timer = setTimeout(reconnect, SILENT_MS);
}

function reconnect() {
  stream.close();
  clearTimeout(timer);
  showState("offline");
  timer = setTimeout(connect, RECONNECT_MS);
}
