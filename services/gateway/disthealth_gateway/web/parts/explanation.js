// Why a distribution has its state, and what to do about it. The validator shows the same.

import { h } from "../dom.js";
import { counted, duration, formatOf, hasUrl, meaningOf, moment, ORIGINS, urlInWords } from "../words.js";
import { notice, withCode } from "./pieces.js";

/** @param {Status & { notObserved?: boolean }} status */
export function explanation(status) {
  const { label, message, note, remedy, reachability: probe, warnings = [] } = status;
  const fault = faultOf(status);
  // An invalid file that can no longer be fetched has two.
  const remedies = [...new Set([probe?.remedy, remedy])].map((one) => one && h("p", withCode(one)));
  const isOutside = (label === "usable" || label === "invalid") && verdictOf(status)?.origin === "outside";
  const unseenSince = label !== "unchecked" && probe?.notObservedSince;
  return [
    h("p", status.notObserved ? lapse(probe?.notObservedSince) : reason(status)),
    isOutside && h("p", `It was judged ${ORIGINS.outside}.`),
    unseenSince && h("p", `That is as it was last seen. No check since ${moment(unseenSince)} could tell anything.`),
    label !== "invalid" && message && hasUrl(status.url) && h("p.message", message),
    grace(probe),
    fault && finding(fault, status),
    note && notice("info", "The operator's note", h("p", note)),
    // Without a URL, the reason is all that there is to say.
    remedy && hasUrl(status.url) && notice("info", "What to do", remedies),
    warnings.map((warning) => warning.message !== message && warningNotice(warning)),
    probe?.evidence && evidence("What the check saw", exchange(probe.evidence)),
  ];
}

/** @param {string | null} [since] */
function lapse(since) {
  const past = `No check has told anything since ${moment(since ?? "")}, so its earlier state no longer counts.`;
  return `${past} That is not held against it.`;
}

/** @param {Notice} warning */
function warningNotice({ code, message }) {
  const { kind, title } = meaningOf(code);
  return notice(kind === "blameless" ? "unchecked" : "warn", title, h("p", message));
}

/** @param {Status} status */
function reason(status) {
  const { label, kind, problem, usability, tripleCount, recordCount, reachability } = status;
  const isFailing = Boolean(reachability?.failingSince);
  const answers = isFailing ? "It answered until recently" : "It answers";
  const format = status.format || status.mediaType ? formatOf({ ...status, compression: null }) : "data";
  const size = (tripleCount && counted(tripleCount, "triple")) || (recordCount && counted(recordCount, "record"));
  const isEmpty = faultOf(status)?.reason === "empty";
  const earlier = `When it last could, it ${isEmpty ? "held no data" : `was not valid ${format}`}.`;
  switch (label) {
    case "usable":
      if (usability.shallow) return `${answers}, and a quick look found valid ${format}.`;
      return `${answers}, and the whole file is valid ${format}${size ? `, with ${size}` : ""}.`;
    case "reachable":
      if (kind === "sparql") return `${answers} to a test query. The contents of an endpoint are not validated.`;
      return `${answers}. Its contents have not been validated.`;
    case "invalid":
      if (isFailing) return `It cannot be fetched now. ${earlier}`;
      return `The file can be fetched, but ${isEmpty ? "holds no data" : `is not valid ${format}`}.`;
    case "unreachable":
      if (!hasUrl(status.url)) return status.message;
      return [
        h("strong", `${meaningOf(problem ?? "").title}. `),
        "A program that follows this URL does not get the data.",
        faultOf(status) && ` ${earlier}`,
      ];
    case "changed":
      return "The file changed after it was last validated, so the earlier verdict no longer counts.";
    default:
      return reachability ? "It was not checked, and that is not held against it." : "It has not been checked yet.";
  }
}

/** The verdict on the version that was last fetched, also when it can be fetched no more. @param {Status} status */
function verdictOf({ reachability, verdicts = [] }) {
  return verdicts.find(({ validatedFingerprint }) => validatedFingerprint === reachability?.fingerprint);
}

/** @param {Status} status */
function faultOf(status) {
  const verdict = verdictOf(status);
  return status.usability.state === "unusable" && verdict && !verdict.valid ? verdict : null;
}

/** @param {Verdict} fault @param {Status} status */
function finding({ depth, origin, message }, status) {
  const own = depth === "deep" ? "What the parse of the whole file found" : "What a quick look at the file found";
  const title = origin === "outside" ? "What the outside importer reported" : own;
  return evidence(
    title,
    message ?? (status.label === "invalid" ? status.message : null) ?? "The parser gave no reason.",
  );
}

/** @param {Evidence} seen */
function exchange({ hops = [], headers = [], body }) {
  const requests = hops.map(
    ({ method, url, statusCode }) => `${method} ${urlInWords(url)} → ${statusCode ?? "no answer"}`,
  );
  const fields = headers.map(([name, value]) => `${name}: ${value}`);
  return [requests.join("\n"), fields.join("\n"), body].filter(Boolean).join("\n\n");
}

/** @param {string} title @param {string} text */
function evidence(title, text) {
  return text && h("div.evidence", { "data-key": title }, h("h3", title), h("pre.message", text));
}

/** @param {LastProbe | null | undefined} probe */
function grace(probe) {
  if (!probe?.graceEndsAt || !probe.failingSince) return null;
  const [start, end] = [Date.parse(probe.failingSince), Date.parse(probe.graceEndsAt)];
  const left = Math.max(end - Date.now(), 0);
  const outlook = left ? `If it still fails after ${moment(end)}` : "If the next check fails too";
  return notice(
    "warn",
    left ? `Failing, with ${duration(left)} of grace left` : "Failing, and out of grace",
    h("progress", { max: 100, value: Math.round((100 * left) / (end - start)), "aria-label": "Grace left" }),
    h("p", `Checks have failed since ${moment(start)}. `, probe.message, ` ${outlook}, it becomes unreachable.`),
  );
}
