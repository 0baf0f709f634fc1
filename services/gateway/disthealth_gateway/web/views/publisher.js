// One publisher: its figures, its report and feed, and its datasets.

import { get, pathTo } from "../api.js";
import { h, refill, setTitle } from "../dom.js";
import { filtering } from "../parts/filters.js";
import { card, facts, listAddress, notice, outsideLink } from "../parts/pieces.js";
import { DATASETS, FORMATS, HEALTHS } from "../parts/rows.js";
import { causesCard, countsCard, headline, trendCard, worstCard } from "../parts/summary.js";
import { liveTable } from "../parts/table.js";
import { dataCard } from "../parts/updates.js";
import { urlInWords } from "../words.js";

/** @param {Visit} visit */
export function publisher(visit) {
  const { signal, id } = visit;
  const filters = { publisher: id };
  const [heading, lead, cards] = [h("h1", "Publisher"), h("p.lead", "Loading…"), h("div.stack")];

  /** @param {AbortSignal} signal */
  async function draw(signal) {
    const [summary, trend] = await Promise.all([
      get("/api/summary", filters, signal),
      get("/api/trend", filters, signal),
    ]);
    const [found, namesake] = summary.publishers.filter(({ iri, name }) => iri === id || name === id);
    refill(heading, found?.name ?? urlInWords(id));
    setTitle(heading.textContent);
    refill(lead, summary.total > 0 && headline(summary, trend.items, filters));
    datasets.hidden = !summary.total;
    if (!summary.total) {
      const all = h("a", { href: "#/publishers" }, "Search all publishers");
      return refill(cards, notice("info", "Not monitored", h("p", "No monitored dataset has this publisher. ", all)));
    }
    refill(
      cards,
      countsCard(summary, filters),
      h("div.pair.wide-first", trendCard(trend.items), causesCard(summary, filters)),
      await dataCard(summary, filters, signal),
      h(
        "div.pair",
        worstCard(FORMATS, summary.formats ?? [], filters),
        documentsCard(filters, namesake ? null : found?.iri),
      ),
    );
  }

  const all = () => h("a", { href: listAddress(filters) }, "Show all its distributions");
  const { values, search, eitherOf, form } = filtering(visit, () => table.redraw());
  const controls = form(search("Part of a title", "title"), eitherOf("Health", HEALTHS));
  const table = liveTable(signal, DATASETS, values, { beside: draw, aside: all, within: filters });
  const datasets = h("div.stack", { hidden: true }, h("h2", "Datasets"), controls, table.element);
  return [h("header", heading, lead), cards, datasets];
}

/** @param {Filters} filters @param {string | null} [iri] */
function documentsCard(filters, iri) {
  /** @param {Route} route @param {string} text @param {string} [format] */
  const link = (route, text, format) => h("a", { href: pathTo(route, { ...filters, format }) }, text);
  const documents = facts({
    "Last 30 days": [
      link("/api/report", "Report, to read or print", "html"),
      link("/api/report", "Report as CSV", "csv"),
    ],
    Changes: [link("/feed.atom", "Atom feed, for any feed reader")],
    "For a register": [link("/api/quality.ttl", "Quality measurements in DQV")],
    IRI: [iri && outsideLink(iri)],
  });
  return card("Report and feed", documents);
}
