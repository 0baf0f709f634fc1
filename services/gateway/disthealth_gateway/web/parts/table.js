// A table that the gateway filters and pages, so that it is as quick at any size.

import { get, getItems, LARGEST_PAGE, withQuery } from "../api.js";
import { h, refill } from "../dom.js";
import { keepFresh } from "../live.js";
import { keepingPlace, place, rowsAtPlace } from "../place.js";
import { counted, number } from "../words.js";
import { sourceNotice, whyNothingIsMonitored } from "./incidents.js";

/**
 * @template Item
 * @typedef {object} Listing
 * @property {string} noun
 * @property {string[]} headings
 * @property {(query: Query, signal: AbortSignal) => Promise<Page<Item>>} getPage
 * @property {(item: Item) => string} keyOf
 * @property {(item: Item, filters: Filters) => Child} cells
 */

const PAGE = 50;

/**
 * @template Item
 * @param {AbortSignal} signal
 * @param {Listing<Item>} kind
 * @param {Filters} filters They are read at each drawing.
 * @param {object} [options]
 * @param {Filters} [options.within] Filters that the reader cannot change.
 * @param {(signal: AbortSignal) => Promise<unknown>} [options.beside] Draws the rest of the view along with it.
 * @param {(filters: Filters) => Child} [options.aside] Links that stand next to the count.
 * @param {string} [options.empty] What to say when there are no rows, whatever the cause.
 */
export function liveTable(signal, kind, filters, { within, beside, aside, empty } = {}) {
  const [count, trouble, rows] = [h("p", { role: "status" }), h("div"), h("tbody")];
  const links = h("span.actions");
  const headings = h(
    "thead",
    h(
      "tr",
      kind.headings.map((name) => h("th", { scope: "col" }, name)),
    ),
  );
  const table = h("div.card.flush", { hidden: true }, h(`table.listing.${kind.noun}s`, headings, rows));
  const more = h("button", { type: "button", name: "more", hidden: true, onclick: showMore }, "Show more");
  /** The filters that the rows were drawn for. @type {string | null} */
  let shownFor = null;
  /** The rows that there were when "Show more" was pressed. @type {Set<Element> | null} */
  let shownBefore = null;

  /** @param {AbortSignal} signal */
  async function drawRows(signal) {
    const asked = withQuery("", filters);
    const isStale = shownFor !== null && asked !== shownFor;
    // Only the list has an order and pages.
    refill(links, aside?.({ ...filters, ...within, sort: null, limit: null, cursor: null }));
    // The rows of other filters must not pass for the answer.
    table.ariaBusy = String(isStale);
    if (isStale || shownBefore || !count.textContent) refill(count, "Loading…");
    try {
      const { items, hasMore, total } = await load(isStale, signal);
      const sources = items.length || empty ? null : await sourcesIfNothingIsMonitored(signal);
      const fresh = items.map((item) =>
        h("tr", { "data-key": kind.keyOf(item) }, kind.cells(item, { ...filters, ...within })),
      );
      if (isStale) refill(rows, fresh);
      else keepingPlace(() => refill(rows, fresh));
      refill(count, items.length ? tally(items.length, hasMore, total) : whyEmpty(sources, asked));
      refill(trouble, sources && sourceNotice(sources));
      focusFirstNewRow();
      [table.hidden, table.ariaBusy, more.hidden, shownFor] = [!items.length, "false", !hasMore, asked];
    } catch (error) {
      if (!signal.aborted && asked !== shownFor) [table.hidden, more.hidden, shownFor] = [true, true, null];
      if (!signal.aborted && count.textContent === "Loading…") refill(count, "Not loaded yet.");
      throw error;
    }
  }

  /** When new rows have pushed the reader's off the end, the table grows. @param {boolean} isStale @param {AbortSignal} signal */
  async function load(isStale, signal) {
    const getPage = (/** @type {Query} */ paging) => kind.getPage({ ...filters, ...within, ...paging }, signal);
    const { items, next, total } = await getItems(getPage, place.rows ?? PAGE);
    const loaded = new Set(items.map(kind.keyOf));
    const missing = isStale ? [] : rowsAtPlace().filter((key) => !loaded.has(key));
    if (!next || !missing.length) return { items, hasMore: Boolean(next), total };
    const further = await getItems(getPage, LARGEST_PAGE, next);
    const needed = 1 + further.items.findLastIndex((item) => missing.includes(kind.keyOf(item)));
    const added = further.items.slice(0, Math.ceil(needed / PAGE) * PAGE);
    place.rows = (place.rows ?? PAGE) + Math.ceil(needed / PAGE) * PAGE;
    return {
      items: [...items, ...added],
      hasMore: Boolean(further.next) || added.length < further.items.length,
      total,
    };
  }

  /** @param {number} shown @param {boolean} hasMore @param {number | null} [total] */
  function tally(shown, hasMore, total) {
    if (!hasMore) return counted(shown, kind.noun);
    return total ? `${number(shown)} of ${counted(total, kind.noun)}` : `The first ${counted(shown, kind.noun)}`;
  }

  /** @param {Reading[] | null} sources @param {string} asked */
  function whyEmpty(sources, asked) {
    if (sources) return whyNothingIsMonitored(sources);
    return empty ?? (asked ? `No ${kind.noun} fits these filters.` : `No ${kind.noun} is known.`);
  }

  function showMore() {
    shownBefore = new Set(rows.rows);
    place.rows = rows.rows.length + PAGE;
    redraw();
  }

  function focusFirstNewRow() {
    const lastOld = [...rows.rows].findLast((row) => shownBefore?.has(row));
    if (document.activeElement === more) lastOld?.nextElementSibling?.querySelector("a")?.focus();
    shownBefore = null;
  }

  const redraw = keepFresh(signal, (signal) => Promise.all([drawRows(signal), beside?.(signal)]));
  return { redraw, element: h("div.stack", h("div.spread", count, links), trouble, table, more) };
}

/** An empty list must not blame its filters when the catalogues gave nothing. @param {AbortSignal} signal */
async function sourcesIfNothingIsMonitored(signal) {
  const { total } = await get("/api/distributions", { limit: 1 }, signal);
  return total ? null : (await get("/api/sources", {}, signal)).items;
}
