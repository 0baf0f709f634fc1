// Why a distribution has its state, and what to do about it. The validator shows the same.

import { h } from "./dom.js";
import { notice } from "./parts.js";
import { PROBLEMS, counted, duration, moment } from "./words.js";

export function explanation(status) {
  return [
    h("p", reason(status)),
    status.message && h("p.message", status.message),
    grace(status.reachability),
    status.remedy && notice("info", "What to do", h("p", status.remedy)),
    status.warnings.map((warning) => notice("warn", "Warning", h("p", warning.message))),
  ];
}

function reason({ label, kind, problem, usability, tripleCount, reachability }) {
  const answers = reachability?.failingSince ? "It answered until recently" : "It answers";
  switch (label) {
    case "usable":
      if (usability.shallow) return `${answers}, and a quick look at the start of the file found valid RDF.`;
      return `${answers}, and the whole file is valid RDF${tripleCount ? `, with ${counted(tripleCount, "triple")}` : ""}.`;
    case "reachable":
      if (kind === "sparql") return `${answers} to a test query. The contents of an endpoint are not validated.`;
      return kind === "rdf" ? `${answers}, but could not be validated yet.` : `${answers}. Only RDF files are validated.`;
    case "invalid":
      return `The file can be fetched, but ${problem === "empty" ? "holds no data" : "is not valid RDF"}.`;
    case "unreachable":
      return [h("strong", `${PROBLEMS[problem] ?? problem}. `), "A program that follows this URL does not get the data."];
    case "changed":
      return "The file changed after it was last validated, so the earlier verdict no longer counts.";
    default:
      return "It has not been checked yet.";
  }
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
