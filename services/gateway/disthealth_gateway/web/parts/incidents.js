// Trouble with one cause, in words: a host that is down, a catalogue that cannot be read, or the monitor's own.

import { h } from "../dom.js";
import { counted, duration, meaningOf, moment } from "../words.js";
import { listAddress, notice, when, withCode } from "./pieces.js";

const SOURCES = 5;
const KINDS = {
  offline: "The monitor is offline",
  source: "Trouble with a catalogue",
  storage: "The monitor is short of space",
  stalled: "The monitor makes no progress",
};

/** @param {Incident} incident */
export function incidentState({ closedAt }) {
  return closedAt ? h("span.pill.withdrawn", "Closed") : h("span.pill.bad", "Open");
}

/** @param {Incident} incident */
export function incidentStory({ kind, host, source, outcome, affected = 0, message }) {
  if (kind !== "host") {
    return h("p", h("strong", KINDS[kind]), source && [" ", h("span.url", `(${source})`)], ". ", withCode(message));
  }
  const link = h("a.url", { href: listAddress({ host }) }, host);
  return h(
    "p",
    link,
    `: ${meaningOf(outcome ?? "failure").title.toLowerCase()} for ${counted(affected, "distribution")}.`,
  );
}

/** @param {Incident} incident */
export function incidentTime({ openedAt, closedAt }) {
  if (!closedAt) return when(openedAt, `Since ${moment(openedAt)}`);
  return when(openedAt, `${moment(openedAt)}, for ${duration(Date.parse(closedAt) - Date.parse(openedAt))}`);
}

/** @param {Reading[]} sources */
export function whyNothingIsMonitored(sources) {
  if (!sources.length) return withCode("Nothing is monitored yet. Add a catalogue with `disthealth add SOURCE`.");
  if (sources.some(({ readAt, error }) => !readAt && !error))
    return "The catalogues are being read for the first time.";
  if (sources.some(({ error }) => error)) return "No distribution is known until a catalogue can be read.";
  return "The catalogues declare no distribution.";
}

/** @param {Reading[]} sources */
export function sourceNotice(sources) {
  const troubled = sources.filter(({ error, inDoubt }) => error || inDoubt);
  const extent = troubled.some(({ inDoubt }) => inDoubt) ? " in full" : "";
  const title = `${counted(troubled.length, "catalogue")} cannot be read${extent}`;
  return troubled.length > 0 && notice("warn", title, troubled.slice(0, SOURCES).map(sourceStory));
}

/** @param {Reading} source */
function sourceStory({ location, error, inDoubt, failingSince, distributions = 0 }) {
  const shrinkage = inDoubt && [
    h("span.url", location),
    ` lacks ${counted(inDoubt.missing, "distribution")} that it had.`,
    ` They are withdrawn only when ${inDoubt.readingsNeeded} readings in a row agree.`,
  ];
  return h(
    "p",
    error ? withCode(error) : shrinkage,
    failingSince && [" It began to fail ", when(failingSince), "."],
    distributions > 0 && " What it last declared is still monitored.",
  );
}
