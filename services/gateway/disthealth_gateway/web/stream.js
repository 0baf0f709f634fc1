// The gateway's stream of changes, kept open. The page and the badge share this file, so it is a plain script.

// biome-ignore lint/correctness/noUnusedVariables: the scripts that follow this one use it
class ChangeStream {
  // The gateway sends a heartbeat every five seconds.
  static SILENCE_MS = 12_000;
  // A new declaration, and a probe that changes nothing, are no change. Whoever shows them must ask this often.
  static UNANNOUNCED_MS = 10_000;
  static #LONGEST_PAUSE_MS = 10_000;

  #address;
  #onChange;
  #onState;
  #isWanted = false;
  /** @type {EventSource | null} */
  #source = null;
  // It runs out when the heartbeat is overdue, or when it is time to connect again. Zero while the stream is paused.
  #timer = 0;
  #failures = 0;

  /** How long to wait before the next try. @param {number} failures */
  static pauseAfter(failures) {
    return Math.min(500 * 2 ** failures, ChangeStream.#LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2);
  }

  /**
   * Changes are missed until `onState` hears "live". Asking for the current state at that moment leaves no gap.
   * @param {string} gateway
   * @param {(change: Change) => void} onChange
   * @param {(state: "live" | "offline" | "paused") => void} onState
   */
  constructor(gateway, onChange, onState) {
    this.#address = new URL("api/changes/stream?heartbeat=true", gateway);
    this.#onChange = onChange;
    this.#onState = onState;
    // A browser opens six connections to a host for all its tabs, so a hidden tab gives its own back.
    document.addEventListener("visibilitychange", () => this.#openOrPause());
  }

  get isOpening() {
    return this.#source?.readyState === EventSource.CONNECTING;
  }

  get isWanted() {
    return this.#isWanted;
  }

  set isWanted(isWanted) {
    this.#isWanted = isWanted;
    this.#openOrPause();
  }

  #openOrPause() {
    if (!this.#isWanted || document.hidden) {
      this.#close();
      this.#onState("paused");
    } else if (!this.#timer) {
      this.#open();
    }
  }

  #open() {
    this.#source = new EventSource(this.#address);
    this.#source.onopen = () => this.#onState("live");
    this.#source.onmessage = (event) => this.#onChange(JSON.parse(event.data));
    // EventSource gives up for good on a 429 or 503, so reconnecting is done here.
    this.#source.onerror = () => this.#retry();
    this.#source.addEventListener("heartbeat", () => {
      this.#failures = 0;
      this.#expectHeartbeat();
    });
    this.#expectHeartbeat();
  }

  #expectHeartbeat() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#retry(), ChangeStream.SILENCE_MS);
  }

  #retry() {
    this.#close();
    this.#timer = setTimeout(() => this.#open(), ChangeStream.pauseAfter(this.#failures++));
    this.#onState("offline");
  }

  #close() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    this.#source?.close();
    this.#source = null;
  }
}
