// The overview: what is down now, how much is broken, why, whose it is, and what just changed.

import { get } from "../api.js";
import { h, refill } from "../dom.js";
import { keepFresh } from "../live.js";
import { shareBars } from "../parts/charts.js";
import { incidentState, incidentStory, incidentTime } from "../parts/incidents.js";
import { card, listAddress, nothing, notice, publisherAddress, when } from "../parts/pieces.js";
import { causesCard, countsCard, formatsCard, headline, newsCard, trendCard } from "../parts/summary.js";
import { counted, number } from "../words.js";

const WORST = 6;
const SOURCES = 5;
const ASKED = {
  summary: "api/summary",
  trend: "api/trend",
  news: "api/news?limit=8",
  sources: "api/sources",
  open: "api/incidents?open=true&limit=5",
  past: "api/incidents?open=false&limit=2",
  hostsByShare: `api/hosts?sort=-share&limit=${WORST}`,
  publishersByShare: `api/publishers?sort=-share&limit=${WORST}`,
};

export function overview({ signal }) {
  const [lead, cards] = [h("p.lead", "Loading…"), h("div.stack")];

  async function draw(signal) {
    const asking = Object.entries(ASKED).map(async ([name, path]) => [name, await get(path, signal)]);
    const { summary, sources, open, past, ...rest } = Object.fromEntries(await Promise.all(asking));
    refill(lead, summary.total ? headline(summary) : whyEmpty(sources.items));
    refill(cards, incidentsCard(open, past), sourceNotice(sources.items), summary.total > 0 && figures(summary, rest));
  }

  keepFresh(signal, draw);
  return [h("header", h("h1", "Overview"), lead), cards];
}

function whyEmpty(sources) {
  if (!sources.length) return ["Nothing is monitored yet. Add a catalogue with ", h("code", "disthealth add SOURCE"), "."];
  if (sources.some(({ readAt, error }) => !readAt && !error)) return "The catalogues are being read for the first time.";
  return sources.some(({ error }) => error) ? "No distribution is known until a catalogue can be read." : "The catalogues declare no distribution.";
}

function incidentsCard(open, past) {
  const item = (one) => h("li", { "data-key": one.id }, incidentState(one), incidentStory(one), incidentTime(one));
  const items = [...open.items, ...past.items];
  const all = h("a", { href: "#/incidents" }, open.next ? "More are open: show all" : "Show all incidents");
  return items.length > 0 && card("Incidents", h("ol.feed.brief", items.map(item)), all);
}

function sourceNotice(sources) {
  const troubled = sources.filter(({ error, inDoubt }) => error || inDoubt);
  const line = ({ location, error, inDoubt, failingSince, distributions }) =>
    h(
      "p",
      error ?? [h("span.url", location), ` lacks ${counted(inDoubt.missing, "distribution")} that it had. They are withdrawn only when ${inDoubt.readingsNeeded} readings in a row agree.`],
      failingSince && [" It began to fail ", when(failingSince), "."],
      distributions > 0 && " What it last declared is still monitored.",
    );
  const title = `${counted(troubled.length, "catalogue")} cannot be read${troubled.some(({ inDoubt }) => inDoubt) ? " in full" : ""}`;
  return troubled.length > 0 && notice("warn", title, troubled.slice(0, SOURCES).map(line));
}

function figures(summary, { trend, news, hostsByShare, publishersByShare }) {
  const hostAddress = ({ name }) => listAddress({ host: name });
  return [
    countsCard(summary),
    h("div.pair.wide-first", trendCard(trend.items), causesCard(summary)),
    h(
      "div.pair",
      worstCard("publishers", summary.publishers, publishersByShare.items, publisherAddress),
      worstCard("hosts", summary.hosts, hostsByShare.items, hostAddress),
    ),
    formatsCard(summary),
    newsCard(news.items),
  ];
}

/** Half by number and half by share: a small host that is wholly down matters as much as a large one that limps. */
function worstCard(kind, tallies, byShare, addressOf) {
  const bad = ({ unusable, failing = 0 }) => unusable + failing;
  const byNumber = tallies.toSorted((a, b) => bad(b) - bad(a)).slice(0, WORST);
  const candidates = [...byNumber.slice(0, WORST / 2), ...byShare, ...byNumber].filter(bad);
  const worst = [...new Map(candidates.map((tally) => [tally.iri ?? tally.name, tally])).values()].slice(0, WORST);
  // An invalid file can be failing too, so the sum may count it twice. It will do for the order, but not as a figure.
  const figure = ({ unusable, failing = 0 }) => (failing > unusable ? `${number(failing)} failing` : `${number(unusable)} unusable`);
  const rows = worst.sort((a, b) => bad(b) - bad(a)).map((tally) => ({ tally, href: addressOf(tally), figure: figure(tally) }));
  const all = h("a", { href: `#/${kind}` }, `Show all ${kind}`);
  return card(`${kind[0].toUpperCase()}${kind.slice(1)} that fail most`, rows.length ? shareBars(rows) : nothing("None."), all);
}
