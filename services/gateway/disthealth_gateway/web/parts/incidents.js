// An incident in words: a host that is down, our own outage, or a catalogue that cannot be read.

import { h } from "../dom.js";
import { PROBLEMS, counted, duration, moment } from "../words.js";
import { listAddress, when } from "./pieces.js";

export function incidentState({ closedAt }) {
  return closedAt ? h("span.pill.withdrawn", "Closed") : h("span.pill.bad", "Open");
}

export function incidentStory({ kind, host, outcome, affected, message }) {
  if (kind !== "host") return h("p", message);
  const link = h("a.url", { href: listAddress({ host }) }, host);
  return h("p", link, `: ${(PROBLEMS[outcome] ?? outcome).toLowerCase()} for ${counted(affected, "distribution")}.`);
}

export function incidentTime({ openedAt, closedAt }) {
  const lasted = duration(new Date(closedAt ?? Date.now()) - new Date(openedAt));
  return when(openedAt, closedAt ? `${moment(openedAt)}, for ${lasted}` : `Since ${moment(openedAt)}`);
}
