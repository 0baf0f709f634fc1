// <disthealth-badge url="…">: a live badge for any site. One file, no dependencies, and it works as a
// classic script or as a module. All badges of one gateway share one stream and ask in batches.
(() => {
  if (customElements.get("disthealth-badge")) return;

  // A module has no currentScript.
  const script = document.currentScript ?? document.querySelector('script[src*="/badge.js"]');
  const HOME = new URL(".", script?.src || location.href).href;
  const BATCH_URLS = 100;
  const BATCH_CHARS = 6000; // proxies commonly refuse a request line over 8 kB
  const URL_CHARS = 8192;
  const LONGEST_PAUSE_MS = 10_000;
  const GREY = { label: "none", colour: "#5c6670", icon: "M2.5 6h7" };
  const LOADING = { ...GREY, text: "checking…", explanation: "Asking the monitor." };
  const OFFLINE = { ...GREY, text: "no status", explanation: "The monitor cannot be reached. Still trying." };
  const NO_URL = { ...GREY, text: "no status", explanation: "This badge has no proper url attribute." };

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

  class Monitor {
    static #all = new Map();
    #badges = new Set();
    #wanted = new Set();
    #stream = null;
    #timer = null;
    #failures = 0;
    #asking = false;

    static at(address) {
      if (!Monitor.#all.has(address)) Monitor.#all.set(address, new Monitor(address));
      return Monitor.#all.get(address);
    }

    constructor(address) {
      this.address = address;
      // A browser opens six connections to a host for all its tabs, so a hidden tab gives its own back.
      document.addEventListener("visibilitychange", () => (document.hidden ? this.#close() : this.#open()));
    }

    add(badge) {
      this.#badges.add(badge);
      if (this.#stream?.readyState === EventSource.OPEN || document.hidden) this.refresh([badge]);
      else if (!this.#timer) this.#open();
    }

    remove(badge) {
      this.#badges.delete(badge);
      // A page that redraws takes its badges out and puts them back.
      queueMicrotask(() => this.#badges.size || this.#close());
    }

    refresh(badges) {
      for (const badge of badges) this.#wanted.add(badge);
      if (this.#asking || !this.#wanted.size) return;
      this.#asking = true;
      queueMicrotask(() => this.#ask());
    }

    #open() {
      if (this.#stream || !this.#badges.size || document.hidden) return;
      this.#close();
      this.#stream = new EventSource(new URL("api/changes/stream", this.address));
      // Asking once the stream is open leaves no moment in which a change could be missed.
      this.#stream.onopen = () => this.refresh(this.#badges);
      this.#stream.onerror = () => this.#retry();
      this.#stream.onmessage = (event) => {
        const { url } = JSON.parse(event.data).data;
        this.refresh([...this.#badges].filter((badge) => !badge.known || badge.known.url === url));
      };
    }

    #close() {
      clearTimeout(this.#timer);
      this.#stream?.close();
      this.#stream = this.#timer = null;
    }

    // EventSource gives up for good on a 503, so reconnecting is done here.
    #retry() {
      this.#close();
      for (const badge of this.#badges) badge.showOffline();
      const pause = Math.min(500 * 2 ** this.#failures++, LONGEST_PAUSE_MS);
      const reopen = () => {
        this.#timer = null;
        this.#open();
      };
      this.#timer = setTimeout(reopen, pause * (0.5 + Math.random() / 2));
    }

    // One request at a time, so that an older answer never overwrites a newer one.
    async #ask() {
      try {
        while (this.#wanted.size) {
          const { badges, query } = this.#nextBatch();
          const asked = badges.map((badge) => badge.url);
          const signal = AbortSignal.timeout(15_000);
          const response = await fetch(new URL(`api/badges?${query}`, this.address), { signal });
          if (response.status >= 500) throw new Error(response.statusText);
          const items = response.ok ? (await response.json()).items : [];
          badges.forEach((badge, n) => badge.url === asked[n] && badge.show(items[n] ?? NO_URL));
          this.#failures = 0;
        }
      } catch {
        this.#wanted.clear();
        this.#retry();
      } finally {
        this.#asking = false;
      }
    }

    #nextBatch() {
      const badges = [];
      let query = "";
      for (const badge of this.#wanted) {
        const part = `${new URLSearchParams({ url: badge.url })}&`;
        if (badges.length && (badges.length === BATCH_URLS || query.length + part.length > BATCH_CHARS)) break;
        this.#wanted.delete(badge);
        badges.push(badge);
        query += part;
      }
      return { badges, query };
    }
  }

  class Badge extends HTMLElement {
    static observedAttributes = ["url", "gateway"];
    known = null;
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
      this.known = null;
      if (this.#attached) this.#subscribe();
    }

    show(badge) {
      const isNews = badge.text !== this.known?.text;
      this.known = badge;
      this.#draw(badge);
      if (isNews) this.dispatchEvent(new CustomEvent("disthealth-change", { detail: badge, bubbles: true }));
    }

    showOffline() {
      this.#draw(this.known ?? OFFLINE, this.known && "The monitor cannot be reached, so this may be out of date.");
    }

    #subscribe() {
      this.#monitor?.remove(this);
      this.#monitor = null;
      if (!this.#attached) return;
      if (!this.url || this.url.length > URL_CHARS) return this.#draw(NO_URL);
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
