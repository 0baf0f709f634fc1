// The overview: what is down now, how much is broken, why, whose it is, and what just changed.

import { get } from "../api.js";
import { h, refill } from "../dom.js";
import { keepFresh } from "../live.js";
import { incidentState, incidentStory, incidentTime, sourceNotice, whyNothingIsMonitored } from "../parts/incidents.js";
import { card } from "../parts/pieces.js";
import { FORMATS, HOSTS, PUBLISHERS } from "../parts/rows.js";
import { causesCard, countsCard, headline, newsCard, trendCard, WORST, worstCard } from "../parts/summary.js";
import { dataCard } from "../parts/updates.js";

/** @param {Visit} visit */
export function overview({ signal }) {
  const [lead, cards] = [h("p.lead", "Loading…"), h("div.stack")];

  /** @param {AbortSignal} signal */
  async function draw(signal) {
    const [summary, trend, news, sources, open, past, publishers, hosts] = await Promise.all([
      get("/api/summary", {}, signal),
      get("/api/trend", {}, signal),
      get("/api/news", { limit: 8 }, signal),
      get("/api/sources", {}, signal),
      get("/api/incidents", { open: "true", limit: 5 }, signal),
      get("/api/incidents", { open: "false", limit: 2 }, signal),
      // The summary has only those with the most unusable distributions.
      get("/api/publishers", { sort: "-share", limit: WORST }, signal),
      get("/api/hosts", { sort: "-share", limit: WORST }, signal),
    ]);
    const figures = summary.total > 0 && [
      countsCard(summary),
      h("div.pair.wide-first", trendCard(trend.items), causesCard(summary)),
      h(
        "div.pair",
        worstCard(PUBLISHERS, [...summary.publishers, ...publishers.items]),
        worstCard(HOSTS, [...summary.hosts, ...hosts.items]),
      ),
      worstCard(FORMATS, summary.formats ?? []),
      await dataCard(summary, {}, signal),
      newsCard(news.items),
    ];
    refill(lead, summary.total ? headline(summary, trend.items) : whyNothingIsMonitored(sources.items));
    refill(cards, incidentsCard(open, past), sourceNotice(sources.items), figures);
  }

  keepFresh(signal, draw);
  return [h("header", h("h1", "Overview"), lead), cards];
}

/** @param {Page<Incident>} open @param {Page<Incident>} past */
function incidentsCard(open, past) {
  const items = [...open.items, ...past.items].map((one) =>
    h("li", { "data-key": one.id }, incidentState(one), incidentStory(one), incidentTime(one)),
  );
  const all = h("a", { href: "#/incidents" }, open.next ? "More are open: show all" : "Show all incidents");
  return items.length > 0 && card("Incidents", h("ol.feed.brief", items), all);
}
