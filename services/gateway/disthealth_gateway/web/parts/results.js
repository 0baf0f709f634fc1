// A check of the validator as it stands: its headline, and a card for each distribution.

import { h, outsideLink } from "../dom.js";
import { counted, formatOf, number, titleOf } from "../words.js";
import { explanation } from "./explanation.js";
import { notice, pill } from "./pieces.js";

/** `run` has the `statuses` so far, their `total`, and once it is over, its `ending` or `isFinished`. */
export function outcomeOf(run, showLine) {
  if (!run) return null;
  if (!run.isFinished && !run.ending) {
    if (run.total === undefined) return [h("p", "Reading the description…"), h("progress", { "aria-label": "Reading" })];
    return [h("p", `Checking ${counted(run.total, "distribution")}…`), h("progress", { "aria-label": "Checked", max: run.total, value: run.statuses.length })];
  }
  const { kind, title, text, line } = run.ending ?? conclusion(run);
  const jump = line && h("p", h("button.small", { type: "button", "data-key": line, onclick: () => showLine(line) }, `Go to line ${line}`));
  if (run.isOutdated) return notice("unchecked", "Edited since the last check", h("p", `Check again. The earlier text gave: ${title}. ${text}`), jump);
  return notice(kind, title, h("p", text), jump);
}

/** What needs attention comes first, whenever it arrived. */
export function resultsOf(run) {
  const rank = (status) => (status.problem ? 0 : status.label === "unchecked" ? 2 : status.warnings.length ? 1 : 3);
  return run?.statuses.toSorted((a, b) => rank(a) - rank(b)).map(result);
}

function conclusion({ statuses, notices = [] }) {
  const remarks = notices.map(({ message }) => message).join(" ");
  const total = counted(statuses.length, "distribution");
  const count = (holds) => statuses.filter(holds).length;
  const [unusable, skipped] = [count(({ problem }) => problem), count(({ label }) => label === "unchecked")];
  const warned = count(({ problem, label, warnings }) => !problem && label !== "unchecked" && warnings.length);
  const [skips, warnings] = [skipped && `${number(skipped)} of ${total} could not be checked`, warned && `${number(warned)} of ${total} ${warned === 1 ? "has" : "have"} warnings`];
  const [title, ...rest] = [unusable && `${number(unusable)} of ${total} cannot be used`, skips, warnings].filter(Boolean);
  if (!statuses.length) return { kind: "warn", title: "Nothing to check", text: remarks || "The description declares no distribution." };
  if (!title && remarks) return { kind: "warn", title: "The description has warnings", text: remarks };
  if (!title) return { kind: "good", title: "No errors found", text: `The description declares ${total}.` };
  return { kind: unusable ? "bad" : "warn", title, text: [...rest, `See below for why. ${remarks}`].join(". ") };
}

function result(status) {
  return h(
    "li.card",
    { "data-key": status.id },
    h("p.verdict", pill(status.label, status.usability.shallow), h("strong", titleOf(status)), h("span.quiet", formatOf(status))),
    h("p.url", outsideLink(status.url)),
    explanation(status),
  );
}
