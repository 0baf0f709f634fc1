// What the tables list: where each kind of item comes from, and how it looks as a row.

/** @import { Listing } from "./table.js" */

import { get } from "../api.js";
import { h } from "../dom.js";
import {
  formatName,
  formatOf,
  hostIn,
  MARKS,
  meaningOf,
  number,
  ownTitleOf,
  publishersOf,
  titleOf,
  updateInWords,
  urlInWords,
} from "../words.js";
import { shareBar } from "./charts.js";
import { incidentState, incidentStory, incidentTime } from "./incidents.js";
import { datasetLink, distributionLink, listAddress, pill, publisherAddress, when } from "./pieces.js";

const NAMED_PUBLISHERS = 5;
const WORST_FIRST = "-troubled";

/** @type {Listing<Status>} */
export const DISTRIBUTIONS = {
  noun: "distribution",
  headings: ["State", "Distribution", "Problem", "Since"],
  getPage: (query, signal) => get("/api/distributions", query, signal),
  keyOf: ({ id }) => id,
  cells(status, filters) {
    const names = publishersOf(status.datasets).map(({ name }) => name);
    const more = names.length > NAMED_PUBLISHERS ? [`${names.length - NAMED_PUBLISHERS} more`] : [];
    const publishers = [...names.slice(0, NAMED_PUBLISHERS), ...more].join(", ");
    // The rows of one dataset would all have its title.
    const title = filters.dataset ? ownTitleOf(status) : titleOf(status, filters);
    const about = [status.title !== title && status.title, publishers, formatOf(status)];
    const probe = status.reachability;
    return [
      h("td", pill(status.label, status.usability.shallow)),
      h(
        "td.subject",
        distributionLink(status, title, filters),
        h("p.url.quiet", urlInWords(status.url)),
        h("p.quiet", [...new Set(about)].filter(Boolean).join(" · ")),
      ),
      h(
        "td",
        status.problem && meaningOf(status.problem).title,
        probe?.graceEndsAt && h("p.quiet", `Failing, within grace: ${meaningOf(probe.outcome).title}`),
        // Whoever asks for one warning wants its particulars.
        status.warnings?.map(({ code, message }) =>
          h("p.quiet", code === filters.warning ? message : meaningOf(code).title),
        ),
      ),
      h("td.last", status.since && when(status.since)),
    ];
  },
};

/** @type {Listing<DatasetHealth>} */
export const DATASETS = {
  noun: "dataset",
  headings: ["Health", "Dataset", "Distributions", "Failing", "Unusable"],
  getPage: (query, signal) => get("/api/datasets", query, signal),
  keyOf: ({ key }) => key,
  cells: (dataset, filters) => [
    h("td", healthPills(dataset)),
    h(
      "td.subject",
      datasetLink(dataset, dataset.key),
      !filters.publisher && dataset.publisher && h("p.quiet", dataset.publisher),
    ),
    figures({ Distributions: dataset.total, Failing: dataset.failing, Unusable: dataset.unusable }),
  ],
};

/** @param {DatasetHealth} dataset */
export function healthPills({ health, failing, overdue }) {
  return h("p.verdict", pill(health), failing > 0 && pill("failing"), overdue && pill("overdue"));
}

export const HEALTHS = [
  .../** @type {const} */ (["unusable", "partly", "usable", "unknown"]).map((health) => ({
    value: health,
    text: MARKS[health].name,
    filter: { health },
  })),
  { value: "overdue", text: MARKS.overdue.name, filter: { warning: "overdue" } },
];

/** @type {import("./filters.js").Choice[]} */
export const HIGH_VALUE = [
  ["", "Any"],
  ["true", "Yes"],
  ["false", "No"],
];

/** @type {Listing<DataUpdate>} */
export const UPDATES = {
  noun: "update",
  headings: ["Distribution", "What changed", "When"],
  getPage: (query, signal) => get("/api/updates", query, signal),
  keyOf: ({ sequence }) => String(sequence),
  cells: (update, filters) => [
    h(
      "td.subject",
      distributionLink(update, titleOf(update, filters), filters),
      h("p.url.quiet", urlInWords(update.url)),
    ),
    h("td.story", updateInWords(update)),
    h("td.last", when(update.time)),
  ],
};

/** @type {Listing<Incident>} */
export const INCIDENTS = {
  noun: "incident",
  headings: ["State", "What happened", "When"],
  getPage: (query, signal) => get("/api/incidents", query, signal),
  keyOf: ({ id }) => id,
  cells: (one) => [h("td", incidentState(one)), h("td.subject", incidentStory(one)), h("td.last", incidentTime(one))],
};

export const PUBLISHERS = tallies("Publisher", {
  getPage: (query, signal) => get("/api/publishers", { ...query, sort: query.sort || WORST_FIRST }, signal),
  linkTo: (tally) => ({ name: tally.name, href: publisherAddress(tally) }),
});

export const HOSTS = tallies("Host", {
  getPage: (query, signal) =>
    get("/api/hosts", { ...query, sort: query.sort || WORST_FIRST, q: query.q && hostIn(String(query.q)) }, signal),
  linkTo: ({ name }) => ({ name, href: listAddress({ host: name }) }),
});

export const FORMATS = tallies("Format", {
  // They are few, and the summary has them all.
  async getPage(query, signal) {
    const { formats = [] } = await get("/api/summary", { ...query, limit: null }, signal);
    return { items: formats.toSorted((a, b) => (b.troubled ?? 0) - (a.troubled ?? 0)) };
  },
  linkTo: ({ name }, filters) => ({ name: formatName(name), href: listAddress({ ...filters, format: name }) }),
});

/**
 * @param {string} title
 * @param {object} kind
 * @param {Listing<Tally>["getPage"]} kind.getPage
 * @param {(tally: Tally, filters: Filters) => { name: string, href: string }} kind.linkTo
 */
function tallies(title, { getPage, linkTo }) {
  /** @type {Listing<Tally>} */
  const listing = {
    noun: title.toLowerCase(),
    headings: [title, "Health", "Distributions", "Usable", "Failing", "Unusable"],
    getPage,
    keyOf: ({ iri, name }) => iri ?? name,
    cells(tally, filters) {
      const { iri, total, usable = 0, failing = 0, unusable } = tally;
      const { name, href } = linkTo(tally, filters);
      return [
        h("td.subject", h("a", { href }, name), iri && h("p.url.quiet", urlInWords(iri))),
        h("td.share", shareBar(tally)),
        figures({ Distributions: total, Usable: usable, Failing: failing, Unusable: unusable }),
      ];
    },
  };
  return { ...listing, title, linkTo };
}

/** A phone shows no headings, so each cell has its own. @param {Record<string, number>} counts */
function figures(counts) {
  return Object.entries(counts).map(([name, count]) => h("td.figure", { "data-name": name }, number(count)));
}
