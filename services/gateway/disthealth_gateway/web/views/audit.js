// For an auditor: the log's signed checkpoint, the key that verifies it, and what to do with them.

import { get, inTime, pathTo, request } from "../api.js";
import { h, refill } from "../dom.js";
import { keepFresh } from "../live.js";
import { card, nothing } from "../parts/pieces.js";
import { snippet } from "../parts/snippets.js";
import { counted } from "../words.js";

const LEAD =
  "Every state here follows from one log of events. A checkpoint lets you prove later that it was not rewritten.";
const FILE = "checkpoint.txt";

/** @param {Visit} visit */
export function audit({ signal }) {
  const cards = h("div.pair.top", nothing("Loading…"));

  /** @param {AbortSignal} signal */
  async function draw(signal) {
    const [answer, { checkpointKey: key }] = await Promise.all([
      request(pathTo("/api/checkpoint"), { signal: inTime(signal) }),
      get("/api/about", {}, signal),
    ]);
    const note = await answer.text();
    if (!key) throw new Error("The gateway could not read its key.");
    refill(
      cards,
      card("1. Keep a checkpoint and the key", [
        h(
          "p",
          `The checkpoint signs all ${counted(Number(note.split("\n")[1]), "event")} so far. Store both where the operator cannot change them.`,
        ),
        h("pre.message", note),
        h("p", h("a", { href: pathTo("/api/checkpoint"), download: FILE }, "Download the latest checkpoint")),
        snippet("Public key", key),
      ]),
      card("2. Audit a later export", [
        h(
          "p",
          "Ask the operator for an export of the log. This exits with 0 only if the export extends your checkpoint, and every published change follows from it. It also tells of each erasure of personal data.",
        ),
        snippet(
          "Command",
          `disthealth audit log.jsonl.gz --checkpoint ${FILE} --key '${key.replaceAll("'", "'\\''")}'`,
        ),
      ]),
    );
  }

  keepFresh(signal, draw, () => false);
  return [h("header", h("h1", "For auditors"), h("p.lead", LEAD)), cards];
}
