// Why a distribution has its state, and what to do about it. The validator shows the same.

import { h } from "../dom.js";
import { PROBLEMS, counted, duration, formatOf, moment } from "../words.js";
import { notice } from "./pieces.js";

export function explanation(status) {
  return [
    h("p", reason(status)),
    status.message && h("p.message", status.message),
    grace(status.reachability),
    status.note && notice("info", "The operator's note", h("p", status.note)),
    status.remedy && notice("info", "What to do", h("p", status.remedy)),
    status.warnings.map((warning) => notice("warn", "Warning", h("p", warning.message))),
    evidence(status.reachability?.evidence),
  ];
}

function reason(status) {
  const { label, kind, problem, usability, tripleCount, recordCount, reachability } = status;
  const isFailing = Boolean(reachability?.failingSince);
  const answers = isFailing ? "It answered until recently" : "It answers";
  const format = status.format || status.mediaType ? formatOf({ ...status, compression: null }) : "data";
  const size = (tripleCount && counted(tripleCount, "triple")) || (recordCount && counted(recordCount, "record"));
  switch (label) {
    case "usable":
      if (usability.shallow) return `${answers}, and a quick look found valid ${format}.`;
      return `${answers}, and the whole file is valid ${format}${size ? `, with ${size}` : ""}.`;
    case "reachable":
      if (kind === "sparql") return `${answers} to a test query. The contents of an endpoint are not validated.`;
      return `${answers}. Its contents have not been validated.`;
    case "invalid":
      if (isFailing) return `It cannot be fetched now. When it last could, it ${problem === "empty" ? "held no data" : `was not valid ${format}`}.`;
      return `The file can be fetched, but ${problem === "empty" ? "holds no data" : `is not valid ${format}`}.`;
    case "unreachable":
      return [h("strong", `${PROBLEMS[problem] ?? problem}. `), "A program that follows this URL does not get the data."];
    case "changed":
      return "The file changed after it was last validated, so the earlier verdict no longer counts.";
    default:
      return reachability ? "It was not checked, and that is not held against it." : "It has not been checked yet.";
  }
}

function evidence(seen) {
  if (!seen) return null;
  const hops = (seen.hops ?? []).map(({ method, url, statusCode }) => `${method} ${url} → ${statusCode ?? "no answer"}`);
  const headers = (seen.headers ?? []).map(([name, value]) => `${name}: ${value}`);
  const text = [hops.join("\n"), headers.join("\n"), seen.body].filter(Boolean).join("\n\n");
  return text && h("div.evidence", h("h3", "What the check saw"), h("pre.message", text));
}

function grace(probe) {
  if (!probe?.graceEndsAt) return null;
  const [start, end] = [new Date(probe.failingSince), new Date(probe.graceEndsAt)];
  const left = Math.max(end - Date.now(), 0);
  const outlook = left ? `If it still fails after ${moment(end)}` : "If the next check fails too";
  return notice(
    "warn",
    left ? `Failing, with ${duration(left)} of grace left` : "Failing, and out of grace",
    h("progress", { max: 100, value: Math.round((100 * left) / (end - start)), "aria-label": "Grace left" }),
    h("p", `Checks have failed since ${moment(start)}. `, probe.message, ` ${outlook}, it becomes unreachable.`),
  );
}
