// One distribution: why it has its state, its past, and its badge.

import { get, pathTo, Refusal, refusalWith, request } from "../api.js";
import { fill, h, refill, setTitle } from "../dom.js";
import { keepFresh } from "../live.js";
import { availabilityChart } from "../parts/charts.js";
import { explanation } from "../parts/explanation.js";
import { incidentStory, incidentTime } from "../parts/incidents.js";
import {
  card,
  datasetLink,
  facts,
  listAddress,
  nothing,
  notice,
  outsideLink,
  pill,
  publisherLink,
  when,
} from "../parts/pieces.js";
import { badgeCard } from "../parts/snippets.js";
import { asksForToken, authorization, hasToken, refusalInWords, tokenField } from "../token.js";
import {
  counted,
  duration,
  formatOf,
  hasUrl,
  hostIn,
  moment,
  number,
  PROBLEMS,
  percent,
  publishersOf,
  titleOf,
} from "../words.js";

/** @typedef {Answer<"/api/distributions/{id}">} Monitored */

const STEPS = 50;
const LINKS = 10;
// A probe that changes nothing is not announced, so the page looks again by itself.
const AFTER_RECHECK_MS = 2000;

/** @param {Visit} visit */
export function distribution({ signal, id }) {
  const [heading, address] = [h("h1", "Distribution"), h("p.url.lead", "Loading…")];
  const [story, details, badge] = [h("div.stack"), h("div"), h("div")];
  let url = "";
  const recheck = recheckForm(
    () => url,
    () => setTimeout(redraw, AFTER_RECHECK_MS),
  );

  /** @param {AbortSignal} signal */
  async function draw(signal) {
    const [found, past, availability] = await Promise.all([
      get("/api/distributions/{id}", { id }, signal).catch(refusalWith(404)),
      get("/api/distributions/{id}/timeline", { id, limit: STEPS }, signal).catch(refusalWith(404)),
      get("/api/distributions/{id}/availability", { id }, signal).catch(refusalWith(404)),
    ]);
    const status = found instanceof Refusal ? null : found;
    /** @type {Pick<Status, "url" | "datasets"> | undefined} */
    const known = found instanceof Refusal ? found.problem.withdrawn : found;
    const incident = status && (await incidentOf(status, signal));
    url = known && hasUrl(known.url) ? known.url : "";
    if (known) refill(heading, titleOf(known));
    setTitle(heading.textContent);
    refill(address, url && outsideLink(url));
    refill(
      story,
      found instanceof Refusal ? gone(found.problem) : state(found, incident),
      !(past instanceof Refusal || availability instanceof Refusal) && [
        url && uptime(availability, past),
        timeline(past),
      ],
    );
    refill(details, status && card("Details", detailsOf(status)));
    refill(badge, url && status && badgeOf(status));
    recheck.hidden = !(url && status);
  }

  const redraw = keepFresh(signal, draw, (change) => change.subject === id || change.data.url === url);
  return [h("header", heading, address), h("div.pair.wide-first.top", story, h("div.stack", details, recheck, badge))];
}

/** The open incident of its host, when it fails in the way that such an incident explains. @param {Status} status @param {AbortSignal} signal */
async function incidentOf({ url, reachability }, signal) {
  if (reachability?.outcome !== "network-error" && reachability?.outcome !== "server-error") return null;
  return (await get("/api/incidents", { open: "true", host: hostIn(url) }, signal)).items[0];
}

/** @param {Monitored} status @param {Incident | null} incident */
function state(status, incident) {
  const { label, usability, since, siblings } = status;
  return card("State", [
    h("p.verdict", pill(label, usability.shallow), since && h("span.quiet", "since ", when(since, moment(since)))),
    incident && notice("bad", "Its host is down", incidentStory(incident), h("p.quiet", incidentTime(incident))),
    explanation(status),
    siblings.length > 0 && notice("info", "This URL is also declared in another format", entriesOf(siblings)),
  ]);
}

/** @param {{ withdrawn?: object, successors?: Status[] }} problem */
function gone({ withdrawn, successors }) {
  if (successors?.length) {
    return notice("info", "This URL is now declared in another way, and is monitored there", entriesOf(successors));
  }
  const why = withdrawn ? "No catalogue declares this distribution any more. " : "No distribution has this id. ";
  return notice("info", "Not monitored", h("p", why, h("a", { href: listAddress({}) }, "Search all distributions")));
}

