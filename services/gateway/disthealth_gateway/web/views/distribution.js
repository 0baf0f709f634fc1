// One distribution: why it has its state, what is in it, its past, and its badge.

import { get, pathTo, Refusal, refusalWith, withQuery } from "../api.js";
import { h, refill, setTitle } from "../dom.js";
import { keepFresh } from "../live.js";
import { contentsCard } from "../parts/contents.js";
import { explanation } from "../parts/explanation.js";
import { incidentStory, incidentTime } from "../parts/incidents.js";
import { availabilityCard, timelineCard } from "../parts/past.js";
import {
  card,
  datasetLink,
  facts,
  listAddress,
  notice,
  outsideLink,
  pill,
  publisherLink,
  when,
} from "../parts/pieces.js";
import { recheckForm } from "../parts/recheck.js";
import { badgeCard } from "../parts/snippets.js";
import { duration, formatOf, hasUrl, hostIn, moment, number, ORIGINS, publishersOf, titleOf } from "../words.js";

/** @typedef {Answer<"/api/distributions/{id}">} Monitored */

// Each version of a file takes three.
const STEPS = 200;
const LINKS = 10;
const MOVED = "You came for an earlier URL, which the catalogue has replaced with this one. Its history goes on here.";

/** @param {Visit} visit */
export function distribution({ signal, id, parameters }) {
  const [heading, subtitle, address] = [h("h1", "Distribution"), h("p.lead"), h("p.url.lead", "Loading…")];
  const [news, reasons, story, details, badge] = [h("div"), h("div.reasons"), h("div.stack"), h("div"), h("div")];
  const recheck = recheckForm(id, h("h2", "State"), () => signal.aborted || redraw());
  const present = h("section.card", { hidden: true }, recheck.element, reasons);
  let url = "";

  /** @param {AbortSignal} signal */
  async function draw(signal) {
    const [found, past, availability] = await Promise.all([
      get("/api/distributions/{id}", { id }, signal).catch(refusalWith(404)),
      get("/api/distributions/{id}/timeline", { id, limit: STEPS }, signal).catch(refusalWith(404)),
      get("/api/distributions/{id}/availability", { id }, signal).catch(refusalWith(404)),
    ]);
    const status = found instanceof Refusal ? null : found;
    /** @type {(Pick<Status, "url" | "datasets"> & { successor?: string }) | undefined} */
    const known = found instanceof Refusal ? found.problem.withdrawn : found;
    // In the old one's place in the history, or Back would lead straight here again.
    if (known?.successor)
      return location.replace(withQuery(`#/distributions/${known.successor}`, { ...parameters, moved: "true" }));
    const incident = status && (await incidentOf(status, signal));
    const updates = past instanceof Refusal ? [] : past.items.flatMap(({ update }) => update ?? []);
    url = known && hasUrl(known.url) ? known.url : "";
    if (known) refill(heading, titleOf(known, parameters));
    setTitle(heading.textContent);
    refill(subtitle, status?.title !== heading.textContent && status?.title);
    refill(address, url && outsideLink(url));
    refill(
      news,
      status && parameters.moved && notice("info", "It has a new URL", h("p", MOVED)),
      found instanceof Refusal && gone(found.problem),
    );
    refill(reasons, status && state(status, incident));
    refill(
      story,
      status && contentsCard(status, updates),
      !(past instanceof Refusal || availability instanceof Refusal) && [
        url && availabilityCard(availability, past),
        timelineCard(past),
      ],
    );
    refill(details, status && card("Details", detailsOf(status)));
    refill(badge, url && status && badgeOf(status));
    present.hidden = !status;
    if (status) recheck.show(status);
  }

  const redraw = keepFresh(signal, draw, (change) => change.subject === id || change.data.url === url);
  return [
    h("header", heading, subtitle, address),
    h("div.pair.wide-first.top", h("div.stack", news, present, story), h("div.stack", details, badge)),
  ];
}

/** The open incident of its host, when it fails in the way that such an incident explains. @param {Status} status @param {AbortSignal} signal */
async function incidentOf({ url, reachability }, signal) {
  if (reachability?.outcome !== "network-error" && reachability?.outcome !== "server-error") return null;
  return (await get("/api/incidents", { open: "true", host: hostIn(url) }, signal)).items[0];
}

