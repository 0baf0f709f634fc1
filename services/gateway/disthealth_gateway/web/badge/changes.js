// One stream of changes, kept open.

export const SILENCE_MS = 15_000; // the gateway sends a heartbeat every 5 s
const LONGEST_PAUSE_MS = 10_000;

export const pauseAfter = (failures) => Math.min(500 * 2 ** failures, LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2);

// `onGap` is called whenever a change may have been missed.
export class Changes {
  #stream = null;
  #timer = null;
  #failures = 0;

  constructor(address, onChange, onGap) {
    Object.assign(this, { address, onChange, onGap });
  }

  get isOpening() {
    return this.#stream?.readyState === EventSource.CONNECTING;
  }

  open() {
    if (this.#timer) return;
    this.#stream = new EventSource(new URL("api/changes/stream?heartbeat=true", this.address));
    this.#expectHeartbeat();
    // Asking once the stream is open leaves no moment in which a change could be missed.
    this.#stream.onopen = this.onGap;
    this.#stream.onerror = () => this.#retry();
    this.#stream.onmessage = (event) => this.onChange(JSON.parse(event.data).data);
    this.#stream.addEventListener("heartbeat", () => {
      this.#failures = 0;
      this.#expectHeartbeat();
    });
  }

  close() {
    clearTimeout(this.#timer);
    this.#stream?.close();
    this.#stream = this.#timer = null;
  }

  #expectHeartbeat() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#retry(), SILENCE_MS);
  }

  // EventSource gives up for good on a 429 or 503, so reconnecting is done here. Meanwhile the badges are polled.
  #retry() {
    this.close();
    const reopen = () => {
      this.#timer = null;
      this.open();
    };
    this.#timer = setTimeout(reopen, pauseAfter(this.#failures++));
    this.onGap();
  }
}
