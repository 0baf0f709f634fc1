// One distribution: why it has its state, its past, and its badge.

import { get, query } from "../api.js";
import { h, outsideLink, refill, setTitle } from "../dom.js";
import { keepFresh } from "../live.js";
import { availabilityChart } from "../parts/charts.js";
import { explanation } from "../parts/explanation.js";
import { incidentStory, incidentTime } from "../parts/incidents.js";
import { card, datasetLink, facts, listAddress, nothing, notice, pill, publisherLink, when } from "../parts/pieces.js";
import { recheckForm } from "../parts/recheck.js";
import { badgeCard } from "../parts/snippets.js";
import { PROBLEMS, counted, duration, formatOf, moment, number, percent, publishersOf, titleOf } from "../words.js";

const STEPS = 50;
const DATASETS = 10;
// A probe that changes nothing is not announced, so the page looks again by itself.
const AFTER_RECHECK_MS = 2000;

export function distribution({ signal, id }) {
  const path = `api/distributions/${id}`;
  const [heading, address] = [h("h1", "Distribution"), h("p.url.lead")];
  const [story, details, badge] = [h("div.stack"), h("div"), h("div")];
  const recheck = recheckForm(() => address.textContent, () => setTimeout(redraw, AFTER_RECHECK_MS));
  recheck.hidden = true;

  async function draw(signal) {
    const ask = (path) => get(path, signal).catch((error) => (error.status === 404 ? { missing: error.problem } : Promise.reject(error)));
    const [found, past, availability] = await Promise.all([path, `${path}/timeline?limit=${STEPS}`, `${path}/availability`].map(ask));
    const [status, known] = found.missing ? [null, found.missing.withdrawn] : [found, found];
    const incident = status && (await incidentOf(status, signal));
    if (known) refill(heading, titleOf(known));
    setTitle(heading.textContent);
    refill(address, known && outsideLink(known.url));
    refill(story, status ? state(status, incident) : gone(found.missing), availability.days && uptime(availability), past.items && timeline(past));
    refill(details, status && card("Details", detailsOf(status)));
    const entries = status && [status, ...(status.siblings ?? [])];
    const remark = entries?.length > 1 && "A badge is for the URL, and shows the worst of its entries.";
    refill(badge, status && badgeCard({ url: status.url }, entries.map((one) => `${one.label}${+one.usability.shallow}`).join(), remark));
    recheck.hidden = !status;
  }

  const redraw = keepFresh(signal, draw, (change) => change.subject === id || change.data.url === address.textContent);
  return [h("header", heading, address), h("div.pair.wide-first.top", story, h("div.stack", details, recheck, badge))];
}

/** The open incident of its host, when it fails in the way that such an incident explains. */
async function incidentOf({ url, reachability }, signal) {
  if (!["network-error", "server-error"].includes(reachability?.outcome)) return null;
  return (await get(`api/incidents?${query({ open: true, host: url.split(/[/?#]/)[2].split("@").at(-1) })}`, signal)).items[0];
}

function state(status, incident) {
  const since = status.since && h("span.quiet", "since ", when(status.since, moment(status.since)));
  const others = status.siblings?.length > 0 && notice("info", "This URL is also declared in another format", entriesOf(status.siblings));
  const outage = incident && notice("bad", "Its host is down", incidentStory(incident), h("p.quiet", incidentTime(incident)));
  return card("State", [h("p.verdict", pill(status.label, status.usability.shallow), since), outage, explanation(status), others]);
}

function gone({ withdrawn, successors }) {
  if (successors?.length) return notice("info", "This URL is now declared in another way, and is monitored there", entriesOf(successors));
  return notice("info", "Not monitored", h("p", withdrawn ? "No catalogue declares this distribution any more." : "No distribution has this id."));
}

function entriesOf(statuses) {
  const entry = (one) => h("li.verdict", { "data-key": one.id }, pill(one.label), h("a", { href: `#/distributions/${one.id}` }, `As ${formatOf(one)}`));
  return h("ul.entries", statuses.map(entry));
}

function uptime({ share, days }) {
  const text = share === null ? "No checks yet." : [h("strong", percent(share)), " of the time that it was monitored."];
  return card("Availability over 30 days", [h("p", text), availabilityChart(days)]);
}

function timeline({ items, earlier }) {
  function step({ time, what, label, shallow, outcome, reachable, message }) {
    const inGrace = what !== "withdrawn" && reachable && outcome in PROBLEMS;
    const marks = h("p.verdict", pill(what === "withdrawn" ? what : label, shallow), inGrace && pill("failing"));
    return h("li", when(time, moment(time)), h("div", marks, h("p.quiet", message)));
  }

  const steps = items.length ? h("ol.timeline", items.toReversed().map(step)) : nothing("No changes yet.");
  return card("Timeline", [steps, earlier > 0 && nothing(`And ${counted(earlier, "earlier step")}.`)]);
}

function detailsOf(status) {
  const { datasets, reachability: probe, nextCheckAt } = status;
  const named = datasets.filter((dataset) => dataset.title || dataset.iri);
  const some = (links) => [...links.slice(0, DATASETS), links.length > DATASETS && `and ${number(links.length - DATASETS)} more`];
  const verdict = ({ valid, depth, judgedAt, validatedFingerprint }) => [
    `${valid ? "Valid" : "Invalid"}, ${depth === "deep" ? "whole file" : "shallow"}, `,
    when(judgedAt),
    validatedFingerprint !== probe?.fingerprint && " (another version)",
  ];
  const waitMs = new Date(nextCheckAt) - Date.now();
  return facts({
    Dataset: some(named.map(datasetLink)),
    Publisher: some(publishersOf(datasets).map(publisherLink)),
    Format: [status.format ? h("a", { href: listAddress({ format: status.format }) }, formatOf(status)) : formatOf(status)],
    "Redirects to": [status.finalUrl && status.finalUrl !== status.url && outsideLink(status.finalUrl)],
    "Last check": [probe && [when(probe.checkedAt), probe.statusCode && `, HTTP ${probe.statusCode}`]],
    "Next check": [nextCheckAt && when(nextCheckAt, waitMs > 1000 ? `in ${duration(waitMs)}` : "as soon as its host has room")],
    Verdicts: status.verdicts.map(verdict),
    Fingerprint: [probe?.fingerprint && h("code", probe.fingerprint)],
    Catalogue: status.sources.map((source) => outsideLink(source)),
    "As JSON": [h("a", { href: `api/distributions/${status.id}` }, status.id)],
  });
}
