// The views that are one table and a few filters.

/** @import { Choice } from "../parts/filters.js" */

import { pathTo } from "../api.js";
import { h } from "../dom.js";
import { filtering } from "../parts/filters.js";
import { DATASETS, FORMATS, HEALTHS, HIGH_VALUE, HOSTS, INCIDENTS, PUBLISHERS, UPDATES } from "../parts/rows.js";
import { liveTable } from "../parts/table.js";

/** @type {Choice[]} */
const ORDERS = [
  ["", "Most that fail"],
  ["-share", "Largest share that fails"],
  ["-unusable", "Most unusable"],
  ["-failing", "Most failing within grace"],
  ["-total", "Most distributions"],
  ["name", "Name"],
];
/** @type {Choice[]} */
const PERIODS = [
  ["", "All"],
  ["true", "Open"],
  ["false", "Past"],
];

/** @param {Visit} visit */
export function datasets(visit) {
  return list(visit, "Datasets", DATASETS, ({ search, choice, eitherOf }) => [
    search("Part of a title", "title"),
    eitherOf("Health", HEALTHS),
    choice("High-value", "highValue", HIGH_VALUE),
  ]);
}

/** @param {Visit} visit */
export function updates(visit) {
  const lead = "Changes of the data itself, newest first. A new date on the same data is none.";
  return list(visit, "Updates", UPDATES, ({ search }) => search("Title, publisher or URL"), {
    lead,
    aside: (filters) => h("a", { href: pathTo("/feed.atom", { ...filters, events: "update" }) }, "Feed"),
  });
}

/** @param {Visit} visit */
export function publishers(visit) {
  return list(visit, "Publishers", PUBLISHERS, ({ search, choice }) => [
    search("Part of a name"),
    choice("Sort by", "sort", ORDERS),
  ]);
}

/** @param {Visit} visit */
export function hosts(visit) {
  return list(visit, "Hosts", HOSTS, ({ search, choice }) => [
    search("Part of a name, or a URL"),
    choice("Sort by", "sort", ORDERS),
  ]);
}

/** @param {Visit} visit */
export function formats(visit) {
  return list(visit, "Formats", FORMATS, () => [], { lead: "Those with the most distributions that fail come first." });
}

/** @param {Visit} visit */
export function incidents(visit) {
  const lead =
    "Trouble that has one cause: a host that is down, a catalogue that cannot be read, or the monitor's own outage.";
  return list(visit, "Incidents", INCIDENTS, ({ choice }) => choice("Show", "open", PERIODS), {
    lead,
    empty: "No incidents.",
  });
}

/**
 * @template Item
 * @param {Visit} visit
 * @param {string} title
 * @param {import("../parts/table.js").Listing<Item>} kind
 * @param {(filters: ReturnType<typeof filtering>) => Child} controls
 * @param {{ lead?: string, empty?: string, aside?: (filters: Filters) => Child }} options
 */
function list(visit, title, kind, controls, { lead, empty, aside } = {}) {
  const filters = filtering(visit, () => table.redraw());
  const table = liveTable(visit.signal, kind, filters.values, { empty, aside });
  return [h("header", h("h1", title), lead && h("p.lead", lead)), filters.form(controls(filters)), table.element];
}
