// Every distribution, to search, filter and export.

/** @import { Choice } from "../parts/filters.js" */

import { get, getItems, pathTo } from "../api.js";
import { h } from "../dom.js";
import { filtering } from "../parts/filters.js";
import { DISTRIBUTIONS, HIGH_VALUE } from "../parts/rows.js";
import { liveTable } from "../parts/table.js";
import { errorCodes, formatName, LABELS, meaningOf } from "../words.js";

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
  const { values, search, choice, eitherOf, form } = filtering(visit, () => table.redraw());
  const [publisher, format] = [choice("Publisher", "publisher", [ANY]), choice("Format", "format", [ANY])];
  const titleOfCode = (/** @type {string} */ code) => meaningOf(code).title;
  const warning = choice("Warning", "warning", options(values.warning ? [values.warning] : [], titleOfCode));
  const controls = form(
    search('Words, or "a phrase"'),
    eitherOf("State", STATES),
    choice("Problem", "problem", options(errorCodes(), titleOfCode)),
    warning,
    publisher,
    format,
    choice("High-value", "highValue", HIGH_VALUE),
  );
  let offeredAt = 0;

  /** @param {AbortSignal} signal */
  async function offerOptions(signal) {
    if (Date.now() - offeredAt < MENUS_MS) return;
    const [{ items }, { total, formats = [], warnings = {} }] = await Promise.all([
      getItems((paging) => get("/api/publishers", { sort: "name", ...paging }, signal), OFFERED_PUBLISHERS),
      get("/api/summary", {}, signal),
    ]);
    const namesakes = Object.groupBy(items, ({ name }) => name);
    /** @type {Choice[]} */
    const publishers = items.map(({ name, iri }) => [
      iri ?? name,
      iri && namesakes[name]?.[1] ? `${name} (${iri})` : name,
    ]);
    publisher.offer([ANY, ...publishers]);
    format.offer(
      options(
        formats.map(({ name }) => name),
        formatName,
      ),
    );
    warning.offer(options([...new Set([...Object.keys(warnings), values.warning ?? ""])].filter(Boolean), titleOfCode));
    // While nothing is monitored, they fill along with the first rows.
    if (total) offeredAt = Date.now();
  }

  const table = liveTable(visit.signal, DISTRIBUTIONS, values, { beside: offerOptions, aside: exports });
  return [h("header", h("h1", "Distributions")), controls, table.element];
}

/** @param {Filters} filters */
function exports(filters) {
  return [
    h("a", { href: pathTo("/feed.atom", filters) }, "Feed"),
    // A report's parameter `format` is its own form, so it cannot have that filter.
    !filters.format && h("a", { href: pathTo("/api/report", { ...filters, format: "html" }) }, "Report"),
    // As a download, a failure leaves the page where it is.
    h("a", { href: pathTo("/api/distributions.csv", filters), download: "distributions.csv" }, "Download as CSV"),
  ];
}

/** A menu's options, in the order of their names. @param {string[]} values @param {(value: string) => string} nameOf */
function options(values, nameOf) {
  const named = values.map((value) => /** @type {Choice} */ ([value, nameOf(value)]));
  return [ANY, ...named.sort((a, b) => a[1].localeCompare(b[1]))];
}
