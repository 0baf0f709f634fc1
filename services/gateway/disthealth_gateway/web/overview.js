// The overview: how much is broken, why, whose it is, and what just changed.

import { get } from "./api.js";
import { bars, shares, trendChart } from "./charts.js";
import { h, icon, refill } from "./dom.js";
import { keepFresh } from "./live.js";
import { attempt, card, listAddress, notice, pill, when } from "./parts.js";
import { LABELS, PROBLEMS, counted, labelOf, number, percent } from "./words.js";

const WORST = 6;
const LATEST = 8;
const FAILING_SOURCES = 5;
const ALWAYS_SHOWN = ["usable", "reachable", "invalid", "unreachable"];

export function overview({ signal }) {
  const [trouble, warnings, figures] = [h("div", { role: "alert" }), h("div.stack"), h("div.stack")];
  const lead = h("p.lead", "Loading…");

  async function draw() {
    const paths = ["api/summary", "api/trend", `api/changes?limit=${LATEST}`, "api/sources"];
    const [summary, trend, changes, sources] = await Promise.all(paths.map((path) => get(path, signal)));
    refill(lead, headline(summary));
    refill(figures, sourceNotice(sources.items), summary.total > 0 && cards(summary, trend.items, changes.items));
  }

  async function drawHealth() {
    const refusal = await get("healthz", signal).then(() => null, (error) => error);
    refill(warnings, refusal?.status === 503 && notice("warn", "Monitoring is disrupted", h("p", refusal.message)));
  }

  keepFresh(signal, async () => (await Promise.all([attempt(trouble, draw), drawHealth()]))[0]);
  return [h("header", h("h1", "Overview"), lead), trouble, warnings, figures];
}

function headline({ total, states: { unusable } }) {
  if (!total) return ["Nothing is monitored yet. Add a catalogue with ", h("code", "disthealth add SOURCE"), "."];
  if (!unusable) return `${counted(total, "distribution")} monitored, and none is known to be unusable.`;
  const broken = h("a", { href: listAddress({ state: "unusable" }) }, `${number(unusable)} cannot be used`);
  return [`Of ${counted(total, "distribution")}, `, broken, ` (${percent(unusable / total)}).`];
}

function sourceNotice(sources) {
  const failing = sources.filter((source) => source.error);
  const line = ({ location, error, failingSince }) =>
    h("p", h("span.url", location), failingSince && [" began to fail ", when(failingSince)], `. ${error}`);
  const title = `${counted(failing.length, "catalogue")} cannot be read. What was last declared is still monitored.`;
  return failing.length > 0 && notice("warn", title, failing.slice(0, FAILING_SOURCES).map(line));
}

function cards(summary, trend, changes) {
  const labels = Object.keys(LABELS).filter((label) => ALWAYS_SHOWN.includes(label) || summary.labels[label]);
  return [
    h("section.card", { "aria-label": "Counts" }, shares(summary.labels), h("ul.tiles", labels.map((label) => tile(label, summary)))),
    h(
      "div.pair.wide-first",
      card("Unusable over time", trend.length ? trendChart(trend, Date.now()) : nothing("No results yet.")),
      card("Why they fail", causes(summary.problems)),
    ),
    h(
      "div.pair",
      card("Publishers with most unusable", worst(summary.publishers, "publisher")),
      card("Hosts with most unusable", worst(summary.hosts, "host")),
    ),
    card("Latest changes", changes.length ? h("ol.feed", changes.toReversed().map(news)) : nothing("None yet.")),
  ];
}

function tile(label, { labels }) {
  const { name, hint, icon: path } = LABELS[label];
  const content = [h(`span.name.${label}`, icon(path), name), h("span.count", number(labels[label])), h("span.quiet", hint)];
  return h("li", h("a", { href: listAddress({ label }) }, content));
}

function causes(problems) {
  const rows = Object.entries(problems).map(([problem, value]) => ({
    name: PROBLEMS[problem] ?? problem,
    href: listAddress({ problem }),
    value,
    label: ["parse-error", "empty"].includes(problem) ? "invalid" : "unreachable",
  }));
  return rows.length ? bars(rows) : nothing("Nothing fails.");
}

function worst(tallies, filter) {
  const rows = tallies.filter((tally) => tally.unusable).slice(0, WORST).map(({ name, total, unusable }) => ({
    name,
    href: listAddress({ state: "unusable", [filter]: name }),
    value: unusable,
    note: `of ${number(total)}`,
    label: "neutral",
  }));
  return rows.length ? bars(rows) : nothing("None.");
}

function news({ subject, time, data: { url, previous, current, message } }) {
  const before = previous ? `Was ${LABELS[labelOf(previous)].name.toLowerCase()}.` : "First check.";
  return h(
    "li",
    pill(labelOf(current), current?.shallow),
    h("div", h("a.url", { href: `#/distributions/${subject}` }, url), h("p.quiet", before, " ", message)),
    when(time),
  );
}

function nothing(text) {
  return h("p.quiet", text);
}