/** @param {Monitored} status @param {Incident | null} incident */
function state(status, incident) {
  const { label, usability, since, siblings, notObserved } = status;
  return [
    h(
      "p.verdict",
      pill(notObserved ? "unobserved" : label, usability.shallow),
      since && !notObserved && h("span.quiet", "since ", when(since, moment(since))),
    ),
    incident && notice("bad", "Its host is down", incidentStory(incident), h("p.quiet", incidentTime(incident))),
    explanation(status),
    siblings.length > 0 && notice("info", "This URL is also declared in another format", entriesOf(siblings)),
  ];
}

/** @param {{ withdrawn?: Pick<Status, "datasets">, successors?: Status[] }} problem */
function gone({ withdrawn, successors }) {
  if (successors?.length) {
    return notice("info", "This URL is now declared in another way, and is monitored there", entriesOf(successors));
  }
  const why = withdrawn
    ? "No catalogue declares this distribution any more."
    : "No distribution has this id. The link may be cut short, or the distribution was erased or withdrawn long ago.";
  const all = h("a", { href: listAddress({}) }, "Search all distributions");
  const publishers = publishersOf(withdrawn?.datasets).slice(0, LINKS);
  const theirs = publishers.map((one) => h("p", "What else is monitored of ", publisherLink(one)));
  return notice("info", "Not monitored", h("p", why), theirs, h("p", all));
}

/** @param {Status[]} statuses */
function entriesOf(statuses) {
  const entries = statuses.map((one) => {
    const link = h("a", { href: `#/distributions/${one.id}` }, `As ${formatOf(one)}`);
    return h("li.verdict", { "data-key": one.id }, pill(one.label), link);
  });
  return h("ul.entries", entries);
}

/** @param {Monitored} status */
function detailsOf(status) {
  const {
    id,
    url,
    finalUrl,
    format,
    reachability: probe,
    nextCheckAt,
    datasets = [],
    datasetKeys,
    sources = [],
    verdicts = [],
  } = status;
  /** @param {Child[]} links */
  const some = (links) => [
    ...links.slice(0, LINKS),
    links.length > LINKS && `and ${number(links.length - LINKS)} more`,
  ];
  // Our verdicts on earlier versions are on the timeline. One from outside may have come for a version never seen.
  const telling = verdicts.filter(
    ({ validatedFingerprint, origin }, n) => !n || validatedFingerprint === probe?.fingerprint || origin === "outside",
  );
  const waitMs = Date.parse(nextCheckAt ?? "") - Date.now();
  return facts({
    // A dataset is there once for each of its publishers.
    Dataset: some([...new Map(datasets.map((one, n) => [datasetKeys[n], datasetLink(one, datasetKeys[n])])).values()]),
    Publisher: some(publishersOf(datasets).map(publisherLink)),
    "High-value": [
      datasets.some(({ hvdCategories }) => hvdCategories?.length) &&
        h("a", { href: listAddress({ highValue: "true" }) }, "One of the EU's high-value datasets"),
    ],
    Format: [format ? h("a", { href: listAddress({ format }) }, formatOf(status)) : formatOf(status)],
    "Redirects to": [finalUrl && finalUrl !== url && outsideLink(finalUrl)],
    "Last check": [probe && [when(probe.checkedAt), probe.statusCode ? `, HTTP ${probe.statusCode}` : null]],
    "Next check": [
      nextCheckAt && when(nextCheckAt, waitMs > 1000 ? `in ${duration(waitMs)}` : "as soon as its host has room"),
    ],
    Verdicts: telling.map(({ valid, depth, origin, judgedAt, validatedFingerprint }) => [
      `${valid ? "Valid" : "Invalid"}, ${origin ? ORIGINS[origin] : depth === "deep" ? "whole file" : "shallow"}, `,
      when(judgedAt),
      validatedFingerprint !== probe?.fingerprint && " (another version)",
    ]),
    Fingerprint: [probe?.fingerprint && h("code", probe.fingerprint)],
    Catalogue: sources.map(outsideLink),
    "As JSON": [h("a", { href: pathTo("/api/distributions/{id}", { id }) }, id)],
  });
}

/** @param {Monitored} status */
function badgeOf(status) {
  const version = [status, ...status.siblings].map(({ label, usability }) => `${label} ${usability.shallow}`).join();
  const remark = status.siblings.length > 0 && "A badge is for the URL, and shows the worst of its entries.";
  return badgeCard({ url: status.url }, version, remark);
}
