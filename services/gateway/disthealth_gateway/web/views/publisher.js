// One publisher: its figures, its report and feed, and its datasets.

import { get, query } from "../api.js";
import { h, outsideLink, refill, setTitle } from "../dom.js";
import { choice, filterForm, filtering } from "../parts/filters.js";
import { card, datasetLink, facts, listAddress, notice, pill } from "../parts/pieces.js";
import { causesCard, countsCard, formatsCard, headline, trendCard } from "../parts/summary.js";
import { liveTable } from "../parts/table.js";
import { MARKS, number } from "../words.js";

const FIGURES = { total: "Distributions", failing: "Failing", unusable: "Unusable" };
const HEALTHS = [["", "Any"], ...["unusable", "partly", "usable", "unknown"].map((health) => [health, MARKS[health].name])];
const DATASETS = {
  path: "api/datasets",
  noun: "dataset",
  headings: ["Health", "Dataset", ...Object.values(FIGURES)],
  row: (dataset) =>
    h(
      "tr",
      { "data-key": dataset.iri ?? dataset.title },
      h("td", pill(dataset.health)),
      h("td.subject", datasetLink(dataset)),
      Object.entries(FIGURES).map(([key, name]) => h("td.figure", { "data-name": name }, number(dataset[key] ?? 0))),
    ),
};

export function publisher(view) {
  const { signal, id } = view;
  const filters = { publisher: id };
  const [heading, lead, cards] = [h("h1", "Publisher"), h("p.lead"), h("div.stack")];

  async function draw(signal) {
    const [summary, trend] = await Promise.all(["summary", "trend"].map((name) => get(`api/${name}?${query(filters)}`, signal)));
    const [found, namesake] = summary.publishers.filter(({ iri, name }) => iri === id || name === id);
    refill(heading, found?.name ?? id);
    setTitle(heading.textContent);
    refill(lead, summary.total > 0 && headline(summary, filters));
    if (!summary.total) return refill(cards, notice("info", "Not monitored", h("p", "No monitored dataset has this publisher.")));
    refill(
      cards,
      countsCard(summary, filters),
      h("div.pair.wide-first", trendCard(trend.items), causesCard(summary, filters)),
      h("div.pair", formatsCard(summary, filters), card("Report and feed", documents(filters, !namesake && found?.iri))),
      h("h2", "Datasets"),
    );
  }

  const all = h("a", { href: listAddress(filters) }, "Show all its distributions");
  const { values, set, search } = filtering(view, ["q", "health"], () => table.redraw());
  const form = filterForm(search("Part of a title"), choice("Health", HEALTHS, values.health, (health) => set({ health })));
  const table = liveTable(signal, DATASETS, values, { beside: draw, aside: all, within: filters });
  return [h("header", heading, lead), cards, form, table.element];
}

function documents(filters, iri) {
  const link = (path, more, text) => h("a", { href: `${path}?${query({ ...filters, ...more })}` }, text);
  return facts({
    "Last 30 days": [link("api/report", { format: "html" }, "Report, to read or print"), link("api/report", { format: "csv" }, "Report as CSV")],
    Changes: [link("feed.atom", {}, "Atom feed, for any feed reader")],
    "For a register": [link("api/quality.ttl", {}, "Quality measurements in DQV")],
    IRI: [iri && outsideLink(iri)],
  });
}
