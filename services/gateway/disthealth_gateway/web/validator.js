// The validator: a description or its URL goes in, and each distribution's result is shown as it comes.

import { get, lines, request } from "./api.js";
import { fill, h, outsideLink } from "./dom.js";
import { explanation } from "./explanation.js";
import { notice, pill } from "./parts.js";
import { counted, formatOf, number, titleOf } from "./words.js";

const EXAMPLE = `@prefix dcat: <http://www.w3.org/ns/dcat#> .

<https://example.org/paintings> a dcat:Dataset ;
    dcat:distribution [
        dcat:downloadURL <https://example.org/paintings.ttl> ;
        dcat:mediaType "text/turtle" ] .`;

export function validator({ signal }) {
  const description = h("textarea", { rows: 9, required: true, spellcheck: "false", placeholder: EXAMPLE });
  const token = h("input", { type: "password", autocomplete: "off", pattern: "[ -~]*" });
  const tokenField = h("label.narrow", "Access token", token);
  const stop = h("button", { type: "button", hidden: true, onclick: () => running.abort() }, "Stop");
  const report = h("div.stack");
  let running = null;

  get("openapi.json", signal).then(
    ({ paths }) => (tokenField.hidden = paths["/api/check"].post.security.some((way) => !way.token)),
    () => {}, // the field stays, and the check itself will tell what is wrong
  );

  async function submit(event) {
    event.preventDefault();
    running?.abort();
    const own = (running = new AbortController());
    stop.hidden = false;
    await check(posting(description.value, token.value, AbortSignal.any([signal, own.signal])), report);
    stop.hidden = running === own;
  }

  const lead = "Check a dataset description before you publish it. Every distribution is fetched now, and nothing is kept.";
  const form = h(
    "form.card",
    { onsubmit: submit },
    h("label", "Description, or its URL", description),
    h("p.quiet", "DCAT, schema.org or VoID: as Turtle, JSON-LD or other RDF, in a web page, or as data.json."),
    tokenField,
    h("div.actions", h("button.primary", "Check"), stop),
  );
  return [h("header", h("h1", "Validator"), h("p.lead", lead)), form, report];
}

function posting(text, token, signal) {
  const isUrl = /^https?:\/\/\S+$/i.test(text.trim());
  const headers = { "Content-Type": isUrl ? "application/json" : "text/plain" };
  if (token) headers.Authorization = `Bearer ${token}`;
  return { method: "POST", headers, body: isUrl ? JSON.stringify({ url: text.trim() }) : text, signal };
}

async function check(options, report) {
  const [outcome, progress] = [h("div", { role: "status" }, "Reading the description…"), h("progress", { "aria-label": "Checked" })];
  // Failures come first, whenever they arrive.
  const [failed, passed] = [h("ol.results"), h("ol.results")];
  const end = (kind, title, text) => fill(outcome, notice(kind, title, h("p", text)));
  fill(report, outcome, progress, failed, passed);
  try {
    for await (const line of lines(await request("api/check", options))) {
      if (line.type === "started") {
        Object.assign(progress, { max: line.total, value: 0 });
        fill(outcome, `Checking ${counted(line.total, "distribution")}…`);
      } else if (line.type === "result") {
        progress.value += 1;
        (line.status.usability.state === "unusable" ? failed : passed).append(result(line.status));
      } else {
        return line.type === "finished" ? end(...conclusion(line.summary)) : end("bad", "Not finished", line.problem.detail);
      }
    }
    end("bad", "Not finished", "The connection broke off.");
  } catch (error) {
    if (error.name === "AbortError") end("warn", "Stopped", "Not every distribution was checked.");
    else end("bad", "It could not be checked", error.status === 401 ? "Enter this gateway's access token." : error.message);
  } finally {
    progress.remove();
  }
}

function conclusion({ total, states: { unusable }, labels: { unchecked } }) {
  if (!total) return ["warn", "Nothing to check", "The description declares no distribution with a URL."];
  const skipped = unchecked ? ` ${number(unchecked)} could not be checked.` : "";
  if (unusable) return ["bad", `${number(unusable)} of ${counted(total, "distribution")} cannot be used`, `See below for what to do.${skipped}`];
  return [unchecked ? "warn" : "good", "No errors found", `The description declares ${counted(total, "distribution")}.${skipped}`];
}

function result(status) {
  return h(
    "li.card",
    h("p.verdict", pill(status.label, status.usability.shallow), h("strong", titleOf(status)), h("span.quiet", formatOf(status))),
    h("p.url", outsideLink(status.url)),
    explanation(status),
  );
}
