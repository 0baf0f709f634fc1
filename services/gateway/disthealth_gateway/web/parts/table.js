// A table that the gateway filters and pages, so that it is as quick at any size.

import { getItems, query } from "../api.js";
import { h, refill } from "../dom.js";
import { keepFresh } from "../live.js";
import { place } from "../place.js";
import { counted, number } from "../words.js";

const PAGE = 50;

/**
 * `kind` has the API's `path`, a `noun`, `headings`, and a `row` for an item. `filters` is read at each drawing,
 * and `within` holds those that the reader cannot change.
 * `beside` draws the rest of the view along with it, and `aside` stands next to the count.
 */
export function liveTable(signal, kind, filters, { beside, aside, within, empty = `No ${kind.noun} fits these filters.` } = {}) {
  const [count, rows] = [h("p", { role: "status" }, "Loading…"), h("tbody")];
  const headings = kind.headings.map((name) => h("th", { scope: "col" }, name));
  const table = h("div.card.flush", { hidden: true }, h(`table.listing.${kind.noun}s`, h("thead", h("tr", headings)), rows));
  const more = h("button", { type: "button", name: "more", hidden: true, onclick: showMore }, "Show more");
  let [shownFor, firstNew] = [null, null];

  async function drawRows(signal) {
    const asked = query(filters);
    try {
      const { items, next, total } = await getItems(kind.path, { ...filters, ...within }, place.rows ?? PAGE, signal);
      refill(rows, items.map((item) => kind.row(item, filters)));
      refill(count, items.length ? tally(items.length, next, total) : empty);
      if (document.activeElement === more) rows.children[firstNew]?.querySelector("a")?.focus();
      [table.hidden, more.hidden, shownFor, firstNew] = [!items.length, !next, asked, null];
    } catch (error) {
      // The rows of other filters must not pass for the answer.
      if (!signal.aborted && asked !== shownFor) {
        table.hidden = more.hidden = true;
        refill(count, "Not loaded yet.");
      }
      throw error;
    }
  }

  function tally(shown, next, total) {
    if (!next) return counted(shown, kind.noun);
    return total ? `${number(shown)} of ${counted(total, kind.noun)}` : `The first ${counted(shown, kind.noun)}`;
  }

  function showMore() {
    firstNew = rows.children.length;
    place.rows = firstNew + PAGE;
    redraw();
  }

  const redraw = keepFresh(signal, (signal) => Promise.all([drawRows(signal), beside?.(signal)]));
  return { redraw, element: h("div.stack", h("div.spread", count, aside), table, more) };
}
