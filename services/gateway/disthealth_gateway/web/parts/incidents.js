// An incident in words: a host that is down, a catalogue in trouble, or a trouble of the monitor's own.

import { h } from "../dom.js";
import { PROBLEMS, counted, duration, moment } from "../words.js";
import { listAddress, when } from "./pieces.js";

const KINDS = { offline: "The monitor is offline", source: "Trouble with a catalogue", storage: "The monitor is short of space", stalled: "The monitor makes no progress" };

export function incidentState({ closedAt }) {
  return closedAt ? h("span.pill.withdrawn", "Closed") : h("span.pill.bad", "Open");
}

export function incidentStory({ kind, host, source, outcome, affected, message }) {
  if (kind !== "host") return h("p", h("strong", KINDS[kind]), source && [" ", h("span.url", `(${source})`)], ". ", message);
  const link = h("a.url", { href: listAddress({ host }) }, host);
  return h("p", link, `: ${(PROBLEMS[outcome] ?? outcome).toLowerCase()} for ${counted(affected, "distribution")}.`);
}

export function incidentTime({ openedAt, closedAt }) {
  const lasted = duration(new Date(closedAt ?? Date.now()) - new Date(openedAt));
  return when(openedAt, closedAt ? `${moment(openedAt)}, for ${lasted}` : `Since ${moment(openedAt)}`);
}
