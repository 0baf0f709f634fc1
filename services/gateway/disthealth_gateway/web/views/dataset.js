// One dataset: its health, its distributions and its badge.

import { get, pathTo, withQuery } from "../api.js";
import { h, refill, setTitle } from "../dom.js";
import { card, facts, notice, outsideLink, publisherLink } from "../parts/pieces.js";
import { DISTRIBUTIONS, healthPills } from "../parts/rows.js";
import { badgeCard } from "../parts/snippets.js";
import { liveTable } from "../parts/table.js";
import { counted, listed, meaningOf, number, publishersOf } from "../words.js";

/** @param {Visit} visit */
export function dataset({ signal, id }) {
  const [heading, address, state, badge] = [h("h1", "Dataset"), h("p.url.lead"), h("div"), h("div")];

  /** @param {AbortSignal} signal */
  async function draw(signal) {
    const found = (await get("/api/datasets", { dataset: id }, signal)).items.at(0);
    refill(address, found?.iri && outsideLink(found.iri));
    // Without an IRI, a new title would break a badge that somebody has copied.
    refill(badge, found?.iri && badgeCard({ dataset: found.iri }, found.health));
    table.element.hidden = !found;
    if (!found) {
      const all = h("a", { href: "#/datasets" }, "Search all datasets");
      return refill(
        state,
        notice("info", "Not monitored", h("p", "No catalogue declares a distribution of this dataset. ", all)),
      );
    }
    const title = found.title ?? "Untitled dataset";
    refill(heading, title);
    setTitle(title);
    const overdue = meaningOf("overdue");
    const more = facts({
      Publisher: publishersOf([found]).map(publisherLink),
      Changes: [h("a", { href: pathTo("/feed.atom", { dataset: id }) }, "Atom feed")],
      "Its data": [h("a", { href: withQuery("#/updates", { dataset: id }) }, "Updates")],
    });
    refill(
      state,
      card("Health", [
        healthPills(found),
        h("p", reason(found)),
        found.overdue && notice("warn", overdue.title, h("p", overdue.cause, " ", overdue.remedy)),
        more,
      ]),
    );
  }

  const table = liveTable(signal, DISTRIBUTIONS, { dataset: id }, { beside: draw, empty: "No distributions." });
  return [h("header", heading, address), state, table.element, badge];
}

/** @param {DatasetHealth} dataset */
function reason({ total, usable, unusable, failing }) {
  const rest = total - usable - unusable;
  const parts = [
    usable > 0 && `${number(usable)} can be used`,
    unusable > 0 && `${number(unusable)} cannot be used`,
    rest > 0 && `${number(rest)} ${rest === 1 ? "has" : "have"} not been validated`,
  ];
  const counts = `Of its ${counted(total, "distribution")}, ${listed(parts.filter((part) => part !== false))}.`;
  return failing
    ? `${counts} Of these, ${number(failing)} ${failing === 1 ? "is" : "are"} failing, still within grace.`
    : counts;
}