/** @param {Status[]} statuses */
function entriesOf(statuses) {
  const entries = statuses.map((one) => {
    const link = h("a", { href: `#/distributions/${one.id}` }, `As ${formatOf(one)}`);
    return h("li.verdict", { "data-key": one.id }, pill(one.label), link);
  });
  return h("ul.entries", entries);
}

/** Availability counts answers, so it must say when they were of no use. @param {Availability} availability @param {Timeline} past */
function uptime({ share, days }, { items, earlier }) {
  const invalidSpans = items.flatMap(({ label, time }, index) => {
    const until = index + 1 < items.length ? Date.parse(items[index + 1].time) : Date.now();
    return label === "invalid" ? [{ from: Date.parse(time), until }] : [];
  });
  /** @param {number} from @param {number} until */
  const wasInvalid = (from, until) => invalidSpans.some((span) => span.from < until && span.until >= from);
  // A quick look that the parse of the whole file overruled found no valid file.
  const isOverruled = (/** @type {number} */ index) =>
    items[index + 1]?.what === "verdict" && items[index + 1].label === "invalid";
  const wasNeverValid = !earlier && !items.some(({ label }, index) => label === "usable" && !isOverruled(index));
  const caveat = wasNeverValid ? ", but the file has never been valid" : ", but the file was not always valid";
  const text =
    share === null
      ? "No checks yet."
      : [
          "It answered ",
          h("strong", percent(share)),
          " of the time that it was monitored",
          wasInvalid(Date.parse(days[0].date), Infinity) && caveat,
          ".",
        ];
  return card("Availability over 30 days", [h("p", text), availabilityChart(days, wasInvalid)]);
}

/** @param {Timeline} past */
function timeline({ items, earlier }) {
  const steps = items.toReversed().map(({ time, what, label, shallow, outcome, reachable, message }) => {
    const inGrace = reachable && outcome && outcome in PROBLEMS;
    const marks = h(
      "p.verdict",
      pill(what === "withdrawn" ? what : (label ?? "unchecked"), shallow),
      inGrace && pill("failing"),
    );
    return h("li", when(time, moment(time)), h("div", marks, h("p.quiet", message)));
  });
  return card("Timeline", [
    steps.length ? h("ol.timeline", steps) : nothing("No changes yet."),
    earlier > 0 && nothing(`And ${counted(earlier, "earlier step")}.`),
  ]);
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
    sources = [],
    verdicts = [],
  } = status;
  /** @param {Child[]} links */
  const some = (links) => [
    ...links.slice(0, LINKS),
    links.length > LINKS && `and ${number(links.length - LINKS)} more`,
  ];
  const waitMs = Date.parse(nextCheckAt ?? "") - Date.now();
  return facts({
    // A dataset is there once for each of its publishers.
    Dataset: some([...new Map(datasets.map((one) => [one.iri ?? one.title, one])).values()].map(datasetLink)),
    Publisher: some(publishersOf(datasets).map(publisherLink)),
    Format: [format ? h("a", { href: listAddress({ format }) }, formatOf(status)) : formatOf(status)],
    "Redirects to": [finalUrl && finalUrl !== url && outsideLink(finalUrl)],
    "Last check": [probe && [when(probe.checkedAt), probe.statusCode ? `, HTTP ${probe.statusCode}` : null]],
    "Next check": [
      nextCheckAt && when(nextCheckAt, waitMs > 1000 ? `in ${duration(waitMs)}` : "as soon as its host has room"),
    ],
    Verdicts: verdicts.map(({ valid, depth, judgedAt, validatedFingerprint }) => [
      `${valid ? "Valid" : "Invalid"}, ${depth === "deep" ? "whole file" : "shallow"}, `,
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

/** @param {() => string} urlNow @param {() => void} onAccepted */
function recheckForm(urlNow, onAccepted) {
  const [result, field] = [h("span.quiet", { role: "status" }), tokenField()];
  field.hidden = true;

  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    const headers = { "Content-Type": "application/json", ...authorization() };
    request(pathTo("/api/recheck"), { method: "POST", headers, body: JSON.stringify({ url: urlNow() }) })
      .then(async (answer) => {
        fill(result, (await answer.json()).detail);
        onAccepted();
      })
      .catch((error) => {
        fill(result, refusalInWords(error));
        if (!asksForToken(error)) return;
        field.hidden = false;
        field.querySelector("input")?.focus();
      });
  }

  const hint = !hasToken() && h("p.quiet", "For the operator. It takes the access token.");
  const actions = h("div.actions", h("button", "Check now"), result);
  return h("form.card", { onsubmit, hidden: true }, h("h2", "Check again"), hint, field, actions);
}
