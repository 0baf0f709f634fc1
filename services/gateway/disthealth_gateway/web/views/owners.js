// Every host and every publisher, to sort and search.

import { h } from "../dom.js";
import { shareBar } from "../parts/charts.js";
import { choice, filterForm, filtering } from "../parts/filters.js";
import { listAddress, publisherAddress } from "../parts/pieces.js";
import { liveTable } from "../parts/table.js";
import { number } from "../words.js";

const ORDERS = [
  ["", "Most unusable"],
  ["-share", "Largest share that fails"],
  ["-failing", "Most failing within grace"],
  ["-total", "Most distributions"],
  ["name", "Name"],
];
const FIGURES = { total: "Distributions", usable: "Usable", failing: "Failing", unusable: "Unusable" };

export function hosts(view) {
  return owners(view, "host", ({ name }) => listAddress({ host: name }));
}

export function publishers(view) {
  return owners(view, "publisher", publisherAddress);
}

function owners(view, noun, addressOf) {
  const title = noun[0].toUpperCase() + noun.slice(1);
  const { values, set, search } = filtering(view, ["q", "sort"], () => table.redraw());
  const row = (tally) =>
    h(
      "tr",
      { "data-key": tally.iri ?? tally.name },
      h("td.subject", h("a", { href: addressOf(tally) }, tally.name), tally.iri && h("p.url.quiet", tally.iri)),
      h("td.share", shareBar(tally)),
      Object.entries(FIGURES).map(([key, name]) => h("td.figure", { "data-name": name }, number(tally[key] ?? 0))),
    );
  const kind = { path: `api/${noun}s`, noun, headings: [title, "Health", ...Object.values(FIGURES)], row };
  const table = liveTable(view.signal, kind, values);
  const form = filterForm(search("Part of a name"), choice("Sort by", ORDERS, values.sort, (sort) => set({ sort })));
  return [h("header", h("h1", `${title}s`)), form, table.element];
}
