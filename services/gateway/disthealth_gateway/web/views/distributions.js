// Every distribution, to search, filter and export.

/** @import { Choice } from "../parts/filters.js" */

import { get, getItems, pathTo } from "../api.js";
import { h, refill } from "../dom.js";
import { filtering } from "../parts/filters.js";
import { DISTRIBUTIONS } from "../parts/rows.js";
import { liveTable } from "../parts/table.js";
import { formatName, LABELS, PROBLEMS } from "../words.js";

/** @type {Choice} */
const ANY = ["", "Any"];
const STATES = [
  ...Object.entries(LABELS).map(([label, { name }]) => ({ value: label, text: name, filter: { label } })),
  { value: "failing", text: "Failing, within grace", filter: { failing: "true" } },
  { value: "not-failing", text: "Not failing", filter: { failing: "false" } },
  { value: "unusable", text: "All unusable", filter: { state: "unusable" } },
  { value: "unknown", text: "All not validated", filter: { state: "unknown" } },
];
const OFFERED_PUBLISHERS = 5000;
// The menus take far more to load than a page of rows, and seldom change.
const MENUS_MS = 9000;

/** @param {Visit} visit */
export function distributions(visit) {
  const { values, search, choice, eitherOf, form } = filtering(visit, () => {
    drawExports();
    table.redraw();
  });
  const [publisher, format] = [choice("Publisher", "publisher", [ANY]), choice("Format", "format", [ANY])];
  const controls = form(
    search('Words, or "a phrase"'),
    eitherOf("State", STATES),
    choice("Problem", "problem", [ANY, ...Object.entries(PROBLEMS)]),
    publisher,
    format,
  );
  const exports = h("span.actions");
  let offeredAt = 0;

  /** @param {AbortSignal} signal */
  async function offerOptions(signal) {
    if (Date.now() - offeredAt < MENUS_MS) return;
    const [{ items }, { total, formats = [] }] = await Promise.all([
      getItems((paging) => get("/api/publishers", { sort: "name", ...paging }, signal), OFFERED_PUBLISHERS),
      get("/api/summary", {}, signal),
    ]);
    const namesakes = Object.groupBy(items, ({ name }) => name);
    /** @type {Choice[]} */
    const publishers = items.map(({ name, iri }) => [
      iri ?? name,
      iri && namesakes[name]?.[1] ? `${name} (${iri})` : name,
    ]);
    /** @type {Choice[]} */
    const named = formats.map(({ name }) => [name, formatName(name)]);
    publisher.offer([ANY, ...publishers]);
    format.offer([ANY, ...named.sort((a, b) => a[1].localeCompare(b[1]))]);
    // While nothing is monitored, they fill along with the first rows.
    if (total) offeredAt = Date.now();
  }

  function drawExports() {
    // Only the list has an order and pages.
    const filters = { ...values, sort: null, limit: null, cursor: null };
    refill(
      exports,
      h("a", { href: pathTo("/feed.atom", filters) }, "Feed"),
      // As a download, a failure leaves the page where it is.
      h("a", { href: pathTo("/api/distributions.csv", filters), download: "distributions.csv" }, "Download as CSV"),
    );
  }

  const table = liveTable(visit.signal, DISTRIBUTIONS, values, { beside: offerOptions, aside: exports });
  drawExports();
  return [h("header", h("h1", "Distributions")), controls, table.element];
}
