// One distribution: why it has its state, its past, and its badge.

import { get } from "./api.js";
import { availabilityChart } from "./charts.js";
import { fill, h, outsideLink, refill } from "./dom.js";
import { explanation } from "./explanation.js";
import { keepFresh } from "./live.js";
import { attempt, card, listAddress, notice, pill, when } from "./parts.js";
import { badgeAddress, snippets } from "./snippets.js";
import { counted, formatOf, labelOf, moment, number, percent, titleOf } from "./words.js";

const CHANGES = 50;
const DATASETS = 10;

export function distribution({ signal, id }) {
  const path = `api/distributions/${id}`;
  const [heading, address, trouble] = [h("h1", "Distribution"), h("p.url.lead"), h("div", { role: "alert" })];
  const [story, details, badge, preview] = [h("div.stack"), h("div"), h("div"), h("p")];

  async function draw() {
    const unlessGone = (error) => (error.status === 404 ? null : Promise.reject(error));
    const paths = [path, `${path}/history?limit=${CHANGES}`, `${path}/availability`];
    const [status, history, availability] = await Promise.all(paths.map((one) => get(one, signal).catch(unlessGone)));
    refill(address, outsideLink(status?.url ?? history?.items.at(-1)?.data.url));
    refill(story, status ? state(status) : gone(history), availability && uptime(availability), history && timeline(history));
    refill(details, status && card("Details", facts(status)));
    if (!status) return fill(badge);
    fill(heading, titleOf(status));
    document.title = `${titleOf(status)} · disthealth`;
    // The last parameter makes the browser ask for the picture anew.
    const picture = `${badgeAddress(status.url)}&change=${history?.items.at(-1)?.id ?? 0}`;
    refill(preview, h("img", { src: picture, alt: "The badge as it is now", height: 20 }));
    if (!badge.firstChild) fill(badge, card("Badge", preview, snippets(status)));
  }

  keepFresh(signal, () => attempt(trouble, draw), (change) => change.subject === id);
  return [h("header", heading, address), trouble, h("div.pair.wide-first.top", story, h("div.stack", details, badge))];
}

function state(status) {
  const since = status.since && h("span.quiet", "since ", when(status.since, moment(status.since)));
  const summary = h("p.verdict", pill(status.label, status.usability.shallow), since);
  return card("State", summary, explanation(status));
}

function gone(history) {
  const text = history ? "No catalogue declares this distribution any more." : "No distribution has this id.";
  return notice("info", "Not monitored", h("p", text));
}

function uptime({ share, days }) {
  const text = share === null ? "No checks yet." : [h("strong", percent(share)), " of the time that it was monitored."];
  return card("Availability over 30 days", h("p", text), availabilityChart(days));
}

function timeline({ items, earlier }) {
  const step = ({ time, data: { current, message } }) =>
    h("li", when(time, moment(time)), h("div", pill(labelOf(current), current?.shallow), message && h("p.quiet", message)));
  return card(
    "Timeline",
    items.length ? h("ol.timeline", items.toReversed().map(step)) : h("p.quiet", "No changes yet."),
    earlier > 0 && h("p.quiet", `And ${counted(earlier, "earlier change")}.`),
  );
}

function facts(status) {
  const { datasets, reachability: probe } = status;
  const publishers = [...new Set(datasets.map((dataset) => dataset.publisher).filter(Boolean))];
  const named = datasets.slice(0, DATASETS).filter((dataset) => dataset.title || dataset.iri);
  const verdict = ({ valid, depth, judgedAt, validatedFingerprint }) => [
    `${valid ? "Valid" : "Invalid"}, ${depth === "deep" ? "whole file" : "shallow"}, `,
    when(judgedAt),
    validatedFingerprint !== probe?.fingerprint && " (another version)",
  ];
  const rows = {
    Dataset: [
      ...named.map(({ iri, title }) => outsideLink(iri, title ?? iri)),
      datasets.length > DATASETS && `and ${number(datasets.length - DATASETS)} more`,
    ],
    Publisher: publishers.slice(0, DATASETS).map((publisher) => h("a", { href: listAddress({ publisher }) }, publisher)),
    Format: [formatOf(status)],
    "Last check": [probe && [when(probe.checkedAt), probe.statusCode && `, HTTP ${probe.statusCode}`]],
    Verdicts: status.verdicts.map(verdict),
    Fingerprint: [probe?.fingerprint && h("code", probe.fingerprint)],
    Catalogue: status.sources.map((source) => outsideLink(source)),
    "As JSON": [h("a", { href: `api/distributions/${status.id}` }, status.id)],
  };
  const row = ([name, values]) => values.some(Boolean) && [h("dt", name), values.filter(Boolean).map((one) => h("dd", one))];
  return h("dl.facts", Object.entries(rows).map(row));
}
