// A check of the validator as it stands: its headline, and a card for each distribution.

/** @import { Headline, Run } from "../validation.js" */

import { h } from "../dom.js";
import { counted, formatOf, hasUrl, number, titleOf, urlInWords } from "../words.js";
import { explanation } from "./explanation.js";
import { notice, outsideLink, pill, withCode } from "./pieces.js";

const NAMED_URLS = 200;
const ONLY_THE_START =
  "That reads only the start of a large file, and misses an error further on. Parse whole files to be sure.";

/** @param {Run} run @param {(line: number) => void} showLine */
export function outcomeOf(run, showLine) {
  if (!run.isFinished && !run.ending) {
    if (!run.urls) return [h("p", "Reading the description…"), h("progress", { "aria-label": "Reading" })];
    const progress = h("progress", { "aria-label": "Checked", max: run.urls.length, value: run.statuses.length });
    return [h("p", `Checking ${counted(run.urls.length, "distribution")}…`), progress];
  }
  const { kind, title, text, line } = run.ending ? interruption(run, run.ending) : conclusion(run);
  const jump = line
    ? h(
        "p",
        h("button.small", { type: "button", "data-key": line, onclick: () => showLine(line) }, `Go to line ${line}`),
      )
    : null;
  if (!run.isOutdated) return notice(kind, title, h("p", withCode(text)), jump, uncheckedIn(run));
  const earlier = withCode(`Check again. The earlier text gave: ${title}. ${text}`);
  return notice("unchecked", "Edited since the last check", h("p", earlier), jump);
}

/** What needs attention comes first, whenever it arrived. @param {Status[]} statuses @param {number} most */
export function resultsOf(statuses, most) {
  const rank = (/** @type {Status} */ one) =>
    one.problem ? 0 : one.label === "unchecked" ? 2 : one.warnings?.length ? 1 : 3;
  return statuses
    .toSorted((a, b) => rank(a) - rank(b))
    .slice(0, most)
    .map(result);
}

/** @param {Run} run @param {Headline} ending */
function interruption({ urls, statuses }, ending) {
  if (!urls) {
    const left = ending.kind === "warn" && "The description was still being read, so nothing was checked.";
    return { ...ending, text: sentences(ending.text, left) };
  }
  const [done, left] = [statuses.length, urls.length - statuses.length];
  const unusable = statuses.filter(({ problem }) => problem).length;
  const text = sentences(
    ending.text,
    `Of ${counted(urls.length, "distribution")}, ${number(done)} ${done === 1 ? "was" : "were"} checked`,
    `and ${number(left)} ${left === 1 ? "was" : "were"} not.`,
    unusable > 0 && `Of those that were, ${number(unusable)} cannot be used.`,
  );
  return { ...ending, text };
}

/** @param {Run} run */
function uncheckedIn({ urls = [], statuses }) {
  // A URL that is declared in two formats has two results.
  const results = Map.groupBy(statuses, ({ url }) => url);
  const left = urls.filter((url) => !results.get(url)?.pop());
  const items = left.slice(0, NAMED_URLS).map((url) => h("li.url", urlInWords(url)));
  const more = left.length > NAMED_URLS && h("li", `and ${number(left.length - NAMED_URLS)} more`);
  return left.length > 0 && h("details", { open: left.length <= 5 }, h("summary", "Not checked"), h("ul", items, more));
}

/** @param {Run} run @returns {Headline} */
function conclusion({ statuses, notices = [] }) {
  const remarks = sentences(...notices.map(({ message }) => message));
  if (!statuses.length) {
    return { kind: "warn", title: "Nothing to check", text: remarks || "The description declares no distribution." };
  }
  const total = counted(statuses.length, "distribution");
  const unusable = statuses.filter(({ problem }) => problem).length;
  const skipped = statuses.filter(({ label }) => label === "unchecked").length;
  const warned = statuses.filter((one) => !one.problem && one.label !== "unchecked" && one.warnings?.length).length;
  const partly = statuses.filter(({ label, usability }) => label === "usable" && usability.shallow).length;
  const caveat = partly > 0 && `${number(partly)} of ${total} got only a quick look. ${ONLY_THE_START}`;
  const [title, ...rest] = [
    unusable > 0 && `${number(unusable)} of ${total} cannot be used`,
    skipped > 0 && `${number(skipped)} of ${total} could not be checked`,
    warned > 0 && `${number(warned)} of ${total} ${warned === 1 ? "has" : "have"} warnings`,
  ].filter((finding) => finding !== false);
  if (title) {
    const text = sentences(...rest.map((finding) => `${finding}.`), "See below for why.", remarks, caveat);
    return { kind: unusable ? "bad" : "warn", title, text };
  }
  if (remarks) return { kind: "warn", title: "The description has warnings", text: sentences(remarks, caveat) };
  const text = sentences(`The description declares ${total}.`, caveat);
  return { kind: "good", title: caveat ? "No errors found in what was read" : "No errors found", text };
}

/** @param {(string | false)[]} parts */
function sentences(...parts) {
  return parts.filter(Boolean).join(" ");
}

/** @param {Status} status */
function result(status) {
  const about = [
    h("strong", titleOf(status)),
    h("span.quiet", [status.title, formatOf(status)].filter(Boolean).join(" · ")),
  ];
  return h(
    "li.card",
    { "data-key": status.id },
    h("p.verdict", pill(status.label, status.usability.shallow), about),
    hasUrl(status.url) && h("p.url", outsideLink(status.url)),
    explanation(status),
  );
}
