// Every distribution, to search, filter and export.

import { get, getItems, query } from "../api.js";
import { h, refill } from "../dom.js";
import { choice, filterForm, filtering } from "../parts/filters.js";
import { DISTRIBUTIONS } from "../parts/rows.js";
import { liveTable } from "../parts/table.js";
import { LABELS, PROBLEMS, formatName } from "../words.js";

const ANY = ["", "Any"];
// Each choice of state: its text, and the filter that it stands for.
const STATES = {
  ...Object.fromEntries(Object.entries(LABELS).map(([label, { name }]) => [label, [name, { label }]])),
  failing: ["Failing, within grace", { failing: "true" }],
  "not-failing": ["Not failing", { failing: "false" }],
  unusable: ["All unusable", { state: "unusable" }],
  unknown: ["All not validated", { state: "unknown" }],
};
// Filters that only links set.
const CHIPS = { host: "Host", dataset: "Dataset", url: "URL", outcome: "Outcome", source: "Catalogue" };
const OFFERED_PUBLISHERS = 5000;

export function distributions(view) {
  const names = ["q", "state", "label", "failing", "problem", "publisher", "format", ...Object.keys(CHIPS)];
  const { values, set, search } = filtering(view, names, () => {
    drawLinks();
    table.redraw();
  });
  const chosenState = { true: "failing", false: "not-failing" }[values.failing] ?? values.label ?? values.state;
  const chooseState = (value) => set({ state: null, label: null, failing: null, ...STATES[value]?.[1] });
  const publisher = choice("Publisher", [ANY], values.publisher, (publisher) => set({ publisher }));
  const format = choice("Format", [ANY], values.format, (format) => set({ format }));
  const form = filterForm(
    search('Words, or "a phrase"'),
    choice("State", [ANY, ...Object.entries(STATES).map(([value, [text]]) => [value, text])], chosenState, chooseState),
    choice("Problem", [ANY, ...Object.entries(PROBLEMS)], values.problem, (problem) => set({ problem })),
    publisher,
    format,
  );
  const [chips, exports] = [h("div.chips"), h("span.actions")];
  let hasOptions = false;

  async function offerOptions() {
    if (hasOptions) return;
    const asking = [getItems("api/publishers", { sort: "name" }, OFFERED_PUBLISHERS, view.signal), get("api/summary", view.signal)];
    const [{ items }, { formats = [] }] = await Promise.all(asking);
    const namesakes = Map.groupBy(items, ({ name }) => name);
    const option = ({ name, iri }) => [iri ?? name, iri && namesakes.get(name).length > 1 ? `${name} (${iri})` : name];
    publisher.offer([ANY, ...items.map(option)]);
    format.offer([ANY, ...formats.map(({ name }) => [name, formatName(name)]).sort((a, b) => a[1].localeCompare(b[1]))]);
    hasOptions = true;
  }

  function drawLinks() {
    refill(chips, Object.keys(CHIPS).filter((name) => values[name]).map(chip));
    refill(
      exports,
      h("a", { href: `feed.atom?${query(values)}` }, "Feed"),
      // As a download, a failure leaves the page where it is.
      h("a", { href: `api/distributions.csv?${query(values)}`, download: "distributions.csv" }, "Download as CSV"),
    );
  }

  function chip(name) {
    const text = `${CHIPS[name]}: ${values[name]}`;
    function onclick() {
      form.elements.q.focus();
      set({ [name]: null });
    }
    return h("button.chip", { type: "button", "data-key": name, "aria-label": `Remove the filter ${text}`, onclick }, `${text} ×`);
  }

  const table = liveTable(view.signal, DISTRIBUTIONS, values, { beside: offerOptions, aside: exports });
  drawLinks();
  return [h("header", h("h1", "Distributions")), form, chips, table.element];
}
