// The list. The gateway filters and pages, so it is as quick at any size. The filters live in the address.

import { get, query } from "./api.js";
import { fill, h } from "./dom.js";
import { attempt, listAddress, pill, when } from "./parts.js";
import { LABELS, PROBLEMS, counted, formatOf, number, titleOf } from "./words.js";

const PAGE = 50;
const TYPING_MS = 200;
const STATES = { unusable: "All unusable", unknown: "All not validated" };
const CHIPS = { publisher: "Publisher", host: "Host", dataset: "Dataset", url: "URL", outcome: "Outcome" };

export function list({ signal, parameters }) {
  const names = ["q", "state", "label", "problem", ...Object.keys(CHIPS)];
  const filters = Object.fromEntries(names.map((name) => [name, parameters.get(name)]));
  const [trouble, count, rows, chips] = [h("div", { role: "alert" }), h("p", { role: "status" }), h("tbody"), h("div.chips")];
  const headings = ["State", "Distribution", "Problem", "Since"].map((name) => h("th", { scope: "col" }, name));
  const table = h("div.card.flush", { hidden: true }, h("table.listing", h("thead", h("tr", headings)), rows));
  const download = h("a", "Download as CSV");
  const more = h("button", { type: "button", hidden: true, onclick: showMore }, "Show more");
  let [loading, cursor, typing] = [null, null, null];

  async function load(from) {
    loading?.abort();
    loading = new AbortController();
    const { items, next, total } = await fullPage(filters, from, AbortSignal.any([signal, loading.signal]));
    if (!from) fill(rows);
    rows.append(...items.map(row));
    const shown = rows.children.length;
    [cursor, more.hidden, table.hidden] = [next, !next, !shown];
    fill(count, shown ? tally(shown, total, next) : "No distribution fits these filters.");
  }

  async function showMore() {
    const shown = rows.children.length;
    await attempt(trouble, () => load(cursor));
    rows.children[shown]?.querySelector("a").focus();
  }

  function apply(edits) {
    if (signal.aborted) return;
    Object.assign(filters, edits);
    history.replaceState(null, "", listAddress(filters));
    download.href = `api/distributions.csv?${query(filters)}`;
    more.hidden = true;
    fill(chips, Object.keys(CHIPS).filter((name) => filters[name]).map(chip));
    attempt(trouble, () => load(null));
  }

  function chip(name) {
    const text = `${CHIPS[name]}: ${filters[name]}`;
    const remove = () => {
      apply({ [name]: null });
      search.focus();
    };
    return h("button.chip", { type: "button", "aria-label": `Remove the filter ${text}`, onclick: remove }, `${text} ×`);
  }

  const search = h("input", {
    type: "search",
    value: filters.q,
    maxlength: 500,
    placeholder: "Title, publisher or URL",
    oninput: () => {
      clearTimeout(typing);
      typing = setTimeout(() => apply({ q: search.value.trim() }), TYPING_MS);
    },
  });
  const labels = Object.fromEntries(Object.entries(LABELS).map(([label, { name }]) => [label, name]));
  const chooseState = (value) => apply(value in STATES ? { state: value, label: null } : { state: null, label: value });
  const form = h(
    "form.filters",
    { role: "search", onsubmit: (event) => event.preventDefault() },
    h("label", "Search", search),
    choice("State", { ...labels, ...STATES }, filters.label ?? filters.state, chooseState),
    choice("Problem", PROBLEMS, filters.problem, (problem) => apply({ problem })),
  );
  apply({});
  return [h("header", h("h1", "Distributions")), form, chips, trouble, h("div.spread", count, download), table, more];
}

/** A search through many distributions may give short pages, even empty ones. */
async function fullPage(filters, cursor, signal) {
  const items = [];
  for (;;) {
    const page = await get(`api/distributions?${query({ ...filters, cursor, limit: PAGE - items.length })}`, signal);
    items.push(...page.items);
    if (!page.next || items.length === PAGE) return { ...page, items };
    cursor = page.next;
  }
}

function tally(shown, total, next) {
  if (!next) return counted(shown, "distribution");
  return total ? `${number(shown)} of ${counted(total, "distribution")}` : `The first ${counted(shown, "distribution")}`;
}

function choice(name, options, chosen, choose) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  const all = Object.entries({ "": "Any", ...options });
  return h("label", name, h("select", { onchange: (event) => choose(event.target.value) }, all.map(option)));
}

function row(status) {
  const publisher = status.datasets.find((dataset) => dataset.publisher)?.publisher;
  const inGrace = status.reachability?.graceEndsAt && h("span.quiet", "Failing, within grace");
  return h(
    "tr",
    h("td", pill(status.label, status.usability.shallow)),
    h(
      "td",
      h("a", { href: `#/distributions/${status.id}` }, titleOf(status)),
      h("p.url.quiet", status.url),
      h("p.quiet", [publisher, formatOf(status)].filter(Boolean).join(" · ")),
    ),
    h("td", PROBLEMS[status.problem] ?? status.problem ?? inGrace),
    h("td", status.since && when(status.since)),
  );
}
