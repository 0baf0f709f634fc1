// <disthealth-badge url="…"> or dataset="…": a live badge for any site. One file, no dependencies, and it works
// as a classic script or as a module. All badges of one gateway share one stream and ask in batches.
(() => {
  if (customElements.get("disthealth-badge")) return;

  // A module has no currentScript.
  const script = document.currentScript ?? document.querySelector('script[src*="/badge.js"]');
  const HOME = new URL(".", script?.src || location.href).href;
  const BATCH_BADGES = 100;
  const BATCH_CHARS = 6000; // proxies commonly refuse a request line over 8 kB
  const URL_CHARS = 8192;
  const SILENCE_MS = 15_000; // the gateway sends a heartbeat every 5 s
  const LONGEST_PAUSE_MS = 10_000;
  const REFUSED_PAUSE_MS = 60_000;
  const DATASETS_PAUSE_MS = 1000;
  // These are about what was asked. Any other refusal, such as a proxy's 429, may pass.
  const REFUSALS = [400, 413, 414, 422, 431];
  const GREY = { label: "none", colour: "#5c6670", icon: "M2.5 6h7" };
  const LOADING = { ...GREY, text: "checking…", explanation: "Asking the monitor." };
  const OFFLINE = { ...GREY, text: "no status", explanation: "The monitor cannot be reached. Still trying." };
  const REFUSED = { ...GREY, text: "no status", explanation: "The monitor could not be asked about this URL." };
  const TOO_LONG = { ...GREY, text: "no status", explanation: "This URL is longer than the monitor accepts." };
  const NO_URL = { ...GREY, text: "no status", explanation: "This badge needs a url or a dataset attribute." };

  // A constructed sheet, unlike a <style>, needs no exception in the host page's Content-Security-Policy.
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(`
    :host { display: inline-block; vertical-align: middle; }
    :host([hidden]) { display: none; }
    .badge { display: inline-flex; align-items: center; gap: .4em; padding: .2em .65em .2em .5em; color: #fff;
      border: 1px solid transparent; border-radius: 4px; font: 600 .8em/1.35 system-ui, sans-serif;
      white-space: nowrap; cursor: help; }
    .badge:focus-visible { outline: 2px solid Highlight; outline-offset: 2px; }
    svg { width: 1em; height: 1em; fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linecap: round;
      stroke-linejoin: round; }
    .tip { position: fixed; inset: auto; z-index: 2147483647; box-sizing: border-box; width: max-content;
      max-width: min(22rem, 100vw - 1rem); margin: 0; padding: .6em .8em; border: 1px solid #8b949e;
      border-radius: 6px; background: #1d252d; color: #fff; font: 400 13px/1.45 system-ui, sans-serif;
      text-align: left; white-space: pre-line; overflow-wrap: anywhere; }`);

  // Equal for two spellings of one URL, such as café.ttl and caf%C3%A9.ttl. A false match only costs a request.
  function loosely(url) {
    try {
      const { protocol, host, pathname, search } = new URL(url);
      return unescape(protocol + host + pathname + search);
    } catch {
      return url;
    }
  }

  const pauseAfter = (failures) => Math.min(500 * 2 ** failures, LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2);
  const queryOf = (badge) => `${new URLSearchParams([badge.subject])}&`;
  const isLong = (badge) => queryOf(badge).length > BATCH_CHARS;

  // One stream of changes, which it keeps open. `onGap` is called whenever a change may have been missed.
  class Changes {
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

  // The badges of one gateway.
  class Monitor {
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
      badge.showOffline(REFUSED);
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

  class Badge extends HTMLElement {
    static observedAttributes = ["url", "dataset", "gateway"];
    // What to ask about, as a parameter's name and value; and the last answer.
    subject = ["url", ""];
    known = null;
    looseUrl = null;
    retryTimer = null;
    #monitor = null;
    #attached = false;
    #face = Object.assign(document.createElement("span"), { className: "badge", part: "badge", tabIndex: 0 });
    #tip = Object.assign(document.createElement("span"), { className: "tip", part: "tip", id: "tip", hidden: true });
    #text = document.createTextNode("");
    #icon = document.createElementNS("http://www.w3.org/2000/svg", "path");
    #whileExplaining = (event) => (event.type === "scroll" ? this.#place() : event.key === "Escape" && this.#explain(false));

    constructor() {
      super();
      const picture = document.createElementNS(this.#icon.namespaceURI, "svg");
      picture.setAttribute("viewBox", "0 0 12 12");
      picture.setAttribute("aria-hidden", "true");
      picture.append(this.#icon);
      this.#face.append(picture, this.#text);
      this.#face.setAttribute("role", "img");
      this.#face.setAttribute("aria-describedby", "tip");
      this.#tip.setAttribute("role", "tooltip");
      // In the top layer, no ancestor can clip it.
      this.#tip.popover = "manual";
      this.attachShadow({ mode: "open" }).append(this.#face, this.#tip);
      this.shadowRoot.adoptedStyleSheets = [sheet];
      for (const type of ["mouseenter", "focusin"]) this.addEventListener(type, () => this.#explain(true));
      for (const type of ["mouseleave", "focusout"]) this.addEventListener(type, () => this.#explain(false));
    }

    get url() {
      return this.getAttribute("url") ?? "";
    }

    set url(url) {
      this.setAttribute("url", url);
    }

    connectedCallback() {
      this.#attached = true;
      this.#subscribe();
    }

    disconnectedCallback() {
      this.#attached = false;
      this.#explain(false);
      this.#subscribe();
    }

    attributeChangedCallback(_, before, after) {
      if (before === after) return;
      // The property `dataset` is taken: every element has it, for its data- attributes.
      const iri = this.getAttribute("dataset");
      this.subject = iri && !this.url ? ["dataset", iri] : ["url", this.url];
      this.known = null;
      this.looseUrl = this.url && loosely(this.url);
      if (this.#attached) this.#subscribe();
    }

    show(badge) {
      const isNews = badge.text !== this.known?.text;
      this.known = badge;
      this.#draw(badge);
      if (isNews) this.dispatchEvent(new CustomEvent("disthealth-change", { detail: badge, bubbles: true }));
    }

    showOffline(otherwise = OFFLINE) {
      this.#draw(this.known ?? otherwise, this.known && "The monitor cannot be reached, so this may be out of date.");
    }

    #subscribe() {
      this.#monitor?.remove(this);
      this.#monitor = null;
      if (!this.#attached) return;
      if (!this.subject[1].trim()) return this.#draw(NO_URL);
      if (this.subject[1].length > URL_CHARS) return this.#draw(TOO_LONG);
      this.#draw(this.known ?? LOADING);
      const gateway = this.getAttribute("gateway")?.replace(/\/?$/, "/");
      this.#monitor = Monitor.at(new URL(gateway ?? HOME, location.href).href);
      this.#monitor.add(this);
    }

    #draw(badge, caveat) {
      const checked = badge.checkedAt && `Last checked ${new Date(badge.checkedAt).toLocaleString()}.`;
      this.#text.data = badge.text;
      this.#icon.setAttribute("d", badge.icon);
      this.#face.style.background = badge.colour;
      this.#face.setAttribute("aria-label", `Data: ${badge.text}`);
      this.#tip.textContent = [badge.explanation, checked, caveat].filter(Boolean).join("\n");
      this.setAttribute("state", badge.state ?? "unknown");
      this.setAttribute("label", badge.label);
      this.#place();
    }

    #explain(shown) {
      if (shown === !this.#tip.hidden) return;
      this.#tip.hidden = !shown;
      if (this.isConnected) this.#tip.togglePopover?.(shown);
      const listen = shown ? addEventListener : removeEventListener;
      for (const type of ["keydown", "scroll"]) listen(type, this.#whileExplaining, true);
      this.#place();
      // A probe that changes nothing is not announced, so the time of the last check is asked for now.
      if (shown && this.known) this.#monitor?.refresh([this]);
    }

    #place() {
      if (this.#tip.hidden) return;
      const face = this.#face.getBoundingClientRect();
      const tip = this.#tip.getBoundingClientRect();
      const left = Math.max(8, Math.min(face.left, document.documentElement.clientWidth - tip.width - 8));
      // It touches the badge, so that the pointer can move onto it.
      const top = face.bottom + tip.height > innerHeight ? face.top - tip.height : face.bottom;
      Object.assign(this.#tip.style, { left: `${left}px`, top: `${top}px` });
    }
  }

  customElements.define("disthealth-badge", Badge);
})();
