// The API's codes, numbers and times in words for people.

// The gateway makes these modules from its own tables of formats and of codes.
// @ts-expect-error: so it is not on disk.
import FORMAT_NAMES from "./format-names.js";
// @ts-expect-error: nor is this one.
import MEANINGS from "./meanings.js";

const QUERY_MARK = "M3.8 4a2.2 2.2 0 1 1 3.3 1.9C6.4 6.3 6 6.6 6 7.4M6 10v.1";
const CLOCK = "M6 1a5 5 0 1 0 .01 0M6 3.5V6l1.5 1";

export const LABELS = {
  usable: { name: "Usable", hint: "Fetched, and it parses", icon: "M2 6.5l2.8 2.8L10 3" },
  reachable: { name: "Reachable", hint: "Answers; contents not validated", icon: "M2 6h8M6.5 2.5L10 6l-3.5 3.5" },
  invalid: { name: "Invalid", hint: "Unusable: broken or empty", icon: "M6 2v5m0 3v.1" },
  unreachable: { name: "Unreachable", hint: "Unusable: cannot be fetched", icon: "M2.5 2.5l7 7m0-7l-7 7" },
  changed: { name: "Changed", hint: "A new version, not validated yet", icon: QUERY_MARK },
  unchecked: { name: "Not checked", hint: "Waiting, skipped or refused to us", icon: QUERY_MARK },
};
// What else a pill or a tile can say.
export const MARKS = {
  ...LABELS,
  withdrawn: { name: "Withdrawn", icon: "M2.5 6h7" },
  failing: { name: "Failing", hint: "Within grace, so these keep their state", icon: CLOCK },
  unobserved: { name: "Not observed", icon: QUERY_MARK },
  updated: { name: "Data updated", icon: "M6 10V2M2.5 5.5L6 2l3.5 3.5" },
  overdue: { name: "Overdue", icon: CLOCK },
  partly: { name: "Partly usable", icon: LABELS.invalid.icon },
  unusable: { name: "Unusable", icon: LABELS.unreachable.icon },
  unknown: { name: "Unknown", icon: QUERY_MARK },
};

/** @type {Record<NonNullable<Verdict["origin"]>, string>} */
export const ORIGINS = {
  probe: "by this monitor's quick look",
  importer: "by this monitor's parse of the whole file",
  outside: "by an outside importer, which posted its verdict",
};

/** @type {[string, number][]} */
const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];
const LOCALE = "en-GB";
const URL_CHARS = 160;
const NAMED_COLUMNS = 10;
// What stands in the place of the URL of a distribution that is declared without one.
const NO_URL = "urn:disthealth:no-url:";

/**
 * An outside importer may report a code of its own, which counts as a warning.
 * @param {string} code
 * @returns {{ kind: "error" | "warning" | "blameless", title: string, cause: string, remedy?: string | null }}
 */
export function meaningOf(code) {
  return Object.hasOwn(MEANINGS, code) ? MEANINGS[code] : { kind: "warning", title: code, cause: "" };
}

/** Every reason for which a distribution can be unusable. */
export function errorCodes() {
  return Object.keys(MEANINGS).filter((code) => meaningOf(code).kind === "error");
}

/**
 * Of several datasets that share it, the one that the filters ask for names it.
 * @param {Pick<Status, "datasets">} status
 * @param {Filters} filters
 */
export function titleOf({ datasets = [] }, { publisher, dataset } = {}) {
  const askedFor = datasets.filter((one) =>
    dataset ? one.iri === dataset : publisher && [one.publisherIri, one.publisher].includes(publisher),
  );
  const all = [...askedFor, ...datasets];
  return all.find(({ title }) => title)?.title ?? urlInWords(all.find(({ iri }) => iri)?.iri ?? "Untitled dataset");
}

/** What a file is counted in. @param {Status["kind"]} kind */
export const unitOf = (kind) => (kind === "rdf" ? "triple" : "record");

