// One dataset: its health, its distributions and its badge.

import { get, pathTo } from "../api.js";
import { h, refill, setTitle } from "../dom.js";
import { card, facts, notice, outsideLink, pill, publisherLink } from "../parts/pieces.js";
import { DISTRIBUTIONS } from "../parts/rows.js";
import { badgeCard } from "../parts/snippets.js";
import { liveTable } from "../parts/table.js";
import { counted, listed, number, publishersOf } from "../words.js";

/** @param {Visit} visit */
export function dataset({ signal, id }) {
  const [heading, state, badge] = [h("h1", "Dataset"), h("div"), h("div")];

  /** @param {AbortSignal} signal */
  async function draw(signal) {
    const found = (await get("/api/datasets", { iri: id }, signal)).items.at(0);
    refill(badge, found && badgeCard({ dataset: id }, found.health));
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
    const more = facts({
      Publisher: publishersOf([found]).map(publisherLink),
      Changes: [h("a", { href: pathTo("/feed.atom", { dataset: id }) }, "Atom feed")],
    });
    refill(
      state,
      card("Health", [
        h("p.verdict", pill(found.health), found.failing > 0 && pill("failing")),
        h("p", reason(found)),
        more,
      ]),
    );
  }

  const table = liveTable(signal, DISTRIBUTIONS, { dataset: id }, { beside: draw, empty: "No distributions." });
  return [h("header", heading, h("p.url.lead", outsideLink(id))), state, table.element, badge];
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
