// Distributions as the rows of a table.

import { h } from "../dom.js";
import { PROBLEMS, formatOf, publishersOf, titleOf } from "../words.js";
import { pill, when } from "./pieces.js";

const PUBLISHERS = 5;

export const DISTRIBUTIONS = { path: "api/distributions", noun: "distribution", headings: ["State", "Distribution", "Problem", "Since"], row };

function row(status, filters) {
  const publishers = publishersOf(status.datasets).map(({ name }) => name);
  const named = publishers.length > PUBLISHERS ? [...publishers.slice(0, PUBLISHERS), `${publishers.length - PUBLISHERS} more`] : publishers;
  const probe = status.reachability;
  const inGrace = probe?.graceEndsAt && h("p.quiet", `Failing, within grace: ${PROBLEMS[probe.outcome] ?? probe.outcome}`);
  return h(
    "tr",
    { "data-key": status.id },
    h("td", pill(status.label, status.usability.shallow)),
    h(
      "td.subject",
      h("a", { href: `#/distributions/${status.id}` }, titleOf(status, filters)),
      h("p.url.quiet", status.url),
      h("p.quiet", [named.join(", "), formatOf(status)].filter(Boolean).join(" · ")),
    ),
    h("td", PROBLEMS[status.problem] ?? status.problem, inGrace),
    h("td.last", status.since && when(status.since)),
  );
}
