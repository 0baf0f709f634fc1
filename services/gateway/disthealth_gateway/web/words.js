// The API's codes, numbers and times in words for people.

// The gateway makes this module from its own table of formats.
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
  failing: { name: "Failing", hint: "Within grace, so these keep their state", icon: "M6 1a5 5 0 1 0 .01 0M6 3.5V6l1.5 1" },
  partly: { name: "Partly usable", icon: LABELS.invalid.icon },
  unusable: { name: "Unusable", icon: LABELS.unreachable.icon },
  unknown: { name: "Unknown", icon: QUERY_MARK },
};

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

const UNITS = [["day", 86_400], ["hour", 3600], ["minute", 60], ["second", 1]];
const LOCALE = "en-GB";

/** Of several datasets that share it, the one that the `filters` ask for names it. */
export function titleOf({ datasets }, { dataset, publisher } = {}) {
  const isAskedFor = (one) => (dataset ? one.iri === dataset : publisher && [one.publisherIri, one.publisher].includes(publisher));
  return [...datasets.filter(isAskedFor), ...datasets].find(({ title }) => title)?.title ?? "Untitled dataset";
}

/** Each publisher once. A publisher is its IRI, where it has one. */
export function publishersOf(datasets) {
  const named = datasets.filter(({ publisher, publisherIri }) => publisher || publisherIri);
  const byKey = new Map(named.map(({ publisher: name, publisherIri: iri }) => [iri ?? name, { name: name ?? iri, iri }]));
  return [...byKey.values()];
}

export function formatOf(status) {
  if (status.kind === "sparql") return "SPARQL endpoint";
  const names = [status.format ?? status.mediaType ?? "No declared format", status.compression].filter(Boolean).map(formatName);
  return [...new Set(names)].join(", ");
}

export function formatName(mediaType) {
  return Object.hasOwn(FORMAT_NAMES, mediaType) ? FORMAT_NAMES[mediaType] : mediaType;
}

export function number(count) {
  return count.toLocaleString(LOCALE);
}

export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Never rounds to all or nothing: 99.99% is not 100%. */
export function percent(share) {
  const shown = share > 0 && share < 1 ? Math.min(Math.max(share, 0.001), 0.999) : share;
  return shown.toLocaleString(LOCALE, { style: "percent", maximumFractionDigits: 1 });
}

export function duration(milliseconds) {
  const seconds = Math.max(milliseconds, 0) / 1000;
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? UNITS.at(-1);
  return counted(Math.floor(seconds / size), unit);
}

export function ago(time) {
  const passed = Date.now() - new Date(time);
  return passed < 60_000 ? "just now" : `${duration(passed)} ago`;
}

export function moment(time) {
  return new Date(time).toLocaleString(LOCALE, { dateStyle: "medium", timeStyle: "short" });
}

export function day(time, timeZone) {
  return new Date(time).toLocaleDateString(LOCALE, { day: "numeric", month: "short", timeZone });
}
