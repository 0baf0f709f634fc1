// Charts of plain elements, so that they fit any width and their text stays readable.

import { h } from "../dom.js";
import { LABELS, MARKS, counted, day, moment, number, percent } from "../words.js";

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const TREND_COLUMNS = 30;
const TROUBLES = ["unreachable", "invalid", "failing"];

export function shares(labels) {
  const present = Object.keys(LABELS).filter((label) => labels[label]);
  const parts = present.map((label) => h(`span.${label}`, { style: { flexGrow: labels[label] } }));
  return h("div.shares", { "aria-hidden": "true" }, parts);
}

/** Each row has a `name`, `href`, `value` and `label`. */
export function bars(rows) {
  const most = Math.max(...rows.map((row) => row.value));
  const bar = ({ name, href, value, label }) =>
    h(
      "li",
      { "data-key": href },
      h("a", { href, title: name }, name),
      h("span.figure", number(value)),
      h("span.track", h(`span.${label}`, { style: { width: `${(100 * value) / most}%` } })),
    );
  return h("ol.bars", rows.map(bar));
}

/** A tally's distributions by their health. Those that fail within grace are mostly among the usable, and are taken from them. */
export function shareBar({ total, unusable, usable = 0, failing: inGrace = 0 }) {
  const failing = Math.min(inGrace, total - unusable);
  const sound = Math.min(usable, total - unusable - failing);
  const parts = { unusable, failing, usable: sound, unknown: total - unusable - failing - sound };
  const shown = Object.entries(parts).filter(([, count]) => count > 0);
  return h("div.shares", { "aria-hidden": "true" }, shown.map(([mark, count]) => h(`span.${mark}`, { style: { flexGrow: count } })));
}

/** Each row has a `tally`, an `href` and a `figure`, and may have a `name` other than its tally's. */
export function shareBars(rows) {
  const bar = ({ tally, href, figure, name = tally.name }) =>
    h(
      "li",
      { "data-key": href },
      h("a", { href, title: tally.name }, name),
      h("span.figure", figure, h("span.quiet", ` of ${number(tally.total)}`)),
      h("span.track", shareBar(tally)),
    );
  const legend = ["unusable", "failing", "usable", "unknown"].map((mark) => key(mark, MARKS[mark].name));
  return [h("ol.bars", rows.map(bar)), axis("", legend, "")];
}

export function trendChart(points, now) {
  const isDaily = now - new Date(points[0].time) > TREND_COLUMNS * HOUR_MS;
  const samples = sample(points, now, isDaily ? DAY_MS : HOUR_MS);
  const name = (start) => (isDaily ? day(start, "UTC") : moment(start));
  const count = (labels, label) => labels?.[label] ?? 0;
  const top = roundUp(Math.max(...samples.map(({ labels }) => troubledIn(labels))));
  const column = ({ start, labels }) => {
    if (!labels) return h("li", { "aria-hidden": "true" });
    const text = `${name(start)}, at worst: ${TROUBLES.map((label) => `${number(count(labels, label))} ${label}`).join(", ")}`;
    const part = (label) => h(`span.${label}`, { style: { height: `${(100 * count(labels, label)) / top}%` } });
    return h("li", { title: text }, h("span.unseen", text), TROUBLES.map(part));
  };
  return h(
    "div.trend",
    h("div.scale", { "aria-hidden": "true" }, [top, top / 2, 0].map((value) => h("span", number(value)))),
    h("ol.columns", samples.map(column)),
    axis(name(samples[0].start), TROUBLES.map((label) => key(label, MARKS[label].name)), "Now"),
  );
}

export function availabilityChart(days) {
  const cell = ({ date, share, probes, failures }) => {
    const found = share === null ? "not monitored" : `${percent(share)}, ${failures} of ${counted(probes, "check")} failed`;
    const text = `${day(date, "UTC")}: ${found}`;
    const down = share !== null && share < 1 && h("span.unreachable", { style: { height: `${100 * (1 - share)}%` } });
    return h(share === null ? "li" : "li.usable", { title: text }, h("span.unseen", text), down);
  };
  const legend = [key("usable", "Answered"), key("unreachable", "Failed")];
  return [h("ol.days", days.map(cell)), axis(day(days[0].date, "UTC"), legend, "Today")];
}

/** The counts at the worst moment of each of the last steps. A point's `labels` hold until the next one. */
function sample(points, now, step) {
  const last = Math.floor(now / step) * step;
  return Array.from({ length: TREND_COLUMNS }, (_, column) => {
    const start = last - (TREND_COLUMNS - 1 - column) * step;
    const within = points.filter(({ time }) => new Date(time) >= start && new Date(time) < start + step);
    const before = points.findLast(({ time }) => new Date(time) < start);
    const moments = [before && { ...before.labels, failing: before.failing }, ...within.map(({ peak }) => peak)];
    return { start, labels: moments.filter(Boolean).sort((a, b) => troubledIn(b) - troubledIn(a))[0] };
  });
}

function troubledIn(labels) {
  return TROUBLES.reduce((sum, label) => sum + (labels?.[label] ?? 0), 0);
}

/** To a number whose half is round too. */
function roundUp(value) {
  const unit = 2 * 10 ** Math.max(Math.floor(Math.log10(value / 4 || 1)), 0);
  return Math.max(Math.ceil(value / unit), 1) * unit;
}

function key(label, name) {
  return h("span.key", h(`span.swatch.${label}`), name);
}

function axis(from, legend, to) {
  return h("div.axis", { "aria-hidden": "true" }, h("span", from), h("span.legend", legend), h("span", to));
}
