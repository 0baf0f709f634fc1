// A distribution's past: its availability and its timeline.

import { h } from "../dom.js";
import { counted, meaningOf, moment, ORIGINS, percent, updateInWords, urlInWords } from "../words.js";
import { availabilityChart } from "./charts.js";
import { card, nothing, pill, when } from "./pieces.js";

const UNFOLDED_STEPS = 10;

/** Availability counts answers, so it must say when they were of no use. @param {Availability} availability @param {Timeline} past */
export function availabilityCard({ share, days }, { items, earlier }) {
  const invalidSpans = items.flatMap(({ label, time }, index) => {
    const until = index + 1 < items.length ? Date.parse(items[index + 1].time) : Date.now();
    return label === "invalid" ? [{ from: Date.parse(time), until }] : [];
  });
  /** @param {number} from @param {number} until */
  const wasInvalid = (from, until) => invalidSpans.some((span) => span.from < until && span.until >= from);
  // A quick look that the parse of the whole file overruled found no valid file.
  const isOverruled = (/** @type {number} */ index) =>
    items[index + 1]?.what === "verdict" && items[index + 1].label === "invalid";
  const wasNeverValid = !earlier && !items.some(({ label }, index) => label === "usable" && !isOverruled(index));
  const caveat = wasNeverValid ? ", but the file has never been valid" : ", but the file was not always valid";
  const text =
    share === null
      ? "No checks yet."
      : [
          "It answered ",
          h("strong", percent(share)),
          " of the time that it was monitored",
          wasInvalid(Date.parse(days[0].date), Infinity) && caveat,
          ".",
        ];
  return card("Availability over 30 days", [h("p", text), availabilityChart(days, wasInvalid)]);
}

/** @param {Timeline} past */
export function timelineCard({ items, earlier }) {
  const urlNow = items.at(-1)?.url;
  const steps = items
    .filter((_, index) => !isRoutine(items, index))
    .map((one) => step(one, urlNow))
    .reverse();
  const folded = steps.slice(UNFOLDED_STEPS);
  const untold = earlier > 0 && nothing("Still earlier steps are not shown.");
  return card("Timeline", [
    steps.length ? h("ol.timeline", steps.slice(0, UNFOLDED_STEPS)) : nothing("No changes yet."),
    folded.length
      ? h("details", h("summary", counted(folded.length, "earlier step")), h("ol.timeline", folded), untold)
      : untold,
  ]);
}

/**
 * Each new version of a sound file gets a quick look and then a parse. Those two would bury what is worth reading.
 * @param {Moment[]} items
 * @param {number} index
 */
function isRoutine(items, index) {
  const isSound = (/** @type {Moment | undefined} */ one) =>
    one?.label === "usable" && one.outcome === "ok" && one.origin !== "outside";
  const [before, one, after] = [items[index - 1], items[index], items[index + 1]];
  return !one.update && [before, one, after].every(isSound) && before.url === one.url;
}

/** @param {Moment} moment @param {string} [urlNow] */
function step({ time, what, label, shallow, outcome, reachable, message, url, origin, update, notObserved }, urlNow) {
  const inGrace = reachable && outcome && meaningOf(outcome).kind === "error";
  const mark = what === "withdrawn" ? what : notObserved ? "unobserved" : (label ?? "unchecked");
  const marks = update ? pill("updated") : [pill(mark, shallow), inGrace && pill("failing")];
  const lines = [
    notObserved && !update && "From here on no check told anything, and in the end its state no longer counted.",
    update ? updateInWords(update) : message,
    origin && `Judged ${ORIGINS[origin]}.`,
    url !== urlNow && `At its earlier URL ${urlInWords(url)}`,
  ];
  const story = lines.map((line) => line && h("p.quiet", line));
  return h("li", when(time, moment(time)), h("div", h("p.verdict", marks), story));
}
