// The badges of one gateway. They share one stream, and ask for their states in batches.

const BATCH_BADGES = 100;
const BATCH_CHARS = 6000; // proxies commonly refuse a request line over 8 kB
const REFUSED_PAUSE_MS = 60_000;
const DATASETS_PAUSE_MS = 1000;
// These are about what was asked. Any other refusal, such as a proxy's 429, may pass.
const REFUSALS = [400, 413, 414, 422, 431];

/** @param {BadgeElement} badge */
const queryOf = (badge) => `${new URLSearchParams([badge.subject])}&`;
/** @param {BadgeElement} badge */
const isLong = (badge) => queryOf(badge).length > BATCH_CHARS;

/**
 * Equal for two spellings of one URL, such as café.ttl and caf%C3%A9.ttl. A false match only costs a request.
 * @param {string} url
 */
function loosely(url) {
  try {
    const { protocol, host, pathname, search } = new URL(url);
    return unescape(protocol + host + pathname + search);
  } catch {
    return url;
  }
}

// biome-ignore lint/correctness/noUnusedVariables: element.js uses it
class Monitor {
  /** @type {Map<string, Monitor>} */
  static #all = new Map();
  /** @type {Set<BadgeElement>} */
  #badges = new Set();
  /** @type {Set<BadgeElement>} */
  #wanted = new Set();
  #route;
  #changes;
  #isAsking = false;
  #datasetsTimer = 0;

  /** @param {string} gateway */
  static at(gateway) {
    const monitor = Monitor.#all.get(gateway) ?? new Monitor(gateway);
    Monitor.#all.set(gateway, monitor);
    return monitor;
  }

  /** @param {string} gateway */
  constructor(gateway) {
    this.#route = new URL("api/badges", gateway);
    this.#changes = new ChangeStream(
      gateway,
      (change) => this.#hear(change),
      // While there is no stream, each try to open one polls the badges.
      (state) => state !== "paused" && this.refresh(this.#badges),
    );
    // A dataset can gain or lose a URL that another dataset has too. No distribution changes then.
    setInterval(() => document.hidden || this.#refreshDatasets(), ChangeStream.UNANNOUNCED_MS);
  }

  /** @param {BadgeElement} badge */
  add(badge) {
    this.#badges.add(badge);
    this.#changes.isWanted = true;
    if (!this.#changes.isOpening) this.refresh([badge]);
  }

  /** @param {BadgeElement} badge */
  remove(badge) {
    this.#badges.delete(badge);
    this.#wanted.delete(badge);
    // A page that redraws takes its badges out and puts them back.
    queueMicrotask(() => {
      this.#changes.isWanted = this.#badges.size > 0;
    });
  }

  /** @param {Iterable<BadgeElement>} badges */
  refresh(badges) {
    for (const badge of badges) if (this.#badges.has(badge)) this.#wanted.add(badge);
    if (this.#isAsking || !this.#wanted.size) return;
    this.#isAsking = true;
    queueMicrotask(() => this.#askAll());
  }

  /** @param {Change} change */
  #hear(change) {
    const url = loosely(change.data.url);
    this.refresh([...this.#badges].filter((badge) => badge.looseUrl === url));
    // A change does not name its datasets, so any change may be theirs.
    this.#datasetsTimer ||= setTimeout(() => this.#refreshDatasets(), DATASETS_PAUSE_MS);
  }

  #refreshDatasets() {
    clearTimeout(this.#datasetsTimer);
    this.#datasetsTimer = 0;
    this.refresh([...this.#badges].filter((badge) => badge.subject[0] === "dataset"));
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
        const refusal = error instanceof Error && error.cause instanceof Response ? error.cause : null;
        // What fails for one long URL alone must not hold the others up.
        if (isLong(batch[0]) && !refusal) {
          this.#giveUp(batch[0]);
          continue;
        }
        this.refresh(batch);
        for (const badge of this.#wanted) badge.showOffline();
        const retryAfterMs = Math.min(1000 * Number(refusal?.headers.get("Retry-After")) || 0, REFUSED_PAUSE_MS);
        await new Promise((resume) => setTimeout(resume, Math.max(ChangeStream.pauseAfter(failures++), retryAfterMs)));
      }
    }
    this.#isAsking = false;
  }

  /** @param {BadgeElement[]} badges */
  async #ask(badges) {
    const subjects = badges.map((badge) => badge.subject);
    const response = await this.#request(badges);
    if (response.ok) {
      /** @type {Answer<"/api/badges">} */
      const { items } = await response.json();
      for (const [n, badge] of badges.entries()) if (badge.subject === subjects[n]) badge.show(items[n]);
    } else if (!REFUSALS.includes(response.status)) {
      throw new Error(response.statusText, { cause: response });
    } else if (badges.length === 1) {
      this.#giveUp(badges[0]);
    } else {
      // Halving finds the badge at fault, or a size that the proxy takes.
      const half = badges.length >> 1;
      await this.#ask(badges.slice(0, half));
      await this.#ask(badges.slice(half));
    }
  }

  /** @param {BadgeElement[]} badges */
  #request(badges) {
    const signal = AbortSignal.timeout(ChangeStream.SILENCE_MS);
    if (!isLong(badges[0])) return fetch(`${this.#route}?${badges.map(queryOf).join("")}`, { signal });
    const [name, value] = badges[0].subject;
    return fetch(this.#route, { signal, method: "POST", body: JSON.stringify({ [name]: [value] }) });
  }

  /** @param {BadgeElement} badge */
  #giveUp(badge) {
    badge.showRefused();
    clearTimeout(badge.retryTimer);
    badge.retryTimer = setTimeout(() => this.refresh([badge]), REFUSED_PAUSE_MS);
  }

  // Of URLs or of datasets, not both. A long one goes alone, and last.
  #nextBatch() {
    const short = [...this.#wanted].filter((badge) => !isLong(badge));
    const batch = short.length ? [] : [...this.#wanted].slice(0, 1);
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
