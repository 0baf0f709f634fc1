// Pieces that several views share.

import { query } from "./api.js";
import { h, icon, refill } from "./dom.js";
import { LABELS, WITHDRAWN, ago, moment } from "./words.js";

export function pill(label, shallow = false) {
  const { name, icon: path } = LABELS[label] ?? WITHDRAWN;
  const mark = shallow && h("small", { title: "Judged from the start of the file alone" }, "shallow");
  return h(`span.pill.${label}`, icon(path), name, mark && " ", mark);
}

export function card(title, ...content) {
  return h("section.card", h("h2", title), content);
}

export function notice(kind, title, ...content) {
  return h(`div.notice.${kind}`, h("strong", title), content);
}

export function when(time, text = ago(time)) {
  return h("time", { datetime: time, title: moment(time) }, text);
}

export function listAddress(filters) {
  return `#/distributions?${query(filters)}`.replace(/\?$/, "");
}

/** Runs `work`, and shows in `place` why it failed. Tells whether it succeeded. */
export async function attempt(place, work) {
  try {
    await work();
    refill(place);
    return true;
  } catch (error) {
    if (error.name !== "AbortError") refill(place, notice("bad", "This could not be loaded", h("p", error.message)));
    return false;
  }
}