/** @param {DataUpdate} update */
export function updateInWords({ kind, recordCount, previousRecordCount, addedColumns, removedColumns }) {
  const noun = unitOf(kind);
  const before = previousRecordCount === recordCount ? "as before" : `from ${number(previousRecordCount ?? 0)}`;
  /** @param {string} verb @param {string[]} names */
  function columns(verb, names) {
    const more = names.length > NAMED_COLUMNS ? [`${number(names.length - NAMED_COLUMNS)} more`] : [];
    const named = names.slice(0, NAMED_COLUMNS).map((name) => `“${name}”`);
    return names.length > 0 && `${verb} ${counted(names.length, "column")}: ${listed([...named, ...more])}.`;
  }
  const facts = [
    recordCount !== null && `${counted(recordCount, noun)}${previousRecordCount === null ? "" : `, ${before}`}.`,
    columns("Lost", removedColumns),
    columns("Gained", addedColumns),
  ];
  return facts.filter(Boolean).join(" ") || "Its data changed.";
}

/** Its own title. Many have none, and go by their file's name or their format. @param {Status} status */
export function ownTitleOf(status) {
  if (status.title) return status.title;
  if (!hasUrl(status.url)) return "Distribution without a URL";
  const name = status.url.match(/^[^/]*\/\/[^?#]*\/([^/?#]+\.\w+)(?:[?#]|$)/)?.[1];
  return name ? urlInWords(decoded(name)) : formatOf(status);
}

/** Each publisher once. A publisher is its IRI, where it has one. @param {Dataset[]} datasets */
export function publishersOf(datasets = []) {
  const all = datasets.map(({ publisher, publisherIri: iri }) => ({ name: publisher ?? iri ?? "", iri }));
  return [...new Map(all.map((one) => [one.iri ?? one.name, one])).values()].filter(({ name }) => name);
}

/** @param {Status} status */
export function formatOf({ kind, format, mediaType, compression }) {
  if (kind === "sparql") return "SPARQL endpoint";
  const names = [formatName(format ?? mediaType ?? "No declared format"), compression && formatName(compression)];
  return [...new Set(names)].filter(Boolean).join(", ");
}

/** @param {string} mediaType @returns {string} */
export function formatName(mediaType) {
  return Object.hasOwn(FORMAT_NAMES, mediaType) ? FORMAT_NAMES[mediaType] : mediaType;
}

/** @param {string} url */
export function hasUrl(url) {
  return !url.startsWith(NO_URL);
}

/** One of thousands of characters loses its middle, or it would push all else out of sight. @param {string} url */
export function urlInWords(url) {
  if (!hasUrl(url)) return "No URL";
  return url.length > URL_CHARS ? `${url.slice(0, URL_CHARS - 40)}…${url.slice(-39)}` : url;
}

/** The host of a URL as the API names it, also when the scheme is left off. Other text stays as it is. @param {string} text */
export function hostIn(text) {
  const [, scheme = "", host = text] =
    text.match(/^([a-z][a-z\d+.-]*:\/\/)?(?:[^\s/?#]*@)?([^\s/?#]+)(?:[/?#]|$)/i) ?? [];
  const defaultPort = { "http://": /:80$/, "https://": /:443$/ }[scheme.toLowerCase()];
  return defaultPort ? host.replace(defaultPort, "") : host;
}

/** Percent-encoded text, or text that only looks it, with a bare "%". @param {string} text */
export function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @param {string[]} parts */
export function listed(parts) {
  return new Intl.ListFormat(LOCALE).format(parts);
}

/** @param {number} count */
export function number(count) {
  return count.toLocaleString(LOCALE);
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Rounded up, so that a size over a limit never reads the same as the limit. @param {number} size */
export function bytes(size) {
  return `${number(Math.ceil(size / 100_000) / 10)} MB`;
}

/** Never rounds to all or nothing: 99.99% is not 100%. @param {number} share */
export function percent(share) {
  const shown = share > 0 && share < 1 ? Math.min(Math.max(share, 0.001), 0.999) : share;
  return shown.toLocaleString(LOCALE, { style: "percent", maximumFractionDigits: 1 });
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(milliseconds, 0) / 1000;
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? ["second", 1];
  return counted(Math.floor(seconds / size), unit);
}

/** @param {string} time */
export function ago(time) {
  const passed = Date.now() - Date.parse(time);
  return passed < 60_000 ? "just now" : `${duration(passed)} ago`;
}

/** @param {string | number} time */
export function moment(time) {
  return new Date(time).toLocaleString(LOCALE, { dateStyle: "medium", timeStyle: "short" });
}

/** @param {string | number} time @param {string} [timeZone] */
export function day(time, timeZone) {
  return new Date(time).toLocaleDateString(LOCALE, { day: "numeric", month: "short", timeZone });
}
