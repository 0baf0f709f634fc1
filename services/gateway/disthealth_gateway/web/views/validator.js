// The validator: a description or its URL goes in, and each distribution's result is shown as it comes.

import { Refusal, get, lines, request } from "../api.js";
import { fill, h, refill } from "../dom.js";
import { editor } from "../parts/editor.js";
import { outcomeOf, resultsOf } from "../parts/results.js";
import { restorePlace } from "../place.js";
import { recall, remember } from "../storage.js";
import { authorization, refusalInWords, tokenField } from "../token.js";
import { number } from "../words.js";

const EXAMPLE = `@prefix dcat: <http://www.w3.org/ns/dcat#> .

<https://example.org/paintings> a dcat:Dataset ;
    dcat:distribution [
        dcat:downloadURL <https://example.org/paintings.ttl> ;
        dcat:mediaType "text/turtle" ] .`;
const STOPPED = { kind: "warn", title: "Stopped", text: "Not every distribution was checked." };
// The gateway sends a line at least every five seconds.
const SILENT_MS = 20_000;
const DRAW_MS = 100;

// It outlasts the view, and a reload. `file` holds a chosen file's bytes for as long as the text is not edited.
const draft = { text: "", isDeep: false, run: null, file: null, ...recall("validator") };
addEventListener("pagehide", () => {
  const isCutShort = draft.run && !draft.run.isFinished && !draft.run.ending;
  remember("validator", { ...draft, file: null, run: isCutShort ? { ...draft.run, ending: STOPPED } : draft.run });
});

export function validator({ signal }) {
  const text = editor("Description, or its URL", { name: "description", rows: 12, placeholder: EXAMPLE }, { onEdit, onFile });
  const chooser = h("input", { type: "file", name: "file", onchange: () => chooser.files[0] && onFile(chooser.files[0]) });
  const deep = h("input", { type: "checkbox", name: "deep", checked: draft.isDeep, onchange: () => (draft.isDeep = deep.checked) });
  const stop = h("button", { type: "button", hidden: true, onclick: () => running.abort() }, "Stop");
  const [access, fileNote, outcome, results] = [h("p.quiet"), h("p.quiet"), h("div.stack", { role: "status" }), h("ol.results")];
  let [running, drawing, about] = [null, null, null];

  function draw() {
    drawing = null;
    refill(outcome, outcomeOf(draft.run, text.showLine));
    refill(results, resultsOf(draft.run));
  }

  function onEdit(file = null) {
    Object.assign(draft, { text: text.area.value, file });
    text.area.required = !file;
    fill(fileNote, file && !draft.text && `${file.name} is not plain UTF-8 text, so it is not shown. It will be checked as it is.`);
    if (!draft.run || draft.run.isOutdated) return;
    draft.run.isOutdated = true;
    draw();
  }

  async function onFile(file) {
    const limit = about?.check.bodyBytes ?? Infinity;
    if (file.size > limit) return fill(fileNote, `${file.name} is larger than the limit of ${number(limit)} bytes. Give its URL instead.`);
    const bytes = await file.arrayBuffer();
    text.setText(await Promise.resolve(bytes).then((all) => new TextDecoder("utf-8", { fatal: true }).decode(all)).catch(() => ""));
    onEdit(new File([bytes], file.name));
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (!draft.file && !draft.text.trim()) {
      text.setText("");
      return form.reportValidity();
    }
    running?.abort();
    const own = (running = new AbortController());
    stop.hidden = false;
    draft.run = { statuses: [] };
    draw();
    outcome.scrollIntoView({ block: "center" });
    await check(draft.run, AbortSignal.any([signal, own.signal]), () => (drawing ??= setTimeout(draw, DRAW_MS)));
    if (running === own && document.activeElement === stop) submit.focus();
    stop.hidden = running === own;
    draw();
    if (form.contains(document.activeElement)) outcome.scrollIntoView({ block: "nearest" });
  }

  get("api/about", signal).then(
    (answer) => fill(access, (about = answer).publicCheck && "Anybody may check here. The token is needed only to parse whole files."),
    () => {}, // the check itself will tell what is wrong
  );
  text.setText(draft.text);
  text.area.required = !draft.file;
  draw();
  requestAnimationFrame(restorePlace);
  const submit = h("button.primary", "Check");
  const lead = "Check a dataset description before you publish it. Every distribution is fetched now, and the monitor keeps nothing.";
  const form = h(
    "form.card",
    { onsubmit },
    text.element,
    h("p.quiet", "DCAT, schema.org or VoID: as Turtle, JSON-LD or other RDF, in a web page, or as data.json."),
    h("label.narrow", "Or choose a file, or drop one above", chooser),
    fileNote,
    tokenField(),
    access,
    h("label.option", deep, "Parse whole files, not only their start (takes the token)"),
    h("div.actions", submit, stop),
  );
  return [h("header", h("h1", "Validator"), h("p.lead", lead)), form, outcome, results];
}

/** Fills `run` in as the answer comes. */
async function check(run, signal, onProgress) {
  const silence = new AbortController();
  const isUrl = !draft.file && /^https?:\/\/\S+$/i.test(draft.text.trim());
  let timer = setTimeout(() => silence.abort(), 3 * SILENT_MS);
  try {
    const answer = await request(`api/check?heartbeat=true${draft.isDeep ? "&deep=true" : ""}`, {
      method: "POST",
      headers: { "Content-Type": isUrl ? "application/json" : "text/plain", ...authorization() },
      body: draft.file ?? (isUrl ? JSON.stringify({ url: draft.text.trim() }) : draft.text),
      signal: AbortSignal.any([signal, silence.signal]),
    });
    for await (const line of lines(answer)) {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), SILENT_MS);
      if (line.type === "started") run.total = line.total;
      else if (line.type === "result") run.statuses.push(line.status);
      else if (line.type === "finished") Object.assign(run, { isFinished: true, notices: line.notices });
      else if (line.type === "stopped") throw new Refusal(line.problem.status, line.problem);
      onProgress();
    }
    if (!run.isFinished) throw new Error("The answer ended early.");
  } catch (error) {
    run.ending = signal.aborted ? STOPPED : failure(run, error, isUrl);
  } finally {
    clearTimeout(timer);
  }
}

function failure({ total, statuses }, error, isUrl) {
  const title = total === undefined ? "It could not be checked" : "Not finished";
  if (error instanceof Refusal) return { kind: "bad", title, text: refusalInWords(error), line: !isUrl && draft.text !== "" && error.problem.line };
  const reached = total === undefined ? "" : ` after ${number(statuses.length)} of ${number(total)} distributions`;
  return { kind: "bad", title, text: `The gateway stopped answering${reached}. That says nothing about your description. Check again in a moment.` };
}
