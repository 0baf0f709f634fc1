// Small pieces that several views share.

import { query } from "../api.js";
import { h, icon } from "../dom.js";
import { MARKS, ago, moment } from "../words.js";

export function pill(label, shallow = false) {
  const { name, icon: path } = MARKS[label];
  const mark = shallow && h("small", { title: "Judged from the start of the file alone" }, "shallow");
  return h(`span.pill.${label}`, icon(path), name, mark && " ", mark);
}

/** `more` is a link that stands beside the title. */
export function card(title, content, more) {
  return h("section.card", { "data-key": title }, h("div.spread", h("h2", title), more), content);
}

export function notice(kind, title, ...content) {
  return h(`div.notice.${kind}`, h("strong", title), content);
}

export function nothing(text) {
  return h("p.quiet", text);
}

export function when(time, text = ago(time)) {
  return h("time", { datetime: time, title: moment(time) }, text);
}

/** Rows of a name and its values. A row without a value is left out. */
export function facts(rows) {
  const row = ([name, values]) =>
    values.some(Boolean) && h("div", { "data-key": name }, h("dt", name), values.filter(Boolean).map((one) => h("dd", one)));
  return h("dl.facts", Object.entries(rows).map(row));
}

export function listAddress(filters) {
  return `#/distributions?${query(filters)}`.replace(/\?$/, "");
}

export function publisherAddress({ iri, name }) {
  return `#/publishers/${encodeURIComponent(iri ?? name)}`;
}

export function publisherLink(publisher) {
  return h("a", { href: publisherAddress(publisher) }, publisher.name);
}

export function datasetLink({ iri, title }) {
  return iri ? h("a", { href: `#/datasets/${encodeURIComponent(iri)}` }, title ?? iri) : (title ?? "Untitled dataset");
}
