// A summary as cards, for the whole register or for what `filters` select.

import { withQuery } from "../api.js";
import { h, icon } from "../dom.js";
import { counted, LABELS, MARKS, meaningOf, number, percent, urlInWords } from "../words.js";
import { bars, shareBars, shares, trendChart } from "./charts.js";
import { card, listAddress, nothing, pill, when } from "./pieces.js";

const ALWAYS_SHOWN = ["usable", "reachable", "invalid", "unreachable"];
export const WORST = 6;
const NEWS = {
  broken: "Broke.",
  mended: "Mended.",
  failing: "Began to fail.",
  recovered: "Answers again.",
  withdrawn: "No catalogue declares it any more.",
};

/** @param {Summary} summary @param {TrendPoint[]} trend @param {Filters} [filters] */
export function headline({ total, failing = 0, states: { unusable } }, trend, filters) {
  // The two figures read as if they added up, but an invalid file can be failing too.
  const both = (trend.at(-1)?.failing ?? 0) - (trend.at(-1)?.onlyFailing ?? 0);
  /** @param {Filters} more @param {string} text */
  const link = (more, text) => h("a", { href: listAddress({ ...filters, ...more }) }, text);
  const [first, second] = [
    unusable > 0 && [
      link({ state: "unusable" }, `${number(unusable)} cannot be used`),
      ` (${percent(unusable / total)})`,
    ],
    failing > 0 && [
      link({ failing: "true" }, `${number(failing)} ${failing === 1 ? "is" : "are"} failing`),
      ", still within grace",
    ],
  ].filter(Boolean);
  if (!first) return `${counted(total, "distribution")} monitored, and none is known to be unusable.`;
  return [
    `Of ${counted(total, "distribution")}, `,
    first,
    second && [", and ", second],
    ".",
    both > 0 && ` ${number(both)} ${both === 1 ? "is" : "are"} both.`,
  ];
}

/** @param {Summary} summary @param {Filters} [filters] */
export function countsCard({ labels, failing = 0 }, filters) {
  /** @param {string} mark @param {{ name: string, hint: string, icon: string }} look @param {number} count @param {Filters} more */
  function tile(mark, { name, hint, icon: path }, count, more) {
    const content = [h(`span.name.${mark}`, icon(path), name), h("span.count", number(count)), h("span.quiet", hint)];
    return h("li", { "data-key": mark }, h("a", { href: listAddress({ ...filters, ...more }) }, content));
  }

  const shown = Object.entries(LABELS).filter(([label]) => ALWAYS_SHOWN.includes(label) || labels[label]);
  const tiles = [
    shown.map(([label, look]) => tile(label, look, labels[label], { label })),
    tile("failing", MARKS.failing, failing, { failing: "true" }),
  ];
  return h("section.card", { "aria-label": "Counts", "data-key": "counts" }, shares(labels), h("ul.tiles", tiles));
}

/** @param {TrendPoint[]} points */
export function trendCard(points) {
  return card("Failures over time", points.length ? trendChart(points, Date.now()) : nothing("No results yet."));
}

/** @param {Summary} summary @param {Filters} [filters] */
export function causesCard({ problems, failing }, filters) {
  const rows = Object.entries(problems).map(([problem, value]) => ({
    name: meaningOf(problem).title,
    href: listAddress({ ...filters, problem }),
    value,
    label: ["parse-error", "empty"].includes(problem) ? "invalid" : "unreachable",
  }));
  if (failing) {
    const href = listAddress({ ...filters, failing: "true" });
    rows.push({ name: "Failing, within grace", href, value: failing, label: "failing" });
  }
  return card("Why they fail", rows.length ? bars(rows.sort((a, b) => b.value - a.value)) : nothing("Nothing fails."));
}

/**
 * Half by number and half by share: a small host that is wholly down matters as much as a large one that limps.
 * @param {typeof import("./rows.js").HOSTS} kind
 * @param {Tally[]} tallies
 * @param {Filters} filters
 */
export function worstCard(kind, tallies, filters = {}) {
  const troubled = (/** @type {Tally} */ tally) => tally.troubled ?? 0;
  const distinct = [...new Map(tallies.map((tally) => [kind.keyOf(tally), tally])).values()];
  const byNumber = distinct.filter(troubled).sort((a, b) => troubled(b) - troubled(a));
  const byShare = byNumber.toSorted((a, b) => troubled(b) / b.total - troubled(a) / a.total);
  const worst = [...new Set([...byNumber.slice(0, WORST / 2), ...byShare])].slice(0, WORST);
  const rows = byNumber
    .filter((tally) => worst.includes(tally))
    .map((tally) => ({ tally, ...kind.linkTo(tally, filters) }));
  const all = h("a", { href: withQuery(`#/${kind.noun}s`, filters) }, `Show all ${kind.noun}s`);
  return card(`${kind.title}s that fail most`, rows.length ? shareBars(rows) : nothing("None."), all);
}

/** @param {News[]} news */
export function newsCard(news) {
  const items = news.map(({ position, id, time, kind, url, label, previous, message }) => {
    const words = kind === "broken" && !previous ? "Broken at its first check." : NEWS[kind];
    const link = h("a.url", { href: `#/distributions/${id}` }, urlInWords(url));
    const mark = pill(kind === "failing" || kind === "withdrawn" ? kind : (label ?? "unchecked"));
    return h(
      "li",
      { "data-key": `${position} ${id}` },
      mark,
      h("div", link, h("p.quiet", words, " ", message)),
      when(time),
    );
  });
  return card("Latest changes", news.length ? h("ol.feed", items) : nothing("Nothing has broken or been mended yet."));
}
