// The reader's place in each entry of the history: the rows shown, the scroll position and the focus.
// The browser cannot restore these itself, since a view is empty until its answers have come.

import { query } from "./api.js";
import { recall, remember } from "./storage.js";

const main = document.querySelector("main");
let entry = null;
let isRestored = true;

/** A view keeps its number of rows in `place.rows`. */
export let place = {};

history.scrollRestoration = "manual";
addEventListener("pagehide", leave);
main.addEventListener("focusin", ({ target }) => target !== main && (place.focus = identify(target)));
// Once the reader has moved on, a late answer must not pull them back.
for (const kind of ["wheel", "touchmove", "keydown", "pointerdown"]) addEventListener(kind, () => (isRestored = true), { passive: true });

export function arrive(isFirst) {
  leave();
  if (!history.state) history.replaceState(newEntry(), "");
  entry = history.state;
  place = recall(`place:${entry}`) ?? {};
  isRestored = false;
  if (!isFirst) main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** For a view, once it has drawn its content. */
export function restorePlace() {
  if (isRestored) return;
  isRestored = true;
  const [selector, index] = place.focus ?? [];
  if (selector) (main.querySelectorAll(selector)[index] ?? main.querySelector(selector))?.focus({ preventScroll: true });
  scrollTo(0, place.scroll ?? 0);
}

/** Puts a view's new filters in the address. Back undoes them, or with `replace`, these and the last together. */
export function setParameters(parameters, replace) {
  const address = `${location.hash.split("?")[0]}?${query(parameters)}`.replace(/\?$/, "");
  if (!replace) leave();
  history[replace ? "replaceState" : "pushState"]((entry = newEntry()), "", address);
  place = { focus: place.focus };
}

function leave() {
  if (entry) remember(`place:${entry}`, isRestored ? { ...place, scroll: scrollY } : place);
}

function newEntry() {
  return Math.random().toString(36).slice(2);
}

function identify(element) {
  const attribute = ["href", "name"].find((name) => element.hasAttribute(name));
  const selector = element.localName + (attribute ? `[${attribute}="${CSS.escape(element.getAttribute(attribute))}"]` : "");
  return [selector, [...main.querySelectorAll(selector)].indexOf(element)];
}
