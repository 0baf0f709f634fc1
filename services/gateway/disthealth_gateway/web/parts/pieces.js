// Small pieces that several views share.

import { withQuery } from "../api.js";
import { h, icon } from "../dom.js";
import { ago, MARKS, moment, urlInWords } from "../words.js";

/** @param {keyof typeof MARKS} label */
export function pill(label, shallow = false) {
  const { name, icon: path } = MARKS[label];
  const mark = shallow && [
    " ",
    h("small", { title: "Judged by a quick look, which reads only the start of a large file" }, "shallow"),
  ];
  return h(`span.pill.${label}`, icon(path), name, mark);
}

/** @param {string} title @param {Child} content @param {Child} [more] A link that stands beside the title. */
export function card(title, content, more) {
  return h("section.card", { "data-key": title }, h("div.spread", h("h2", title), more), content);
}

/** @param {string} kind @param {string} title @param {Child[]} content */
export function notice(kind, title, ...content) {
  return h(`div.notice.${kind}`, h("strong", title), content);
}

/** @param {string} text */
export function nothing(text) {
  return h("p.quiet", text);
}

/** A sentence of the gateway's, which puts a command or a key between backticks. @param {string} text */
export function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
}

/** @param {string} time */
export function when(time, text = ago(time)) {
  return h("time", { datetime: time, title: moment(time) }, text);
}

/** Rows of a name and its values. A row without a value is left out. @param {Record<string, Child[]>} rows */
export function facts(rows) {
  const filled = Object.entries(rows).filter(([, values]) => values.some(Boolean));
  return h(
    "dl.facts",
    filled.map(([name, values]) =>
      h(
        "div",
        { "data-key": name },
        h("dt", name),
        values.map((one) => one && h("dd", one)),
      ),
    ),
  );
}

/** A link to what a catalogue names, if that is on the web. Anything else, such as javascript:, stays text. @param {string} url */
export function outsideLink(url) {
  const text = urlInWords(url);
  return /^https?:\/\//i.test(url) ? h("a", { href: url, rel: "noreferrer nofollow" }, text) : h("span", text);
}

/** @param {Filters} filters */
export function listAddress(filters) {
  return withQuery("#/distributions", filters);
}

/** @param {{ name: string, iri?: string | null }} publisher */
export function publisherAddress({ iri, name }) {
  return `#/publishers/${encodeURIComponent(iri ?? name)}`;
}

/** @param {{ name: string, iri?: string | null }} publisher */
export function publisherLink(publisher) {
  return h("a", { href: publisherAddress(publisher) }, publisher.name);
}

/** One with neither an IRI nor a title has no key, and no page. @param {Dataset} dataset @param {string | null} key */
export function datasetLink({ iri, title }, key) {
  return key && h("a", { href: `#/datasets/${encodeURIComponent(key)}` }, title ?? urlInWords(iri ?? key));
}

/**
 * Where datasets share it, the link says whose it is to the reader, so that its page has the same title.
 * @param {Pick<Status, "id" | "datasets">} about
 * @param {string} text
 * @param {Filters} filters
 */
export function distributionLink({ id, datasets = [] }, text, { publisher, dataset } = {}) {
  return h("a", { href: withQuery(`#/distributions/${id}`, datasets.length > 1 ? { publisher, dataset } : {}) }, text);
}
