// The validator: a description or its URL goes in, and each distribution's result is shown as it comes.

import { get } from "../api.js";
import { fill, h, refill } from "../dom.js";
import { editor } from "../parts/editor.js";
import { notice, withCode } from "../parts/pieces.js";
import { outcomeOf, resultsOf } from "../parts/results.js";
import { restorePlace } from "../place.js";
import { tokenField } from "../token.js";
import { checks, draft, isRunning, objectionTo, runCheck, stopCheck, withScheme } from "../validation.js";

const EXAMPLE = `@prefix dcat: <http://www.w3.org/ns/dcat#> .

<https://example.org/paintings> a dcat:Dataset ;
    dcat:distribution [
        dcat:downloadURL <https://example.org/paintings.ttl> ;
        dcat:mediaType "text/turtle" ] .`;
const LEAD =
  "Check a dataset description before you publish it. Every distribution is fetched now, and the monitor keeps nothing.";
const PUBLIC = "Anybody may check here. The token lifts the public's limits, and is needed to parse whole files.";
const DRAW_MS = 100;
// A description may have thousands of distributions, and their cards are drawn anew as each result comes.
const RESULTS = 200;

/** @param {Visit} visit */
export function validator({ signal }) {
  const text = editor(
    "Description, or its URL",
    { name: "description", rows: 12, placeholder: EXAMPLE },
    { onEdit, onFile },
  );
  const chooser = h("input", { type: "file", name: "file", onchange: onChoice });
  const deep = h("input", { type: "checkbox", name: "deep", checked: draft.isDeep });
  const [submit, stop] = [h("button.primary", "Check"), h("button", { type: "button", onclick: stopCheck }, "Stop")];
  const more = h("button", { type: "button", name: "more", onclick: showMore }, "Show more");
  const [access, fileNote] = [h("p.quiet"), h("div", { "aria-live": "polite" })];
  const [outcome, results] = [h("div.stack", { role: "status" }), h("ol.results")];
  let [drawing, shown] = [0, RESULTS];
  /** A file that was chosen and is not in the draft: it is being read, or was refused. @type {File | null} */
  let pending = null;

  function draw() {
    clearTimeout(drawing);
    drawing = 0;
    const statuses = draft.run?.statuses ?? [];
    if (!isRunning() && document.activeElement === stop) submit.focus();
    [stop.hidden, more.hidden] = [!isRunning(), statuses.length <= shown];
    refill(outcome, draft.run && outcomeOf(draft.run, text.showLine));
    refill(results, resultsOf(statuses, shown));
  }

  function showMore() {
    shown += RESULTS;
    draw();
    results.children[shown - RESULTS]?.querySelector("a")?.focus();
  }

  /** @param {File | null} file The one that the text came from. */
  function onEdit(file = null) {
    Object.assign(draft, { text: text.area.value, file });
    pending = null;
    drawFile();
    if (!draft.run || draft.run.isOutdated) return;
    draft.run.isOutdated = true;
    draw();
  }

  function drawFile() {
    const note = draft.text
      ? "is shown above as it was when you chose it. If you change the file, choose it again."
      : "is not plain UTF-8 text, so it is not shown. It will be checked as it is.";
    text.area.required = !draft.file;
    fill(fileNote, draft.file && h("p.quiet", h("strong", draft.file.name), " ", note));
  }

  function onChoice() {
    const file = chooser.files?.[0];
    // A browser says nothing when the file that the control holds is chosen again.
    chooser.value = "";
    if (file) onFile(file);
  }

  /** @param {File} file */
  async function onFile(file) {
    pending = file;
    text.area.required = false;
    try {
      const objection = await objectionTo(file);
      if (objection) throw new Error(objection);
      const bytes = await file.arrayBuffer();
      if (pending !== file) return;
      text.setText(utf8Text(bytes));
      onEdit(new File([bytes], file.name));
    } catch (error) {
      if (pending !== file || !(error instanceof Error)) return;
      const discard = h("button.small", { type: "button", onclick: discardFile }, "Discard this file");
      fill(fileNote, notice("bad", `${file.name} was not opened`, h("p", withCode(error.message)), h("p", discard)));
      // The results of the earlier text must not pass for this file's.
      stopCheck();
      draft.run = null;
      draw();
    }
  }

  function discardFile() {
    chooser.focus();
    onEdit(draft.file);
  }

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    // The token may have been entered since.
    if (pending) await onFile(pending);
    if (pending) return fileNote.scrollIntoView({ block: "nearest" });
    if (!draft.file) {
      draft.text = draft.text.trim() && withScheme(draft.text);
      if (draft.text !== text.area.value) text.setText(draft.text);
      if (!form.reportValidity()) return;
    }
    shown = RESULTS;
    const finished = runCheck();
    draw();
    outcome.scrollIntoView({ block: "center" });
    await finished;
    draw();
    if (form.contains(document.activeElement)) outcome.scrollIntoView({ block: "nearest" });
  }

  deep.addEventListener("change", () => Object.assign(draft, { isDeep: deep.checked }));
  checks.addEventListener(
    "progress",
    () => {
      drawing ||= setTimeout(draw, DRAW_MS);
    },
    { signal },
  );
  get("/api/about", {}, signal).then(
    ({ publicCheck }) => fill(access, publicCheck && PUBLIC),
    () => {}, // the check itself will tell what is wrong
  );
  text.setText(draft.text);
  drawFile();
  draw();
  requestAnimationFrame(restorePlace);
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
  return [h("header", h("h1", "Validator"), h("p.lead", LEAD)), form, outcome, results, more];
}

/** Empty for anything else, such as a compressed file. @param {ArrayBuffer} bytes */
function utf8Text(bytes) {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return "";
  }
}
