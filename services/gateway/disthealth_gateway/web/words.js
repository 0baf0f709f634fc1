// The API's codes, numbers and times in words for people.

// The gateway makes this module from its own table of formats.
// @ts-expect-error: so it is not on disk.
import FORMAT_NAMES from "./format-names.js";

const QUERY_MARK = "M3.8 4a2.2 2.2 0 1 1 3.3 1.9C6.4 6.3 6 6.6 6 7.4M6 10v.1";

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
  failing: {
    name: "Failing",
    hint: "Within grace, so these keep their state",
    icon: "M6 1a5 5 0 1 0 .01 0M6 3.5V6l1.5 1",
  },
  partly: { name: "Partly usable", icon: LABELS.invalid.icon },
  unusable: { name: "Unusable", icon: LABELS.unreachable.icon },
  unknown: { name: "Unknown", icon: QUERY_MARK },
};

/** @type {Record<string, string>} */
export const PROBLEMS = {
  "not-found": "Not found",
  "network-error": "No connection",
  "server-error": "Server error",
  "auth-required": "Login required",
  "http-error": "Other HTTP error",
  "content-type-mismatch": "Not the declared format",
  "sparql-failed": "SPARQL query failed",
  "invalid-url": "Not a valid URL",
  blocked: "Not a public address",
  "parse-error": "Does not parse",
  empty: "No data",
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
// What stands in the place of the URL of a distribution that is declared without one.
const NO_URL = "urn:disthealth:no-url:";

/** @param {string | null} [problem] */
export function problemName(problem) {
  return PROBLEMS[problem ?? ""] ?? problem ?? "";
}

/**
 * Of several datasets that share it, the one that the filters ask for names it.
 * @param {Pick<Status, "datasets">} status
 * @param {Filters} filters
 */
export function titleOf({ datasets = [] }, { publisher } = {}) {
  const askedFor = datasets.filter((one) => publisher && [one.publisherIri, one.publisher].includes(publisher));
  const all = [...askedFor, ...datasets];
  return all.find(({ title }) => title)?.title ?? urlInWords(all.find(({ iri }) => iri)?.iri ?? "Untitled dataset");
}

/** The last part of its path, or its format if that part would tell a reader nothing. @param {Status} status */
export function fileNameOf(status) {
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

/** @param {string | number} time @param {string} timeZone */
export function day(time, timeZone) {
  return new Date(time).toLocaleDateString(LOCALE, { day: "numeric", month: "short", timeZone });
}
