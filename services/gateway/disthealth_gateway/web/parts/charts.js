// Charts of plain elements, so that they fit any width and their text stays readable.

import { h } from "../dom.js";
import { counted, day, LABELS, MARKS, moment, number, percent } from "../words.js";

/** @typedef {Record<string, number>} Counts */

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const TREND_COLUMNS = 30;
const TROUBLES = /** @type {const} */ (["unreachable", "invalid", "failing"]);
const TROUBLED = ["unusable", "failing"];

/** One bar, divided among the marks that `counts` has. @param {Counts} counts @param {readonly string[]} marks */
export function shares(counts, marks = Object.keys(LABELS)) {
  const parts = marks.map((mark) => counts[mark] > 0 && h(`span.${mark}`, { style: { flexGrow: counts[mark] } }));
  return h("div.shares", { "aria-hidden": "true" }, parts);
}

/** An invalid file that fails too counts once, as unusable. @param {Tally} tally */
export function shareBar({ total, unusable, troubled = 0 }) {
  return shares({ unusable, failing: troubled - unusable, rest: total - troubled }, [...TROUBLED, "rest"]);
}

/** @param {{ name: string, href: string, value: number, label: string }[]} rows */
export function bars(rows) {
  const most = Math.max(...rows.map((row) => row.value));
  const items = rows.map(({ name, href, value, label }) =>
    bar(name, href, number(value), h(`span.${label}`, { style: { width: `${(100 * value) / most}%` } })),
  );
  return h("ol.bars", items);
}

/** @param {{ name: string, href: string, tally: Tally }[]} rows */
export function shareBars(rows) {
  const items = rows.map(({ name, href, tally }) =>
    bar(name, href, [number(tally.troubled ?? 0), h("span.quiet", ` of ${number(tally.total)}`)], shareBar(tally)),
  );
  return [h("ol.bars", items), axis("", [key("unusable", "Unusable"), key("failing", "Failing, within grace")], "")];
}

/** @param {TrendPoint[]} points @param {number} now */
export function trendChart(points, now) {
  const isDaily = now - Date.parse(points[0].time) > TREND_COLUMNS * HOUR_MS;
  const samples = sample(points, now, isDaily ? DAY_MS : HOUR_MS);
  const name = (/** @type {number} */ start) => (isDaily ? day(start, "UTC") : moment(start));
  const top = roundUp(Math.max(...samples.map(({ counts }) => troubledIn(counts ?? {}))));
  const columns = samples.map(({ start, counts }) => {
    if (!counts) return h("li", { "aria-hidden": "true" });
    const text = `${name(start)}, at worst: ${TROUBLES.map((label) => `${number(counts[label] ?? 0)} ${label}`).join(", ")}`;
    return h(
      "li",
      { title: text },
      h("span.unseen", text),
      TROUBLES.map((label) => column(label, (counts[label] ?? 0) / top)),
    );
  });
  const legend = TROUBLES.map((label) => key(label, MARKS[label].name));
  return columnChart(columns, top, axis(name(samples[0].start), legend, "Now"));
}

/**
 * A column for each version, so that one which lasted only an hour is seen too.
 * @param {DataUpdate[]} updates Oldest first.
 * @param {string} noun
 */
export function countChart(updates, noun) {
  const versions = [
    { name: `Before ${moment(updates[0].time)}`, count: updates[0].previousRecordCount },
    ...updates.map(({ time, recordCount }) => ({ name: `From ${moment(time)}`, count: recordCount })),
  ];
  const top = roundUp(Math.max(...versions.map(({ count }) => count ?? 0)));
  const columns = versions.map(({ name, count }) => {
    const text = `${name}: ${count === null ? "not counted" : counted(count, noun)}`;
    return h("li", { title: text }, h("span.unseen", text), count !== null && column("count", count / top));
  });
  return columnChart(columns, top, axis(`Before ${day(updates[0].time)}`, "One bar for each version", "Now"));
}

/** @param {Child} columns @param {number} top @param {Child} below */
function columnChart(columns, top, below) {
  const scale = [top, top / 2, 0].map((value) => h("span", number(value)));
  return h("div.trend", h("div.scale", { "aria-hidden": "true" }, scale), h("ol.columns", columns), below);
}

/**
 * An answer has the colour of "reachable", since green would say that the data could be used.
 * @param {Availability["days"]} days
 * @param {(from: number, until: number) => boolean} wasInvalid
 */
export function availabilityChart(days, wasInvalid) {
  const marks = days.map(({ date }) =>
    wasInvalid(Date.parse(date), Date.parse(date) + DAY_MS) ? "invalid" : "reachable",
  );
  const cells = days.map(({ date, share, probes, failures }, index) => {
    const found =
      share === null ? "not monitored" : `${percent(share)}, ${failures} of ${counted(probes, "check")} failed`;
    const text = `${day(date, "UTC")}: ${found}${share && marks[index] === "invalid" ? ", and the file was invalid" : ""}`;
    const down = share !== null && share < 1 && column("unreachable", 1 - share);
    return h(share === null ? "li" : `li.${marks[index]}`, { title: text }, h("span.unseen", text), down);
  });
  const legend = [
    key("reachable", "Answered"),
    marks.includes("invalid") && key("invalid", "Answered, but invalid"),
    key("unreachable", "Failed"),
  ];
  return [h("ol.days", cells), axis(day(days[0].date, "UTC"), legend, "Today")];
}

/**
 * The counts at the worst moment of each of the last steps. A point's `labels` hold until the next one.
 * @param {TrendPoint[]} points
 * @param {number} now
 * @param {number} step
 */
function sample(points, now, step) {
  const last = Math.floor(now / step) * step;
  return Array.from({ length: TREND_COLUMNS }, (_, column) => {
    const start = last - (TREND_COLUMNS - 1 - column) * step;
    const within = points.filter(({ time }) => Date.parse(time) >= start && Date.parse(time) < start + step);
    const before = points.findLast(({ time }) => Date.parse(time) < start);
    const moments = within.map(({ peak = {} }) => peak);
    if (before) moments.unshift({ ...before.labels, failing: before.onlyFailing ?? 0 });
    return { start, counts: moments.sort((a, b) => troubledIn(b) - troubledIn(a)).at(0) };
  });
}

/** @param {Counts} counts */
function troubledIn(counts) {
  return TROUBLES.reduce((sum, label) => sum + (counts[label] ?? 0), 0);
}

/** To a number whose half is round too. @param {number} value */
function roundUp(value) {
  const unit = 2 * 10 ** Math.max(Math.floor(Math.log10(value / 4 || 1)), 0);
  return Math.max(Math.ceil(value / unit), 1) * unit;
}

/** @param {string} name @param {string} href @param {Child} figure @param {Child} track */
function bar(name, href, figure, track) {
  const link = h("a", { href, title: name }, name);
  return h("li", { "data-key": href }, link, h("span.figure", figure), h("span.track", track));
}

/** @param {string} label @param {number} share */
function column(label, share) {
  return h(`span.${label}`, { style: { height: `${100 * share}%` } });
}

/** @param {string} label @param {string} name */
function key(label, name) {
  return h("span.key", h(`span.swatch.${label}`), name);
}

/** @param {string} from @param {Child} legend @param {string} to */
function axis(from, legend, to) {
  return h("div.axis", { "aria-hidden": "true" }, h("span", from), h("span.legend", legend), h("span", to));
}
