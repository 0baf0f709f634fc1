// The reader's place in each entry of the history: the rows shown, the scroll position and the focus.
// The browser cannot restore these itself, since a view is empty until its answers have come.

import { withQuery } from "./api.js";
import { byId } from "./dom.js";
import { recall, remember } from "./storage.js";

/** @typedef {Record<string, number>} Anchors How far each of some rows, by its key, is from the top of the window. */

const main = byId("main");
let entry = "";
let isRestored = true;

/**
 * A table keeps its number of rows in `place.rows`. `focus` is a selector, and an index among its matches.
 * @type {{ rows?: number, scroll?: number, anchors?: Anchors, focus?: [string, number] }}
 */
export let place = {};

history.scrollRestoration = "manual";
addEventListener("pagehide", leave);
main.addEventListener("focusin", ({ target }) => {
  if (target !== main && target instanceof Element) place.focus = identify(target);
});
for (const kind of ["wheel", "touchmove", "keydown", "pointerdown"]) addEventListener(kind, moveOn, { passive: true });

/** @param {boolean} isFirst */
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
  if (place.focus) {
    const [selector, index] = place.focus;
    const found = main.querySelectorAll(selector)[index] ?? main.querySelector(selector);
    if (found instanceof HTMLElement) found.focus({ preventScroll: true });
  }
  scrollTo(0, place.scroll ?? 0);
  scrollToRows(place.anchors ?? {});
}

/** The keys of the rows that the reader is at, or is coming back to. */
export function rowsAtPlace() {
  return Object.keys(isRestored ? anchors() : (place.anchors ?? {}));
}

/** The rows that the reader is at stay still, whatever `change` adds or removes above them. @param {() => void} change */
export function keepingPlace(change) {
  const before = anchors();
  change();
  scrollToRows(before);
}

/**
 * Puts a view's new filters in the address. Back undoes them, or with `replace`, these and the last together.
 * @param {Filters} parameters
 * @param {boolean} replace
 */
export function setParameters(parameters, replace) {
  if (!replace) leave();
  entry = newEntry();
  history[replace ? "replaceState" : "pushState"](entry, "", withQuery(location.hash.split("?")[0], parameters));
  place = { focus: place.focus };
}

/** Once the reader has moved on, a late answer must not pull them back. */
function moveOn() {
  isRestored = true;
}

function leave() {
  if (entry) remember(`place:${entry}`, isRestored ? { ...place, scroll: scrollY, anchors: anchors() } : place);
}

function newEntry() {
  return Math.random().toString(36).slice(2);
}

/** The rows in sight, and the one with the focus. A reader at the head of a list has none, and sees new rows come. */
function anchors() {
  const rows = measuredRows();
  if (!rows.some(({ top, hasFocus }) => top < 0 || hasFocus)) return {};
  const kept = rows.filter(({ top, bottom, hasFocus }) => hasFocus || (bottom > 0 && top < innerHeight));
  return Object.fromEntries(kept.map(({ key, top }) => [key, top]));
}

/** It goes by the median, since one of the rows may itself have moved far in the order. @param {Anchors} anchors */
function scrollToRows(anchors) {
  const found = measuredRows().filter(({ key }) => Object.hasOwn(anchors, key));
  const shifts = found.map(({ key, top }) => top - anchors[key]).sort((a, b) => a - b);
  const shift = shifts[(shifts.length - 1) >> 1];
  // Even a scroll by nothing would stop one that the reader has begun.
  if (Math.abs(shift) >= 1) scrollBy(0, shift);
}

function measuredRows() {
  return [...main.querySelectorAll("tr[data-key]")].map((row) => {
    const { top, bottom } = row.getBoundingClientRect();
    return { key: row.getAttribute("data-key") ?? "", top, bottom, hasFocus: row.contains(document.activeElement) };
  });
}

/** @param {Element} element @returns {[string, number]} */
function identify(element) {
  const attribute = ["href", "name"].find((name) => element.hasAttribute(name));
  const test = attribute ? `[${attribute}="${CSS.escape(element.getAttribute(attribute) ?? "")}"]` : "";
  const selector = element.localName + test;
  return [selector, [...main.querySelectorAll(selector)].indexOf(element)];
}
