// <disthealth-badge url="…"> or dataset="…": a live badge for any site.

/** @typedef {Pick<Badge, "text" | "colour" | "icon" | "explanation"> & Partial<Pick<Badge, "state" | "checkedAt">> & { label: string }} Look */

// A module has no currentScript.
const script = document.currentScript ?? document.querySelector('script[src*="/badge.js"]');
const HOME = new URL(".", (script instanceof HTMLScriptElement && script.src) || location.href).href;
const URL_CHARS = 8192;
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

class BadgeElement extends HTMLElement {
  static observedAttributes = ["url", "dataset", "gateway"];
  // What to ask about, as a parameter's name and value.
  subject = ["url", ""];
  /** The last answer. @type {Badge | null} */
  known = null;
  looseUrl = "";
  retryTimer = 0;
  /** @type {Monitor | null} */
  #monitor = null;
  #attached = false;
  #face = Object.assign(document.createElement("span"), { className: "badge", part: "badge", tabIndex: 0 });
  #tip = Object.assign(document.createElement("span"), { className: "tip", part: "tip", id: "tip", hidden: true });
  #text = document.createTextNode("");
  #icon = document.createElementNS("http://www.w3.org/2000/svg", "path");
  /** @param {Event} event */
  #whileExplaining = (event) =>
    event instanceof KeyboardEvent ? event.key === "Escape" && this.#explain(false) : this.#place();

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
    const root = this.attachShadow({ mode: "open" });
    root.append(this.#face, this.#tip);
    root.adoptedStyleSheets = [sheet];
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

  /** @param {string} _ @param {string | null} before @param {string | null} after */
  attributeChangedCallback(_, before, after) {
    if (before === after) return;
    // The property `dataset` is taken: every element has it, for its data- attributes.
    const iri = this.getAttribute("dataset");
    this.subject = iri && !this.url ? ["dataset", iri] : ["url", this.url];
    this.known = null;
    this.looseUrl = this.url && loosely(this.url);
    if (this.#attached) this.#subscribe();
  }

  /** @param {Badge} badge */
  show(badge) {
    const isNews = badge.text !== this.known?.text;
    this.known = badge;
    this.#draw(badge);
    if (isNews) this.dispatchEvent(new CustomEvent("disthealth-change", { detail: badge, bubbles: true }));
  }

  showOffline(otherwise = OFFLINE) {
    this.#draw(this.known ?? otherwise, this.known && "The monitor cannot be reached, so this may be out of date.");
  }

  showRefused() {
    this.showOffline(REFUSED);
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

  /** @param {Look} badge @param {string | null} [caveat] */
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

  /** @param {boolean} shown */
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

// A page may include the script twice.
if (!customElements.get("disthealth-badge")) customElements.define("disthealth-badge", BadgeElement);
