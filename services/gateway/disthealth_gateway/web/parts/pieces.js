// Small pieces that several views share.

import { withQuery } from "../api.js";
import { h, icon } from "../dom.js";
import { ago, MARKS, moment, urlInWords } from "../words.js";

/** @param {keyof typeof MARKS} label */
export function pill(label, shallow = false) {
  const { name, icon: path } = MARKS[label];
  const mark = shallow && [" ", h("small", { title: "Judged from the start of the file alone" }, "shallow")];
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

/** The API names a dataset only by its IRI. One without leads to a search for its distributions. @param {Dataset} dataset */
export function datasetLink({ iri, title, publisher, publisherIri }) {
  if (iri) return h("a", { href: `#/datasets/${encodeURIComponent(iri)}` }, title ?? urlInWords(iri));
  const phrase =
    title &&
    `"${title
      .split('"')
      .sort((a, b) => b.length - a.length)[0]
      .slice(0, 200)}"`;
  return phrase && h("a", { href: listAddress({ q: phrase, publisher: publisherIri ?? publisher }) }, title);
}
