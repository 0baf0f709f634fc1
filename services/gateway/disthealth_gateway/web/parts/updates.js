// How the data itself changes, in the whole register or in what `filters` select.

import { get, withQuery } from "../api.js";
import { h } from "../dom.js";
import { counted, meaningOf, titleOf, updateInWords } from "../words.js";
import { card, datasetLink, distributionLink, listAddress, nothing, when } from "./pieces.js";

const LOSSES = ["records-dropped", "columns-removed"];
const NAMED = 3;
// A file's earlier updates fit the filter too, and take places.
const LOOKED_THROUGH = 30;

/**
 * What shrank, lost columns or is overdue.
 * @param {Summary} summary
 * @param {Filters} filters
 * @param {AbortSignal} signal
 */
export async function dataCard({ warnings = {} }, filters, signal) {
  /** @param {string} warning */
  async function lost(warning) {
    const { items } = await get("/api/updates", { ...filters, warning, limit: LOOKED_THROUGH }, signal);
    const latest = [...Map.groupBy(items, ({ id }) => id).values()].slice(0, NAMED);
    const named = latest.map(([update]) => [
      distributionLink(update, titleOf(update, filters), filters),
      h("p.quiet", updateInWords(update), " Seen ", when(update.time), "."),
    ]);
    return group(warning, counted(warnings[warning], "distribution"), listAddress({ ...filters, warning }), named);
  }

  async function overdue() {
    const late = { ...filters, warning: "overdue" };
    const { items, total } = await get("/api/datasets", { ...late, limit: NAMED }, signal);
    const named = items.map((one) => [datasetLink(one, one.key), !filters.publisher && h("p.quiet", one.publisher)]);
    return group(late.warning, counted(total ?? 0, "dataset"), withQuery("#/datasets", late), named);
  }

  const groups = await Promise.all([
    ...LOSSES.filter((warning) => warnings[warning]).map(lost),
    ...(warnings.overdue ? [overdue()] : []),
  ]);
  return card(
    "Data that shrank or is late",
    groups.length ? h("div.groups", groups) : nothing("None is known to have shrunk, lost columns or become overdue."),
    h("a", { href: withQuery("#/updates", filters) }, "Show all updates"),
  );
}

/** @param {string} warning @param {string} count @param {string} href @param {Child[]} named */
function group(warning, count, href, named) {
  const { title, cause } = meaningOf(warning);
  const items = named.map((one) => h("li", one));
  return h(
    "div",
    { "data-key": warning },
    h("h3", h("a", { href }, `${title}: ${count}`)),
    h("p.quiet", cause),
    h("ul", items),
  );
}
