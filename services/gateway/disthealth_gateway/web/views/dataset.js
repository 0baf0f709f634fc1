// One dataset: its health, its distributions and its badge.

import { get, query } from "../api.js";
import { fill, h, outsideLink, refill, setTitle } from "../dom.js";
import { card, facts, notice, pill, publisherLink } from "../parts/pieces.js";
import { DISTRIBUTIONS } from "../parts/rows.js";
import { badgeCard } from "../parts/snippets.js";
import { liveTable } from "../parts/table.js";
import { counted, number, publishersOf } from "../words.js";

export function dataset({ signal, id }) {
  const [heading, state, badge] = [h("h1", "Dataset"), h("div"), h("div")];

  async function draw(signal) {
    const [found] = (await get(`api/datasets?${query({ iri: id })}`, signal)).items;
    if (!found) {
      fill(badge);
      return refill(state, notice("info", "Not monitored", h("p", "No catalogue declares a distribution of this dataset.")));
    }
    refill(heading, found.title ?? "Untitled dataset");
    setTitle(heading.textContent);
    const more = facts({
      Publisher: publishersOf([found]).map(publisherLink),
      Changes: [h("a", { href: `feed.atom?${query({ dataset: id })}` }, "Atom feed")],
    });
    refill(state, card("Health", [h("p.verdict", pill(found.health)), h("p", reason(found)), more]));
    refill(badge, badgeCard({ dataset: id }, found.health));
  }

  const table = liveTable(signal, DISTRIBUTIONS, { dataset: id }, { beside: draw, empty: "No distributions." });
  return [h("header", heading, h("p.url.lead", outsideLink(id))), state, table.element, badge];
}

function reason({ health, total, usable = 0, unusable = 0, failing = 0 }) {
  const counts = `Of its ${counted(total, "distribution")}, ${number(usable)} can be used and ${number(unusable)} cannot.`;
  const unknown = health === "unknown" ? " None is known to be broken, and none has been validated." : "";
  return `${counts}${unknown}${failing ? ` ${number(failing)} ${failing === 1 ? "is" : "are"} failing, still within grace.` : ""}`;
}
