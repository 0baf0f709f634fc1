// A summary as cards, for the whole register or for what `filters` select.

import { h, icon } from "../dom.js";
import { LABELS, MARKS, PROBLEMS, counted, formatName, number, percent } from "../words.js";
import { bars, shareBars, shares, trendChart } from "./charts.js";
import { card, listAddress, nothing, pill, when } from "./pieces.js";

const ALWAYS_SHOWN = ["usable", "reachable", "invalid", "unreachable"];
const FORMATS = 8;
const NEWS = { broken: "Broke.", mended: "Mended.", failing: "Began to fail.", recovered: "Answers again.", withdrawn: "No catalogue declares it any more." };

export function headline({ total, failing, states: { unusable } }, filters) {
  const link = (more, text) => h("a", { href: listAddress({ ...filters, ...more }) }, text);
  const parts = [
    unusable > 0 && [link({ state: "unusable" }, `${number(unusable)} cannot be used`), ` (${percent(unusable / total)})`],
    failing > 0 && [link({ failing: true }, `${number(failing)} ${failing === 1 ? "is" : "are"} failing`), ", still within grace"],
  ].filter(Boolean);
  if (!parts.length) return `${counted(total, "distribution")} monitored, and none is known to be unusable.`;
  return [`Of ${counted(total, "distribution")}, `, parts[0], parts[1] && [", and ", parts[1]], "."];
}

export function countsCard({ labels, failing = 0 }, filters) {
  function tile(mark, count, more) {
    const { name, hint, icon: path } = MARKS[mark];
    const content = [h(`span.name.${mark}`, icon(path), name), h("span.count", number(count)), h("span.quiet", hint)];
    return h("li", { "data-key": mark }, h("a", { href: listAddress({ ...filters, ...more }) }, content));
  }

  const shown = Object.keys(LABELS).filter((label) => ALWAYS_SHOWN.includes(label) || labels[label]);
  const tiles = [shown.map((label) => tile(label, labels[label], { label })), tile("failing", failing, { failing: true })];
  return h("section.card", { "aria-label": "Counts", "data-key": "counts" }, shares(labels), h("ul.tiles", tiles));
}

export function trendCard(points) {
  return card("Failures over time", points.length ? trendChart(points, Date.now()) : nothing("No results yet."));
}

export function causesCard({ problems, failing }, filters) {
  const rows = Object.entries(problems).map(([problem, value]) => ({
    name: PROBLEMS[problem] ?? problem,
    href: listAddress({ ...filters, problem }),
    value,
    label: ["parse-error", "empty"].includes(problem) ? "invalid" : "unreachable",
  }));
  if (failing) rows.push({ name: "Failing, within grace", href: listAddress({ ...filters, failing: true }), value: failing, label: "failing" });
  return card("Why they fail", rows.length ? bars(rows.sort((a, b) => b.value - a.value)) : nothing("Nothing fails."));
}

export function formatsCard({ formats = [] }, filters) {
  const largest = formats.toSorted((a, b) => b.total - a.total).slice(0, FORMATS);
  // A web page is never validated, and "0% usable" would sound as if all were broken.
  const figure = ({ total, usable, unusable }) => (usable ? `${percent(usable / total)} usable` : `${number(unusable)} unusable`);
  const row = (tally) => ({ tally, name: formatName(tally.name), href: listAddress({ ...filters, format: tally.name }), figure: figure(tally) });
  const rest = formats.length > FORMATS && nothing(`The list can be filtered by ${counted(formats.length - FORMATS, "more format")}.`);
  return card("Usability by format", formats.length ? [shareBars(largest.map(row)), rest] : nothing("No format is known yet."));
}

export function newsCard(news) {
  function item({ position, id, time, kind, url, label, previous, message }) {
    const words = kind === "broken" && !previous ? "Broken at its first check." : NEWS[kind];
    const story = h("div", h("a.url", { href: `#/distributions/${id}` }, url), h("p.quiet", words, " ", message));
    return h("li", { "data-key": `${position} ${id}` }, pill(kind in MARKS ? kind : (label ?? "unchecked")), story, when(time));
  }

  return card("Latest changes", news.length ? h("ol.feed", news.map(item)) : nothing("Nothing has broken or been mended yet."));
}
