// The page's one stream of changes, and keeping a view up to date with it.

const RECONNECT_MS = 2000;
// A burst of changes redraws a view no more often than this.
const CALM_MS = 1500;
// Probes that change nothing, and new registrations, are not announced.
const UNANNOUNCED_MS = 15_000;

const news = new EventTarget();
let stream = null;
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

/** Runs `draw` now, and again after each change that `matters`, until the signal aborts. */
export function keepFresh(signal, draw, matters = () => true) {
  let isBusy = false;
  let isDue = false;

  async function redraw() {
    isDue = true;
    if (isBusy) return;
    isBusy = true;
    while (isDue && !signal.aborted) {
      isDue = false;
      // `draw` shows its own trouble, and answers false to be run again soon.
      if ((await draw()) === false) isDue = true;
      await new Promise((resolve) => setTimeout(resolve, CALM_MS));
    }
    isBusy = false;
  }

  news.addEventListener("change", ({ detail }) => (!detail || matters(detail)) && redraw(), { signal });
  const timer = setInterval(() => isPaused || document.hidden || redraw(), UNANNOUNCED_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  redraw();
}

function connect() {
  stream?.close();
  stream = null;
  if (isPaused || document.hidden) return showState("paused");
  const own = (stream = new EventSource("api/changes/stream"));
  const tell = (detail) => news.dispatchEvent(new CustomEvent("change", { detail }));
  own.onmessage = (event) => tell(JSON.parse(event.data));
  own.onopen = () => {
    showState("live");
    tell(null); // anything may have changed meanwhile
  };
  // EventSource gives up for good on a 503, so reconnecting is done here.
  own.onerror = () => {
    own.close();
    showState("offline");
    setTimeout(() => stream === own && connect(), RECONNECT_MS);
  };
}
