// What is in the validator, and its check. Both outlast the view, so a check goes on while the reader looks elsewhere.

import { get, lines, pathTo, Refusal, request } from "./api.js";
import { recall, remember } from "./storage.js";
import { authorization, refusalInWords } from "./token.js";
import { bytes } from "./words.js";

/**
 * @typedef {{ kind: string, title: string, text: string, line?: number }} Headline
 * @typedef {object} Run One check.
 * @property {Status[]} statuses The results so far.
 * @property {string[]} [urls] Of all its distributions. Known once the description has been read.
 * @property {Notice[]} [notices] About the description as a whole.
 * @property {boolean} [isFinished]
 * @property {Headline} [ending] Why it did not finish.
 * @property {boolean} [isOutdated] The description has been edited since.
 */

const STOPPED = { kind: "warn", title: "Stopped", text: "" };
const LEFT = { kind: "warn", title: "Stopped", text: "This page was reloaded or left during the check." };
const SILENCE = "The gateway stopped answering. That says nothing about your description. Check again in a moment.";
// The gateway sends a line at least every five seconds, once it has the whole body. It waits 30 s for that.
const [SILENT_MS, FIRST_LINE_MS] = [20_000, 60_000];
// No RDF, JSON or HTML is one word that starts with a scheme or a host.
const WITH_SCHEME = /^[a-z][a-z\d+.-]*:\/\/\S+$/i;
const WITHOUT_SCHEME = /^(?:[\p{L}\d-]+\.)+[\p{L}\d-]+(?::\d+)?(?:[/?#]\S*)?$/u;

/**
 * `file` holds a chosen file's bytes for as long as the text is not edited. The rest also outlasts a reload.
 * @type {{ text: string, isDeep: boolean, run: Run | null, file: File | null }}
 */
export const draft = { text: "", isDeep: false, run: null, file: null, ...recall("validator") };
/** It has an event "progress" whenever `draft.run` has changed. */
export const checks = new EventTarget();

let running = new AbortController();
// A browser cuts its requests off before "pagehide", and that looks the same as a gateway that has gone.
let isLeaving = false;

addEventListener("beforeunload", () => {
  isLeaving = true;
});
addEventListener("pagehide", () => {
  remember("validator", { ...draft, file: null, run: isRunning() ? { ...draft.run, ending: LEFT } : draft.run });
});

export function isRunning() {
  return draft.run !== null && !draft.run.isFinished && !draft.run.ending;
}

export function stopCheck() {
  running.abort();
}

/** An address as people type it, with the scheme that they mean. Other text stays as it is. @param {string} text */
export function withScheme(text) {
  return WITHOUT_SCHEME.test(text.trim()) ? `https://${text.trim()}` : text;
}

/** Why the gateway would not take this file, or null. Its limit depends on the token. @param {File} file */
export async function objectionTo(file) {
  const { check, token } = await get("/api/about", {}, undefined, authorization());
  if (file.size <= check.bodyBytes) return null;
  const excess = `${file.name} has ${bytes(file.size)}, and the limit is ${bytes(check.bodyBytes)}.`;
  if (token === "valid") return `${excess} Give its URL instead, or use \`disthealth check\`, which has no such limit.`;
  const lift = token === "wrong" ? "The access token lifts it, but this one is wrong." : "The access token lifts it.";
  return `${excess} ${lift} You can also give the file's URL.`;
}

/** Checks the draft, and fills `draft.run` in as the answer comes. */
export async function runCheck() {
  stopCheck();
  running = new AbortController();
  const [stop, silence] = [running.signal, new AbortController()];
  const url = !draft.file && WITH_SCHEME.test(draft.text.trim()) && draft.text.trim();
  const hasLines = !url && draft.text !== "";
  /** @type {Run} */
  const run = { statuses: [] };
  let timer = 0;

  /** @param {number} nextLineMs */
  function progress(nextLineMs) {
    isLeaving = false;
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), nextLineMs);
    checks.dispatchEvent(new Event("progress"));
  }

  draft.run = run;
  progress(FIRST_LINE_MS);
  try {
    const answer = await request(pathTo("/api/check", { heartbeat: "true", deep: draft.isDeep ? "true" : null }), {
      method: "POST",
      headers: { "Content-Type": url ? "application/json" : "text/plain", ...authorization() },
      body: draft.file ?? (url ? JSON.stringify({ url }) : draft.text),
      signal: AbortSignal.any([stop, silence.signal]),
    });
    for await (const line of lines(answer)) {
      record(run, line);
      progress(SILENT_MS);
    }
    if (!run.isFinished) throw new Error("The answer ended early.");
  } catch (error) {
    run.ending = stop.aborted ? STOPPED : isLeaving ? LEFT : failure(run, error, hasLines);
  }
  clearTimeout(timer);
  checks.dispatchEvent(new Event("progress"));
}

/** @param {Run} run @param {CheckLine} line */
function record(run, line) {
  if (line.type === "started") run.urls = line.urls;
  else if (line.type === "result") run.statuses.push(line.status);
  else if (line.type === "finished") Object.assign(run, { isFinished: true, notices: line.notices });
  else if (line.type === "stopped") throw new Refusal(line.problem.status, { ...line.problem, line: line.line });
}

/** @param {Run} run @param {unknown} error @param {boolean} hasLines Whether the editor shows what was checked. */
function failure(run, error, hasLines) {
  const title = !run.urls ? "It could not be checked" : "Not finished";
  if (!(error instanceof Refusal)) return { kind: "bad", title, text: SILENCE };
  return { kind: "bad", title, text: refusalInWords(error), line: hasLines ? error.problem.line : undefined };
}
