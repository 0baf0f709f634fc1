// The badges of one gateway. They share one stream, and ask for their states in batches.

import { Changes, SILENCE_MS, pauseAfter } from "./changes.js";

const BATCH_BADGES = 100;
const BATCH_CHARS = 6000; // proxies commonly refuse a request line over 8 kB
const REFUSED_PAUSE_MS = 60_000;
const DATASETS_PAUSE_MS = 1000;
// These are about what was asked. Any other refusal, such as a proxy's 429, may pass.
const REFUSALS = [400, 413, 414, 422, 431];

const queryOf = (badge) => `${new URLSearchParams([badge.subject])}&`;
const isLong = (badge) => queryOf(badge).length > BATCH_CHARS;

// Equal for two spellings of one URL, such as café.ttl and caf%C3%A9.ttl. A false match only costs a request.
export function loosely(url) {
  try {
    const { protocol, host, pathname, search } = new URL(url);
    return unescape(protocol + host + pathname + search);
  } catch {
    return url;
  }
}

export class Monitor {
  static #all = new Map();
  #badges = new Set();
  #wanted = new Set();
  #changes;
  #asking = false;
  #datasetsTimer = null;

  static at(address) {
    if (!Monitor.#all.has(address)) Monitor.#all.set(address, new Monitor(address));
    return Monitor.#all.get(address);
  }

  constructor(address) {
    this.address = address;
    this.#changes = new Changes(address, (change) => this.#hear(change), () => this.refresh(this.#badges));
    document.addEventListener("visibilitychange", () => this.#listen());
  }

  add(badge) {
    this.#badges.add(badge);
    this.#listen();
    if (!this.#changes.isOpening) this.refresh([badge]);
  }

  remove(badge) {
    this.#badges.delete(badge);
    this.#wanted.delete(badge);
    // A page that redraws takes its badges out and puts them back.
    queueMicrotask(() => this.#listen());
  }

  refresh(badges) {
    for (const badge of badges) if (this.#badges.has(badge)) this.#wanted.add(badge);
    if (this.#asking || !this.#wanted.size) return;
    this.#asking = true;
    queueMicrotask(() => this.#askAll());
  }

  // A browser opens six connections to a host for all its tabs, so a hidden tab gives its own back.
  #listen() {
    if (this.#badges.size && !document.hidden) this.#changes.open();
    else this.#changes.close();
  }

  #hear(change) {
    const url = loosely(change.url);
    this.refresh([...this.#badges].filter((badge) => badge.looseUrl === url));
    // A change does not name its datasets, so any change may be theirs.
    this.#datasetsTimer ??= setTimeout(() => {
      this.#datasetsTimer = null;
      this.refresh([...this.#badges].filter((badge) => badge.subject[0] === "dataset"));
    }, DATASETS_PAUSE_MS);
  }

  // One request at a time, so that an older answer never overwrites a newer one.
  async #askAll() {
    let failures = 0;
    while (this.#wanted.size) {
      const batch = this.#nextBatch();
      try {
        await this.#ask(batch);
        failures = 0;
      } catch (error) {
        // What fails for one long URL alone must not hold the others up.
        if (isLong(batch[0]) && !error.status) {
          this.#giveUp(batch[0]);
          continue;
        }
        this.refresh(batch);
        for (const badge of this.#wanted) badge.showOffline();
        const pause = Math.max(pauseAfter(failures++), Math.min(error.retryAfterMs || 0, REFUSED_PAUSE_MS));
        await new Promise((resume) => setTimeout(resume, pause));
      }
    }
    this.#asking = false;
  }

  async #ask(badges) {
    const subjects = badges.map((badge) => badge.subject);
    const response = await this.#request(badges);
    if (response.ok) {
      const { items } = await response.json();
      badges.forEach((badge, n) => badge.subject === subjects[n] && badge.show(items[n]));
    } else if (!REFUSALS.includes(response.status)) {
      const retryAfterMs = 1000 * response.headers.get("Retry-After");
      throw Object.assign(new Error(response.statusText), { status: response.status, retryAfterMs });
    } else if (badges.length === 1) {
      this.#giveUp(badges[0]);
    } else {
      // Halving finds the badge at fault, or a size that the proxy takes.
      const half = badges.length >> 1;
      await this.#ask(badges.slice(0, half));
      await this.#ask(badges.slice(half));
    }
  }

  #request(badges) {
    const signal = AbortSignal.timeout(SILENCE_MS);
    const route = new URL("api/badges", this.address);
    if (!isLong(badges[0])) return fetch(`${route}?${badges.map(queryOf).join("")}`, { signal });
    const [name, value] = badges[0].subject;
    return fetch(route, { signal, method: "POST", body: JSON.stringify({ [name]: [value] }) });
  }

  #giveUp(badge) {
    badge.showRefused();
    clearTimeout(badge.retryTimer);
    badge.retryTimer = setTimeout(() => this.refresh([badge]), REFUSED_PAUSE_MS);
  }

  // Of URLs or of datasets, not both. A long one goes alone, and last.
  #nextBatch() {
    const short = [...this.#wanted].filter((badge) => !isLong(badge));
    const batch = short.length ? [] : [this.#wanted.values().next().value];
    let chars = 0;
    for (const badge of short.filter((one) => one.subject[0] === short[0].subject[0])) {
      chars += queryOf(badge).length;
      if (batch.length === BATCH_BADGES || chars > BATCH_CHARS) break;
      batch.push(badge);
    }
    for (const badge of batch) this.#wanted.delete(badge);
    return batch;
  }
}
